"""KafkaUsers and settings for tests."""

from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.settings import read_settings
from trimtab.kube.model import convert
from trimtab.local.kafka import CLUSTER_LABEL

REQUIRED = {
    "STRIMZI_NAMESPACE": "kafka",
    "STRIMZI_LABELS": "strimzi.io/cluster=local",
    "STRIMZI_CA_CERT_NAME": "ca-cert",
    "STRIMZI_CA_KEY_NAME": "ca",
}


def strimzi_variables(variables):
    return {name if name.startswith("TRIMTAB_") else f"STRIMZI_{name}": str(value) for name, value in variables.items()}


def settings(**variables):
    return read_settings(REQUIRED | strimzi_variables(variables))


def rule(name, *operations, kind="topic", **more):
    return {"resource": {"type": kind, "name": name}, "operations": list(operations), **more}


def manifest(name, login="scram-sha-512", *, acls=None, password_from=None, metadata=None, **spec):
    if login:
        source = {"password": {"valueFrom": {"secretKeyRef": {"name": password_from, "key": "password"}}}}
        spec = {"authentication": {"type": login} | (source if password_from else {})} | spec
    if acls is not None:
        spec["authorization"] = {"type": "simple", "acls": acls}
    metadata = {"name": name, "labels": CLUSTER_LABEL} | (metadata or {})
    return {"apiVersion": "kafka.strimzi.io/v1", "kind": "KafkaUser", "metadata": metadata, "spec": spec}


def user(name="app", login="scram-sha-512", *, metadata=None, **options):
    stored = {"namespace": "kafka", "uid": f"uid-of-{name}", "generation": 1} | (metadata or {})
    return convert(manifest(name, login, metadata=stored, **options), KafkaUser)


def binding(username, operation, topic):
    return (f"User:{username}", "ALLOW", operation, "TOPIC", "LITERAL", topic, "*")
