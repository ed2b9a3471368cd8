"""The one state machine that keeps whatever runs pods in step with its Workload."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from trimtab import Context, Priority, Resource, Right, find_condition, now, replace
from trimtab.queue.api import (
    ResourceFlavor,
    Workload,
    WorkloadStatus,
    conditions,
    keys,
    reasons,
    states,
    transitions as to,
)
from trimtab.queue.api.workload import ReclaimablePod
from trimtab.queue.config import Configuration
from trimtab.queue.jobs import workloads
from trimtab.queue.jobs.framework import Outcome
from trimtab.queue.jobs.placement import Contradiction, Placement, flavor_names, placements

KINDS_READ = (*workloads.KINDS_READ, ResourceFlavor)

# Why pods were stopped. Other programs read these in a pod's TerminationTarget condition.
WORKLOAD_DELETED = "WorkloadDeleted"
WORKLOAD_EVICTED = "WorkloadEvicted"
NO_MATCHING_WORKLOAD = "NoMatchingWorkload"
NOT_ADMITTED = "NotAdmitted"


def started_message(workload: Workload) -> str:
    assert workload.status.admission
    return f"Admitted by the ClusterQueue {workload.status.admission.cluster_queue}"


def rights_on(kind: type[Resource]) -> list[Right]:
    """What it takes to start, stop and delete jobs of a kind."""
    return [
        Right(kind, "get patch delete"),
        Right(kind, "patch", subresource="status"),
        Right(kind, "update", subresource="finalizers"),  # for an owner reference that blocks deletion
    ]


class Lifecycle(ABC):
    """One pass over a job or a group of pods. Subclasses find the Workload, and say how pods start and stop."""

    def __init__(self, ctx: Context[Any], config: Configuration) -> None:
        self.ctx = ctx
        self.config = config

    @property
    @abstractmethod
    def waiting(self) -> bool:
        """Whether there is something that `start` would let run."""

    @property
    @abstractmethod
    def running(self) -> bool:
        """Whether there is something that `stop` would stop."""

    @property
    @abstractmethod
    def active(self) -> bool:
        """Whether pods are still there."""

    @property
    @abstractmethod
    def ready(self) -> bool: ...

    @abstractmethod
    def reclaimable(self) -> Mapping[str, int]: ...

    @abstractmethod
    async def start(self, workload: Workload, placed: Sequence[Placement]) -> None: ...

    @abstractmethod
    async def stop(self, workload: Workload | None, reason: str, message: str) -> None: ...

    @abstractmethod
    async def release(self) -> None:
        """Removes our finalizers, once quota no longer depends on the objects."""

    @abstractmethod
    async def delete(self) -> None: ...

    @abstractmethod
    def event(self, reason: str, message: str, *, warning: bool = False) -> None: ...

    async def discard(self, workload: Workload) -> None:
        await workloads.discard(self.ctx, workload)
        self.event("DeletedWorkload", f"The Workload {workload.name} no longer matched")

    async def conclude(self, owned: Sequence[Workload], outcome: Outcome) -> None:
        """For a job that has ended."""
        for workload in owned:
            if not states.is_finished(workload):
                self.event("FinishedWorkload", f"The Workload {workload.name} has finished")
            reason = reasons.SUCCEEDED if outcome.succeeded else reasons.FAILED
            await workloads.finish(self.ctx, workload, reason, outcome.message)
        await self.release()

    async def advance(self, workload: Workload) -> None:
        """For a job that has not ended, given the Workload that stands for it."""
        if finished := states.condition_if(workload, conditions.FINISHED):
            if finished.reason in (reasons.FAILED_TO_START, reasons.OUT_OF_SYNC) and self.running:
                await self.stop(workload, NOT_ADMITTED, finished.message)
            await self.release()
            await workloads.let_go(self.ctx, workload)
        elif workload.deleting:
            await self.stop(workload, WORKLOAD_DELETED, "Its Workload is being deleted")
            await workloads.let_go(self.ctx, workload)
        elif states.is_evicted(workload):
            await self._vacate(workload)
        elif states.is_admitted(workload):
            if self.waiting:
                await self._admit(workload)
            await self._report_progress(workload)
        else:
            await self._wait(workload)

    async def _admit(self, workload: Workload) -> None:
        flavors = {name: self.ctx.require(ResourceFlavor, name) for name in flavor_names(workload)}
        try:
            await self.start(workload, placements(workload, flavors, self.config))
        except Contradiction as contradiction:
            self.event(reasons.FAILED_TO_START, str(contradiction), warning=True)
            await workloads.finish(self.ctx, workload, reasons.FAILED_TO_START, str(contradiction))

    async def _wait(self, workload: Workload) -> None:
        # A job that grows runs on while its new slice passes the admission checks.
        growing = keys.SLICE_REPLACEMENT_FOR in workload.metadata.annotations and states.is_reserved(workload)
        if self.running and not growing and not states.is_on_hold(workload):
            await self.stop(workload, NOT_ADMITTED, "Its Workload is not admitted")
        pending = states.checks_in(workload, "Pending") if states.is_reserved(workload) else ()
        if news := "; ".join(f"{check.name}: {check.message}" for check in pending if check.message):
            self.event("UpdatedAdmissionCheck", news)
        await self._report_progress(workload)

    async def _vacate(self, workload: Workload) -> None:
        """The owner's half of an eviction: stop the pods, and give the quota back once they are gone."""
        eviction = states.condition_if(workload, conditions.EVICTED)
        assert eviction
        if self.running or states.is_reserved(workload):
            await self.stop(workload, f"{WORKLOAD_EVICTED}DueTo{eviction.reason}", eviction.message)
        if states.is_reserved(workload) and not self.active:

            def edit(current: Workload) -> WorkloadStatus:
                released = current.with_status(to.release_quota(current, now()))
                return _with_readiness(released, False, now()) if released is not current else current.status

            await self.ctx.writer.update_status(workload, edit, priority=Priority.URGENT)
        else:
            await self._report_progress(workload)
        kept_for = self.config.retention.after_deactivated_by_kueue
        by_us = eviction.reason.startswith(f"{reasons.DEACTIVATED}DueTo") and not workload.spec.active
        if by_us and kept_for is not None and eviction.last_transition_time:
            if (due := eviction.last_transition_time + kept_for) > now():
                self.ctx.requeue(after=due - now())
            else:
                self.event("Deleted", "It was deactivated, and has been kept for as long as configured")
                await self.delete()

    async def _report_progress(self, workload: Workload) -> None:
        reclaimable = self.reclaimable() if self.config.enabled("ReclaimablePods") else {}
        ready = self.config.pods_ready is not None and states.is_admitted(workload) and self.ready

        def edit(current: Workload) -> WorkloadStatus:
            return _with_readiness(current.with_status(_with_reclaimable(current, reclaimable)), ready, now())

        if edit(workload) != workload.status:
            await self.ctx.writer.update_status(workload, edit)


def _with_reclaimable(workload: Workload, counts: Mapping[str, int]) -> WorkloadStatus:
    """Quota that was given back cannot be claimed again under the same admission, unless the job is resized."""
    recorded = {entry.name: entry.count for entry in workload.status.reclaimable_pods}
    floor = recorded if states.is_admitted(workload) and not states.is_elastic(workload) else {}
    wanted = {
        pod_set.name: count
        for pod_set in workload.spec.pod_sets
        if (count := min(pod_set.count, max(counts.get(pod_set.name, 0), floor.get(pod_set.name, 0))))
    }
    if wanted == recorded:
        return workload.status
    entries = tuple(ReclaimablePod(name=name, count=count) for name, count in wanted.items())
    return replace(workload.status, reclaimable_pods=entries)


def _with_readiness(workload: Workload, ready: bool, at: datetime) -> WorkloadStatus:
    """No condition means that the pods have yet to start, which saves a write for every job."""
    before = find_condition(workload.status.conditions, conditions.PODS_READY)
    was = before.reason if before else reasons.WAIT_FOR_START
    if not states.is_admitted(workload) or (not ready and was == reasons.WAIT_FOR_START):
        reason, message = reasons.WAIT_FOR_START, "Its pods have yet to become ready"
    elif not ready:
        started = before is not None and (before.status == "True" or was == reasons.WAIT_FOR_RECOVERY)
        reason, message = reasons.WAIT_FOR_RECOVERY if started else was, "A pod is no longer ready"
    else:
        recovered = was in (reasons.WAIT_FOR_RECOVERY, reasons.RECOVERED)
        reason, message = (
            reasons.RECOVERED if recovered else reasons.STARTED,
            "All its pods are ready or have succeeded",
        )
    if reason == was:
        return workload.status
    holds = reason in (reasons.STARTED, reasons.RECOVERED)
    return to.set_condition(workload, conditions.PODS_READY, holds, reason, message, at)
