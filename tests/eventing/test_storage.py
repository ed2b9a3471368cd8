"""What each log asks of an installation."""

import os
import subprocess
import sys

import yaml


def manifests(**variables):
    command = [sys.executable, "-m", "trimtab", "manifests", "eventing", "--crds=none"]
    shell = os.environ | {f"TRIMTAB_EVENTING_KAFKA_{name}": value for name, value in variables.items()}
    text = subprocess.run(command, env=shell, capture_output=True, text=True, check=True).stdout
    return text, {document["kind"]: document for document in yaml.safe_load_all(text)}


def test_a_file_takes_one_replica_and_a_volume():
    _, kinds = manifests()
    assert kinds["Deployment"]["spec"]["replicas"] == 1
    assert "PersistentVolumeClaim" in kinds
    assert "PodDisruptionBudget" not in kinds


def test_kafka_takes_three_replicas_and_its_password_stays_out_of_the_manifests():
    login = 'sasl.jaas.config=PlainLoginModule required username="u" password="hunter2";'
    text, kinds = manifests(
        BOOTSTRAP_SERVERS="kafka:9093",
        CLIENT_CONFIGURATION=f"security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n{login}",
    )
    spec = kinds["Deployment"]["spec"]
    assert (spec["replicas"], spec["strategy"]["type"]) == (3, "RollingUpdate")
    assert "PersistentVolumeClaim" not in kinds
    assert "PodDisruptionBudget" in kinds
    variables = {each.pop("name"): each for each in spec["template"]["spec"]["containers"][0]["env"]}
    assert variables["TRIMTAB_EVENTING_KAFKA_BOOTSTRAP_SERVERS"] == {"value": "kafka:9093"}
    secret = variables["TRIMTAB_EVENTING_KAFKA_CLIENT_CONFIGURATION"]["valueFrom"]["secretKeyRef"]
    assert secret == {"name": "trimtab-eventing-kafka", "key": "client.properties", "optional": False}
    assert "hunter2" not in text
