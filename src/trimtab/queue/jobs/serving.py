"""The Workloads of StatefulSets and LeaderWorkerSets. Their pods are started and stopped as groups."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from trimtab import Context, Controller, together
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.model import plain
from trimtab.queue.api import PodSet, Workload, keys, states
from trimtab.queue.jobs import workloads
from trimtab.queue.jobs.frameworks.pod import Pod
from trimtab.queue.jobs.frameworks.serving import Grouped
from trimtab.queue.jobs.integrations import Integrations, OwnerGone
from trimtab.queue.jobs.pacing import Pacing
from trimtab.queue.jobs.podsets import pod_sets
from trimtab.queue.jobs.reconciler import in_managed_namespace
from trimtab.queue.jobs.view import JobView


def _workload_name(ctx: Context[Any], job: Grouped, group: str) -> str:
    # Older versions of Kueue left the UID out, and their Workloads live as long as the StatefulSet.
    older = workloads.workload_name(job, group, "")
    if ctx.cluster.cache.get(Workload, older, job.get("metadata.namespace", "")):
        return older
    return workloads.workload_name(job, group, job.identity)


async def enrol(ctx: Context[Any], kind: type[Grouped], obj: JobView, pod: Pod) -> None:
    """Makes a pod a member of the group that its parent has for it."""
    if (found := ctx.get(kind.view, kind.parent_of(pod))) is None:
        return
    parent = kind(plain(found), pod.config, ctx.get)
    if membership := parent.membership(pod):
        group, annotations = membership
        name = _workload_name(ctx, parent, group)
        annotations |= {keys.POD_GROUP: name, keys.PREBUILT_WORKLOAD: name, keys.GROUP_SERVING: "true"}
        labels = {key: value for key in (keys.QUEUE_NAME, keys.PRIORITY_CLASS) if (value := parent.labels.get(key))}
        await ctx.writer.update_with(obj, lambda _: {"metadata": {"labels": labels, "annotations": annotations}})


class ParentPass:
    def __init__(self, ctx: Context[JobView], obj: JobView, job: Grouped) -> None:
        self.ctx = ctx
        self.obj = obj
        self.job = job

    async def run(self, pacing: Pacing) -> None:
        ctx, wanted = self.ctx, pod_sets(self.job)
        groups = {_workload_name(ctx, self.job, group): marks for group, marks in self.job.groups().items()}
        pacing.begin(self.obj.key, len(groups))
        stale = [workloads.discard(ctx, workload) for workload in ctx.owned(Workload) if workload.name not in groups]
        kept = [self._keep(name, marks, wanted) for name, marks in groups.items()]
        await together([*stale, *kept])

    async def _keep(self, name: str, marks: dict[str, str], wanted: Sequence[PodSet]) -> None:
        ctx, obj, job = self.ctx, self.obj, self.job
        workload = ctx.get(Workload, name)
        if workload is None:
            if not job.on_hold and keys.MULTIKUEUE_ORIGIN not in job.labels:
                api = obj.api
                annotations = marks | {
                    keys.IS_GROUP_WORKLOAD: "true",
                    keys.OWNER_KIND: f"{api.api_version}, Kind={api.kind}",
                    keys.OWNER_NAME: obj.name,
                }
                owners, labels = [workloads.reference_to(obj)], {keys.JOB_UID: obj.uid}
                await workloads.create(ctx, obj, workloads.compose(ctx, job, name, wanted, owners, labels, annotations))
        elif job.on_hold:
            await workloads.hold(ctx, workload, f"Its {obj.api.kind} is scaled to zero")
        elif not workload.deleting:
            workload = await workloads.add_owners(ctx, workload, [obj])
            resized = [each.count for each in wanted] != [each.count for each in workload.spec.pod_sets]
            if resized and not states.is_reserved(workload):
                workload = await workloads.respecify(ctx, obj, workload, workloads.spec_of(ctx, job, wanted))
            workload = await workloads.follow_labels(ctx, obj, job, workload)
            await workloads.resume(ctx, workload)


def parent_controller(integrations: Integrations, kind: type[Grouped]) -> Controller[JobView]:
    controller = Controller(
        kind.view,
        owns=[Workload],
        watches=[Namespace, *workloads.KINDS_READ],
        rights=[*workloads.RIGHTS, *integrations.rights],
    )
    pacing = Pacing()

    @controller.reconcile
    async def reconcile(obj: JobView, ctx: Context[JobView]) -> None:
        if pacing.postpones(ctx, obj.key):
            return
        if not integrations.wants(obj.metadata) or not in_managed_namespace(ctx, integrations.config, obj.namespace):
            return
        job = kind(plain(obj), integrations.config, ctx.get)
        with suppress(OwnerGone):
            if not job.exempt and not await integrations.queued_ancestor(ctx.cluster, obj.metadata):
                await ParentPass(ctx, obj, job).run(pacing)

    return controller
