"""Writes entries anew, as retries, parked events and sweeps need, and tries until Kafka has them."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable

from trimtab.eventing.delivery.kafka.records import Entry, encode
from trimtab.eventing.delivery.kafka.writer import Writer

RETRY_PAUSE = 0.5
BYTES_UNDER_WAY = 8 * 2**20
"""The rest wait unencoded, since a large event that fails for many Triggers is copied for each."""


class Rewriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._waiting: deque[tuple[Entry, Callable[[], None]]] = deque()
        self._bytes = 0
        self._closed = False

    def add(self, entry: Entry, then: Callable[[], None]) -> None:
        self._waiting.append((entry, then))
        self._start_more()

    def close(self) -> None:
        """What is left keeps its old entry, and so is repeated."""
        self._closed = True

    def _start_more(self) -> None:
        while self._waiting and self._bytes < BYTES_UNDER_WAY:
            entry, then = self._waiting.popleft()
            encoded = encode(entry)
            self._bytes += len(encoded)
            self._attempt(encoded, then)

    def _attempt(self, encoded: bytes, then: Callable[[], None]) -> None:
        def ended(outcome: asyncio.Future[None]) -> None:
            if outcome.exception():
                outcome.get_loop().call_later(RETRY_PAUSE, self._attempt, encoded, then)
            else:
                self._bytes -= len(encoded)
                then()
                self._start_more()

        if not self._closed:
            self._writer.add(encoded).add_done_callback(ended)
