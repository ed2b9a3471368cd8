"""Telling dead connections from a slow server. Requests for a Lease stand in for the ping that HTTP/1.1 lacks."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.runtime.logs import get_logger

log = get_logger("connections")

SHORTEST_PATIENCE = 1.0


class Pulse:
    """What kills one connection without a word mostly kills all, and each would take a minute to find that out.

    Replacing them must not add to the load of a struggling server, so it is done only when the server answers.
    """

    def __init__(self, client: Client, probe: Callable[[Client], Awaitable[object]], patience: float) -> None:
        self._client = client
        self._probe = probe
        self._patience = max(patience, SHORTEST_PATIENCE)
        self._missed_at: float | None = None

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        """Around requests that should be quick. If a later one overtakes them, they fail with `Unreachable`."""
        watching = asyncio.create_task(self._overtake())
        try:
            yield
        finally:
            watching.cancel()
        if self._missed_at:
            self._replace_connections(self._missed_at)

    def missed(self) -> None:
        """Notes a long silence. The connections that have been through it are replaced once it ends."""
        self._missed_at = time.monotonic()

    async def _overtake(self) -> None:
        while True:
            await asyncio.sleep(self._patience)
            began = time.monotonic()
            with suppress(KubeError, TimeoutError):
                async with asyncio.timeout(self._patience), Client(self._client.credentials) as fresh:
                    await self._probe(fresh)
                # A slow server may answer a little out of turn, and the slower, the more so.
                await asyncio.sleep(self._patience / 2 + time.monotonic() - began)
                self._replace_connections(began)

    def _replace_connections(self, older_than: float) -> None:
        self._missed_at = None
        if count := self._client.transport.sockets.break_older_than(older_than):
            log.warning("the connections to the API server have gone silent, and are replaced", count=count)
