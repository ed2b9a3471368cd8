"""A namespace, an empty Kafka, and operators for the two."""

import asyncio
import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import replace

import aiohttp

from tests.kafka_users.samples import manifest, strimzi_variables
from trimtab import NotFound
from trimtab.kafka_users.assembly import assemble
from trimtab.kafka_users.settings import read_settings
from trimtab.testing import eventually


class Site:
    def __init__(self, plane, namespace, broker, kubeconfig, run_operator):
        self.plane, self.namespace, self.broker, self.kubeconfig = plane, namespace, broker, kubeconfig
        self.users = f"/apis/kafka.strimzi.io/v1/namespaces/{namespace}/kafkausers"
        self.secrets = f"/api/v1/namespaces/{namespace}/secrets"
        self._run_operator = run_operator

    def environment(self, *, via=None, **variables):
        """Without the STRIMZI_ prefix. `via` is the address of a plaintext listener to use."""
        if via:
            plain = {"KAFKA_BOOTSTRAP_SERVERS": via, "CLUSTER_CA_CERT_SECRET_NAME": "", "EO_KEY_SECRET_NAME": ""}
            variables = plain | variables
        return self.broker.kafka.environment(self.namespace) | strimzi_variables(variables)

    async def start(self, *, kubeconfig=None, **variables):
        """Runs an operator in this process, by default with the rights of Strimzi's Role."""
        operator = assemble(read_settings(self.environment(**variables)), in_cluster=False)
        operator.settings = replace(operator.settings, probes=":0", metrics=":0")
        self.operator = await self._run_operator(operator, kubeconfig=kubeconfig or self.kubeconfig)

    async def metric(self, name):
        async with aiohttp.request("GET", self.operator.urls["/metrics"]) as response:
            return float(re.search(rf"^{name}{{.*}} (.*)", await response.text(), re.MULTILINE)[1])

    async def periodic_passes(self, count=1):
        """Waits for that many whole ones."""
        target = await self.metric("strimzi_reconciliations_periodical_total") + count + 1

        async def reached():
            return await self.metric("strimzi_reconciliations_periodical_total") >= target

        await eventually(reached)

    def create(self, name, *arguments, **options):
        return self.plane.request("POST", self.users, manifest(name, *arguments, **options))

    def edit(self, name, **patch):
        self.plane.request("PATCH", f"{self.users}/{name}", patch)

    def delete(self, name):
        self.plane.request("DELETE", f"{self.users}/{name}")

    def user(self, name):
        return self.plane.request("GET", f"{self.users}/{name}")

    async def settled(self, name, condition="Ready", saying=""):
        """Waits until the status speaks of the present spec with that condition, and returns the condition."""

        def probe():
            user = self.user(name)
            first = user["status"]["conditions"][0]
            assert (first["type"], user["status"]["observedGeneration"]) == (
                condition,
                user["metadata"]["generation"],
            ), first
            assert saying in first.get("message", ""), first
            return first

        return await eventually(probe)

    async def ready(self, name, *arguments, **options):
        """Creates a user, and returns the data of its Secret once it is Ready."""
        self.create(name, *arguments, **options)
        await self.settled(name)
        return self.data(name)

    def secret(self, name):
        with suppress(NotFound):
            return self.plane.request("GET", f"{self.secrets}/{name}")

    def data(self, name):
        secret = self.secret(name)
        return secret and {key: b64decode(value) for key, value in secret.get("data", {}).items()}

    def create_secret(self, name, data, **metadata):
        return self.plane.request("POST", self.secrets, {"metadata": {"name": name, **metadata}, "stringData": data})

    def edit_secret(self, name, **patch):
        self.plane.request("PATCH", f"{self.secrets}/{name}", patch)

    def ledger(self):
        return [each for each in self.plane.request("GET", self.secrets)["items"] if "ledger" in each["type"]]

    async def logs_in(self, name, data=None, *, expected=True):
        """Waits until Kafka admits, or refuses, that credential: by default the one in the user's Secret."""
        await eventually(lambda: asyncio.to_thread(self.broker.logs_in, name, data or self.data(name)), equals=expected)
