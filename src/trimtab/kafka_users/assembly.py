"""The operator, put together from its settings."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping
from functools import partial

from trimtab import READ, VIEWERS, Election, Installation, Json, Operator, Right, Role, Scope, Settings, Task
from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.controller import Users, users_controller
from trimtab.kafka_users.rounds import make_rounds
from trimtab.kafka_users.settings import UserSettings, read_settings
from trimtab.kafka_users.telemetry import HEALTH_ROUTES
from trimtab.kafka_users.user_secret import RELEVANT_SECRETS
from trimtab.kube.builtin.core import Secret

PORT = 8081

_CLIENT_CONFIGURATION = "STRIMZI_KAFKA_ADMIN_CLIENT_CONFIGURATION"
# The JVM's options have no effect here, and may hold the password of a key store.
_PASSED_ON = re.compile(r"STRIMZI_(?!JAVA_)|TRIMTAB_(SCRAM|LEASE)_")
_EXAMPLE_CLUSTER = {
    "STRIMZI_KAFKA_BOOTSTRAP_SERVERS": "my-cluster-kafka-bootstrap:9092",
    "STRIMZI_LABELS": "strimzi.io/cluster=my-cluster",
    "STRIMZI_CA_CERT_NAME": "my-cluster-clients-ca-cert",
    "STRIMZI_CA_KEY_NAME": "my-cluster-clients-ca",
}


def assemble(settings: UserSettings, *, in_cluster: bool, installation: Installation | None = None) -> Operator:
    controller = users_controller()
    address = f":{PORT if in_cluster or _is_free(PORT) else 0}"
    ca_secrets = [settings.ca_certificate, settings.ca_key, *settings.endpoint.secrets]
    return Operator(
        controller,
        Task("rounds", partial(make_rounds, controller), watches=[KafkaUser, Secret]),
        *HEALTH_ROUTES,
        name="kafka-users",
        scopes={KafkaUser: Scope(settings.namespace), Secret: Scope(settings.namespace, fields=RELEVANT_SECRETS)},
        provide=[partial(Users, settings=settings)],
        # Strimzi's Role allows no Events.
        settings=Settings(probes=address, metrics=address, election=_election(settings), events=False),
        rights=[
            Right(Secret, "create patch delete", namespace=settings.namespace),
            Right(KafkaUser, "update", subresource="finalizers", namespace=settings.namespace),
            Right(
                Secret, "get list watch", namespace=settings.ca_key.namespace, names=[key.name for key in ca_secrets]
            ),
        ],
        installation=installation,
    )


def assemble_for_manifests(shell: Mapping[str, str], namespace: str) -> Operator:
    """The Deployment gets the shell's settings. The one that may hold a password comes from a Secret instead."""
    given = {name: value for name, value in shell.items() if _PASSED_ON.match(name)}
    variables = {"STRIMZI_NAMESPACE": namespace, "TRIMTAB_LEASE_DURATION_MS": "15000"} | _EXAMPLE_CLUSTER | given
    source: Json = {"secretKeyRef": {"name": "trimtab-kafka-users-client", "key": "admin.properties", "optional": True}}
    # Whoever may edit a KafkaUser may grant any right in Kafka, so no role of Kubernetes' own gets that.
    viewer = Role("trimtab-kafka-users-viewer", [Right(KafkaUser, READ)], part_of=[VIEWERS])
    installation = Installation(environment={**variables, _CLIENT_CONFIGURATION: source}, roles=[viewer])
    return assemble(read_settings(variables), in_cluster=True, installation=installation)


def _election(settings: UserSettings) -> Election | None:
    """Only if asked for, because Strimzi's Role allows no Lease."""
    if not (duration := settings.lease_duration):
        return None
    return Election(settings.scope_name, settings.namespace, duration, duration * 10 / 15, duration * 2 / 15)


def _is_free(port: int) -> bool:
    """On a workstation, Strimzi's port may well be somebody else's."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
