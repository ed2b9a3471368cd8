"""The controller that writes what a Workload's `Course` comes to."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from datetime import UTC, datetime

from trimtab import Cache, Context, Controller, Index, Key, Right, Watch, now, replace
from trimtab.queue.api import ClusterQueue, LocalQueue, Workload, WorkloadStatus, keys, states
from trimtab.queue.config import Configuration
from trimtab.queue.lifecycle.course import Course, Queues, is_orphan, must_be_deactivated, only_waits


def _queues_named(workload: Workload) -> Iterable[Hashable]:
    local, admission = Key(workload.namespace, workload.spec.queue_name), workload.status.admission
    return (local, Key("", admission.cluster_queue)) if admission else (local,)


_BY_QUEUE = Index(Workload, _queues_named)
_BY_CLUSTER_QUEUE = Index(LocalQueue, lambda queue: (queue.spec.cluster_queue,))


def workload_controller(config: Configuration) -> Controller[Workload]:
    def needs_a_pass(workload: Workload, cache: Cache) -> bool:
        if only_waits(workload, _queues(workload, cache).cluster):
            return False
        at_rest = states.is_finished(workload) and config.retention.after_finished is None
        return not at_rest or is_orphan(workload, config)

    # A queue's status changes all the time, so a pass does not subscribe to its queues.
    def members(
        old: LocalQueue | ClusterQueue | None, new: LocalQueue | ClusterQueue | None, cache: Cache
    ) -> Iterator[Key]:
        queue = new or old
        if queue is None or (old and new and _terms(old) == _terms(new)):
            return
        for each in (queue, *(cache.lookup(_BY_CLUSTER_QUEUE, queue.name) if isinstance(queue, ClusterQueue) else ())):
            yield from (member.key for member in cache.lookup(_BY_QUEUE, each.key) if needs_a_pass(member, cache))

    workloads = Controller(
        Workload,
        watches=[Watch(LocalQueue, members, replay=False), Watch(ClusterQueue, members, replay=False)],
        wake_if=lambda old, new, cache: needs_a_pass(new, cache),
        while_deleting=True,
        rights=[Right(Workload, "patch delete")],
    )

    @workloads.reconcile
    async def advance(workload: Workload, ctx: Context[Workload]) -> None:
        def plot(current: Workload) -> Course:
            return Course(current, _queues(current, ctx.cluster.cache), config, now())

        course = plot(workload)

        def newest_status(current: Workload) -> WorkloadStatus:
            nonlocal course
            course = plot(current)
            return course.workload.status

        if course.workload.status != workload.status:
            workload = await ctx.writer.update_status(workload, newest_status)
            for notice in course.notices:
                ctx.event(notice.reason, notice.message, warning=notice.warning)
        if must_be_deactivated(workload):
            await ctx.writer.update(workload, _deactivated)
        if course.expired or is_orphan(workload, config):
            await ctx.writer.remove_finalizer(workload, keys.IN_USE)
        if course.expired and not workload.deleting:
            await ctx.writer.delete(workload)
            ctx.event("Deleted", "It finished longer ago than finished Workloads are kept")
        if course.due:
            ctx.requeue(after=course.due - datetime.now(UTC))

    return workloads


def _queues(workload: Workload, cache: Cache) -> Queues:
    local = cache.get(LocalQueue, workload.spec.queue_name, workload.metadata.namespace)
    holder = workload.status.admission or (local.spec if local else None)
    return Queues(local, cache.get(ClusterQueue, holder.cluster_queue) if holder else None)


def _terms(queue: LocalQueue | ClusterQueue) -> object:
    """All of a queue that bears on the course of its Workloads."""
    checks = (queue.spec.check_rules, queue.spec.flavor_names) if isinstance(queue, ClusterQueue) else ()
    return queue.deleting, queue.spec.stop_policy, checks


def _deactivated(workload: Workload) -> Workload | None:
    return replace(workload, spec=replace(workload.spec, active=False)) if must_be_deactivated(workload) else None
