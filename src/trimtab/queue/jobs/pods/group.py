"""A group of pods that share one Workload, which has the group's name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from trimtab import (
    Cache,
    Context,
    Controller,
    Index,
    Json,
    Key,
    NotFound,
    Priority,
    Stalled,
    Watch,
    now,
    replace,
    together,
)
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.diff import merge_patch
from trimtab.kube.model import plain
from trimtab.queue.api import Workload, WorkloadStatus, conditions, keys, reasons, states, transitions as to
from trimtab.queue.config import Configuration
from trimtab.queue.jobs import lifecycle, validation, workloads
from trimtab.queue.jobs.document import Unqueueable
from trimtab.queue.jobs.framework import Outcome
from trimtab.queue.jobs.frameworks.pod import Pod, group_name
from trimtab.queue.jobs.lifecycle import NO_MATCHING_WORKLOAD, WORKLOAD_DELETED, Lifecycle, started_message
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.pods import actions
from trimtab.queue.jobs.pods.roster import Member, Roster
from trimtab.queue.jobs.podsets import pod_sets
from trimtab.queue.jobs.reconciler import in_managed_namespace
from trimtab.queue.jobs.view import JobView
from trimtab.queue.metrics import History

PATIENCE = timedelta(seconds=20)
"""How long a deleted pod is kept for a replacement to come, which then inherits the group's Workload."""


def _group_of(pod: JobView | None) -> list[Key]:
    name = group_name(pod.metadata.labels, pod.metadata.annotations) if pod else ""
    return [Key(pod.namespace, name)] if pod and name else []


BY_GROUP = Index(Pod.view, _group_of)


def _is_for_a_group(workload: Workload) -> bool:
    return workload.metadata.annotations.get(keys.IS_GROUP_WORKLOAD) == "true"


class PodGroup(Lifecycle):
    def __init__(self, ctx: Context[Any], config: Configuration, key: Key) -> None:
        super().__init__(ctx, config)
        self.key = key
        pods = sorted(ctx.cluster.cache.lookup(BY_GROUP, key), key=lambda pod: pod.name)
        self.members = [Member(pod, Pod(plain(pod), config, ctx.get)) for pod in pods]
        self.roster = Roster(kept=self.members)

    @property
    def first(self) -> Member:
        """The member whose labels and annotations speak for the group."""
        return next((member for member in self.members if not member.lost), self.members[0])

    def _says(self, annotation: str) -> bool:
        return self.first.pod.annotations.get(annotation) == "true"

    async def run(self) -> None:
        if not self.members:
            await self._tend_empty(self.ctx.cluster.cache.get(Workload, self.key))
            return
        await self._release_overdue()
        workload, prebuilt = self.ctx.get(Workload, self.key.name), bool(self.first.pod.prebuilt_workload)
        try:
            if workload is None:
                await self._without_workload(prebuilt)
            elif _is_for_a_group(workload) or (prebuilt and workload.metadata.controller is None):
                await self._with_workload(workload, prebuilt)
            else:
                await self._release(member for member in self.members if member.lost)
                raise Stalled("WorkloadNameConflict", f"the Workload {workload.name} is not this group's")
        except Stalled as stall:
            self.event(stall.reason, str(stall), warning=True)

    async def _tend_empty(self, workload: Workload | None) -> None:
        """The Workload of a StatefulSet or the like is there before the pods, and after them."""
        if workload and keys.OWNER_KIND in workload.metadata.annotations:
            await self.advance(workload)
        elif workload and _is_for_a_group(workload):
            await workloads.let_go(self.ctx, workload)

    async def _release_overdue(self) -> None:
        # A member that has succeeded is how the group knows so, for as long as others are still to do the same.
        others_remain = not all(member.obj.deleting for member in self.members)
        overdue = []
        for member in self.members:
            deleted = member.obj.metadata.deletion_timestamp
            if deleted and member.held and not (member.succeeded and others_remain):
                if (left := deleted + PATIENCE - now()) > timedelta(0):
                    self.ctx.requeue(after=left)
                else:
                    overdue.append(member)
        await self._release(overdue)

    async def _without_workload(self, prebuilt: bool) -> None:
        if outcome := self._outcome():
            await self.conclude((), outcome)
        elif self.running:
            if any(member.held for member in self.members) or in_managed_namespace(
                self.ctx, self.config, self.key.namespace
            ):
                await self.stop(None, NO_MATCHING_WORKLOAD, "Its group has no Workload")
        else:
            await self._release(member for member in self.members if member.lost)
            if not prebuilt and not self.active:
                await self._queue()

    async def _queue(self) -> None:
        """Makes the Workload, once all the pods are there."""
        first, size = self.first, self.first.pod.group_size
        present = sorted((each for each in self.members if not each.lost), key=lambda member: member.seniority)
        if not present:
            return
        if any((each.pod.queue, each.pod.group_size) != (first.pod.queue, size) for each in present):
            raise Unqueueable(f"the pods of {self.key.name} differ in {keys.QUEUE_NAME} or {keys.GROUP_TOTAL}")
        fast = self._says(keys.GROUP_FAST_ADMISSION)
        if len(present) < size and not fast:
            self.event("WaitingForPods", f"The group {self.key.name} is queued once all its {size} pods exist")
            return
        chosen = present[:size]
        counts = {first.role: size} if fast else Counter(member.role for member in chosen)
        examples = {member.role: member.pod for member in reversed([first] if fast else chosen)}
        wanted = [replace(pod_sets(examples[role])[0], name=role, count=counts[role]) for role in sorted(counts)]
        for fault in validation.shape_faults(wanted, whole=False):
            raise Unqueueable(fault)
        owners = [workloads.reference_to(member.obj) for member in chosen]
        labels, marks = self._shared_labels(chosen), {keys.IS_GROUP_WORKLOAD: "true"}
        workload = workloads.compose(self.ctx, first.pod, self.key.name, wanted, owners, labels, marks)
        await together(map(self._dismiss, present[size:]))
        await workloads.create(self.ctx, first.obj, workload)

    def _shared_labels(self, members: Sequence[Member]) -> dict[str, str]:
        labels: dict[str, str] = {}
        for key in self.config.label_keys_to_copy:
            for value in (member.pod.labels[key] for member in members if key in member.pod.labels):
                if labels.setdefault(key, value) != value:
                    raise Unqueueable(f"the pods of {self.key.name} differ in {key}, which their Workload is to carry")
        return labels

    async def _with_workload(self, workload: Workload, prebuilt: bool) -> None:
        first, serving = self.first, self._says(keys.GROUP_SERVING)
        roster = self.roster = Roster.of(self.members, {each.name: each.count for each in workload.spec.pod_sets})
        if not prebuilt:
            if not roster.kept or workload.spec.maximum_execution_time_seconds != first.pod.max_seconds:
                await self.stop(workload, NO_MATCHING_WORKLOAD, "The Workload no longer matches its group")
                await workloads.discard(self.ctx, workload)
                return
            await together(map(self._dismiss, roster.surplus))
        elif not serving and not all(member.lost for member in roster.surplus + roster.strangers):
            await workloads.finish(self.ctx, workload, reasons.OUT_OF_SYNC, "The group does not match it")
            workload = self.ctx.get(Workload, workload.name) or workload
        await self._release(roster.replaced + [member for member in roster.strangers if member.lost])
        for member in roster.strangers:
            message = f"The Workload {workload.name} has no place for a pod of this shape"
            self.ctx.cluster.events.emit(member.obj, "ErrWorkloadCompose", message, warning=True)
        if not (states.is_finished(workload) or workload.deleting):
            workload = await workloads.add_owners(self.ctx, workload, [member.obj for member in roster.kept])
            if outcome := self._outcome():
                await self.conclude([workload], outcome)
                return
            if not prebuilt:
                workload = await self.ctx.writer.update_status(workload, self._with_vacancies)
            if not (prebuilt and serving):
                workload = await workloads.follow_labels(self.ctx, first.obj, first.pod, workload)
        await self.advance(workload)

    def _with_vacancies(self, workload: Workload) -> WorkloadStatus:
        """A group that lacks pods is not given quota."""
        lacking = self.roster.vacancies > 0
        if self._says(keys.GROUP_FAST_ADMISSION):
            lacking = all(member.lost for member in self.roster.kept)
        type, eviction = conditions.WAITING_FOR_REPLACEMENT_PODS, states.condition_if(workload, conditions.EVICTED)
        before = states.condition_if(workload, type)
        if lacking and eviction:
            return to.set_condition(workload, type, True, eviction.reason, eviction.message, now())
        if lacking and not before:
            return to.set_condition(workload, type, True, "PodsFailed", "Pods that were lost need replacing", now())
        if before and not lacking:
            return to.set_condition(workload, type, False, conditions.PODS_READY, "The group is complete", now())
        return workload.status

    def _outcome(self) -> Outcome | None:
        kept, size = self.roster.kept, self.first.pod.group_size
        succeeded = sum(member.succeeded for member in kept)
        given_up = all(member.ended for member in kept) and not all(member.pod.retriable for member in kept)
        if self._says(keys.GROUP_SERVING) or not (succeeded >= size or given_up):
            return None
        return Outcome(True, f"{succeeded} of its {size} pods succeeded")

    async def _dismiss(self, member: Member) -> None:
        await actions.release(self.ctx, member.obj)
        if not member.obj.deleting:
            await self.ctx.writer.delete(member.obj)
            self.ctx.cluster.events.emit(member.obj, "ExcessPodDeleted", "Its group has enough pods of this shape")

    async def _release(self, members: Iterable[Member]) -> None:
        await together(actions.release(self.ctx, member.obj) for member in members if member.held)

    @property
    def waiting(self) -> bool:
        return bool(self.roster.startable)

    @property
    def running(self) -> bool:
        return any(member.runs for member in self.members)

    @property
    def active(self) -> bool:
        """A pod on a dead node never ends, so one that has had twice its grace period is given up on."""
        for member in self.members:
            if member.phase != "Running":
                continue
            metadata = member.obj.metadata
            if metadata.deletion_timestamp is None:
                return True
            left = metadata.deletion_timestamp + timedelta(seconds=metadata.deletion_grace_period_seconds or 0) - now()
            if left > timedelta(0) and not self.config.enabled("FastQuotaReleaseInPodIntegration"):
                self.ctx.requeue(after=left)
                return True
        return False

    @property
    def ready(self) -> bool:
        kept = self.roster.kept
        complete = bool(kept) and len(kept) >= self.first.pod.group_size
        return complete and all(member.phase == "Succeeded" or member.pod.ready for member in kept)

    def reclaimable(self) -> Mapping[str, int]:
        if not self.members or self._says(keys.GROUP_SERVING):
            return {}
        return Counter(member.role for member in self.roster.kept if member.succeeded)

    async def start(self, workload: Workload, placed: Sequence[Placement]) -> None:
        if workload.status.cluster_name:  # the pods run there, and these stay gated
            return
        by_role = {placement.name: placement for placement in placed}

        async def start(member: Member) -> None:
            def patch_for(current: JobView) -> Json:
                pod = Pod(plain(current), self.config, self.ctx.get)
                pod.start([by_role[member.role]])
                return merge_patch(plain(current), pod.data)

            with suppress(NotFound):
                await self.ctx.writer.update_with(member.obj, patch_for, priority=Priority.URGENT)
                self.ctx.cluster.events.emit(member.obj, "Started", started_message(workload))
                self.ctx.use(History).gate_removed(keys.ADMISSION_GATE, workload, True)

        # A rehearsal: one pod that contradicts its placement must keep all the others from starting.
        for member in self.roster.startable:
            member.pod.start([by_role[member.role]])
        await together(map(start, self.roster.startable))

    async def stop(self, workload: Workload | None, reason: str, message: str) -> None:
        everything = reason == WORKLOAD_DELETED
        doomed = (member for member in self.members if member.runs or (everything and not member.obj.deleting))
        await together(actions.terminate(self.ctx, member.obj, reason, message) for member in doomed)
        if everything:
            await self.release()

    async def release(self) -> None:
        await self._release(self.members)

    async def delete(self) -> None:
        await together(self.ctx.writer.delete(member.obj) for member in self.members)
        await self.release()

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        if self.members:
            self.ctx.cluster.events.emit(self.first.obj, reason, message, warning=warning)


def pod_groups(config: Configuration) -> Controller[Workload]:
    """Its keys are the names of groups, whether or not they have a Workload yet."""

    def groups_of(old: JobView | None, new: JobView | None, cache: Cache) -> Iterable[Key]:
        return _group_of(old) + _group_of(new)

    controller = Controller(
        Workload,
        name="podgroup",
        watches=[Watch(Pod.view, groups_of), Namespace, *lifecycle.KINDS_READ],
        wake_if=lambda old, new, cache: _is_for_a_group(new),
        while_deleting=True,
        rights=[*workloads.RIGHTS, *lifecycle.rights_on(Pod.view)],
    )

    @controller.gone
    async def tend(key: Key, ctx: Context[Workload]) -> None:
        await PodGroup(ctx, config, key).run()

    @controller.reconcile
    async def reconcile(workload: Workload, ctx: Context[Workload]) -> None:
        await tend(workload.key, ctx)

    return controller
