"""The queue between changes and workers."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from typing import Any, Generic
from weakref import WeakSet

from trimtab.runtime import metrics
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.priority import K, Line, Priority

FIRST_RETRY_SECONDS = 0.005
LONGEST_RETRY_SECONDS = 1000


class WorkQueue(Generic[K]):
    """A key waits at most once, and is never with two workers: added while in work, it waits until `done`."""

    def __init__(self, name: str) -> None:
        self._line = Line[K]()
        self._queued_at: dict[K, float] = {}
        self._started_at: dict[K, float] = {}
        self._again: dict[K, Priority] = {}
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._backoffs: dict[K, Backoff] = {}
        self._idle_workers: deque[asyncio.Future[None]] = deque()
        self._adds = metrics.queue_adds.labels(name, name)
        self._retries = metrics.queue_retries.labels(name, name)
        self._waits = metrics.queue_seconds.labels(name, name)
        self._work = metrics.work_seconds.labels(name, name)
        _measure(name, self)

    def __len__(self) -> int:
        return len(self._line)

    def add(self, key: K, priority: Priority = Priority.NORMAL) -> None:
        if key in self._started_at:
            self._again[key] = min(priority, self._again.get(key, priority))
            return
        self._line.add(key, priority)
        if key not in self._queued_at:
            self._queued_at[key] = time.monotonic()
            self._adds.inc()
            self._wake_a_worker()

    def add_after(self, key: K, seconds: float, priority: Priority = Priority.NORMAL) -> None:
        """The earliest request stands, and lapses if the key is worked on sooner."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key not in self._timers or due < self._timers[key][0]:
            self._cancel_timer(key)
            self._timers[key] = due, loop.call_later(max(seconds, 0), self._ring, key, priority)

    def retry(self, key: K, longest: float = LONGEST_RETRY_SECONDS) -> None:
        """Adds the key after a pause that doubles with each call, until `forget`."""
        self._retries.inc()
        self.add_after(key, self._backoffs.setdefault(key, Backoff(FIRST_RETRY_SECONDS, longest)).next())

    def forget(self, key: K) -> None:
        self._backoffs.pop(key, None)

    async def get(self) -> K:
        # Work that never waits must still let webhooks and Lease renewals through.
        if self._line:
            await asyncio.sleep(0)
        while not (entry := self._line.pop()):
            woken = asyncio.get_running_loop().create_future()
            self._idle_workers.append(woken)
            try:
                await woken
            except asyncio.CancelledError:
                self._wake_a_worker()
                raise
        key, _ = entry
        self._cancel_timer(key)
        self._started_at[key] = started = time.monotonic()
        self._waits.observe(started - self._queued_at.pop(key))
        return key

    def done(self, key: K) -> None:
        self._work.observe(time.monotonic() - self._started_at.pop(key))
        if key in self._again:
            self.add(key, self._again.pop(key))

    def close(self) -> None:
        """Drops all that waits."""
        for key in tuple(self._timers):
            self._cancel_timer(key)
        self._line, self._queued_at = Line(), {}

    def _ring(self, key: K, priority: Priority) -> None:
        del self._timers[key]
        self.add(key, priority)

    def _cancel_timer(self, key: K) -> None:
        if key in self._timers:
            self._timers.pop(key)[1].cancel()

    def _wake_a_worker(self) -> None:
        while self._idle_workers:
            if not (woken := self._idle_workers.popleft()).done():
                woken.set_result(None)
                return

    def ages(self) -> list[float]:
        """For how long each key that is in work has been."""
        return [time.monotonic() - started for started in self._started_at.values()]


_by_name: dict[str, WeakSet[WorkQueue[Any]]] = {}


def _measure(name: str, queue: WorkQueue[Any]) -> None:
    """The buckets of one controller share its name, so the gauges add them up."""
    queues = _by_name.setdefault(name, WeakSet())
    queues.add(queue)

    def ages() -> list[float]:
        return [age for each in queues for age in each.ages()]

    metrics.queue_depth.labels(name, name).set_function(lambda: sum(map(len, queues)))
    metrics.busy_workers.labels(name).set_function(lambda: len(ages()))
    metrics.unfinished_seconds.labels(name, name).set_function(lambda: sum(ages()))
    metrics.longest_seconds.labels(name, name).set_function(lambda: max(ages(), default=0))
