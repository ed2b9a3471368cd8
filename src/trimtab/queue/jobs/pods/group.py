"""A group of pods that share one Workload, which has the group's name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

import msgspec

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
from trimtab.queue.jobs.pacing import Pacing
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.pods import actions, successes
from trimtab.queue.jobs.pods.roster import Member, Roster
from trimtab.queue.jobs.podsets import pod_sets
from trimtab.queue.jobs.reconciler import in_managed_namespace
from trimtab.queue.jobs.view import JobView
from trimtab.queue.metrics import History

PATIENCE = timedelta(seconds=20)
"""How long a deleted pod is kept for a replacement to come, which then inherits the group's Workload."""
MOST_OWNERS = 100
"""A few keep the Workload from the garbage collector as well as all would, and every write of it carries them."""


def _group_of(pod: JobView | None) -> list[Key]:
    name = group_name(pod.metadata.labels, pod.metadata.annotations) if pod else ""
    return [Key(pod.namespace, name)] if pod and name else []


BY_GROUP = Index(Pod.view, _group_of)


def _is_for_a_group(workload: Workload) -> bool:
    return workload.metadata.annotations.get(keys.IS_GROUP_WORKLOAD) == "true"


class PodGroup(Lifecycle):
    def __init__(self, ctx: Context[Any], config: Configuration, key: Key, members: list[Member]) -> None:
        super().__init__(ctx, config)
        self.key = key
        self.members = members
        self.roster = Roster(kept=self.members)
        self.departed = successes.NONE

    @cached_property
    def first(self) -> Member:
        """The member whose labels and annotations speak for the group."""
        return next((member for member in self.members if not member.lost), self.members[0])

    def _says(self, annotation: str) -> bool:
        return self.first.obj.metadata.annotations.get(annotation) == "true"

    async def run(self) -> None:
        if not self.members:
            await self._tend_empty(self.ctx.cluster.cache.get(Workload, self.key))
            return
        workload, prebuilt = self.ctx.get(Workload, self.key.name), bool(self.first.pod.prebuilt_workload)
        try:
            if workload is None:
                await self._without_workload(prebuilt)
            elif _is_for_a_group(workload) or (prebuilt and workload.metadata.controller is None):
                await self._with_workload(workload, prebuilt)
            else:
                await self._release(member for member in self.members if member.lost or member.obj.deleting)
                raise Stalled("WorkloadNameConflict", f"the Workload {workload.name} is not this group's")
        except Stalled as stall:
            self.event(stall.reason, str(stall), warning=True)

    async def _tend_empty(self, workload: Workload | None) -> None:
        """The Workload of a StatefulSet or the like is there before the pods, and after them."""
        if workload and keys.OWNER_KIND in workload.metadata.annotations:
            await self.advance(workload)
        elif workload and _is_for_a_group(workload):
            await workloads.let_go(self.ctx, workload)

    async def _without_workload(self, prebuilt: bool) -> None:
        await self._release(member for member in self.members if member.obj.deleting)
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
        if any(each.terms != first.terms for each in present):
            raise Unqueueable(f"the pods of {self.key.name} differ in {keys.QUEUE_NAME} or {keys.GROUP_TOTAL}")
        fast = self._says(keys.GROUP_FAST_ADMISSION)
        if len(present) < size and not fast:
            raise Unqueueable(f"the group {self.key.name} is queued once all its {size} pods exist")
        chosen = present[:size]
        counts = {first.role: size} if fast else Counter(member.role for member in chosen)
        examples = {member.role: member for member in reversed([first] if fast else chosen)}
        wanted = [replace(pod_sets(examples[role].pod)[0], name=role, count=counts[role]) for role in sorted(counts)]
        for fault in validation.shape_faults(wanted, whole=False):
            raise Unqueueable(fault)
        owners = [workloads.reference_to(member.obj) for member in chosen[:MOST_OWNERS]]
        labels, marks = self._shared_labels(chosen), {keys.IS_GROUP_WORKLOAD: "true"}
        workload = workloads.compose(self.ctx, first.pod, self.key.name, wanted, owners, labels, marks)
        await together(map(self._dismiss, present[size:]))
        await workloads.create(self.ctx, first.obj, workload)

    def _shared_labels(self, members: Sequence[Member]) -> dict[str, str]:
        labels: dict[str, str] = {}
        for key in self.config.label_keys_to_copy:
            for value in (own[key] for member in members if key in (own := member.obj.metadata.labels)):
                if labels.setdefault(key, value) != value:
                    raise Unqueueable(f"the pods of {self.key.name} differ in {key}, which their Workload is to carry")
        return labels

    async def _with_workload(self, workload: Workload, prebuilt: bool) -> None:
        first, serving = self.first, self._says(keys.GROUP_SERVING)
        roster = self._take_roll(workload)
        if not prebuilt:
            if self._is_abandoned(workload):
                await workloads.discard(self.ctx, workload)
                await self.release()
                return
            if not roster.kept or workload.spec.maximum_execution_time_seconds != first.pod.max_seconds:
                await self.stop(workload, NO_MATCHING_WORKLOAD, "The Workload no longer matches its group")
                await self.discard(workload)
                return
        elif not serving and not all(member.lost for member in roster.surplus + roster.strangers):
            await workloads.finish(self.ctx, workload, reasons.OUT_OF_SYNC, "The group does not match it")
            workload = self.ctx.get(Workload, workload.name) or workload
        live = not (states.is_finished(workload) or workload.deleting)
        if live:  # before any pod goes, which could be its last owner
            owners = sorted((member.obj for member in roster.kept), key=lambda pod: pod.deleting)
            workload = await workloads.add_owners(self.ctx, workload, owners[:MOST_OWNERS])
        await together(map(self._dismiss, () if prebuilt else roster.surplus))
        await self._release(self._dispensable())
        for member in roster.strangers:
            message = f"The Workload {workload.name} has no place for a pod of this shape"
            self.ctx.cluster.events.emit(member.obj, "ErrWorkloadCompose", message, warning=True)
        if live:
            if outcome := self._outcome():
                await self.conclude([workload], outcome)
                return
            workload = await self._remember_successes(workload)
            if not prebuilt:
                workload = await self.ctx.writer.update_status(workload, self._with_vacancies)
            if not (prebuilt and serving):
                workload = await workloads.follow_labels(self.ctx, first.obj, first.pod, workload)
        await self.advance(workload)

    def _take_roll(self, workload: Workload) -> Roster:
        try:
            self.departed = successes.Successes.of(workload)
        except msgspec.DecodeError as error:
            self.event(
                "ErrWorkloadCompose", f"{successes.ANNOTATION} of its Workload is ignored: {error}", warning=True
            )
        places = {
            each.name: max(each.count - self.departed.counts.get(each.name, 0), 0) for each in workload.spec.pod_sets
        }
        self.roster = Roster.of((member for member in self.members if not self.departed.covers(member)), places)
        return self.roster

    def _is_abandoned(self, workload: Workload) -> bool:
        """Whether all its pods are deleted and have stopped, and no replacement is to be expected."""
        gone = all(member.obj.deleting and not member.leaving for member in self.members)
        if not gone or states.is_finished(workload) or self._outcome():
            return False
        # An evicted group can be admitted again before its replacements come, and then only its pods remember.
        expected = states.is_evicted(workload) or any(
            member.stopped or member.obj.metadata.controller for member in self.members
        )
        return not expected or all(member.succeeded or self._is_overdue(member) for member in self.members)

    def _is_overdue(self, member: Member) -> bool:
        if (deleted := member.obj.metadata.deletion_timestamp) is None:
            return False
        if (left := deleted + PATIENCE - now()) > timedelta(0):
            self.ctx.requeue(after=left)
        return left <= timedelta(0)

    def _dispensable(self) -> list[Member]:
        """The members that our finalizer need hold no longer."""
        placeless = self.roster.strangers + self.roster.surplus
        return [
            *self.roster.replaced,
            *(member for member in placeless if member.lost or member.obj.deleting),
            *(member for member in self.roster.kept if not member.succeeded and self._is_overdue(member)),
            *filter(self.departed.covers, self.members),
        ]

    async def _remember_successes(self, workload: Workload) -> Workload:
        """Lets deleted members go that have succeeded, once the Workload counts them."""
        deleted = (member for member in self.roster.kept if member.succeeded and member.obj.deleting)
        # Nobody is waiting for one that we stopped to go, so it stays for as long as the others that were evicted.
        due = [member for member in deleted if not member.stopped or self._is_overdue(member)]
        if due := due[: successes.MOST_AT_ONCE]:
            workload = await self.ctx.writer.patch(workload, self.departed.patch_adding(due))
            await self._release(due)
        return workload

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
        succeeded = self.departed.total + sum(member.succeeded for member in kept)
        retriable = self.departed.retriable and all(member.retriable for member in kept)
        given_up = not retriable and all(member.ended for member in kept)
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
        if self.running:  # if just stopped, the Workload has to say that it lacks them before it queues again
            return True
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
        complete = bool(kept) and len(kept) + self.departed.total >= self.first.pod.group_size
        return complete and all(member.ready for member in kept)

    def reclaimable(self) -> Mapping[str, int]:
        if not self.members or self._says(keys.GROUP_SERVING):
            return {}
        return Counter(self.departed.counts) + Counter(member.role for member in self.roster.kept if member.succeeded)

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
    pacing = Pacing()
    known: dict[Key, list[Member]] = {}

    def members_of(key: Key, cache: Cache) -> list[Member]:
        earlier = {id(member.obj): member for member in known.pop(key, ())}
        pods = sorted(cache.lookup(BY_GROUP, key), key=lambda pod: pod.name)
        if members := [earlier.get(id(pod)) or Member(pod, config) for pod in pods]:
            known[key] = members
        return members

    @controller.gone
    async def tend(key: Key, ctx: Context[Workload]) -> None:
        if not pacing.postpones(ctx, key):
            members = members_of(key, ctx.cluster.cache)
            pacing.begin(key, len(members))
            await PodGroup(ctx, config, key, members).run()

    @controller.reconcile
    async def reconcile(workload: Workload, ctx: Context[Workload]) -> None:
        await tend(workload.key, ctx)

    return controller
