"""Controllers for two kinds that others refer to: admission checks and priority classes."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Iterable
from contextlib import suppress

from trimtab import Context, Controller, Index, NotFound, Right, Waiting, replace
from trimtab.queue.api import AdmissionCheck, ClusterQueue, Workload, WorkloadPriorityClass, keys, states

_USING_CHECK = Index(ClusterQueue, lambda queue: [rule.name for rule in queue.spec.check_rules])


def admission_checks() -> Controller[AdmissionCheck]:
    checks = Controller(AdmissionCheck, watches=[ClusterQueue])

    @checks.finalizer(keys.IN_USE)
    async def wait_until_unused(check: AdmissionCheck, ctx: Context[AdmissionCheck]) -> None:
        if users := sorted(queue.name for queue in ctx.lookup(_USING_CHECK, check.name)):
            raise Waiting("InUse", f"still required by the ClusterQueue {', '.join(users)}")

    return checks


def _priority_class(workload: Workload) -> Iterable[Hashable]:
    ref = workload.spec.priority_class_ref
    return (ref.name,) if ref and ref.kind == "WorkloadPriorityClass" and not states.is_finished(workload) else ()


_IN_CLASS = Index(Workload, _priority_class)


def priority_classes() -> Controller[WorkloadPriorityClass]:
    classes = Controller(
        WorkloadPriorityClass,
        watches=[Workload],
        wake_if=lambda old, new, cache: old is None or old.value != new.value,
        rights=[Right(Workload, "patch")],
    )

    @classes.reconcile
    async def pass_on_value(priority_class: WorkloadPriorityClass, ctx: Context[WorkloadPriorityClass]) -> None:
        def with_value(workload: Workload) -> Workload | None:
            if priority_class.name not in _priority_class(workload):
                return None
            return replace(workload, spec=replace(workload.spec, priority=priority_class.value))

        async def update(workload: Workload) -> None:
            with suppress(NotFound):
                await ctx.writer.update(workload, with_value)

        # Read without subscribing, so that a priority which was set on one Workload stands until the class changes.
        async with asyncio.TaskGroup() as group:
            for workload in ctx.cluster.cache.lookup(_IN_CLASS, priority_class.name):
                if workload.spec.priority != priority_class.value:
                    group.create_task(update(workload))

    return classes
