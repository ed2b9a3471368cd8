"""How each kind of job is copied to a worker, and what comes back. Nothing here does I/O."""

from __future__ import annotations

from typing import ClassVar

from trimtab import Json, now
from trimtab.kube.model import plain
from trimtab.queue.api import Workload, keys
from trimtab.queue.jobs import Document, Framework
from trimtab.queue.jobs.frameworks import batch, jobset, kubeflow, pod, ray, serving, trainjob
from trimtab.queue.multikueue.subjects import COPY_OF

_TIME_TO_LIVE: dict[type[Framework], str] = {
    batch.Job: "spec.ttlSecondsAfterFinished",
    jobset.JobSet: "spec.ttlSecondsAfterFinished",
    kubeflow.Training: "spec.runPolicy.ttlSecondsAfterFinished",
}
"""Left out of a copy, which could otherwise be gone before its end has been seen, and would be run again."""


class Carrier:
    """For any framework with a `managed_by_field`. `job` is a private copy of the manager's object."""

    is_made_once: ClassVar[bool] = True
    """False if members can join while it runs."""

    def __init__(self, job: Framework) -> None:
        self.job = job

    @property
    def status(self) -> Json:
        return self.job.mapping("status")

    def refusal(self) -> str | None:
        """Why it cannot be dispatched."""
        field = self.job.managed_by_field
        if field and self.job.find(field) != keys.MULTIKUEUE_CONTROLLER:
            return f"The job would run here too, since its {field} is not {keys.MULTIKUEUE_CONTROLLER}"
        return None

    def manifest(self, workload: Workload, origin: str) -> Json:
        job = self.job
        labels = {key: value for key, value in job.labels.items() if key != keys.PREBUILT_WORKLOAD}
        metadata = {"name": job.find("metadata.name"), "namespace": workload.namespace}
        metadata |= {"labels": labels | {keys.MULTIKUEUE_ORIGIN: origin}, "annotations": job.annotations}
        copy = Document(plain({"metadata": metadata, "spec": job.mapping("spec")}))
        copy.annotations[COPY_OF] = job.get("metadata.uid", "")
        if job.managed_by_field:
            copy.put(job.managed_by_field, None)
        for framework, field in _TIME_TO_LIVE.items():
            if isinstance(job, framework):
                copy.put(field, None)
        if job.can_be_prebuilt:
            copy.annotations[keys.PREBUILT_WORKLOAD] = workload.name
        self.adapt(copy)
        return copy.data

    def adapt(self, copy: Document) -> None:
        """Edits a copy that is about to be made."""

    def forward(self, copy: Document, workload: Workload) -> None:
        """Edits the copy that runs, to follow changes to the original."""
        if not self.job.elastic:
            return
        # The original may have grown further than this Workload has quota for.
        if [role.count for role in self.job.roles()] == [each.count for each in workload.spec.pod_sets]:
            self.resize(copy)
            copy.annotations[keys.PREBUILT_WORKLOAD] = workload.name

    def resize(self, copy: Document) -> None:
        """Gives the copy of an elastic job the size of the original."""

    def mirrored(self, copy: Framework) -> Json:
        """The status of the original, given the copy."""
        return copy.mapping("status")

    def at_rest(self) -> Json:
        """The status of the original while no copy runs. Its quota is held for as long as it looks active."""
        return {} if self.job.active else self.status


class BatchCarrier(Carrier):
    """The API server checks each change to a Job's status, whoever manages the Job."""

    @property
    def _suspended(self) -> bool:
        return self.job.get("spec.suspend", False)

    def adapt(self, copy: Document) -> None:
        if not copy.get("spec.manualSelector", False):
            copy.put("spec.selector", None)
            for label in batch.GENERATED_LABELS:
                copy.part("spec.template").labels.pop(label, None)
        copy.annotations.pop(keys.STOPPING, None)

    def resize(self, copy: Document) -> None:
        copy.put("spec.parallelism", self.job.find("spec.parallelism"))

    def mirrored(self, copy: Framework) -> Json:
        # Active pods or a start time would keep the template from being changed as the original is started.
        if self._suspended and not copy.outcome():
            return self.at_rest()
        status = dict(copy.mapping("status"))
        if "startTime" in self.status:
            status["startTime"] = self.status["startTime"]
        # A second worker counts from zero, and these may never fall.
        for counter in ("succeeded", "failed"):
            if self.status.get(counter, 0) > status.get(counter, 0):
                status[counter] = self.status[counter]
        return status

    def at_rest(self) -> Json:
        if not self._suspended:
            return self.status
        status = {name: value for name, value in self.status.items() if name not in ("active", "ready", "terminating")}
        if not self.job.condition("Suspended"):
            # Newer servers let the template of a suspended Job change only if its controller has said this.
            suspended = {"type": "Suspended", "status": "True", "reason": "JobSuspended", "lastTransitionTime": now()}
            status["conditions"] = [*_conditions_but(self.job, "Suspended"), suspended]
        return status


class PodCarrier(Carrier):
    """The original keeps its scheduling gate for good."""

    is_made_once = False

    def refusal(self) -> str | None:
        assert isinstance(self.job, pod.Pod)
        return None if self.job.suspended else "The pod has been let run in this cluster"

    def mirrored(self, copy: Framework) -> Json:
        if copy.condition("PodScheduled"):
            return copy.mapping("status")
        # If the original said Unschedulable, this cluster's autoscaler would add a node for it.
        gated = [each for each in self.job.sequence("status.conditions") if each["type"] == "PodScheduled"]
        return copy.mapping("status") | {"conditions": [*_conditions_but(copy, "PodScheduled"), *gated]}

    def at_rest(self) -> Json:
        """A pod runs only once, wherever that is."""
        if self.status.get("phase") != "Running":
            return self.status
        ended = {"phase": "Failed", "reason": "Evicted", "message": "It no longer runs on its worker cluster"}
        return self.status | ended | {"conditions": _conditions_but(self.job, "Ready", "ContainersReady")}


class GroupedCarrier(Carrier):
    """The manager's own controller goes on writing the status, and the pods that it makes stay gated."""

    def adapt(self, copy: Document) -> None:
        copy.annotations[keys.MULTIKUEUE_ORIGIN_UID] = self.job.get("metadata.uid", "")

    def forward(self, copy: Document, workload: Workload) -> None:
        if isinstance(self.job, serving.LeaderWorkerSet):
            copy.put("spec.replicas", self.job.find("spec.replicas"))

    def mirrored(self, copy: Framework) -> Json:
        return self.status


class TrainJobCarrier(Carrier):
    def adapt(self, copy: Document) -> None:
        patches = copy.sequence("spec.runtimePatches")
        others = [patch for patch in patches if patch.get("manager") != trainjob.OUR_MANAGER]
        copy.put("spec.runtimePatches", others or None)


class RayCarrier(Carrier):
    def refusal(self) -> str | None:
        if isinstance(self.job, ray.RayCluster) and self.job.autoscales:
            return "A RayCluster with enableInTreeAutoscaling cannot be dispatched, since its size is set from here"
        return super().refusal()

    def forward(self, copy: Document, workload: Workload) -> None:
        super().forward(copy, workload)
        if isinstance(self.job, ray.RayService) and self.job.config.enabled("MultiKueueRemoteSpecSync"):
            copy.put("spec.serveConfigV2", self.job.find("spec.serveConfigV2"))

    def resize(self, copy: Document) -> None:
        assert isinstance(self.job, ray.Ray)
        wanted = {group.find("groupName"): group for group in self.job.cluster.parts("workerGroupSpecs")}
        for group in copy.part(self.job.cluster_field).parts("workerGroupSpecs"):
            for field in ("replicas", "numOfHosts"):
                group.put(field, wanted.get(group.find("groupName"), group).find(field))


def _conditions_but(job: Document, *types: str) -> list[Json]:
    return [each for each in job.sequence("status.conditions") if each["type"] not in types]


_PARTICULAR: dict[type, type[Carrier]] = {
    batch.Job: BatchCarrier,
    pod.Pod: PodCarrier,
    serving.Grouped: GroupedCarrier,
    trainjob.TrainJob: TrainJobCarrier,
    ray.Ray: RayCarrier,
}


def carrier_for(framework: type[Framework]) -> type[Carrier] | None:
    """None if nothing would keep such a job from running on the manager as well."""
    particular = (carrier for base, carrier in _PARTICULAR.items() if issubclass(framework, base))
    return next(particular, Carrier if framework.managed_by_field else None)
