"""How many writes may be under way, how fast they may follow each other, and whose turn it is."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass

from trimtab.runtime.priority import Line, Priority


@dataclass(frozen=True)
class Rate:
    """At most `per_second` writes in the long run, and `burst` at once after a lull."""

    per_second: float
    burst: int = 1


class Slots:
    """Low priority gets a quarter of the slots at most, so that an urgent write finds the server uncrowded."""

    def __init__(self, count: int, rate: Rate | None) -> None:
        self._count = count
        self._most_low = max(1, count // 4)
        self._taken = 0
        self._taken_low = 0
        self._waiting = Line[asyncio.Future[None]]()
        self._last_release = 0.0
        self._rate = rate
        self._paid_until = 0.0

    def free(self, priority: Priority) -> bool:
        return self._taken < self._count and priority <= self._lowest_allowed()

    def idle_seconds(self) -> float:
        return 0 if self._taken else time.monotonic() - self._last_release

    async def acquire(self, priority: Priority) -> None:
        if self.free(priority):
            self._take(priority)
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.add(turn, priority)
        try:
            await turn
        except asyncio.CancelledError:
            self._waiting.discard(turn)
            if not turn.cancelled():
                self.release(priority)
            raise

    def release(self, priority: Priority) -> None:
        self._taken -= 1
        self._taken_low -= priority is Priority.LOW
        self._last_release = time.monotonic()
        while self._taken < self._count and (entry := self._waiting.pop(self._lowest_allowed())):
            turn, waiting_priority = entry
            if not turn.cancelled():
                self._take(waiting_priority)
                turn.set_result(None)

    async def pace(self) -> None:
        """Waits until the rate allows one more write."""
        if self._rate:
            now, interval = time.monotonic(), 1 / self._rate.per_second
            self._paid_until = max(self._paid_until, now) + interval
            if (early := self._paid_until - now - self._rate.burst * interval) > 0:
                await asyncio.sleep(early)

    def _take(self, priority: Priority) -> None:
        self._taken += 1
        self._taken_low += priority is Priority.LOW

    def _lowest_allowed(self) -> Priority:
        return Priority.LOW if self._taken_low < self._most_low else Priority.NORMAL
