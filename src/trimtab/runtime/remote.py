"""Another cluster than the one that the operator runs in."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self
from urllib.parse import urlsplit

from trimtab.kube.addresses import server_url
from trimtab.kube.client import Client
from trimtab.kube.credentials import Credentials
from trimtab.kube.errors import Unreachable, UsageError
from trimtab.kube.kubeconfig import access_in
from trimtab.kube.listing import Malformed, Scope
from trimtab.kube.resource import Resource
from trimtab.runtime.cache import Cache
from trimtab.runtime.health import Health
from trimtab.runtime.logs import get_logger
from trimtab.runtime.settings import Settings
from trimtab.runtime.slots import Slots
from trimtab.runtime.writer import Writer

log = get_logger("remote")


class UnsafeKubeconfig(UsageError):
    """It is well formed, but asks for more than a kubeconfig that was handed to us may."""


def confined_credentials(kubeconfig: bytes) -> Credentials:
    """From a kubeconfig that somebody else wrote: it may not run a program, read a file or do without TLS."""
    access = access_in(kubeconfig)
    endpoint, user = access.endpoint, access.user
    unsafe = {
        "exec": user.exec,
        "auth-provider": user.auth_provider,
        "tokenFile": user.token_file,
        "client-certificate": user.client_certificate,
        "client-key": user.client_key,
        "certificate-authority": endpoint.certificate_authority,
        "a username or a password": user.username or user.password,
        "insecure-skip-tls-verify": endpoint.insecure_skip_tls_verify,
        "a server without https": not server_url(access).startswith("https:"),
    }
    if used := [name for name, value in unsafe.items() if value]:
        raise UnsafeKubeconfig(
            f"the kubeconfig may not have {' or '.join(used)}; "
            "give an https server, certificate-authority-data, and a token or client-certificate-data"
        )
    credentials = Credentials(access)
    hosts = {
        "server": urlsplit(credentials.server).hostname,
        "proxy-url": urlsplit(credentials.proxy or "").hostname,
        "tls-server-name": credentials.server_name,
    }
    for field, host in hosts.items():
        if host and not _is_host_name(host):
            raise UsageError(f"the kubeconfig's {field} has no valid host name")
    return credentials


def _is_host_name(text: str) -> bool:
    """Sockets and TLS refuse any other with an error that is no network error, and would crash each watch."""
    try:
        text.encode("idna")
    except UnicodeError:
        return False
    return text.isprintable()


class Remote:
    """A client, a cache and a writer for the length of an `async with` block. Its troubles leave our probes alone.

    The cache holds what is in `scope` of the kinds given to `watch`. After the block it stays as it last was.
    """

    def __init__(self, credentials: Credentials, field_manager: str, scope: Scope) -> None:
        settings = Settings()
        self._scope = scope
        self._scopes: dict[type[Resource], Scope] = {}
        self._calls: set[asyncio.Timeout] = set()
        self._server = credentials.server
        self.open = False
        self.client = Client(credentials, field_manager=field_manager)
        self.cache = Cache(self.client, Health(), self._scopes, settings.watch_seconds, self._report)
        self.writer = Writer(self.client, self.cache, Slots(settings.concurrent_writes, None))

    async def __aenter__(self) -> Self:
        self.open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self.open = False
        for call in self._calls:
            call.reschedule(0)
        await self.cache.__aexit__()
        await self.writer.finish(0)
        await self.client.__aexit__()

    @asynccontextmanager
    async def reaching(self) -> AsyncIterator[None]:
        """For other tasks than the one that holds it open: raises `Unreachable` as soon as it is closed."""
        closed = Unreachable(f"the connection to {self._server} has been given up")
        if not self.open:
            raise closed
        try:
            async with asyncio.timeout(None) as call:
                self._calls.add(call)
                try:
                    yield
                finally:
                    self._calls.discard(call)
        except TimeoutError:
            raise closed from None

    async def watch(self, kind: type[Resource]) -> None:
        """Caches a kind from now on. Raises if it cannot be listed."""
        async with self.reaching():
            if kind not in self._scopes:
                self._scopes[kind] = self._scope
                self.cache.start([kind])
                # An earlier connection may have written just now, so a list that lags will not do.
                self.cache.informer(kind).relist()
            await self.cache.informer(kind).listed_or_failed()

    def _report(self, kind: type[Resource], obj: Malformed) -> None:
        fields = {"server": self._server, "resource": kind.api.resource, "object": str(obj.key)}
        log.error("an object does not fit its type, and is left alone", error=obj.error, **fields)
