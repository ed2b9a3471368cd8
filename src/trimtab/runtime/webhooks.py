"""Putting an operator's webhooks into service: where they listen, and telling the API server."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace
from yarl import URL

from trimtab.kube.builtin.cluster import SelfSubjectReview
from trimtab.kube.errors import Forbidden, KubeError, NotFound, UsageError
from trimtab.kube.model import Json, decode
from trimtab.kube.resource import Key, ObjectMeta, Resource
from trimtab.kube.transport import is_loopback
from trimtab.runtime.admission import by_path
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.install import MANAGED_BY, direct_conversion, persistently
from trimtab.runtime.listeners import bind_address, listening
from trimtab.runtime.logs import get_logger
from trimtab.runtime.operator import Operator
from trimtab.runtime.settings import WEBHOOK_PORT
from trimtab.runtime.tls import CertificateSource, ForThisRun, FromFolder, InSecret, ServingTls
from trimtab.runtime.webhook_entries import CONFIGURATIONS, Endpoint, webhook_entry
from trimtab.runtime.webhook_server import WebhookServer

log = get_logger("admission")

RECLAIM_SECONDS = 2


class _Registrations:
    """What this process has told the API server."""

    def __init__(self) -> None:
        self.entries: dict[type[Resource], list[Json]] = {}
        self.outdated = asyncio.Event()

    def forget(self) -> None:
        self.entries.clear()
        self.outdated.set()


class Webhooks:
    """The registrations outlive the process, so that nothing slips past a webhook during a restart."""

    def __init__(
        self, operator: Operator, cluster: Cluster, tls: ServingTls, target: str | Key, registered: _Registrations
    ) -> None:
        self._operator = operator
        self._cluster = cluster
        self._tls = tls
        self._target = target
        self._webhooks = by_path(operator.webhooks)
        self._selecting = {kind for webhook in operator.webhooks if callable(webhook.when) for kind in webhook.watches}
        self._registered = registered
        self._registering = asyncio.Lock()
        self._own_user = ""

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self._target, self._tls.authority)

    async def register(self) -> None:
        if any(webhook.skip_own_writes for webhook in self._operator.webhooks):
            self._own_user = await persistently("learn our own identity", self._service_account)
        await self._cluster.cache.filled(self._selecting)
        await self._update()

    async def maintain(self) -> None:
        """Keeps the certificate and the registrations current."""
        changed = self._registered.outdated

        def notice(old: Resource | None, new: Resource | None) -> None:
            if not (old and new and _only_status_differs(old.metadata, new.metadata)):
                changed.set()

        with ExitStack() as stack:
            for kind in self._selecting:
                stack.enter_context(self._cluster.cache.subscribe(kind, notice, replay=False))
            async with asyncio.TaskGroup() as group:
                group.create_task(self._tls.keep_current(self._announce_authority))
                if isinstance(self._target, str) and is_loopback(self._target):
                    group.create_task(self._outlive_others())
                while True:
                    changed.clear()
                    await self._update()
                    await changed.wait()

    async def _outlive_others(self) -> None:
        """Without a Service, the replica that starts last gets all requests. When it ends, we take them back."""
        while True:
            await asyncio.sleep(RECLAIM_SECONDS)
            with suppress(KubeError):
                if await self._registered_listener_is_dead():
                    log.info("the webhooks led to a process that does not answer, and are registered again")
                    self._registered.forget()
                    await self._announce_authority()

    async def _registered_listener_is_dead(self) -> bool:
        kind = next((kind for kind, entries in self._registered.entries.items() if entries), None)
        if kind is None:
            return False
        stored = decode(await self._cluster.client.get_json(kind, self._operator.object_name), Json)
        url = next((entry["clientConfig"].get("url", "") for entry in stored.get("webhooks", ())), "")
        return is_loopback(url) and not url.startswith(f"{self._target}/") and not await _answers(URL(url))

    async def _announce_authority(self) -> None:
        await self._update()
        for kind in self._operator.converted_kinds:
            direct = partial(direct_conversion, self._cluster.client, kind, self.endpoint)
            await persistently("register the conversion webhook", direct)

    async def _service_account(self) -> str:
        status = (await self._cluster.client.create(SelfSubjectReview())).status
        username = status.user_info.username if status else ""
        return username if username.startswith("system:serviceaccount:") else ""

    async def _update(self) -> None:
        async with self._registering:
            for kind in CONFIGURATIONS:
                await persistently("register the webhooks", partial(self._store, kind))

    async def _store(self, kind: type[Resource]) -> None:
        client, name = self._cluster.client, self._operator.object_name
        entries = []
        for path, webhook in self._webhooks.items():
            selection = webhook.when(self._cluster.cache) if callable(webhook.when) else webhook.when
            if selection and webhook.mutates == CONFIGURATIONS[kind]:
                api = webhook.kind.api
                # The server converts a request to the version that is named, so conditions meet one shape.
                versions = [(await client.discovery.choose(api)).version] if api.conversions else api.versions
                entries.append(webhook_entry(path, webhook, selection, self.endpoint, versions, self._own_user))
        if entries == self._registered.entries.get(kind):
            return
        if entries:
            try:
                # The list is replaced whole: an apply would keep what the manifests put there, such as a Service.
                await client.patch(kind, name, "", {"webhooks": entries})
            except NotFound:
                await client.apply_from(kind, {"metadata": {"name": name, "labels": MANAGED_BY}, "webhooks": entries})
        else:
            with suppress(NotFound, Forbidden):  # an earlier run may have had some
                await client.delete(kind(metadata=ObjectMeta(name=name)))
        self._registered.entries[kind] = entries


def _only_status_differs(old: ObjectMeta, new: ObjectMeta) -> bool:
    """A kind without generations gives no way to tell."""
    return bool(new.generation) and replace(old, resource_version=new.resource_version) == new


async def _answers(url: URL) -> bool:
    """The port of a frozen process still takes connections, so it has to begin a handshake. Any certificate will do."""
    try:
        async with asyncio.timeout(RECLAIM_SECONDS):
            _, connection = await asyncio.open_connection(
                url.host, url.port, ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
    except ssl.SSLCertVerificationError:
        return True
    except OSError:
        return False
    connection.close()
    return True


def _https_url(text: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).scheme == "https" and url.host and url.port:
            return url
    raise UsageError(f"the webhook URL {text!r} must look like https://HOST:PORT")


@asynccontextmanager
async def serving_webhooks(operator: Operator, cluster: Cluster) -> AsyncIterator[Webhooks]:
    """Listens during the block. It needs no cache, since filling the cache may need the conversion webhook."""
    settings, credentials = operator.settings.webhooks, cluster.client.credentials
    url = _https_url(settings.url) if settings.url else None
    if not (url or credentials.in_cluster or is_loopback(credentials.server)):
        raise UsageError(
            f"{operator.name} has webhooks, and the API server is on another machine: "
            "give --webhook-url, an https address at which it can reach this process"
        )
    service = Key(credentials.namespace, operator.webhook_service) if credentials.in_cluster and not url else None
    default_address = f":{url.port if url else WEBHOOK_PORT if service else 0}"
    exposed = credentials.in_cluster or bool(url and not is_loopback(str(url)))
    host, port = bind_address(settings.address or default_address, exposed)
    reachable_at = (url and url.host) or ("127.0.0.1" if host in (None, "0.0.0.0", "::") else str(host))

    source: CertificateSource
    if settings.certificates:
        source = FromFolder(settings.certificates)
    elif service:
        secret, hosts = Key(service.namespace, operator.webhook_secret), [f"{service.name}.{service.namespace}.svc"]
        source = InSecret(cluster.client, secret, hosts, settings.rotate_after)
    else:
        source = ForThisRun([reachable_at])
    tls = await persistently("get the webhook certificate", partial(ServingTls.open, source, operator.settings.tls))
    registered = _Registrations()
    server = WebhookServer(by_path(operator.webhooks), operator.converted_kinds, cluster, registered.forget)
    async with listening("webhooks", server.respond, host, port, tls.context) as port:
        log.info("serving webhooks", port=port, configuration=operator.object_name)
        target = service or str(url or URL.build(scheme="https", host=reachable_at, port=port))
        yield Webhooks(operator, cluster, tls, target, registered)
