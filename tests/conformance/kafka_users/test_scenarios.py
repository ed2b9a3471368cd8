import re
import shlex
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.conformance.kafka_users.expectations import check_kafka, check_secret, check_status, decoded
from tests.installed import install, require_no_refusal
from tests.kafka_users.broker import Broker
from tests.kafka_users.installing import create_namespace, serve_kafka_users, stock_kubeconfig
from trimtab import NotFound, ObjectMeta
from trimtab.kafka_users.credentials import key_pem
from trimtab.kube.builtin.core import Secret
from trimtab.kube.yaml import read_documents
from trimtab.local.kafka_certificates import new_identity
from trimtab.local.ports import free_port
from trimtab.local.process import Process
from trimtab.testing import eventually

TRIMTAB = (
    f"{shlex.quote(sys.executable)} -m trimtab run kafka-users --probe-address :{{port}} --metrics-address :{{port}}"
)
ENVIRONMENT = {
    "STRIMZI_NAMESPACE": "kafka",
    "STRIMZI_LABELS": "strimzi.io/cluster=main",
    "STRIMZI_CA_CERT_NAME": "main-clients-ca-cert",
    "STRIMZI_CA_KEY_NAME": "main-clients-ca",
    "STRIMZI_FULL_RECONCILIATION_INTERVAL_MS": "300",
}


def pytest_generate_tests(metafunc):
    cases = metafunc.config.getoption("cases") or Path(__file__).with_name("cases")
    files = [cases] if cases.is_file() else sorted(cases.rglob("*.yaml"))
    if not files:
        pytest.fail(f"there is no scenario in {cases}", pytrace=False)
    metafunc.parametrize("file", files, ids=[file.stem for file in files])


class Stage:
    """One scenario on the cluster and the broker."""

    def __init__(self, scenario, plane, broker):
        self.plane, self.broker = plane, broker
        self.scenario, self.given = scenario, scenario.get("given") or {}
        self.env = broker.kafka.environment("kafka") | ENVIRONMENT
        self.env |= {name: str(value) for name, value in (scenario.get("env") or {}).items()}
        self.namespace = self.env["STRIMZI_NAMESPACE"]
        self.ca_namespace = self.env.get("STRIMZI_CA_NAMESPACE") or self.namespace
        self.first = scenario.get("before") or scenario["user"]
        self.name = self.first["metadata"]["name"]
        home = self.first["metadata"].get("namespace", self.namespace)
        self.users = f"/apis/{self.first['apiVersion']}/namespaces/{home}/kafkausers"
        self.user = f"{self.users}/{self.name}"
        self.secret = self.secrets(self.namespace, self.env.get("STRIMZI_SECRET_PREFIX", "") + self.name)
        self.port = free_port()
        self._given_secrets = {}

    def secrets(self, namespace, *name):
        return "/".join([f"/api/v1/namespaces/{namespace}/secrets", *name])

    def find(self, path):
        with suppress(NotFound):
            return self.plane.request("GET", path)

    def set(self):
        secrets = [secret.manifest() for secret in self.broker.kafka.secrets(self.ca_namespace)]
        secrets += self.given.get("secrets", [])
        if self.given.get("clientsCa", True):
            ca = new_identity("clients-ca")
            for name, data in (("CERT", {"ca.crt": ca.certificate_pem}), ("KEY", {"ca.key": key_pem(ca.key)})):
                metadata = ObjectMeta(name=self.env[f"STRIMZI_CA_{name}_NAME"], namespace=self.ca_namespace)
                secrets.append(Secret(metadata=metadata, data=data).manifest())
        homes = [each["metadata"].get("namespace", self.namespace) for each in (*secrets, self.first)]
        for namespace in {self.namespace, self.ca_namespace, *homes}:
            create_namespace(self.plane, namespace)
            self.plane.request("DELETE", self.secrets(namespace))
            self.plane.request("DELETE", f"/apis/{self.first['apiVersion']}/namespaces/{namespace}/kafkausers")
        for secret, namespace in zip(secrets, homes, strict=False):
            created = self.plane.request("POST", self.secrets(namespace), secret)
            self._given_secrets[self.secrets(namespace, secret["metadata"]["name"])] = created
        self.broker.empty()
        if self.given.get("acls"):
            self.broker.add_acls(*self.given["acls"])
        for name, values in self.given.get("quotas", {}).items():
            self.broker.set_quotas(name, values)
        for name, password in self.given.get("scram", {}).items():
            self.broker.set_password(name, password)
        self.plane.request("POST", self.users, self.first)

    async def install(self):
        """What the manifests of an earlier scenario gave in other namespaces is taken back."""
        rbac, ours = "/apis/rbac.authorization.k8s.io/v1", "labelSelector=app.kubernetes.io/name=trimtab-kafka-users"
        for binding in self.plane.request("GET", f"{rbac}/rolebindings?{ours}")["items"]:
            if (namespace := binding["metadata"]["namespace"]) not in (self.namespace, self.ca_namespace):
                self.plane.request("DELETE", f"{rbac}/namespaces/{namespace}/rolebindings?{ours}")
        return await install(self.plane, "kafka-users", "--crds=none", "-n", self.namespace, env=self.env)

    def is_ready(self):
        return any(condition["type"] == "Ready" for condition in self.find(self.user)["status"]["conditions"])

    def replace_user(self):
        if not (user := self.scenario["user"]):
            self.plane.request("DELETE", self.user)
            return
        version = {"resourceVersion": self.find(self.user)["metadata"]["resourceVersion"]}
        self.plane.request("PUT", self.user, user | {"metadata": user["metadata"] | version})

    def periodic_passes(self):
        with urlopen(f"http://127.0.0.1:{self.port}/metrics", timeout=60) as response:
            found = re.search(r"^strimzi_reconciliations_periodical_total\S* (.*)", response.read().decode(), re.M)
        return float(found[1]) if found else 0

    def check(self):
        expect, user, secret = self.scenario["expect"], self.find(self.user), self.find(self.secret)
        assert user is None or "status" in user
        check_status(user, expect)
        check_kafka(self.broker, expect)
        if expected := expect["secret"]:
            assert secret and secret["metadata"]["name"] == expected["name"]
            ca = self.find(self.secrets(self.ca_namespace, self.env["STRIMZI_CA_CERT_NAME"]))
            check_secret(secret, user, expected, ca and decoded(ca).get("ca.crt"))
            if "password" in expected["keys"]:
                assert self.broker.logs_in(self.name, decoded(secret))
        else:
            assert secret is None
        for path, created in self._given_secrets.items():
            assert path == self.secret or self.find(path) == created
        return True


@pytest.fixture(scope="module")
def broker(kafka):
    with closing(Broker(kafka)) as view:
        yield view


async def test_scenario(file, plane, broker, tmp_path, pytestconfig):
    [scenario] = read_documents(file)
    stage = Stage(scenario, plane, broker)
    if crd := pytestconfig.getoption("kafka_users_crd"):
        plane.apply(crd)
    else:
        await serve_kafka_users(plane, stage.first["apiVersion"].rpartition("/")[2])
    stage.set()
    if command := pytestconfig.getoption("kafka_users_command"):
        kubeconfig = await stock_kubeconfig(plane, tmp_path / "kubeconfig", stage.namespace, stage.ca_namespace)
    else:
        command, kubeconfig = TRIMTAB, await stage.install()
    operator = Process("operator", tmp_path)
    operator.start(
        shlex.split(command.replace("{port}", str(stage.port))), env=stage.env | {"KUBECONFIG": str(kubeconfig)}
    )
    try:
        operator.wait_until(lambda: stage.periodic_passes() >= 0)
        if scenario.get("before"):
            await eventually(stage.is_ready)
            stage.replace_user()
        await eventually(stage.check)
        # When the second round from now has begun, a whole one lies behind.
        passes = stage.periodic_passes() + 2
        await eventually(lambda: stage.periodic_passes() >= passes, timeout=280)
        stage.check()
        require_no_refusal(operator)
    finally:
        operator.kill()
        print(operator.output()[-8000:])
