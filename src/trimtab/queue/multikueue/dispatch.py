"""The controller of dispatched Workloads. Others cost it one look at their list of checks."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack

from prometheus_client import Counter

from trimtab import READ, Cache, Cluster, Context, Controller, Key, Right, Task
from trimtab.queue.api import AdmissionCheck, Workload, keys, states
from trimtab.queue.api.multikueue import MultiKueueCluster, MultiKueueConfig
from trimtab.queue.checks.verdicts import checks_of
from trimtab.queue.jobs.integrations import Integrations
from trimtab.queue.multikueue.catalogue import Catalogue
from trimtab.queue.multikueue.journey import Journey
from trimtab.queue.multikueue.survey import Means, Survey
from trimtab.queue.multikueue.workers import Workers


def _is_dispatched(workload: Workload | None, cache: Cache) -> bool:
    if workload is None or not (workload.status.admission_checks or workload.status.cluster_name):
        return False
    if workload.status.admission is None or states.is_finished(workload):
        return False
    return bool(workload.status.cluster_name or checks_of(keys.MULTIKUEUE_CONTROLLER, workload, cache.get))


def _counter(name: str, help: str) -> Counter:
    return Counter(f"multikueue_workloads_{name}", help, ("cluster_queue", "cluster", "replica_role"), registry=None)


class Dispatching:
    def __init__(self, integrations: Integrations) -> None:
        config, catalogue = integrations.config, Catalogue(integrations)
        self.workers = Workers(config.file.multi_kueue, self._copy_changed, self._reach_changed)
        self._means = Means(
            config,
            catalogue,
            self.workers,
            _counter("dispatched", "Copies of Workloads made on a worker."),
            _counter("admitted", "Jobs handed to a worker that had admitted them."),
        )
        self.task = Task("multikueue", self._lead)
        self.controller = Controller(
            Workload,
            name="multikueue_workload",
            watches=[AdmissionCheck, MultiKueueCluster, *catalogue.cached],
            wake_if=lambda old, new, cache: _is_dispatched(new, cache) or _is_dispatched(old, cache),
            while_deleting=True,
            workers=32,
            rights=[
                Right(Workload, "patch"),
                Right(Workload, "patch", subresource="status"),
                Right(MultiKueueConfig, READ),
                *catalogue.rights,
            ],
        )
        self.controller.reconcile(self._reconcile)
        self.controller.gone(self._collect)

    async def _reconcile(self, workload: Workload, ctx: Context[Workload]) -> None:
        await Journey(ctx, self._means, workload).run()

    async def _collect(self, key: Key, ctx: Context[Workload]) -> None:
        links = [worker.link for worker in self.workers if worker.link]
        subject = next(filter(None, (link.subject_of(key) for link in links)), None)
        if subject or any(link.cache.get(Workload, key) for link in links):
            survey = Survey(ctx, self._means, key)
            await survey.look(subject)
            await survey.withdraw()

    async def _lead(self, cluster: Cluster) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.workers.close)
            for counter in (self._means.dispatched, self._means.admitted):
                cluster.metrics.register(counter)
                stack.callback(cluster.metrics.unregister, counter)
            await asyncio.Future()

    def _copy_changed(self, cluster: Cluster, key: Key) -> None:
        if self._means.config.file.multi_kueue.gc_interval or cluster.cache.get(Workload, key):
            cluster.wake(self.controller, key)

    def _reach_changed(self, cluster: Cluster) -> None:
        for workload in cluster.cache.list(Workload):
            if _is_dispatched(workload, cluster.cache):
                cluster.wake(self.controller, workload.key)
