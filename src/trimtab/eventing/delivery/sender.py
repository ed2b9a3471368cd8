"""Carries events to subscribers, dead letter sinks and channels, over connections that it keeps alive.

It only POSTs bytes, follows no redirect and repeats nothing, for which a general HTTP client would cost
more than all the rest of a delivery.
"""

from __future__ import annotations

import asyncio
import base64
import time
from collections import defaultdict, deque
from functools import lru_cache
from typing import NamedTuple

from yarl import URL

from trimtab.eventing.delivery.connection import Answer, Connection
from trimtab.eventing.delivery.dialer import Dialer, Origin

CONNECT_SECONDS = 30
IDLE_SECONDS = 3
"""Less than the five seconds after which many servers hang up, which could cross with a request."""


class Target(NamedTuple):
    url: str
    ca_certs: str | None = None


class Sender:
    def __init__(self, reply_bytes: int) -> None:
        self._reply_bytes = reply_bytes
        self._loop = asyncio.get_running_loop()
        self._dialer = Dialer()
        self._idle: defaultdict[Origin, deque[tuple[float, Connection]]] = defaultdict(deque)
        self._timer: asyncio.TimerHandle | None = None

    async def post(self, target: Target, headers: dict[str, str], body: bytes, timeout: float) -> Answer:
        """Header values must hold no control character. A failure of any kind is an answer without a code."""
        try:
            origin, start = _prepare(target)
            if not (connection := self._reuse(origin)):
                began = time.monotonic()
                async with asyncio.timeout(min(timeout, CONNECT_SECONDS)):
                    connection = await self._dialer.connect(origin, lambda: Connection(self._reply_bytes))
                timeout -= time.monotonic() - began
        except (OSError, ValueError) as error:
            return Answer.none(str(error) or "the timeout passed")
        lines = "\r\n".join(map(": ".join, headers.items()))
        answer = await connection.request(f"{start}{len(body)}\r\n{lines}\r\n\r\n".encode(), body, timeout)
        if connection.open:
            self._idle[origin].append((time.monotonic(), connection))
            self._timer = self._timer or self._loop.call_later(1, self._close_idle, IDLE_SECONDS)
        return answer

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._close_idle(0)
        self._dialer.close()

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


@lru_cache(maxsize=8192)
def _prepare(target: Target) -> tuple[Origin, str]:
    """Where to connect, and the request up to the value of Content-Length."""
    try:
        url = URL(target.url)
    except ValueError:
        url = URL()  # the error would quote the URL, and with it a password
    if url.scheme not in ("http", "https") or not url.raw_host or not url.port or not url.raw_host.isprintable():
        raise ValueError("the address is not an http or https URL")
    start = f"POST {url.raw_path_qs} HTTP/1.1\r\nHost: {url.host_port_subcomponent}\r\nUser-Agent: trimtab\r\n"
    if url.user or url.password:
        credentials = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        start += f"Authorization: Basic {credentials}\r\n"
    return Origin(url.raw_host, url.port, url.scheme == "https", target.ca_certs), f"{start}Content-Length: "
