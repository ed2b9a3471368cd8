"""Shows a Judge the cluster's changes in the order in which they happened, and publishes its verdicts."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import prometheus_client

from trimtab import Cluster, Resource, get_logger
from trimtab.queue.api import LocalQueue
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler import kinds_for
from trimtab.queue.shadow.judge import Judge, Verdict
from trimtab.queue.why.snapshot import Snapshot

HOLD_SECONDS = 0.5
"""How far one kind's watch may lag behind another's."""
TICK_SECONDS = 0.1

log = get_logger("shadow")


class Change(NamedTuple):
    version: int
    number: int
    seen: float
    old: Resource | None
    new: Resource | None


class Chronicle:
    """Each kind has a watch of its own, so an admission can arrive before the quota that allowed it."""

    def __init__(self) -> None:
        self._changes: list[Change] = []
        self._versions: dict[type[Resource], int] = {}
        self._numbers = itertools.count()

    def add(self, old: Resource | None, new: Resource | None, now: float) -> None:
        """A deletion has no version here, and goes right after the change to its kind that came before it."""
        obj = new or old
        assert obj is not None
        version = self._versions[type(obj)] = max(self._versions.get(type(obj), 0), int(obj.metadata.resource_version))
        heapq.heappush(self._changes, Change(version, next(self._numbers), now, old, new))

    def take(self, now: float) -> Iterator[Change]:
        while self._changes and self._changes[0].seen <= now - HOLD_SECONDS:
            yield heapq.heappop(self._changes)


async def watch(config_file: Path | None, patience: float, cluster: Cluster) -> None:
    snapshot = await Snapshot.take(cluster.client, config_file=config_file)
    for caveat in snapshot.caveats:
        log.warning(caveat)
    shadow = _Shadow(snapshot.config, patience, cluster)
    del snapshot
    await shadow.run()


class _Shadow:
    def __init__(self, config: Configuration, patience: float, cluster: Cluster) -> None:
        self._config, self._cluster = config, cluster
        self._judge, self._chronicle = Judge(config, patience), Chronicle()
        self._outcomes = Counter[str]()
        self._metric = prometheus_client.Counter(
            "trimtab_shadow_decisions", "Decisions, by how they compare.", ["action", "outcome"], registry=None
        )

    async def run(self) -> None:
        with ExitStack() as stack:
            self._cluster.metrics.register(self._metric)
            stack.callback(self._cluster.metrics.unregister, self._metric)
            stack.callback(self._sum_up)
            await self._cluster.cache.synced(kinds_for(self._config))
            for kind in kinds_for(self._config):
                stack.enter_context(self._following(kind))
            log.info("shadowing, and writing nothing")
            async with asyncio.TaskGroup() as tasks:
                if settings := self._config.admission_fair_sharing:
                    tasks.create_task(self._sample(settings.usage_sampling_interval.total_seconds()))
                while True:
                    now = time.time()
                    for change in self._chronicle.take(now):
                        self._publish(self._judge.observe(change.old, change.new, now))
                        await asyncio.sleep(0)
                    for verdict in self._judge.omissions(now):
                        self._publish(verdict)
                    await asyncio.sleep(TICK_SECONDS)

    def _following(self, kind: type[Resource]) -> AbstractContextManager[None]:
        cache, intake = self._cluster.cache, self._judge.intake
        for obj in cache.list(kind):
            intake.observe(None, obj)
        for key, malformed in cache.malformed(kind).items():
            intake.unreadable(kind, key, malformed)
        return cache.subscribe(kind, self._changed, partial(intake.unreadable, kind), replay=False)

    def _changed(self, old: Resource | None, new: Resource | None) -> None:
        self._chronicle.add(old, new, time.time())

    async def _sample(self, seconds: float) -> None:
        while True:
            for queue in self._cluster.cache.list(LocalQueue):
                self._judge.sample(queue, time.time())
            await asyncio.sleep(seconds)

    def _publish(self, verdict: Verdict | None) -> None:
        if verdict is None:
            return
        (action, workload, _), outcome, detail = verdict
        self._outcomes[outcome] += 1
        self._metric.labels(action, outcome).inc()
        if outcome != "same":
            log.warning("a difference", workload=str(workload), action=action, outcome=outcome, detail=detail)

    def _sum_up(self) -> None:
        now = time.time()
        for change in self._chronicle.take(math.inf):
            self._publish(self._judge.observe(change.old, change.new, now))
        same = self._outcomes["same"]
        log.info("compared", same=same, different=self._outcomes.total() - same)
