"""The Workloads of jobs: naming and making them, and keeping them in step with the job's labels."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from trimtab import (
    Cache,
    Context,
    Index,
    Invalid,
    Json,
    NotFound,
    ObjectMeta,
    OwnerReference,
    Priority,
    Resource,
    Right,
    by_owner,
    now,
    replace,
)
from trimtab.kube.builtin.pods import PriorityClass
from trimtab.queue.api import (
    LocalQueue,
    PodSet,
    Workload,
    WorkloadPriorityClass,
    WorkloadSpec,
    WorkloadStatus,
    keys,
    reasons,
    states,
    transitions as to,
)
from trimtab.queue.api.workload import PriorityClassRef
from trimtab.queue.jobs.document import Unqueueable
from trimtab.queue.jobs.framework import Framework, Missing
from trimtab.queue.metrics import History

KINDS_READ = (Workload, LocalQueue, WorkloadPriorityClass, PriorityClass)
RIGHTS = (Right(Workload, "get create patch delete"), Right(Workload, "patch", subresource="status"))

_HASH_LENGTH = 5


def _controller(workload: Workload) -> Iterable[Hashable]:
    owner = workload.metadata.controller
    return [(workload.namespace, owner.api_version.rpartition("/")[0], owner.kind, owner.name)] if owner else []


_BY_CONTROLLER = Index(Workload, _controller)


def _owners_unless_secure(workload: Workload) -> Iterable[Hashable]:
    held = keys.IN_USE in workload.metadata.finalizers and not workload.deleting
    return () if held and _runs(workload) else [owner.uid for owner in workload.metadata.owner_references]


_INSECURE = Index(Workload, _owners_unless_secure)


def _runs(workload: Workload) -> bool:
    return states.is_admitted(workload) and not states.is_finished(workload)


def has_admitted(ctx: Context[Any], owner: Resource) -> bool:
    """The pass is woken when that may have changed, but not by the progress of a job, which can have many children."""
    ctx.lookup(_INSECURE, owner.uid)
    return any(map(_runs, ctx.cluster.cache.lookup(by_owner(Workload), owner.uid)))


def controlled_by(cache: Cache, kind: type[Resource], namespace: str, name: str) -> list[Workload]:
    """The Workloads of every job that has had this name, oldest first."""
    found = cache.lookup(_BY_CONTROLLER, (namespace, kind.api.group, kind.api.kind, name))
    return sorted(found, key=lambda workload: (workload.metadata.creation_timestamp, workload.uid))


def workload_name(job: Framework, name: str, uid: str, extra: str = "") -> str:
    """Kueue's name, so that either program finds the Workloads that the other has made."""
    api, longest = job.view.api, 63 if job.config.enabled("ShortWorkloadNames") else 253
    identity = "\n".join([api.kind, api.group, name, uid, *filter(None, [extra])])
    digest = hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()
    return f"{api.kind.lower()}-{name}"[: longest - _HASH_LENGTH - 1] + f"-{digest[:_HASH_LENGTH]}"


def reference_to(owner: Resource) -> OwnerReference:
    """Of an owner that is one among several."""
    return OwnerReference(api_version=owner.api.api_version, kind=owner.api.kind, name=owner.name, uid=owner.uid)


def compose(
    ctx: Context[Any],
    job: Framework,
    name: str,
    pod_sets: Sequence[PodSet],
    owners: Sequence[OwnerReference],
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
) -> Workload:
    """A new Workload, with `labels` and `annotations` on top of those that it inherits."""
    copied = {key: job.labels[key] for key in job.config.label_keys_to_copy if key in job.labels}
    inherited = {
        key: value
        for key, value in job.annotations.items()
        if key.startswith(keys.PROVISIONING_PREFIX) or (key == keys.ADMISSION_GATED_BY and value)
    }
    metadata = ObjectMeta(
        name=name,
        namespace=job.get("metadata.namespace", ""),
        labels={**copied, **labels},
        annotations={**inherited, **annotations},
        finalizers=(keys.IN_USE,),
        owner_references=tuple(owners),
    )
    return Workload(metadata=metadata, spec=spec_of(ctx, job, pod_sets))


def spec_of(ctx: Context[Any], job: Framework, pod_sets: Sequence[PodSet]) -> WorkloadSpec:
    reference, priority = priority_of(ctx, job, pod_sets)
    return WorkloadSpec(
        pod_sets=tuple(pod_sets),
        queue_name=job.queue,
        priority_class_ref=reference,
        priority=priority,
        maximum_execution_time_seconds=job.max_seconds,
    )


def priority_of(
    source: Context[Any] | Cache, job: Framework, pod_sets: Sequence[PodSet]
) -> tuple[PriorityClassRef | None, int]:
    """By its WorkloadPriorityClass, else by its pods' PriorityClass, else by the default one. Raises `Missing`."""
    if name := job.priority_class:
        if (named := source.get(WorkloadPriorityClass, name)) is None:
            raise Missing("PriorityClassNotFound", f"there is no WorkloadPriorityClass {name}, so this job waits")
        return PriorityClassRef.of_workloads(name), named.value
    own = job.get(job.priority_class_field, "") if job.priority_class_field else ""
    if name := own or next(filter(None, (pod_set.pod.spec.priority_class_name for pod_set in pod_sets)), ""):
        if (chosen := source.get(PriorityClass, name)) is None:
            raise Missing("PriorityClassNotFound", f"there is no PriorityClass {name}, so this job waits")
    else:
        defaults = (each for each in source.list(PriorityClass) if each.global_default)
        chosen = min(defaults, key=lambda each: each.value, default=None)
    return (PriorityClassRef.of_pods(chosen.name), chosen.value) if chosen else (None, 0)


def queue_fault(cache: Cache, queue: str, namespace: str) -> str | None:
    """Why a job in that queue would wait for ever, with the names that may have been meant."""
    if cache.get(LocalQueue, queue, namespace):
        return None
    fault = f"there is no LocalQueue {queue}" if queue else f"the label {keys.QUEUE_NAME} names no LocalQueue"
    others = sorted(each.name for each in cache.list(LocalQueue, namespace))
    return f"{fault} in {namespace}, so this job waits" + (f"; there is {', '.join(others[:5])}" if others else "")


def _warn_of_queue(ctx: Context[Any], owner: Resource, workload: Workload) -> None:
    # Not read through the pass: each change to the queue's status would then wake every job in it.
    if fault := queue_fault(ctx.cluster.cache, workload.spec.queue_name, workload.namespace):
        ctx.cluster.events.emit(owner, "LocalQueueNotFound", fault, warning=True)


async def create(ctx: Context[Any], owner: Resource, workload: Workload) -> None:
    try:
        await ctx.writer.create(workload)
    except Invalid as error:
        raise Unqueueable(f"its Workload was refused: {error}") from None
    if owner.metadata.generation <= 1:  # otherwise it is not the job's first
        ctx.use(History).workload_created(owner.api.kind, owner.metadata.creation_timestamp)
    ctx.cluster.events.emit(owner, "CreatedWorkload", f"Queued as the Workload {workload.name}")
    _warn_of_queue(ctx, owner, workload)


async def respecify(ctx: Context[Any], owner: Resource, workload: Workload, spec: WorkloadSpec) -> Workload:
    """Changes what a Workload asks for, and keeps its place in the queue. One that has got quota is left alone."""

    def edit(current: Workload) -> Workload | None:
        kept = replace(spec, active=current.spec.active, preemption_gates=current.spec.preemption_gates)
        return None if states.is_reserved(current) else replace(current, spec=kept)

    ctx.cluster.events.emit(owner, "UpdatedWorkload", f"The Workload {workload.name} now has the job's new shape")
    return await ctx.writer.update(workload, edit)


async def follow_labels(ctx: Context[Any], owner: Resource, job: Framework, workload: Workload) -> Workload:
    """Passes on a change of queue, of WorkloadPriorityClass or of admission gates, as far as it can still apply."""
    reference, priority = workload.spec.priority_class_ref, workload.spec.priority
    by_label = reference.kind == "WorkloadPriorityClass" if reference else not states.is_reserved(workload)
    if by_label and workload.priority_class != job.priority_class and not job.prebuilt_workload:
        try:
            reference, priority = priority_of(ctx, job, workload.spec.pod_sets)
        except Missing as missing:
            ctx.cluster.events.emit(owner, missing.reason, f"{missing} at its earlier priority", warning=True)
    gates = states.admission_gates(workload) if job.prebuilt_workload else job.annotations.get(keys.ADMISSION_GATED_BY)

    def edit(current: Workload) -> Workload:
        spec = current.spec if states.is_reserved(current) else replace(current.spec, queue_name=job.queue)
        if reference != workload.spec.priority_class_ref:
            spec = replace(spec, priority_class_ref=reference, priority=priority)
        others = {key: value for key, value in current.metadata.annotations.items() if key != keys.ADMISSION_GATED_BY}
        annotations = others | ({keys.ADMISSION_GATED_BY: gates} if gates else {})
        return replace(current, metadata=replace(current.metadata, annotations=annotations), spec=spec)

    if edit(workload) == workload:
        return workload
    updated = await ctx.writer.update(workload, edit)
    ctx.cluster.events.emit(owner, "UpdatedWorkload", f"The Workload {workload.name} now has the job's new labels")
    _warn_of_queue(ctx, owner, updated)
    return updated


async def add_owners(ctx: Context[Any], workload: Workload, owners: Sequence[Resource]) -> Workload:
    """The garbage collector takes the Workload when the last of its owners goes."""

    def patch_for(current: Workload) -> Json | None:
        present = current.metadata.owner_references
        known = {owner.uid for owner in present}
        new = [reference_to(owner) for owner in owners if owner.uid not in known]
        return {"metadata": {"ownerReferences": [*present, *new]}} if new else None

    if patch_for(workload):
        workload = await ctx.writer.update_with(workload, patch_for)
        count = len(workload.metadata.owner_references)
        ctx.cluster.events.emit(workload, "OwnerReferencesAdded", f"Its owners now number {count}")
    return workload


async def hold(ctx: Context[Any], workload: Workload, message: str) -> None:
    """Gives back quota that the job has no use for, and keeps the Workload out of the queue."""
    await ctx.writer.update_status(
        workload,
        lambda current: to.unreserve(current, reasons.ON_HOLD, message, now()) if states.holds_quota(current) else None,
    )


async def resume(ctx: Context[Any], workload: Workload) -> Workload:
    """Puts it back in the queue, if it is on hold."""

    def edit(current: Workload) -> WorkloadStatus | None:
        message = "It is no longer on hold"
        return to.unreserve(current, reasons.PENDING, message, now()) if states.is_on_hold(current) else None

    return await ctx.writer.update_status(workload, edit) if states.is_on_hold(workload) else workload


async def finish(ctx: Context[Any], workload: Workload, reason: str, message: str) -> None:
    """Frees its quota for good, and lets it be deleted."""
    if not states.is_finished(workload) and not workload.deleting:
        with suppress(NotFound):
            await ctx.writer.update_status(
                workload, lambda current: to.finish(current, reason, message, now()), priority=Priority.URGENT
            )
    await let_go(ctx, workload)


async def let_go(ctx: Context[Any], workload: Workload) -> None:
    if keys.IN_USE in workload.metadata.finalizers:
        await ctx.writer.remove_finalizer(workload, keys.IN_USE)


async def discard(ctx: Context[Any], workload: Workload) -> None:
    await let_go(ctx, workload)
    await ctx.writer.delete(workload)
