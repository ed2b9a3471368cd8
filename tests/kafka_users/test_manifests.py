"""What `trimtab manifests kafka-users` prints is all that the operator needs."""

import asyncio
import os
import subprocess
import sys

from tests.kafka_users.samples import rule
from trimtab.kube.yaml import load_documents
from trimtab.testing import eventually


def printed(namespace, variables):
    words = [sys.executable, "-m", "trimtab", "manifests", "kafka-users", "--crds", "all", "-n", namespace]
    return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, check=True).stdout


def test_the_crd_is_printed_and_no_password_is():
    login = 'sasl.mechanism=PLAIN\nsasl.jaas.config=M required username="op" password="hunter2";'
    variables = {
        "STRIMZI_KAFKA_ADMIN_CLIENT_CONFIGURATION": f"security.protocol=SASL_SSL\n{login}",
        "STRIMZI_JAVA_SYSTEM_PROPERTIES": "-Djavax.net.ssl.trustStorePassword=hunter2",
    }
    text = printed("kafka", variables)
    assert "CustomResourceDefinition" in [each["kind"] for each in load_documents(text, "output")]
    assert "hunter2" not in text


async def test_the_deployments_environment_and_rights_are_enough(site, broker, trimtab_run, tmp_path):
    plane, namespace = site.plane, site.namespace
    text = await asyncio.to_thread(printed, namespace, site.environment())
    plane.apply(text)
    [deployment] = [each for each in load_documents(text, "output") if each["kind"] == "Deployment"]
    pod = deployment["spec"]["template"]["spec"]
    env = {each["name"]: each["value"] for each in pod["containers"][0]["env"] if "value" in each}
    account = f"/api/v1/namespaces/{namespace}/serviceaccounts/{pod['serviceAccountName']}"
    token = plane.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    kubeconfig = plane.write_kubeconfig(tmp_path / "installed.kubeconfig", {"token": token})
    trimtab_run("kafka-users", "--probe-address", ":0", "--metrics-address", ":0", kubeconfig=kubeconfig, env=env)
    for name, login in (("by-password", "scram-sha-512"), ("by-certificate", "tls")):
        await site.ready(name, login, acls=[rule("t", "Read")])
    await site.logs_in("by-password")
    site.delete("by-password")
    await eventually(broker.passwords, equals=set())
