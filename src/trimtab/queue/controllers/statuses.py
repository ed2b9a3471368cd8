"""The statuses of ClusterQueues, LocalQueues and Cohorts: prompt when things are quiet, coalesced under load."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from trimtab import BareStatus, Cluster, Context, Controller, Index, Key, Priority, Waiting
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, keys
from trimtab.queue.config import Configuration
from trimtab.queue.controllers.turns import Turn
from trimtab.queue.scheduler import Scheduler, reports
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.reasons import CohortCycle

LULL_SECONDS = 0.15
SECONDS_PER_QUEUE = 0.15
"""Under constant change, the wait grows with the number of queues that have changed, within `WAIT_SECONDS`."""
WAIT_SECONDS = 1, 10

_FEEDING = Index(LocalQueue, lambda queue: (queue.spec.cluster_queue,))


class Statuses:
    """The controllers read the scheduler of the present term, which wakes them when it has news."""

    def __init__(self, config: Configuration) -> None:
        self._config = config
        self._scheduler: Scheduler | None = None
        self._work = asyncio.Event()
        self._queues = Controller(ClusterQueue)
        self._locals = Controller(LocalQueue, priority=Priority.LOW)
        self._cohorts = Controller(Cohort, priority=Priority.LOW)
        self.controllers: list[Controller[Any]] = [self._queues, self._locals, self._cohorts]
        self._queues.reconcile(self._report_queue)
        self._queues.finalizer(keys.IN_USE)(self._wait_until_empty)
        self._locals.reconcile(self._report_local_queue)
        self._cohorts.reconcile(self._report_cohort)

    def nudge(self) -> None:
        if self._scheduler and (self._scheduler.tally.changed or self._scheduler.regrown):
            self._work.set()

    async def follow(self, cluster: Cluster, scheduler: Scheduler, wake: Callable[[], None]) -> None:
        self._scheduler, self._work = scheduler, asyncio.Event()
        try:
            async with asyncio.TaskGroup() as tasks:
                if settings := self._config.admission_fair_sharing:
                    seconds = settings.usage_sampling_interval.total_seconds()
                    tasks.create_task(self._sample(cluster, scheduler, seconds, wake))
                await asyncio.sleep(LULL_SECONDS)
                for controller in self.controllers:
                    for obj in cluster.cache.list(controller.kind):
                        cluster.wake(controller, obj.key, Priority.LOW)
                while True:
                    await self._wake_changed(cluster, scheduler)
                    await self._work.wait()
                    await self._gather_changes(scheduler)
        finally:
            self._scheduler = None

    async def _gather_changes(self, scheduler: Scheduler) -> None:
        began, (shortest, longest), seen = time.monotonic(), WAIT_SECONDS, -1
        while scheduler.tally.version != seen:
            if time.monotonic() - began > min(max(len(scheduler.tally.changed) * SECONDS_PER_QUEUE, shortest), longest):
                break
            seen = scheduler.tally.version
            await asyncio.sleep(LULL_SECONDS)

    async def _wake_changed(self, cluster: Cluster, scheduler: Scheduler) -> None:
        self._work.clear()
        forest, turn = scheduler.forest, Turn()
        changed, regrown = list(scheduler.tally.changed), list(scheduler.regrown)
        scheduler.tally.changed.clear()
        scheduler.regrown.clear()
        for name, local_queue in changed:
            cluster.wake(self._queues, Key("", name))
            cluster.wake(self._locals, local_queue)
            for cohort in forest.queues[name].path()[1:] if name in forest.queues and self._config.fair_sharing else ():
                cluster.wake(self._cohorts, Key("", cohort.name))
            await turn.give_way()
        for node in regrown:
            cluster.wake(self._queues if isinstance(node, Queue) else self._cohorts, Key("", node.name))
            for local in cluster.cache.lookup(_FEEDING, node.name) if isinstance(node, Queue) else ():
                cluster.wake(self._locals, local.key)
            await turn.give_way()

    async def _sample(self, cluster: Cluster, scheduler: Scheduler, seconds: float, wake: Callable[[], None]) -> None:
        while True:
            turn = Turn()
            for local in cluster.cache.list(LocalQueue):
                scheduler.sample(local.spec.cluster_queue, local.key, time.time())
                cluster.wake(self._locals, local.key, Priority.LOW)
                await turn.give_way()
            wake()
            await asyncio.sleep(seconds)

    async def _report_queue(self, queue: ClusterQueue, ctx: Context[ClusterQueue]) -> None:
        if self._scheduler:
            _fill(ctx.status, reports.of_cluster_queue(queue, self._scheduler))

    async def _wait_until_empty(self, queue: ClusterQueue, ctx: Context[ClusterQueue]) -> None:
        if not self._scheduler or self._scheduler.has_quota_out(queue.name):
            await self._report_queue(queue, ctx)
            raise Waiting("InUse", "Workloads still hold its quota")

    async def _report_local_queue(self, queue: LocalQueue, ctx: Context[LocalQueue]) -> None:
        if self._scheduler:
            _fill(ctx.status, reports.of_local_queue(queue, self._scheduler))

    async def _report_cohort(self, cohort: Cohort, ctx: Context[Cohort]) -> None:
        if self._scheduler:
            _fill(ctx.status, reports.of_cohort(cohort, self._scheduler))
            if cycle := self._scheduler.forest.cycles.get(cohort.name):
                ctx.event(reports.COHORT_CYCLE, CohortCycle(cycle).message, warning=True)


def _fill(draft: BareStatus, status: BareStatus) -> None:
    for name in status.__struct_fields__:
        setattr(draft, name, getattr(status, name))
