"""What cases are played on: an API server, the program under test, and subscribers."""

import asyncio
import itertools
import shlex
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiohttp

from tests.conformance.eventing.player import QUIET_SECONDS, Player
from tests.conformance.eventing.subscribers import Subscribers
from trimtab import AlreadyExists, ApiError, NotFound
from trimtab.local.process import Process
from trimtab.testing import eventually
from trimtab.testing.driver import Driver

TRIMTAB = shlex.join([sys.executable, "-m", "trimtab", "run", "eventing"])
SYSTEM_NAMESPACE = "knative-eventing"
KINDS = {
    "Broker": ("eventing.knative.dev/v1", "brokers"),
    "Trigger": ("eventing.knative.dev/v1", "triggers"),
    "EventPolicy": ("eventing.knative.dev/v1alpha1", "eventpolicies"),
    "EventType": ("eventing.knative.dev/v1beta2", "eventtypes"),
    "Subscription": ("messaging.knative.dev/v1", "subscriptions"),
    "ConfigMap": ("v1", "configmaps"),
    "Service": ("v1", "services"),
    "ServiceAccount": ("v1", "serviceaccounts"),
    "Namespace": ("v1", "namespaces"),
    "Event": ("v1", "events"),
    # Kinds that the program cannot know. No rule of English leads from the second to its plural.
    "Depot": ("check.example/v1", "depots"),
    "Mailbox": ("check.example/v1", "post"),
}


def free_form_crd(kind):
    (group, version), plural = KINDS[kind][0].split("/"), KINDS[kind][1]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def addressable_role(*kinds):
    """What the makers of an addressable kind ship, so that Knative may read it."""
    rules = [
        {"apiGroups": [version.partition("/")[0]], "resources": [plural], "verbs": ["get", "list", "watch"]}
        for version, plural in map(KINDS.get, kinds)
    ]
    metadata = {"name": "check-addressable-resolver", "labels": {"duck.knative.dev/addressable": "true"}}
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules}


class Stage:
    def __init__(self, plane, command=TRIMTAB, patience=60):
        self.plane = plane
        self.patience = patience
        self.kubeconfig = plane.subject_kubeconfig
        # trimtab routes before it says Ready. Another program's data plane may learn of it a moment later.
        self.settling_seconds = 0 if command == TRIMTAB else 0.3
        self.process = Process("subject", plane.directory)
        self._command = shlex.split(command)
        self._numbers = itertools.count(1)

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.driver = await stack.enter_async_context(Driver(self.plane))
            self.subscribers = await stack.enter_async_context(Subscribers().serving())
            self.http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
            deaf = stack.enter_context(socket.socket())
            deaf.bind(("127.0.0.1", 0))
            self.closed_url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            stack.callback(self.process.stop)
            with suppress(AlreadyExists):
                await self.create("Namespace", "", SYSTEM_NAMESPACE, {})
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def launch(self, **env):
        own = {"KUBECONFIG": str(self.kubeconfig), "XDG_STATE_HOME": str(self.plane.directory / "state")}
        self.process.start(self._command, env=own | env)

    async def start(self, **env):
        """Returns once the program both defaults Brokers and validates them."""

        async def refusal(body):
            try:
                await self.create("Broker", "default", "probe", body, dry_run=True)
            except ApiError as error:
                return error.code
            return None

        async def admits():
            if not self.process.running:
                raise RuntimeError(f"the program exited with {self.process.exit_code}:\n{self.process.output()}")
            return not await refusal({}) and await refusal({"spec": {"delivery": {"retry": -1}}}) in (400, 403, 422)

        self.launch(**env)
        await eventually(admits, timeout=self.patience)

    async def call(self, method, kind, namespace, tail="", body=None):
        version, plural = KINDS[kind]
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        scope = "" if kind == "Namespace" else f"/namespaces/{namespace}"
        return await self.driver.call(method, f"{root}{scope}/{plural}{tail}", body)

    async def create(self, kind, namespace, name, body, dry_run=False):
        metadata = body.get("metadata", {}) | {"name": name}
        manifest = body | {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": metadata}
        return await self.call("POST", kind, namespace, "?dryRun=All" if dry_run else "", manifest)

    async def player(self, namespace=None, labels=None):
        namespace = namespace or f"case-{next(self._numbers)}"
        await self.create("Namespace", "", namespace, {"metadata": {"labels": labels or {}}})
        return Player(self, namespace)

    async def configure(self, name, data):
        """Sets keys of one of Knative's config maps, or with None removes them. Returns what they were."""
        try:
            before = await self.call("GET", "ConfigMap", SYSTEM_NAMESPACE, f"/{name}")
        except NotFound:
            before = await self.create("ConfigMap", SYSTEM_NAMESPACE, name, {})
        await self.call("PATCH", "ConfigMap", SYSTEM_NAMESPACE, f"/{name}", {"data": data})
        return {key: before.get("data", {}).get(key) for key in data}

    @asynccontextmanager
    async def configured(self, config):
        before = {name: await self.configure(name, data) for name, data in config.items()}
        await asyncio.sleep(QUIET_SECONDS if config else 0)  # nothing shows that a config map has been read
        try:
            yield
        finally:
            for name, data in before.items():
                await self.configure(name, data)
