"""Running a controller: from changes to keys, and from keys to passes."""

from __future__ import annotations

import asyncio
import time
from asyncio import FIRST_COMPLETED
from contextlib import ExitStack
from functools import partial
from typing import Any, Generic

from trimtab.kube.diff import merge_patch
from trimtab.kube.errors import Conflict, KubeError, NotFound
from trimtab.kube.resource import Key, R, Resource
from trimtab.runtime import metrics
from trimtab.runtime.buckets import Bucket
from trimtab.runtime.children import Children
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.context import Context, Pass
from trimtab.runtime.controller import Controller, Watch
from trimtab.runtime.drafts import SELF_EXPLANATORY, explain
from trimtab.runtime.election import NotLeading
from trimtab.runtime.health import StrayCancellation
from trimtab.runtime.logs import ambient_fields, get_logger
from trimtab.runtime.outcomes import Halt, Stalled, Waiting
from trimtab.runtime.priority import Priority
from trimtab.runtime.store import Store, Subscriber
from trimtab.runtime.subscriptions import Subscriptions
from trimtab.runtime.workqueue import WorkQueue

log = get_logger("controller")

REPLAYED_PER_TURN = 100


class Reconciler(Generic[R]):
    """One controller during one term as the leader of one bucket of its keys. It starts from the cache alone."""

    def __init__(self, controller: Controller[R], cluster: Cluster, bucket: Bucket) -> None:
        name = controller.name
        self._bucket = bucket
        self._controller = controller
        self._cluster = cluster
        self._store = cluster.cache.informer(controller.kind).store
        self._queue = WorkQueue[Key](name)
        self._subscriptions = Subscriptions(cluster.cache, self._wake)
        self._children = Children(cluster, name, controller.owns, controller.priority)
        self._running: dict[Key, Pass] = {}
        self._priority = Priority.NORMAL
        self._stopping = False
        self._results = {
            result: metrics.passes.labels(name, result) for result in ("success", "error", "requeue", "requeue_after")
        }
        self._failures = metrics.failed_passes.labels(name)
        self._stalls = metrics.stalled_passes.labels(name)
        self._seconds = metrics.pass_seconds.labels(name)
        metrics.workers.labels(name).set(controller.workers)

    async def run(self) -> None:
        controller, cluster, cache = self._controller, self._cluster, self._cluster.cache
        with ExitStack() as stack:
            stack.callback(self._queue.close)
            stack.callback(self._subscriptions.close)
            cluster.queues.setdefault(controller, []).append(self._add)
            stack.callback(cluster.queues[controller].remove, self._add)
            for kind, changed, _ in (sources := self._sources()):
                repaired = self._own_malformed if kind is controller.kind else None
                stack.enter_context(cache.subscribe(kind, changed, repaired, replay=False))
            for kind, changed, replay in sources:
                if replay:
                    await self._replay(cache.informer(kind).store, changed)
            await self._run_workers()

    def _sources(self) -> list[tuple[type[Resource], Subscriber[Any], bool]]:
        """Each kind whose changes wake keys, who maps them, and whether what is there at the start counts too."""
        controller = self._controller
        watches = [watch for watch in controller.watches if isinstance(watch, Watch)]
        return [
            (controller.kind, self._own_changed, True),
            *((kind, self._child_changed, True) for kind in controller.owns),
            *((watch.kind, partial(self._watched_changed, watch), watch.replay) for watch in watches),
        ]

    async def _replay(self, store: Store[Any], changed: Subscriber[Any]) -> None:
        """Queues what was there at the start behind whatever changes, and lets webhooks and tasks go on meanwhile."""
        keys = tuple(store.objects)
        for first in range(0, len(keys), REPLAYED_PER_TURN):
            if first:
                await asyncio.sleep(0)
            self._priority = Priority.LOW
            store.replay(changed, keys[first : first + REPLAYED_PER_TURN])
            self._priority = Priority.NORMAL

    async def _run_workers(self) -> None:
        """Not a task group, since a worker has to know whether a cancellation is meant for it."""
        resync = self._controller.resync and self._controller.resync.total_seconds()
        workers = [asyncio.create_task(self._work()) for _ in range(self._controller.workers)]
        try:
            while not (ended := (await asyncio.wait(workers, timeout=resync or None, return_when=FIRST_COMPLETED))[0]):
                for key in self._store.objects:
                    self._add(key, Priority.LOW)
            ended.pop().result()
        finally:
            self._stopping = True
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    def _own_changed(self, old: R | None, new: R | None) -> None:
        obj, wake_if = new or old, self._controller.wake_if
        # A deletion always gets a pass, which ends that object's subscriptions.
        if obj and (wake_if is None or new is None or wake_if(old, new, self._cluster.cache)):
            self._wake(obj.key, old, new)

    def _own_malformed(self, key: Key, malformed: object) -> None:
        if not malformed:
            self._wake(key, None, None)

    def _child_changed(self, old: Resource | None, new: Resource | None) -> None:
        kind = self._controller.kind
        for child in filter(None, (old, new)):
            for owner in child.metadata.owner_references:
                if owner.is_a(kind):
                    self._wake(Key(child.namespace if kind.api.namespaced else "", owner.name), old, new)
        if old and not new:
            self._children.forget(old)

    def _watched_changed(self, watch: Watch[Any], old: Resource | None, new: Resource | None) -> None:
        for key in watch.wakes(old, new, self._cluster.cache):
            self._wake(key, old, new)

    def _wake(self, key: Key, old: Resource | None, new: Resource | None) -> None:
        if running := self._running.get(key):
            # Whether the pass itself made this change is known only when its reply has come.
            running.woken_by.add((new.uid, new.metadata.resource_version) if new and new is not old else None)
        else:
            self._add(key, self._priority)

    def _add(self, key: Key, priority: Priority) -> None:
        if key in self._bucket:
            self._queue.add(key, priority)

    async def _work(self) -> None:
        while not self._stopping:
            key = await self._queue.get()
            this_pass = self._running[key] = Pass(self._controller.name, key, self._store.objects.get(key))
            started, fields = time.perf_counter(), ambient_fields.set(this_pass.log_fields)
            try:
                attempt = self._traced_attempt if self._cluster.tracer.on else self._attempt
                self._schedule_next(this_pass, await attempt(this_pass))
            finally:
                ambient_fields.reset(fields)
                del self._running[key]
                self._subscriptions.keep_only(key, this_pass.read)
                self._queue.done(key)
            if not this_pass.woken_by <= this_pass.own_versions:
                self._queue.add(key)
            self._seconds.observe(time.perf_counter() - started)

    async def _traced_attempt(self, this_pass: Pass) -> Exception | None:
        with self._cluster.tracer.span(f"reconcile {this_pass.controller}", this_pass.log_fields(), parent={}) as span:
            stopped_by = await self._attempt(this_pass)
            if isinstance(stopped_by, Halt):
                span.note({"reason": stopped_by.reason})
            if stopped_by and not isinstance(stopped_by, Waiting) and not self._is_routine(this_pass, stopped_by):
                span.fail(type(stopped_by).__name__)
            return stopped_by

    async def _attempt(self, this_pass: Pass) -> Exception | None:
        """Returns what stopped the pass, if anything did."""
        if this_pass.key in self._store.malformed:
            return None
        stopped_by: Exception | None = None
        reconciled = True
        try:
            reconciled = await self._dispatch(this_pass)
        except (Conflict, NotLeading) as error:
            return error
        except asyncio.CancelledError as error:
            if self._stopping:
                raise
            stopped_by = StrayCancellation(error)
        except Exception as error:
            stopped_by = error
        try:
            if this_pass.obj and reconciled:
                await self._write_status(this_pass, stopped_by)
        except Exception as error:
            if stopped_by is None or isinstance(stopped_by, Halt):
                return error
        return stopped_by

    async def _dispatch(self, this_pass: Pass) -> bool:
        """Calls the author's function for the state that the object is in. False if there is no status to write."""
        controller, writer = self._controller, self._cluster.writer
        ctx = Context[R](self._cluster, self._subscriptions, self._children, this_pass)
        obj = self._store.objects.get(this_pass.key)
        if obj is None:
            if controller.on_gone:
                await controller.on_gone(this_pass.key, ctx)
            return False
        for name in controller.finalizers:
            if name not in obj.metadata.finalizers and not obj.deleting:
                obj = this_pass.obj = await writer.add_finalizer(obj, name, priority=controller.priority)
                this_pass.wrote(obj)
        if obj.deleting:
            ours = [name for name in reversed(controller.finalizers) if name in obj.metadata.finalizers]
            for name in ours:
                await controller.finalizers[name](obj, ctx)
                await writer.remove_finalizer(obj, name, priority=controller.priority)
            if ours or not controller.while_deleting:
                return False
        if controller.on_present:
            await controller.on_present(obj, ctx)
            await self._children.prune(obj, this_pass.declared)
        return True

    async def _write_status(self, this_pass: Pass, stopped_by: Exception | None) -> None:
        controller, obj = self._controller, this_pass.subject()
        if controller.ready is not None:
            this_pass.status_draft().sum_up(() if obj.deleting else controller.ready, stopped_by)
        if not (draft := this_pass.draft):
            return
        failed_unseen = controller.ready is None and stopped_by and not isinstance(stopped_by, Halt)
        status = draft.finished(observed=not failed_unseen)
        if not merge_patch({"status": draft.original}, {"status": status}):
            return

        patched = obj

        def edit(current: Any) -> object:
            nonlocal patched
            patched = current
            if current.status != draft.original:
                raise Conflict(409, "Conflict", "the status was written while the pass ran")
            return status

        try:
            written = await self._cluster.writer.update_status(obj, edit, priority=controller.priority)
            # If the server dropped the whole difference, this version is somebody else's, and may be news.
            if written.metadata.resource_version != patched.metadata.resource_version:
                this_pass.wrote(written)
        except NotFound as error:
            if self._is_still_there(obj):
                raise KubeError(f"the CRD {obj.api.resource} has no status subresource to write to") from error

    def _is_still_there(self, obj: Resource) -> bool:
        current = self._store.objects.get(obj.key)
        return current is not None and current.uid == obj.uid

    def _schedule_next(self, this_pass: Pass, error: Exception | None) -> None:
        key, queue = this_pass.key, self._queue
        if isinstance(error, Waiting) and error.retry_after is not None:
            queue.add_after(key, error.retry_after.total_seconds())
        if this_pass.requeue_seconds is not None and (error is None or isinstance(error, Halt)):
            queue.add_after(key, this_pass.requeue_seconds)
        if error is None or isinstance(error, Waiting):
            queue.forget(key)
            self._results["success" if this_pass.requeue_seconds is None else "requeue_after"].inc()
        elif self._is_routine(this_pass, error):
            log.debug("the pass was overtaken, and runs again", cause=str(error))
            queue.retry(key, self._controller.longest_retry.total_seconds())
            self._results["requeue"].inc()
        else:
            self._failed(this_pass, error)

    def _is_routine(self, this_pass: Pass, error: Exception) -> bool:
        if isinstance(error, NotFound) and this_pass.obj:
            return not self._is_still_there(this_pass.obj) or bool(this_pass.woken_by)
        return isinstance(error, Conflict | NotLeading)

    def _failed(self, this_pass: Pass, error: Exception) -> None:
        self._results["error"].inc()
        self._failures.inc()
        if isinstance(error, Stalled):
            log.warning("the object needs a person's attention", reason=error.reason, error=str(error))
            self._stalls.inc()
            self._queue.forget(this_pass.key)
        else:
            details = {"error": str(error)} if isinstance(error, SELF_EXPLANATORY) else {"exc_info": error}
            log.error("the pass failed, and is tried again", **details)
            self._queue.retry(this_pass.key, self._controller.longest_retry.total_seconds())
        if this_pass.obj:
            self._cluster.events.emit(this_pass.obj, *explain(error), warning=True)
