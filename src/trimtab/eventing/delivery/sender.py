"""Carries events to subscribers, dead letter sinks and channels, over connections that it keeps alive.

It only POSTs bytes, follows no redirect and repeats nothing, for which a general HTTP client would cost
more than all the rest of a delivery.
"""

from __future__ import annotations

import asyncio
import base64
import re
import time
from collections import defaultdict, deque
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace
from yarl import URL

from trimtab.eventing.delivery.connection import Answer, Connection
from trimtab.eventing.delivery.dialer import Dialer, Origin
from trimtab.eventing.security.tokens import NoToken, Token

CONNECT_SECONDS = 30
IDLE_SECONDS = 3
"""Less than the five seconds after which many servers hang up, which could cross with a request."""

_JWT = re.compile(rb"eyJ[\w.-]*")


class Target(NamedTuple):
    url: str
    ca_certs: str | None = None
    token: Token | None = None


class _Request(NamedTuple):
    origin: Origin
    start: str
    """The request up to the value of Content-Length."""
    authorization: str
    """From the URL's user and password."""
    query: bytes


class Sender:
    def __init__(self, reply_bytes: int) -> None:
        self._reply_bytes = reply_bytes
        self._loop = asyncio.get_running_loop()
        self.dialer = Dialer()
        self._idle: defaultdict[Origin, deque[tuple[float, Connection]]] = defaultdict(deque)
        self._timer: asyncio.TimerHandle | None = None

    async def post(self, target: Target, headers: dict[str, str], body: bytes, timeout: float) -> Answer:
        """Header values must hold no control character. A failure of any kind is an answer without a code."""
        try:
            origin, start, authorization, query = _prepare(target.url, target.ca_certs)
            if target.token:
                authorization = f"Bearer {await target.token.current()}"
            bundles = self.dialer.bundles
            if not (connection := self._reuse(origin)):
                began = time.monotonic()
                async with asyncio.timeout(min(timeout, CONNECT_SECONDS)):
                    connection = await self.dialer.connect(origin, lambda: Connection(self._reply_bytes))
                timeout -= time.monotonic() - began
        except (OSError, ValueError, NoToken) as error:
            return Answer.none(str(error) or "the timeout passed")
        lines = "\r\n".join(map(": ".join, headers.items()))
        if authorization:
            lines += f"\r\nAuthorization: {authorization}"
        answer = await connection.request(f"{start}{len(body)}\r\n{lines}\r\n\r\n".encode(), body, timeout)
        if bundles is not self.dialer.bundles:
            connection.close()
        elif connection.open:
            self._idle[origin].append((time.monotonic(), connection))
            self._timer = self._timer or self._loop.call_later(1, self._close_idle, IDLE_SECONDS)
        if answer.body and not answer.accepted:
            return replace(answer, body=_without_secrets(answer.body, authorization, query))
        return answer

    def trust(self, bundles: tuple[str, ...]) -> None:
        """No connection that was verified under the bundles from before is used again."""
        if bundles != self.dialer.bundles:
            self.dialer.bundles = bundles
            self._close_all()

    def close(self) -> None:
        self._close_all()
        self.dialer.close()

    def _close_all(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._close_idle(0)

    def _reuse(self, origin: Origin) -> Connection | None:
        idle = self._idle.get(origin)
        while idle:
            _, connection = idle.pop()
            if connection.open:
                return connection
        return None

    def _close_idle(self, seconds: float) -> None:
        before = time.monotonic() - seconds
        for origin, idle in list(self._idle.items()):
            while idle and idle[0][0] <= before:
                idle.popleft()[1].close()
            if not idle:
                del self._idle[origin]
        self._timer = self._loop.call_later(1, self._close_idle, seconds) if self._idle else None


def _without_secrets(page: bytes, authorization: str, query: bytes) -> bytes:
    """An error page may quote the request, and it goes into the log and to the dead letter sink."""
    if authorization.startswith("Bearer"):
        page = _JWT.sub(b"***", page)  # also a token that is cut off with the page
    elif authorization:
        page = page.replace(authorization.partition(" ")[2].encode(), b"***")
    return page.replace(b"?" + query, b"") if query else page


@lru_cache(maxsize=8192)
def _prepare(address: str, ca_certs: str | None) -> _Request:
    try:
        url = URL(address)
    except ValueError:
        url = URL()  # the error would quote the URL, and with it a password
    if url.scheme not in ("http", "https") or not url.raw_host or not url.port or not url.raw_host.isprintable():
        raise ValueError("the address is not an http or https URL")
    start = f"POST {url.raw_path_qs} HTTP/1.1\r\nHost: {url.host_port_subcomponent}\r\nUser-Agent: trimtab\r\n"
    login = f"{url.user or ''}:{url.password or ''}"
    return _Request(
        Origin(url.raw_host, url.port, url.scheme == "https", ca_certs),
        f"{start}Content-Length: ",
        f"Basic {base64.b64encode(login.encode()).decode()}" if login != ":" else "",
        url.raw_query_string.encode(),
    )
