"""The order of the waiting Workloads, on any replica."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from trimtab import Cache, Json, Key, ObjectMeta, replace
from trimtab.queue.api import Workload
from trimtab.queue.config import Configuration
from trimtab.queue.controllers.feed import feeding
from trimtab.queue.scheduler import Intake, Scheduler
from trimtab.queue.scheduler.positions import waiting_in

LINGER_SECONDS = 300


class Lineup:
    """Has a scheduler of its own that never decides, since a standby has no other. It lives while somebody asks."""

    def __init__(self, config: Configuration, cache: Cache) -> None:
        self._config, self._cache = config, cache
        self._asked = asyncio.Event()
        self._informed = asyncio.Future[Scheduler]()

    async def run(self) -> None:
        while True:
            await self._asked.wait()
            scheduler = Scheduler(self._config)
            async with feeding(Intake(self._config, scheduler), self._cache):
                self._informed.set_result(scheduler)
                while self._asked.is_set():
                    self._asked.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._asked.wait(), LINGER_SECONDS)
                self._informed = asyncio.Future()
            del scheduler

    async def pending(self, cluster_queue: str, local_queue: Key | None, offset: int, limit: int) -> list[Json]:
        self._asked.set()
        scheduler = await asyncio.shield(self._informed)
        return list(self._page(scheduler, cluster_queue, local_queue, range(offset, offset + limit)))

    def _page(self, scheduler: Scheduler, cluster_queue: str, local_queue: Key | None, wanted: range) -> Iterator[Json]:
        ahead = Counter[Key]()
        for position, ticket in enumerate(waiting_in(scheduler, cluster_queue)):
            local_position = ahead[ticket.local_queue]
            ahead[ticket.local_queue] += 1
            if local_queue in (None, ticket.local_queue) and (local_position if local_queue else position) in wanted:
                stored = self._cache.get(Workload, ticket.key) or self._cache.malformed(Workload)[ticket.key]
                owners = stored.metadata.owner_references
                yield {
                    "metadata": ObjectMeta(
                        name=stored.name,
                        namespace=stored.namespace,
                        creation_timestamp=stored.metadata.creation_timestamp,
                        owner_references=tuple(replace(o, controller=None, block_owner_deletion=None) for o in owners),
                    ),
                    "priority": ticket.priority,
                    "localQueueName": ticket.local_queue.name,
                    "positionInClusterQueue": position,
                    "positionInLocalQueue": local_position,
                }
