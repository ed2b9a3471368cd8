"""A real Apache Kafka on loopback: one KRaft node with the standard authorizer."""

from __future__ import annotations

import base64
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from trimtab.kafka.java import SCRAM_MODULE
from trimtab.kube.builtin.core import Secret
from trimtab.kube.errors import UsageError
from trimtab.kube.resource import ObjectMeta
from trimtab.local.kafka_certificates import write_certificates
from trimtab.local.kafka_jars import class_path, java
from trimtab.local.ports import free_port
from trimtab.local.process import Process
from trimtab.runtime.files import private_directory, write_private

LISTENERS = {"CONTROLLER": "SSL", "MTLS": "SSL", "SCRAM": "SASL_PLAINTEXT"}
CLUSTER_LABEL = {"strimzi.io/cluster": "local"}

_JVM_FLAGS = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
_STARTED = "Kafka Server started"


class Kafka:
    """A broker with all its files in `directory`. Use it as a context manager, or call `start`.

    Clients log in at `address("SCRAM")` with a password, or at `address("MTLS")` with a certificate from the
    clients CA. The only administrator is the holder of `operator.key`, unless `anonymous` adds a `PLAINTEXT`
    listener, on which everybody on this machine is one. A `lasting` broker outlives this process.
    """

    def __init__(
        self,
        directory: Path,
        *,
        lasting: bool = False,
        anonymous: bool = False,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        self.directory = directory.resolve()
        self.process = Process("kafka", self.directory)
        self.cluster_ca = self.directory / "cluster-ca.crt"
        self._lasting = lasting
        self._listeners = LISTENERS | ({"PLAINTEXT": "PLAINTEXT"} if anonymous else {})
        self._properties = properties or {}

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns when the broker serves clients. Ports, certificates and data are kept from an earlier run."""
        if self.process.running:
            return
        jvm: list[str | Path] = [java(), *_JVM_FLAGS, "-cp", class_path()]
        private_directory(self.directory)
        if not (self.directory / "data/meta.properties").exists():
            write_certificates(self.directory)
            self._write_configuration()
            self._format_storage(jvm)
        logged = len(self.process.output()) if self.process.log.exists() else 0
        self.process.start([*jvm, "kafka.Kafka", "server.properties"], detached=self._lasting)
        self.process.wait_until(lambda: _STARTED in self.process.output()[logged:], timeout=240)

    def stop(self) -> None:
        self.process.stop(grace=20 if self._lasting else 0)

    def address(self, listener: str) -> str:
        """Known once the broker has been started."""
        configuration = (self.directory / "server.properties").read_text()
        return configuration.partition(f"{listener}://")[2].splitlines()[0].partition(",")[0]

    def secrets(self, namespace: str) -> list[Secret]:
        """The Secrets that `environment` names, as Strimzi's Cluster Operator would provide them."""
        contents = {
            "local-cluster-ca-cert": {"ca.crt": "cluster-ca.crt"},
            "local-clients-ca-cert": {"ca.crt": "clients-ca.crt"},
            "local-clients-ca": {"ca.key": "clients-ca.key"},
            "local-user-operator-certs": {"entity-operator.crt": "operator.crt", "entity-operator.key": "operator.key"},
        }
        return [
            Secret(
                metadata=ObjectMeta(name=name, namespace=namespace, labels=CLUSTER_LABEL),
                data={key: (self.directory / file).read_bytes() for key, file in files.items()},
            )
            for name, files in contents.items()
        ]

    def environment(self, namespace: str) -> dict[str, str]:
        """What a user operator needs to manage this broker from that namespace."""
        return {
            "STRIMZI_NAMESPACE": namespace,
            "STRIMZI_LABELS": ",".join(f"{key}={value}" for key, value in CLUSTER_LABEL.items()),
            "STRIMZI_KAFKA_BOOTSTRAP_SERVERS": self.address("MTLS"),
            "STRIMZI_CLUSTER_CA_CERT_SECRET_NAME": "local-cluster-ca-cert",
            "STRIMZI_EO_KEY_SECRET_NAME": "local-user-operator-certs",
            "STRIMZI_CA_CERT_NAME": "local-clients-ca-cert",
            "STRIMZI_CA_KEY_NAME": "local-clients-ca",
        }

    def _write_configuration(self) -> None:
        ports: set[int] = set()
        while len(ports) < len(self._listeners):
            ports.add(free_port())
        addresses = {name: f"127.0.0.1:{port}" for name, port in zip(self._listeners, ports, strict=True)}
        listeners = ",".join(f"{name}://{address}" for name, address in addresses.items())
        anonymous = ";User:ANONYMOUS" if "PLAINTEXT" in addresses else ""
        properties = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "log.dirs": "data",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._listeners.items()),
            "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "MTLS",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:CN=broker,O=trimtab;User:CN=operator,O=trimtab{anonymous}",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.scram.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} required;",
            "ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "trusted.pem",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            # A quorum of one has nobody to gather records for.
            "controller.quorum.append.linger.ms": 0,
            # The default of 128 MiB would take a quarter of the heap.
            "log.cleaner.dedupe.buffer.size": 2**22,
            **self._properties,
        }
        text = "".join(f"{key}={value}\n" for key, value in properties.items())
        write_private(self.directory / "server.properties", text.encode())

    def _format_storage(self, jvm: list[str | Path]) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [
            *jvm,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster_id}",
            "--config=server.properties",
        ]
        with self.process.log.open("ab") as log:
            if subprocess.run(command, cwd=self.directory, stdout=log, stderr=log).returncode:
                raise UsageError(f"Kafka could not format its storage; read {self.process.log}")
