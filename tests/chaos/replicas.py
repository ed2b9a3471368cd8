"""The operators as processes, each behind a proxy of its own."""

import json
import sys
from abc import ABC, abstractmethod
from contextlib import suppress

import psutil

from tests.chaos.invariants import leader_of
from trimtab.local.ports import fetch, free_port
from trimtab.local.process import Process
from trimtab.testing.proxy import FaultProxy

KNATIVE_NAMESPACE = "knative-eventing"
USERS_NAMESPACE = "kafka"
BROKER_LEASE = "mt-broker-controller.knative.dev.eventing.pkg.reconciler.broker.reconciler.00-of-01"
TRIGGER_LEASE = "mt-broker-controller.knative.dev.eventing.pkg.reconciler.broker.trigger.reconciler.00-of-01"


def lease_timings(seconds):
    """The duration, the renew deadline and the retry period, in the proportions of the defaults."""
    return [f"{round(seconds * 1000 * part / 15)}ms" for part in (15, 10, 2)]


class Replica(ABC):
    """`leases` says which Lease guards the writes to which paths; both are patterns. The first makes a leader."""

    operator = ""
    leases = {}

    def __init__(self, letter, plane, kafka, directory):
        self.name = f"{self.operator}-{letter}"
        self.plane, self.kafka = plane, kafka
        self.directory = directory / self.name
        self.directory.mkdir()
        self.proxy = FaultProxy(plane, self.directory)
        self.process = Process(self.name, directory)
        self.lease_seconds = None
        self.freezes = []
        self._probe_port = free_port()

    def __enter__(self):
        self.proxy.__enter__()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.proxy.__exit__()

    def start(self, lease_seconds):
        """Returns once it is ready."""
        self.lease_seconds = lease_seconds
        arguments, env = self.configure()
        command = [sys.executable, "-m", "trimtab", "run", self.operator, *arguments]
        command += [f"--probe-address=127.0.0.1:{self._probe_port}", "--metrics-address=127.0.0.1:0"]
        own = {"KUBECONFIG": str(self.proxy.kubeconfig), "XDG_STATE_HOME": str(self.directory / "state")}
        self.process.start(command, env=own | env)
        self.process.wait_until(self.is_ready)

    @abstractmethod
    def configure(self):
        """The arguments and the environment for the next start."""

    def is_ready(self):
        return fetch(self._probe_port, "/readyz") is not None

    def memory(self):
        """Resident bytes, or None if it is not running."""
        with suppress(psutil.NoSuchProcess):
            return (pid := self.process.pid) and psutil.Process(pid).memory_info().rss


class QueueReplica(Replica):
    operator = "queue"
    leases = {"kueue.x-k8s.io": "^/apis/(kueue.x-k8s.io|batch)/"}

    def configure(self):
        timings = zip(("leaseDuration", "renewDeadline", "retryPeriod"), lease_timings(self.lease_seconds), strict=True)
        head = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
        file = self.directory / "config.json"
        file.write_text(json.dumps(head | {"leaderElection": {"leaderElect": True, **dict(timings)}}))
        return [f"--config={file}"], {}


class EventingReplica(Replica):
    """Without a Kafka, it keeps its log in a file."""

    operator = "eventing"
    leases = {TRIGGER_LEASE: "/triggers/", BROKER_LEASE: "/brokers/"}

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.ingress = f"127.0.0.1:{free_port()}"

    def configure(self):
        keys = ("lease-duration", "renew-deadline", "retry-period")
        self.plane.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": KNATIVE_NAMESPACE}},
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "config-leader-election", "namespace": KNATIVE_NAMESPACE},
                "data": dict(zip(keys, lease_timings(self.lease_seconds), strict=True)),
            },
        )
        env = {"TRIMTAB_EVENTING_ADDRESS": self.ingress, "TRIMTAB_EVENTING_URL": "http://127.0.0.1"}
        if self.kafka:
            env["TRIMTAB_EVENTING_KAFKA_BOOTSTRAP_SERVERS"] = self.kafka.address("PLAINTEXT")
        return [], env


class UsersReplica(Replica):
    operator = "kafka-users"
    leases = {"trimtab-kafka-users": "/(secrets|kafkausers)"}

    def configure(self):
        lease = {"TRIMTAB_LEASE_DURATION_MS": str(self.lease_seconds * 1000)}
        return [], self.kafka.environment(USERS_NAMESPACE) | lease


class Pair:
    """Only `mortal` is ever ended. `survivor` lives through a whole run, so that a leak has time to show."""

    def __init__(self, mortal, survivor):
        self.mortal, self.survivor = self.replicas = mortal, survivor
        self.operator = mortal.operator

    def requests(self):
        return {replica.name: replica.proxy.requests for replica in self.replicas}

    def leader(self):
        name = leader_of(self.requests(), next(iter(self.mortal.leases)))
        return next((replica for replica in self.replicas if replica.name == name), None)

    def other(self, replica):
        return self.survivor if replica is self.mortal else self.mortal
