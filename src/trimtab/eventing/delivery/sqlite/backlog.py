"""A Trigger's backlog: all of it on disk, and a window of it in memory."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

import msgspec

from trimtab import Key, get_logger
from trimtab.eventing.delivery.log import Delivery, Failure, LogUnavailable, Tally
from trimtab.eventing.delivery.sqlite.database import Database, Row
from trimtab.eventing.delivery.window import WINDOW, share_of_memory
from trimtab.eventing.envelope import Envelope

if TYPE_CHECKING:
    from trimtab.eventing.delivery.sqlite.log import SqliteLog

PAGE = 256

_decode_event = msgspec.msgpack.Decoder(Envelope).decode
_decode_failure = msgspec.msgpack.Decoder(Failure).decode
_logger = get_logger("eventing")


class SqliteBacklog:
    """While the subscriber keeps up, events go from the commit straight to it and are never read back."""

    def __init__(self, log: SqliteLog, number: int, uid: str, trigger: Key) -> None:
        self.number = number
        self.uid = uid
        self.trigger = trigger
        self.registered = False
        self.owed = Tally()
        self.parked = Tally()
        self.on_ready: Callable[[int], None] = lambda _: None
        self._log = log
        self._ready: deque[Delivery] = deque()
        self._held: set[int] = set()  # ready, taken, or settled but not yet committed
        self._held_bytes = 0
        self._next_due = inf  # of the deliveries that are only on disk
        self._timer: asyncio.TimerHandle | None = None
        self._reading = self.closed = False

    def take(self) -> Delivery | None:
        if self._ready:
            return self._ready.popleft()
        self._read_when_due()
        return None

    def finish(self, delivery: Delivery) -> None:
        self._log.settle(self, delivery.position, delivery.size, None)

    def defer(self, delivery: Delivery, due: float) -> None:
        self._rewrite(delivery, False, due)

    def park(self, delivery: Delivery) -> None:
        self._rewrite(delivery, True, time.time())

    async def replay(self) -> int:
        started = time.time()  # whatever fails again meanwhile stays parked

        async def chunk() -> int:
            sizes = await self._log.query(Database.unpark, self.number, started)
            self.parked.add(-len(sizes), -sum(sizes))
            self.owed.add(len(sizes), sum(sizes))
            self._next_due = 0
            self.offer()
            return len(sizes)

        total = 0
        while count := await self._log.in_turn(chunk):
            total += count
        return total

    async def expire(self, before: float, keep_bytes: int) -> int:
        async def chunk() -> int:
            sizes = await self._log.query(Database.expire, self.number, before, self.parked.bytes - keep_bytes)
            self.parked.add(-len(sizes), -sum(sizes))
            return len(sizes)

        total = 0
        while self.parked.events and (count := await self._log.in_turn(chunk)):
            total += count
        return total

    # The log calls the rest.

    def recovered(self, parked: bool, events: int, size: int) -> None:
        (self.parked if parked else self.owed).add(events, size)
        self._next_due = 0

    def appended(self, position: int, size: int, event: Envelope, now: float) -> None:
        if self._next_due > now and len(self._held) < WINDOW and self._room() > 0 and not self.closed:
            self._hold(Delivery(position, size, event))
        else:
            self._next_due = min(self._next_due, now)

    def settled(self, position: int, size: int, row: Row | None) -> None:
        if self.closed:
            return
        self._held.remove(position)
        self._held_bytes -= size
        self._log.holders -= not self._held
        if row and not row.parked:
            self._next_due = min(self._next_due, row.at)
            return
        self.owed.add(-1, -size)
        if row:
            self.parked.add(1, size)

    def offer(self) -> None:
        if self._ready:
            self.on_ready(len(self._ready))
        else:
            self._read_when_due()

    def close(self) -> None:
        self.closed = True
        self._log.holders -= bool(self._held)
        self._held.clear()
        self._ready.clear()
        if self._timer:
            self._timer.cancel()

    def _rewrite(self, delivery: Delivery, parked: bool, at: float) -> None:
        failure = msgspec.msgpack.encode(delivery.failure) if delivery.failure else None
        row = Row(delivery.position, self.number, delivery.size, parked, at, delivery.attempts, failure)
        self._log.settle(self, delivery.position, delivery.size, row)

    def _room(self) -> int:
        return share_of_memory(self._log.holders) - self._held_bytes

    def _hold(self, delivery: Delivery) -> None:
        self._log.holders += not self._held
        self._held.add(delivery.position)
        self._held_bytes += delivery.size
        self._ready.append(delivery)

    def _read_when_due(self) -> None:
        # A full window empties as its deliveries are settled, and each such commit calls `offer`.
        if self._next_due == inf or self._reading or self.closed or len(self._held) >= WINDOW or self._room() <= 0:
            return
        if self._timer:
            self._timer.cancel()
        if (wait := self._next_due - time.time()) > 0:
            self._timer = asyncio.get_running_loop().call_later(min(wait, 60) + 0.001, self.offer)
        else:
            self._reading = True
            self._log.in_turn(self._read)

    async def _read(self) -> None:
        try:
            page = await self._log.query(Database.due, self.number, time.time(), list(self._held), PAGE, self._room())
        except LogUnavailable as error:
            _logger.error("a backlog cannot be read", trigger=str(self.trigger), cause=str(error))
            self._next_due = time.time() + 1
        else:
            self._next_due = page.next_due
            for position, attempts, failure, stored in () if self.closed else page.deliveries:
                reason = _decode_failure(failure) if failure else None
                self._hold(Delivery(position, len(stored), _decode_event(stored), attempts, reason))
        self._reading = False
        self.offer()
