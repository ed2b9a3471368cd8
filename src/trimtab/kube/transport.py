"""HTTP to the API server: connections, credentials, refusals and Retry-After."""

from __future__ import annotations

import asyncio
import ipaddress
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode
from weakref import WeakKeyDictionary

import aiohttp
import msgspec
from yarl import URL

from trimtab.kube.credentials import Credentials, Identity
from trimtab.kube.errors import ApiError, Unauthorized, Unreachable, api_error

JSON = "application/json"
MAX_RETRIES = 10
CONNECT_SECONDS = 10
# The server gives up on a write after 34 seconds, and on a read after 60.
WRITE_SECONDS = 36
READ_SECONDS = 65

write_fence: ContextVar[Callable[[], None] | None] = ContextVar("write_fence", default=None)
"""Called just before each write of this task leaves. It raises if the task may no longer write."""

_NETWORK_ERRORS = (aiohttp.ClientError, OSError)


class _Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""


def refusal(body: bytes | msgspec.Raw, code: int | None = None, retry_after: float | None = None) -> ApiError:
    """The error for a Status, or for the plain text that a missing kind or a proxy answers with."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status(message=bytes(body)[:300].decode(errors="replace").strip())
    code = code or status.code
    return api_error(code, status.reason, status.message or f"the API server answered {code}", retry_after)


@lru_cache(maxsize=256)
def _query(*params: tuple[str, str]) -> str:
    return "?" + urlencode(params, quote_via=quote)


def is_loopback(url: str) -> bool:
    host = URL(url).host or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Sockets:
    """All of a transport's connections, busy or idle, and when each was opened."""

    def __init__(self) -> None:
        self._opened = WeakKeyDictionary[socket.socket, float]()

    def open(self, address: tuple[Any, ...]) -> socket.socket:
        """HTTP/1.1 has no ping, so the kernel is asked to notice a dead peer."""
        connection = socket.socket(*address[:3])
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPALIVE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)):
            if hasattr(socket, option):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self._opened[connection] = time.monotonic()
        return connection

    def break_older_than(self, moment: float) -> int:
        """Returns how many there were. To whoever uses one, it looks as if the server had hung up."""
        broken = 0
        for connection, opened in list(self._opened.items()):
            if opened < moment:
                with suppress(OSError):  # it is closed already
                    connection.shutdown(socket.SHUT_RDWR)
                    broken += 1
        return broken


class _FencedRequest(aiohttp.ClientRequest):
    async def send(self, conn: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        # No sooner than this, because getting a connection can outlast a Lease.
        if self.method not in ("GET", "CONNECT") and (fence := write_fence.get()):
            fence()
        return await super().send(conn)


class Transport:
    def __init__(self, credentials: Credentials, user_agent: str, observe: Callable[[str, str], None] | None) -> None:
        self._credentials = credentials
        self._server = str(URL(credentials.server)).rstrip("/")
        # Compressing a long list costs both ends more than a near network saves.
        near = credentials.in_cluster or is_loopback(credentials.server)
        self._headers = {"User-Agent": user_agent, "Accept-Encoding": "identity" if near else "gzip"}
        self._observe = observe or (lambda method, code: None)
        self._session: aiohttp.ClientSession | None = None
        self._session_tls: object = None
        self.sockets = Sockets()

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> bytes:
        seconds = READ_SECONDS if method == "GET" else WRITE_SECONDS
        headers = {"Accept": accept, "Content-Type": content_type}
        try:
            async with await self.send(method, path, params, body, headers, seconds) as response:
                if response.content_type == "text/html":
                    raise Unreachable(f"{self._server} answered with a web page; is it an API server?")
                return await response.read()
        except _NETWORK_ERRORS as error:
            raise self._unreachable(method, error) from error

    @asynccontextmanager
    async def stream(self, path: str, params: Mapping[str, str], seconds: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a long answer. Silence for `seconds` counts as a dead connection."""
        try:
            async with await self.send("GET", path, params, None, {"Accept": JSON}, seconds) as response:
                yield response.content.iter_any()
        except _NETWORK_ERRORS as error:
            raise self._unreachable("GET", error) from error

    async def send(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        body: bytes | None,
        headers: dict[str, str],
        seconds: float,
    ) -> aiohttp.ClientResponse:
        """For a request with headers of its own. The caller releases the response, and handles network errors."""
        query = _query(*params.items()) if params else ""
        url = URL(f"{self._server}{path}{query}", encoded=True)
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=seconds)
        retries, renewed = 0, False
        while True:
            identity = await self._credentials.current()
            session = await self._session_for(identity)
            response = await session.request(
                method,
                url,
                data=body,
                headers=[*headers.items(), *identity.headers.items(), *identity.repeated_headers],
                timeout=timeout,
                allow_redirects=False,
                server_hostname=self._credentials.server_name,
            )
            self._observe(method, str(response.status))
            if response.status < 300:
                return response
            async with response:
                pause = response.headers.get("Retry-After", "")
                error = refusal(await response.read(), response.status, float(pause) if pause.isdecimal() else None)
            if isinstance(error, Unauthorized) and not renewed:
                renewed = True
                self._credentials.reject(identity)
            elif error.retry_after is not None and (error.code == 429 or error.code >= 500) and retries < MAX_RETRIES:
                retries += 1
                await asyncio.sleep(error.retry_after)
            else:
                raise error

    async def _session_for(self, identity: Identity) -> aiohttp.ClientSession:
        """A connection keeps the certificate that it was opened with, so a new one closes them all."""
        while self._session and self._session_tls is not identity.ssl:
            await self.close()
            identity = await self._credentials.current()
        if not self._session:
            self._session_tls = identity.ssl
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=identity.ssl or True, limit=0, socket_factory=self.sockets.open),
                request_class=_FencedRequest,
                headers=self._headers,
                proxy=self._credentials.proxy,
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._session

    def _unreachable(self, method: str, error: Exception) -> Unreachable:
        self._observe(method, "<error>")
        # Such an error prints its URL, which for a proxy may hold a password.
        cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        server = URL(self._server).with_user(None)
        return Unreachable(f"no answer from the API server at {server}: {cause or type(error).__name__}")
