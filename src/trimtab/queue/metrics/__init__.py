"""Kueue's metrics, under its names and labels. Only the leader reports them, so that sums over replicas are right."""

from __future__ import annotations

import asyncio
from contextlib import ExitStack

from trimtab import Cluster, Task
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, Workload
from trimtab.queue.config import Configuration
from trimtab.queue.metrics.gauges import Gauges
from trimtab.queue.metrics.history import History

__all__ = ["History", "reporting"]


def reporting(config: Configuration, history: History) -> Task:
    async def report(cluster: Cluster) -> None:
        with ExitStack() as stack:
            for collector in (history, Gauges(config, cluster.cache, history)):
                cluster.metrics.register(collector)
                stack.callback(cluster.metrics.unregister, collector)
            stack.enter_context(history.following(cluster.cache))
            await asyncio.Future()

    return Task("metrics", report, watches=[Workload, ClusterQueue, LocalQueue, Cohort])
