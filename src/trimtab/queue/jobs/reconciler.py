"""The controller for every kind of job that is one object with one Workload."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from trimtab import Cache, Conflict, Context, Controller, Json, Key, Priority, Resource, Stalled, Watch, replace
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.diff import merge_patch
from trimtab.kube.model import plain
from trimtab.queue.api import PodSet, Workload, keys, reasons, states
from trimtab.queue.config import Configuration
from trimtab.queue.jobs import elastic, lifecycle, validation, workloads
from trimtab.queue.jobs.framework import Framework, Missing
from trimtab.queue.jobs.integrations import Integrations, OwnerGone
from trimtab.queue.jobs.lifecycle import NO_MATCHING_WORKLOAD, Lifecycle, started_message
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.podsets import pod_sets, same_steering, stands_for
from trimtab.queue.jobs.view import JobView

MOST_STEPS = 4
"""Bounds the writes of one start or stop, in case something else undoes each of them."""


def in_managed_namespace(ctx: Context[Any], config: Configuration, name: str) -> bool:
    namespace = ctx.get(Namespace, name)
    return namespace is not None and config.managed_namespaces.matches(namespace.metadata.labels)


class JobPass(Lifecycle):
    def __init__(self, ctx: Context[Any], integrations: Integrations, kind: type[Framework], obj: JobView) -> None:
        super().__init__(ctx, integrations.config)
        self.integrations = integrations
        self.obj = obj
        self.job = kind(plain(obj), self.config, ctx.get)

    async def run(self) -> None:
        obj, job = self.obj, self.job
        owned = []
        for workload in workloads.controlled_by(self.ctx.cluster.cache, job.view, obj.namespace, obj.name):
            if obj.uid in (owner.uid for owner in workload.metadata.owner_references):
                owned.append(workload)
            else:
                await orphan(self.ctx, job.view, workload)
        if outcome := job.outcome():
            await self.conclude(owned, outcome)
        elif obj.deleting:
            for workload in owned:
                # A deletion in the foreground waits for the Workload, which therefore cannot wait for the job.
                if workload.deleting or not job.outlives_deletion:
                    await workloads.finish(self.ctx, workload, reasons.OWNER_NOT_FOUND, "Its job is being deleted")
            await self.release()
        elif await self.is_ours(owned):
            await self._reconcile(owned)

    async def is_ours(self, owned: Sequence[Workload]) -> bool:
        """Whether it needs a Workload of its own. One that has started is seen through, whatever its labels become."""
        obj, integrations = self.obj, self.integrations
        if self.job.exempt or not (owned or obj.metadata.controller or integrations.wants(obj.metadata)):
            return False
        ours = [workload for workload in owned if keys.JOB_UID in workload.metadata.labels]
        if ours and self.running:
            return True
        label_suffices = (
            not self.config.enabled("ManagedJobsNamespaceSelectorAlwaysRespected") and obj.api.kind != "Pod"
        )
        if (label_suffices and self.job.queue) or in_managed_namespace(self.ctx, self.config, obj.namespace):
            try:
                ancestor = await integrations.queued_ancestor(self.ctx.cluster, obj.metadata)
            except OwnerGone:
                return False
            if ancestor:
                await self._follow(ancestor)
            elif integrations.wants(obj.metadata):
                return True
        for workload in ours:
            await workloads.discard(self.ctx, workload)
        return False

    async def _follow(self, ancestor: Resource) -> None:
        """A child runs on its ancestor's quota, and so only while there is some."""
        unbacked = self.running and not workloads.has_admitted(self.ctx, ancestor)
        if unbacked and await self._edit(lambda job: job.stop(())):
            self.event("Suspended", "The job that it belongs to is not admitted")

    async def _reconcile(self, owned: Sequence[Workload]) -> None:
        try:
            wanted = pod_sets(self.job)
        except Stalled:
            # What cannot be described can still be stopped.
            if not owned:
                await self._stop_if_running(None, "It cannot be queued")
            for workload in owned:
                if workload.deleting or states.is_evicted(workload):
                    await self.advance(workload)
            raise
        if self.job.prebuilt_workload:
            current = await self._adopt_prebuilt(wanted)
        elif self.job.elastic:
            current = await self._keep_slices(owned, wanted)
        else:
            current = await self._keep_one(owned, wanted)
        if current is None:
            return
        if not states.is_finished(current) and not current.deleting:
            current = await workloads.follow_labels(self.ctx, self.obj, self.job, current)
            if self.job.on_hold:
                await workloads.hold(self.ctx, current, "Its job is on hold")
                return
            current = await workloads.resume(self.ctx, current)
        await self.advance(current)

    async def _keep_one(self, owned: Sequence[Workload], wanted: Sequence[PodSet]) -> Workload | None:
        match = next((workload for workload in owned if stands_for(workload, self.job, wanted)), None)
        queued = match or next(iter(owned), None)
        if queued and not self.running and _is_pending(queued) and not (match and same_steering(match, wanted)):
            await workloads.respecify(self.ctx, self.obj, queued, workloads.spec_of(self.ctx, self.job, wanted))
            if match is None:
                return None
        if match is None:
            await self._start_over(owned, wanted)
        for extra in owned if match else ():
            if extra is not match:
                await self.discard(extra)
        return match

    async def _start_over(self, stale: Sequence[Workload], wanted: Sequence[PodSet]) -> None:
        """Stops the job, and queues it afresh once its pods are gone."""
        settled = not (stale or self.running or self.active)
        await self._stop_if_running(stale[-1] if stale else None, "No Workload stands for it as it is now")
        for workload in stale:
            await self.discard(workload)
        if settled:
            await self._queue(wanted)

    async def _queue(self, wanted: Sequence[PodSet], replacing: Workload | None = None) -> None:
        obj, job = self.obj, self.job
        validation.refuse_faulty(job)
        name = workloads.workload_name(job, obj.name, obj.uid, job.size_version if job.elastic else "")
        annotations = elastic.slice_annotations(name, replacing) if job.elastic else {}
        owners, labels = [self.ctx.owner_reference], {keys.JOB_UID: obj.uid}
        await workloads.create(
            self.ctx, obj, workloads.compose(self.ctx, job, name, wanted, owners, labels, annotations)
        )

    async def _keep_slices(self, owned: Sequence[Workload], wanted: Sequence[PodSet]) -> Workload | None:
        """An elastic job grows by a second Workload, which replaces the first once it is admitted."""
        slices = elastic.Slices.of(owned)
        for workload, reason in slices.spent:
            await workloads.finish(self.ctx, workload, reason, "Another Workload stands for the job")
        if (newest := slices.waiting or slices.holding) is None:
            last = owned[-1] if owned else None
            if last and elastic.failed_to_start(last) and stands_for(last, self.job, wanted):
                return last
            await self._start_over(owned, wanted)
        elif not elastic.differs_only_in_size(newest, wanted):
            await self._start_over(owned, wanted)
        elif slices.holding and (states.is_evicted(slices.holding) or slices.holding.deleting):
            return slices.holding
        elif newest is slices.holding and elastic.grows(newest, wanted):
            await self._queue(wanted, replacing=newest)
        else:
            if (resized := elastic.resized(newest, wanted)) != newest:
                newest = await self.ctx.writer.patch(newest, merge_patch(newest, resized))
            if not (slices.holding and slices.waiting):
                return newest
            # The job runs on, and is not held to the readiness of pods that have no quota yet.
            for workload in (slices.holding, newest):
                await workloads.follow_labels(self.ctx, self.obj, self.job, workload)
            if newest.deleting:
                await workloads.let_go(self.ctx, newest)
            return slices.holding if self.waiting else None
        return None

    async def _adopt_prebuilt(self, wanted: Sequence[PodSet]) -> Workload | None:
        name = self.job.prebuilt_workload
        workload = self.ctx.get(Workload, name)
        owner = workload.metadata.controller if workload else None
        if workload is None or (owner and owner.uid != self.obj.uid):
            await self._stop_if_running(None, "It has no Workload")
            fault = f"belongs to the {owner.kind} {owner.name}" if owner else "does not exist"
            raise Missing("WorkloadNotFound", f"the prebuilt Workload {name} {fault}, so this job waits")
        if owner is None:
            workload = await self.ctx.writer.patch(workload, {"metadata": self._ownership(workload)})
        # Whoever resizes an elastic job cannot write it and its Workload at the same instant.
        resized = elastic.replaced_name(workload) or elastic.differs_only_in_size(workload, wanted)
        if stands_for(workload, self.job, wanted) or (self.job.elastic and resized):
            return workload
        message = "The prebuilt Workload does not match its job"
        await self._stop_if_running(None, message)
        await workloads.finish(self.ctx, workload, reasons.OUT_OF_SYNC, message)
        return None

    def _ownership(self, workload: Workload) -> Json:
        others = [owner for owner in workload.metadata.owner_references if owner.uid != self.obj.uid]
        return {"ownerReferences": [*others, self.ctx.owner_reference], "labels": {keys.JOB_UID: self.obj.uid}}

    async def _stop_if_running(self, workload: Workload | None, message: str) -> None:
        if self.running:
            await self.stop(workload, NO_MATCHING_WORKLOAD, message)

    @property
    def waiting(self) -> bool:
        return self.job.suspended

    @property
    def running(self) -> bool:
        return not self.job.suspended

    @property
    def active(self) -> bool:
        return self.job.active

    @property
    def ready(self) -> bool:
        return self.job.ready

    def reclaimable(self) -> Mapping[str, int]:
        return {role.lower(): count for role, count in self.job.reclaimable().items()}

    async def start(self, workload: Workload, placed: Sequence[Placement]) -> None:
        def step(job: Framework) -> None:
            if job.elastic:  # it may have gained a role since it was submitted
                job.gate_pods()
            job.start(placed)

        if await self._edit(step, until=lambda job: not job.suspended):
            self.event("Started", started_message(workload))

    async def stop(self, workload: Workload | None, reason: str, message: str) -> None:
        was_running = self.running
        if await self._edit(lambda job: job.stop(workload.spec.pod_sets if workload else ())) and was_running:
            self.event("Stopped", message)

    async def release(self) -> None:
        """A job has no finalizer of ours."""

    async def delete(self) -> None:
        await self.ctx.writer.delete(self.obj)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.ctx.event(reason, message, warning=warning)

    async def _edit(
        self, step: Callable[[Framework], None], until: Callable[[Framework], bool] = lambda job: False
    ) -> bool:
        """Takes steps until one changes nothing, and says whether any did."""
        first = self.obj
        for _ in range(MOST_STEPS):
            if until(self.job) or not await self._take(step):
                break
        return self.obj is not first

    async def _take(self, step: Callable[[Framework], None]) -> bool:
        seen, kind = self.obj, type(self.job)

        def difference(obj: JobView) -> Json:
            job = kind(plain(obj), self.config, self.ctx.get)
            step(job)
            return merge_patch(plain(obj), job.data)

        def patch_for(current: JobView) -> Json | None:
            if current is seen:
                return patch
            # Progress is harmless, but the decision does not hold for a job that has been edited or has ended.
            edited = replace(current.metadata, resource_version=seen.metadata.resource_version) != seen.metadata
            if edited or kind(plain(current), self.config, self.ctx.get).outcome():
                raise Conflict(409, "Conflict", f"{seen.key} has changed during the pass")
            return difference(current)

        if not (patch := difference(seen)):
            return False
        subresource = "status" if "status" in patch else ""
        self.obj = await self.ctx.writer.update_with(seen, patch_for, subresource=subresource, priority=Priority.URGENT)
        self.job = kind(plain(self.obj), self.config, self.ctx.get)
        return True


def _is_pending(workload: Workload) -> bool:
    return not (states.is_reserved(workload) or states.is_finished(workload) or workload.deleting)


async def orphan(ctx: Context[Any], kind: type[JobView], workload: Workload) -> None:
    """Ends a Workload whose job is not in the cache. If somebody else made it, the job may merely be newer."""
    owner = workload.metadata.controller
    if owner and not workload.deleting and not states.is_finished(workload):
        live = await ctx.cluster.client.find(kind, owner.name, workload.namespace)
        if live and live.uid == owner.uid:
            return
    await workloads.finish(ctx, workload, reasons.OWNER_NOT_FOUND, "Its job no longer exists")


def _jobs_concerned(kind: type[JobView], old: Workload | None, new: Workload | None, cache: Cache) -> Iterator[Key]:
    """A job has nothing to do when its Workload has just been made, or is only told why it waits."""
    for workload in filter(None, (old, new)):
        owner = workload.metadata.controller
        if owner is None or not owner.is_a(kind):
            continue
        job = cache.get(kind, owner.name, workload.namespace)
        same_request = old is None or (new is not None and old.metadata.generation == new.metadata.generation)
        waits = new is not None and all(_is_pending(each) and not states.is_evicted(each) for each in (workload, new))
        if not (job and job.uid == workload.metadata.labels.get(keys.JOB_UID) and same_request and waits):
            yield Key(workload.namespace, owner.name)


def job_controller(
    integrations: Integrations,
    kind: type[Framework],
    one_pass: type[JobPass] = JobPass,
) -> Controller[JobView]:
    controller = Controller(
        kind.view,
        watches=[Watch(Workload, partial(_jobs_concerned, kind.view)), Namespace, *lifecycle.KINDS_READ, *kind.reads],
        while_deleting=True,
        rights=[*workloads.RIGHTS, *lifecycle.rights_on(kind.view), *integrations.rights],
    )

    @controller.reconcile
    async def reconcile(obj: JobView, ctx: Context[JobView]) -> None:
        await one_pass(ctx, integrations, kind, obj).run()

    @controller.gone
    async def gone(key: Key, ctx: Context[JobView]) -> None:
        for workload in workloads.controlled_by(ctx.cluster.cache, kind.view, key.namespace, key.name):
            await orphan(ctx, kind.view, workload)

    return controller
