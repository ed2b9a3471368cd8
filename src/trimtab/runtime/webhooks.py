"""Putting an operator's webhooks into service: where they listen, and telling the API server."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yarl import URL

from trimtab.kube.builtin.cluster import MutatingWebhookConfiguration, SelfSubjectReview, ValidatingWebhookConfiguration
from trimtab.kube.errors import Forbidden, Invalid, NotFound, UsageError
from trimtab.kube.model import Json, plain
from trimtab.kube.resource import Key, ObjectMeta, Resource
from trimtab.kube.transport import is_loopback
from trimtab.runtime import webhook_tls
from trimtab.runtime.admission import Selection, Webhook, by_path
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.install import MANAGED_BY, persistently
from trimtab.runtime.listeners import bind_address, listening
from trimtab.runtime.logs import get_logger
from trimtab.runtime.webhook_server import WebhookServer

log = get_logger("admission")

DEFAULT_PORT = 9443
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class WebhookSettings:
    """In a cluster, webhooks are reached through a Service; on loopback, directly; from anywhere else, at `url`."""

    address: str | None = None
    """By default `:9443` in a cluster, the port of `url` if there is one, and otherwise a free port."""
    url: str | None = None
    certificates: Path | None = None
    """A folder with `tls.crt`, `tls.key` and perhaps `ca.crt`, reloaded when they change. By default we issue one."""
    service: str = ""
    secret: str = ""
    """Holds the certificate that we issue in a cluster. This and `service` default to `trimtab-NAME-webhook`."""


class Webhooks:
    """The registrations outlive the process, so that nothing slips past a webhook during a restart."""

    def __init__(
        self, name: str, webhooks: Sequence[Webhook[Any]], settings: WebhookSettings, cluster: Cluster
    ) -> None:
        self._name = f"trimtab-{name}"
        self._webhooks = by_path(webhooks)
        self._settings = settings
        self._cluster = cluster
        self._credentials = credentials = cluster.client.credentials
        self._service = Key(credentials.namespace, settings.service or f"{self._name}-webhook")
        self._url = URL(settings.url) if settings.url else None
        self._registered: dict[type[Resource], list[Json]] = {}
        self._own_user = ""
        if self._url and (self._url.scheme != "https" or not self._url.host):
            raise UsageError(f"the webhook URL {settings.url!r} must look like https://HOST:PORT")
        if not (self._url or credentials.in_cluster or is_loopback(credentials.server)):
            raise UsageError(
                f"{name} has webhooks, and the API server is on another machine: "
                "give --webhook-url, an https address at which it can reach this process"
            )

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[Callable[[], Any]]:
        """Listens and registers. Yields the task that keeps certificate and registration current."""
        host, port = self._listen_address()
        reachable_at = "127.0.0.1" if host in (None, "0.0.0.0", "::") else host
        tls = webhook_tls.ServingTls(await persistently("get the webhook certificate", lambda: self._pem(reachable_at)))
        server = WebhookServer(self._webhooks, self._cluster)
        async with listening("webhooks", server.respond, host, port, tls.context) as port:
            if not self._url and not self._credentials.in_cluster:
                self._url = URL.build(scheme="https", host=reachable_at or "", port=port)
            if any(webhook.skip_own_writes for webhook in self._webhooks.values()):
                self._own_user = await persistently("learn our own identity", self._service_account)
            await self._cluster.cache.filled(self._selecting_kinds())
            await self._register(tls)
            log.info("serving webhooks", port=port, count=len(self._webhooks), configuration=self._name)
            yield lambda: self._maintain(tls)

    def _listen_address(self) -> tuple[str | None, int]:
        in_cluster = self._credentials.in_cluster
        port = self._url.port if self._url else DEFAULT_PORT if in_cluster else 0
        exposed = in_cluster or bool(self._url and not is_loopback(str(self._url)))
        return bind_address(self._settings.address or f":{port}", exposed)

    async def _pem(self, host: str | None) -> webhook_tls.Pem:
        if self._settings.certificates:
            return webhook_tls.from_folder(self._settings.certificates)
        if self._url or not self._credentials.in_cluster:
            return webhook_tls.issued([(self._url.host if self._url else host) or ""])
        secret = Key(self._service.namespace, self._settings.secret or f"{self._name}-webhook")
        service_host = f"{self._service.name}.{self._service.namespace}.svc"
        return await webhook_tls.from_secret(self._cluster.client, secret, [service_host])

    async def _service_account(self) -> str:
        status = (await self._cluster.client.create(SelfSubjectReview())).status
        username = status.user_info.username if status else ""
        return username if username.startswith("system:serviceaccount:") else ""

    def _selecting_kinds(self) -> set[type[Resource]]:
        return {kind for webhook in self._webhooks.values() if callable(webhook.when) for kind in webhook.watches}

    async def _maintain(self, tls: webhook_tls.ServingTls) -> None:
        changed = asyncio.Event()
        with ExitStack() as stack:
            for kind in self._selecting_kinds():
                stack.enter_context(self._cluster.cache.subscribe(kind, lambda old, new: changed.set(), replay=False))
            async with asyncio.TaskGroup() as group:
                if self._settings.certificates:
                    group.create_task(tls.reload_from(self._settings.certificates))
                while True:
                    changed.clear()
                    await self._register(tls)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), webhook_tls.RELOAD_SECONDS)

    async def _register(self, tls: webhook_tls.ServingTls) -> None:
        for kind, mutates in ((MutatingWebhookConfiguration, True), (ValidatingWebhookConfiguration, False)):
            entries = [
                self._entry(path, webhook, selection, tls.authority)
                for path, webhook in self._webhooks.items()
                if webhook.mutates == mutates
                and (selection := webhook.when(self._cluster.cache) if callable(webhook.when) else webhook.when)
            ]
            if entries != self._registered.get(kind):
                await persistently("register the webhooks", lambda: self._store(kind, entries))  # noqa: B023
                self._registered[kind] = entries

    async def _store(self, kind: type[Resource], entries: list[Json]) -> None:
        client = self._cluster.client
        try:
            if entries:
                manifest = {"metadata": {"name": self._name, "labels": MANAGED_BY}, "webhooks": entries}
                await client.apply_from(kind, manifest)
            else:
                with suppress(NotFound, Forbidden):  # an earlier run may have had some
                    await client.delete(kind(metadata=ObjectMeta(name=self._name)))
        except (Forbidden, Invalid) as error:
            raise UsageError(f"cannot register the webhooks: {error}") from error

    def _entry(self, path: str, webhook: Webhook[Any], selection: Selection, authority: bytes) -> Json:
        api, conditions = webhook.kind.api, dict(selection.conditions)
        if webhook.skip_own_writes and self._own_user:
            conditions["not-our-own-write"] = f"request.userInfo.username != {json.dumps(self._own_user)}"
        service = {"namespace": self._service.namespace, "name": self._service.name, "path": path}
        target = {"url": str(self._url).rstrip("/") + path} if self._url else {"service": service}
        entry: Json = {
            "name": webhook.name or f"{path[1:].replace('--', '-')[-63:].strip('-')}.webhooks.trimtab.dev",
            "clientConfig": {**target, "caBundle": authority},
            "rules": [
                {
                    "apiGroups": [api.group],
                    "apiVersions": [api.version, *api.older_versions],
                    "operations": list(webhook.operations),
                    "resources": [f"{api.plural}/{name}".rstrip("/") for name in webhook.subresources],
                }
            ],
            "namespaceSelector": plain(selection.namespaces) or {},
            "objectSelector": plain(selection.objects) or {},
            "matchConditions": [{"name": name, "expression": expression} for name, expression in conditions.items()],
            "failurePolicy": "Ignore" if webhook.fail_open else "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": TIMEOUT_SECONDS,
        }
        return entry | ({"reinvocationPolicy": "IfNeeded"} if webhook.reinvoke else {})
