"""Opens connections, in such a way that a host which is hard to reach holds up no other."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple, TypeVar

P = TypeVar("P", bound=asyncio.Protocol)

LOOKUPS_AT_ONCE = 256


class Origin(NamedTuple):
    host: str
    port: int
    secure: bool
    ca_certs: str | None


class Dialer:
    """The event loop looks names up on a few shared threads, which one Trigger's attempts at a name that gets no
    answer would fill. Here those attempts share one lookup, on a thread of its own."""

    def __init__(self) -> None:
        self.bundles: tuple[str, ...] = ()
        """Authorities in PEM that vouch for any host, beside the system's."""
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(LOOKUPS_AT_ONCE, "lookup")
        self._lookups: dict[Origin, asyncio.Future[list[tuple[str, int]]]] = {}

    async def connect(self, origin: Origin, protocol: Callable[[], P]) -> P:
        """To the first of the host's addresses that answers. Raises OSError or ValueError."""
        tls, name = (self.trust(origin.ca_certs), origin.host) if origin.secure else (None, None)

        async def to(address: tuple[str, int]) -> P:
            return (await self._loop.create_connection(protocol, *address, ssl=tls, server_hostname=name))[1]

        *others, last = await asyncio.shield(self._look_up(origin))
        for address in others:
            try:
                return await to(address)
            except OSError as error:
                if isinstance(error, ssl.SSLError):  # the host was reached, so this says more than the next would
                    raise
        return await to(last)

    def trust(self, ca_certs: str | None = None) -> ssl.SSLContext:
        """Raises ValueError."""
        return trusting(ca_certs, self.bundles)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _look_up(self, origin: Origin) -> asyncio.Future[list[tuple[str, int]]]:
        def forget(lookup: asyncio.Future[list[tuple[str, int]]]) -> None:
            del self._lookups[origin]
            if not lookup.cancelled():
                lookup.exception()  # or asyncio logs it, when all who waited have timed out

        if origin not in self._lookups:
            self._lookups[origin] = self._loop.run_in_executor(self._threads, _addresses, origin)
            self._lookups[origin].add_done_callback(forget)
        return self._lookups[origin]


def _addresses(origin: Origin) -> list[tuple[str, int]]:
    found = socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    return [(str(address[0]), int(address[1])) for *_, address in found]


def _trusting_nobody() -> ssl.SSLContext:
    """By the rules of Knative's clients: an intermediate can be trusted alone, and a common name names no host."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context


def trusting_only(ca_certs: str) -> ssl.SSLContext:
    """Raises ValueError."""
    context = _trusting_nobody()
    try:
        _add_authorities(context, ca_certs)
    except (ssl.SSLError, ValueError):
        raise ValueError("is not a certificate in PEM format") from None
    return context


def _add_authorities(context: ssl.SSLContext, pem: str) -> None:
    # Bundles name their authorities in comments, in any script, and `ssl` takes only ASCII.
    context.load_verify_locations(cadata=pem.encode("ascii", "replace").decode())


@lru_cache(maxsize=64)
def trusting(ca_certs: str | None, bundles: tuple[str, ...] = ()) -> ssl.SSLContext:
    """Raises ValueError. The system's authorities come last: they are slow to load, and a failure is not cached."""
    try:
        context = trusting_only(ca_certs) if ca_certs else _trusting_nobody()
    except ValueError as error:
        raise ValueError(f"CACerts {error}") from None
    for bundle in bundles:
        _add_authorities(context, bundle)
    context.load_default_certs()
    return context
