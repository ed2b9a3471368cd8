"""A Trigger's backlog: strands in Kafka, and in memory a window of what is due in this replica's partitions."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, cast

import msgspec

from trimtab.eventing.delivery.kafka.records import FRESH, PARKED, Entry, retry_tier, trigger_at
from trimtab.eventing.delivery.kafka.strand import Strand
from trimtab.eventing.delivery.log import Delivery, Tally
from trimtab.eventing.delivery.window import WINDOW, share_of_memory

if TYPE_CHECKING:
    from trimtab.eventing.delivery.kafka.log import KafkaLog

HORIZON = 1.0
"""A retry waits in memory for at most this long. One that is due later is read again when its time is near."""


class _Held(Delivery, kw_only=True, gc=False):
    strand: Strand


class KafkaBacklog:
    """The tallies are those of all replicas, the others' as of their last checkpoints."""

    def __init__(self, log: KafkaLog, address: str) -> None:
        self.address = address
        self.uid, self.trigger = trigger_at(address)
        self.owed = Tally()
        self.parked = Tally()
        self.on_ready: Callable[[int], None] = lambda _: None
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._ready: deque[_Held] = deque()
        self._window = Tally()  # almost due, ready, taken, or being stored anew
        self._behind: dict[Strand, None] = {}  # in the order of their turns
        self._next_due = inf  # no later than that of any strand that is behind
        self._timer: asyncio.TimerHandle | None = None
        self._announcing = False

    def take(self) -> Delivery | None:
        return self._ready.popleft() if self._ready else None

    def finish(self, delivery: Delivery) -> None:
        assert isinstance(delivery, _Held)
        if not delivery.strand.closed:
            delivery.strand.settle(delivery.position)
        self._vacate(delivery)

    def defer(self, delivery: Delivery, due: float) -> None:
        self._store_anew(delivery, retry_tier(due - time.time()), due)

    def park(self, delivery: Delivery) -> None:
        self._store_anew(delivery, PARKED, time.time())

    async def replay(self) -> int:
        return await self._log.replay(self)

    async def expire(self, before: float, keep_bytes: int) -> int:
        return await self._log.expire(self, before, keep_bytes) if self.parked.events else 0

    # The log calls the rest.

    def tally_of(self, tier: int) -> Tally:
        return self.parked if tier == PARKED else self.owed

    def arrive(self, strand: Strand, position: int, entry: Entry) -> None:
        """New entries get only half of the window, so that they cannot keep older ones from being read."""
        size = len(entry.event)
        strand.tally.add(1, size)
        if strand.unread.events or strand.tier == PARKED or not (self._has_room(0.5) and _is_near(strand, entry)):
            strand.leave_unread(position, entry)
        else:
            strand.held[position] = size
            self._hold(strand, position, entry)

    def load(self, strand: Strand, position: int, entry: Entry) -> bool:
        if not (self._has_room(1) and _is_near(strand, entry)):
            return False
        strand.read(position, entry)
        self._hold(strand, position, entry)
        return True

    def fell_behind(self, strand: Strand) -> None:
        if strand.tier != PARKED:
            self._behind[strand] = None
            self._next_due = min(self._next_due, strand.due)
            self._read_when_due()

    def next_to_read(self) -> Strand | None:
        """Strands that are due take turns."""
        self._behind = {strand: None for strand in self._behind if strand.unread.events}
        self._next_due = min((strand.due for strand in self._behind), default=inf)
        self._read_when_due()
        if self._has_room(0.5):
            for strand in self._behind:
                if strand.due <= time.time() + HORIZON / 2:
                    self._behind[strand] = self._behind.pop(strand)
                    return strand
        return None

    def put_back(self, strand: Strand, before: int) -> None:
        """Drops from memory those of a strand's deliveries before that position that nobody has taken."""
        for position in self._withdraw(strand, before):
            strand.put_back(position)

    def forget(self, strand: Strand) -> None:
        """Frees the memory of a strand that is closed."""
        self._behind.pop(strand, None)
        if strand.held:
            self._withdraw(strand, inf)

    def _withdraw(self, strand: Strand, before: float) -> list[int]:
        ready, self._ready, positions = self._ready, deque(), []
        for delivery in ready:
            if delivery.strand is strand and delivery.position < before:
                positions.append(delivery.position)
                self._vacate(delivery)
            else:
                self._ready.append(delivery)
        return positions

    def _has_room(self, part: float) -> bool:
        window = self._window
        return window.events < WINDOW * part and window.bytes < share_of_memory(self._log.holders) * part

    def _hold(self, strand: Strand, position: int, entry: Entry) -> None:
        size = len(entry.event)
        self._log.holders += not self._window.events
        self._window.add(1, size)
        delivery = _Held(position, size, entry.envelope, strand=strand)
        if strand.tier <= FRESH:
            self._offer(delivery)
        else:
            delivery.attempts, delivery.failure = entry.attempts, entry.failure
            self._loop.call_later(max(0, entry.at - time.time()) + 0.001, self._offer, delivery)

    def _offer(self, delivery: _Held) -> None:
        if delivery.strand.closed:
            self._vacate(delivery)
            return
        self._ready.append(delivery)
        if not self._announcing:  # once for all that a fetch brings
            self._announcing = True
            self._loop.call_soon(self._announce)

    def _announce(self) -> None:
        self._announcing = False
        if self._ready:
            self.on_ready(len(self._ready))

    def _vacate(self, delivery: _Held) -> None:
        self._window.add(-1, -delivery.size)
        self._log.holders -= not self._window.events
        if self._behind and not self._timer:
            self._read_when_due()

    def _store_anew(self, delivery: Delivery, tier: int, at: float) -> None:
        """The old entry is settled only once the new one is safe."""
        assert isinstance(delivery, _Held)
        if delivery.strand.closed:  # whoever has the partition now delivers it
            self._vacate(delivery)
            return
        event = cast("msgspec.Raw", delivery.event)  # it is encoded to the same bytes, but only when its turn comes
        entry = Entry([self.address], event, tier, at, delivery.attempts, delivery.failure)
        self._log.store_surely(entry, lambda: self.finish(delivery))

    def _read_when_due(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._next_due == inf:
            return
        if (wait := self._next_due - HORIZON / 2 - time.time()) > 0:
            self._timer = self._loop.call_later(min(wait, 60) + 0.001, self._read_when_due)
        elif self._has_room(0.5):  # otherwise each delivery that leaves the window leads here again
            self._log.reader.serve(self)


def _is_near(strand: Strand, entry: Entry) -> bool:
    return strand.tier <= FRESH or entry.at <= time.time() + HORIZON
