"""The connections to the worker clusters, which only the leader has."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from trimtab import (
    Backoff,
    Cluster,
    Controller,
    Credentials,
    Index,
    Key,
    KubeError,
    Remote,
    Resource,
    Scope,
    Unreachable,
    confined_credentials,
    get_logger,
    now,
)
from trimtab.queue.api import Workload, keys
from trimtab.queue.config.sections import MultiKueue
from trimtab.queue.jobs.view import JobView
from trimtab.queue.multikueue.subjects import Subject

log = get_logger("multikueue")

PROBE_SECONDS = 5.0
ANSWER_SECONDS = 15.0


def _stands_for(obj: Resource) -> list[Key]:
    """The Workload on the manager that something on a worker was made for."""
    if isinstance(obj, Workload):
        return [obj.key]
    name = obj.metadata.annotations.get(keys.PREBUILT_WORKLOAD) or obj.metadata.labels.get(keys.PREBUILT_WORKLOAD)
    return [Key(obj.namespace, name)] if name else []


def _by_workload(obj: JobView) -> Iterable[Hashable]:
    return _stands_for(obj)


class Link(Remote):
    """One connection. It sees only what this manager made, and a kind of job only once one has been dispatched."""

    def __init__(self, cluster: Cluster, credentials: Credentials, origin: str, wake: Callable[[Key], None]) -> None:
        super().__init__(credentials, cluster.client.field_manager, Scope(labels=f"{keys.MULTIKUEUE_ORIGIN}={origin}"))
        self.kinds: set[type[Resource]] = set()
        self.subscriptions = ExitStack()
        self._wake = wake

    async def follow(self, kind: type[Resource]) -> None:
        """From now on, each change to such an object wakes its Workload."""
        await self.watch(kind)
        if kind not in self.kinds:
            self.kinds.add(kind)
            self.subscriptions.enter_context(self.cache.subscribe(kind, self._changed))

    def subject_of(self, key: Key) -> Subject | None:
        """For a Workload that the manager no longer has."""
        copy = self.cache.get(Workload, key)
        views = (kind for kind in self.kinds if issubclass(kind, JobView))
        jobs = (job for view in views for job in self.cache.lookup(Index(view, _by_workload), key))
        return (copy and Subject.of(copy)) or next(map(Subject.of_job, jobs), None)

    async def probe(self) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self.client.latest_version(Workload)
        except TimeoutError:
            raise Unreachable(f"no answer for {ANSWER_SECONDS:g} seconds") from None
        if fault := self.cache.informer(Workload).fault():
            raise Unreachable(fault)

    def _changed(self, old: Resource | None, new: Resource | None) -> None:
        for key in {key for obj in (old, new) if obj for key in _stands_for(obj)}:
            self._wake(key)


class Worker:
    def __init__(self, name: str, lost_since: datetime) -> None:
        self.name = name
        self.link: Link | None = None
        """The newest that worked. Once closed, it still tells what was there."""
        self.fault: str | None = None
        """None while it is connected, and until the first attempt has ended."""
        self.lost_since = lost_since
        self.kubeconfig: bytes | None = None
        self.task: asyncio.Task[None] | None = None

    @property
    def connected(self) -> bool:
        return self.link is not None and self.link.open

    async def hang_up(self) -> None:
        task, self.task, self.kubeconfig = self.task, None, None
        if task:
            task.cancel()
            await asyncio.wait([task])


class Workers:
    """`object_changed` gets the key of a Workload, and `reach_changed` is called when a worker comes or goes."""

    def __init__(
        self,
        settings: MultiKueue,
        object_changed: Callable[[Cluster, Key], None],
        reach_changed: Callable[[Cluster], None],
    ) -> None:
        self.reporter: Controller[Any] | None = None
        """Is woken for a worker whose connection has changed."""
        self._settings = settings
        self._object_changed = object_changed
        self._reach_changed = reach_changed
        self._by_name: dict[str, Worker] = {}

    def __iter__(self) -> Iterator[Worker]:
        return iter(tuple(self._by_name.values()))

    def named(self, name: str) -> Worker:
        """One that has not been heard of counts as lost from now."""
        if name not in self._by_name:
            self._by_name[name] = Worker(name, now())
        return self._by_name[name]

    def patience_with(self, worker: Worker) -> timedelta:
        """How much longer what ran there is taken to be running still."""
        timeout: timedelta = self._settings.worker_lost_timeout
        if not worker.fault:  # however short the timeout, the first attempt to connect gets its chance
            timeout = max(timeout, timedelta(seconds=ANSWER_SECONDS))
        return timeout if worker.connected else max(worker.lost_since + timeout - now(), timedelta(0))

    async def connect(self, cluster: Cluster, worker: Worker, kubeconfig: bytes) -> None:
        """Keeps it connected from now on. Raises `UsageError` for a kubeconfig that cannot be used."""
        if kubeconfig == worker.kubeconfig:
            return
        credentials = confined_credentials(kubeconfig)
        await worker.hang_up()
        keep = partial(self._keep_connected, cluster, worker, credentials)
        supervised = cluster.health.supervise(f"connection to {worker.name}", keep)
        worker.kubeconfig, worker.fault = kubeconfig, None
        worker.task = asyncio.create_task(supervised, context=contextvars.Context())

    async def disconnect(self, cluster: Cluster, worker: Worker, why: str) -> None:
        await worker.hang_up()
        self._report(cluster, worker, why)

    async def close(self) -> None:
        """What is known of the workers does not outlast a term, since another leader may change it."""
        workers, self._by_name = tuple(self), {}
        await asyncio.gather(*(worker.hang_up() for worker in workers))

    async def _keep_connected(self, cluster: Cluster, worker: Worker, credentials: Credentials) -> None:
        backoff = Backoff(0.25, PROBE_SECONDS)
        while True:
            link = Link(cluster, credentials, self._settings.origin, partial(self._object_changed, cluster))
            try:
                with link.subscriptions:
                    async with link:
                        await self._hold(cluster, worker, link)
            except KubeError as error:
                self._report(cluster, worker, str(error))
            await backoff.sleep()

    async def _hold(self, cluster: Cluster, worker: Worker, link: Link) -> None:
        await link.watch(Workload)
        if not link.cache.served(Workload):
            raise KubeError("it serves no Workloads, so neither Kueue nor trimtab is installed there")
        worker.link = link
        try:
            await link.follow(Workload)
            self._report(cluster, worker, None)
            pause = min(PROBE_SECONDS, max(self._settings.worker_lost_timeout.total_seconds() / 4, 0.5))
            while True:
                await asyncio.sleep(pause)
                await link.probe()
        finally:
            worker.lost_since = now()

    def _report(self, cluster: Cluster, worker: Worker, fault: str | None) -> None:
        before, worker.fault = worker.fault, fault
        cluster.wake(self.reporter, Key("", worker.name))
        if fault and before:
            return
        if fault:
            log.warning("a worker cannot be used", worker=worker.name, error=fault)
        else:
            log.info("a worker is connected", worker=worker.name)
        self._reach_changed(cluster)
