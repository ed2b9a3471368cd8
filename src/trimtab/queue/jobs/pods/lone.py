"""A pod that is in no group: it is a job by itself, unless a parent has a group for it to join."""

from __future__ import annotations

from collections.abc import Sequence

from trimtab import Controller
from trimtab.queue.api import Workload, keys
from trimtab.queue.jobs import serving, workloads
from trimtab.queue.jobs.frameworks.pod import Pod, group_name
from trimtab.queue.jobs.frameworks.serving import Grouped
from trimtab.queue.jobs.integrations import Integrations
from trimtab.queue.jobs.lifecycle import WORKLOAD_DELETED
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.pods import actions
from trimtab.queue.jobs.reconciler import JobPass, in_managed_namespace, job_controller
from trimtab.queue.jobs.view import JobView
from trimtab.queue.metrics import History


def _is_alone(pod: JobView) -> bool:
    return not group_name(pod.metadata.labels, pod.metadata.annotations)


class LonePod(JobPass):
    async def run(self) -> None:
        if _is_alone(self.obj):
            await super().run()
            return
        # It has joined a group since it was queued, and the group's Workload is the one that counts.
        for workload in workloads.controlled_by(self.ctx.cluster.cache, Pod.view, self.obj.namespace, self.obj.name):
            if workload.metadata.labels.get(keys.JOB_UID) == self.obj.uid:
                await workloads.discard(self.ctx, workload)

    async def is_ours(self, owned: Sequence[Workload]) -> bool:
        # It may have our label from a template, in a namespace where nothing held it back.
        if self.running and not owned and not in_managed_namespace(self.ctx, self.config, self.obj.namespace):
            return False
        parent = self.integrations.enabled.get(self.job.annotations.get(keys.SUSPENDING_PARENT, ""))
        if parent and issubclass(parent, Grouped) and isinstance(self.job, Pod):
            await serving.enrol(self.ctx, parent, self.obj, self.job)
            return False
        return True

    async def start(self, workload: Workload, placed: Sequence[Placement]) -> None:
        if workload.status.cluster_name:  # the pod runs there, and this one stays gated
            return
        await super().start(workload, placed)
        self.ctx.use(History).gate_removed(keys.ADMISSION_GATE, workload, False)

    async def stop(self, workload: Workload | None, reason: str, message: str) -> None:
        if self.running or reason == WORKLOAD_DELETED:
            await actions.terminate(self.ctx, self.obj, reason, message)

    async def release(self) -> None:
        await actions.release(self.ctx, self.obj)


def lone_pods(integrations: Integrations) -> Controller[JobView]:
    controller = job_controller(integrations, Pod, LonePod)
    controller.wake_if = lambda old, new, cache: _is_alone(new) or (old is not None and _is_alone(old))
    controller.watches = [*controller.watches, *(each.view for each in integrations.enabled.values())]
    return controller
