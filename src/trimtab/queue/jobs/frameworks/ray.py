"""KubeRay's three kinds, each of which holds the spec of a Ray cluster."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from trimtab.kube.model import Json, plain
from trimtab.queue.api import keys
from trimtab.queue.jobs.document import Document
from trimtab.queue.jobs.framework import Framework, Outcome, Role
from trimtab.queue.jobs.podsets import quantity

# What KubeRay gives the containers that it adds by itself.
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {
    "name": "ray-job-submitter",
    "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


def _workers(group: Document) -> int:
    return group.get("replicas", 1) * max(group.get("numOfHosts", 1), 1)


class Ray(Framework):
    cluster_field: ClassVar[str] = "spec"

    managed_by_field, own_controller = "spec.managedBy", "ray.io/kuberay-operator"
    can_be_elastic = True

    @property
    def cluster(self) -> Document:
        return self.part(self.cluster_field)

    @property
    def autoscales(self) -> bool:
        return self.cluster.get("enableInTreeAutoscaling", False)

    @property
    def fault_tolerant(self) -> bool:
        by_annotation = self.annotations.get("ray.io/ft-enabled", "").lower() == "true"
        return by_annotation or self.cluster.find("gcsFaultToleranceOptions") is not None

    @property
    def outlives_deletion(self) -> bool:
        """KubeRay keeps it until a Job has cleaned up Redis, and without quota that Job would be suspended."""
        return self.fault_tolerant

    def roles(self) -> Iterator[Role]:
        head = self.cluster.part("headGroupSpec.template")
        yield Role("head", head.origin, template=self._as_run(Document(plain(head.data), head.origin)))
        scaled = self.scaled_groups()
        for group in self.cluster.parts("workerGroupSpecs"):
            name = group.get("groupName", "")
            yield Role(name, group.path("template"), _workers(scaled.get(name, group)))

    def _as_run(self, head: Document) -> Json:
        if self.fault_tolerant:
            # The pod that cleans up Redis runs on the head's quota, after the head has gone.
            requests = head.part("spec.containers[0]").edit("resources.requests")
            for name, least in _REDIS_CLEANUP.items():
                amounts = (requests.data.get(name, 0), least)
                requests.data[name] = str(max(quantity(amount, requests.origin) for amount in amounts))
        for sidecar in self.head_sidecars():
            head.include("spec.containers", sidecar)
        return head.data

    def head_sidecars(self) -> Iterator[Json]:
        if self.autoscales:
            yield {"name": "autoscaler", "resources": self.cluster.get("autoscalerOptions.resources", _AUTOSCALER)}

    def scaled_groups(self) -> dict[str, Document]:
        """The worker groups whose size is kept somewhere else."""
        return {}

    def faults(self) -> Iterator[str]:
        if self.autoscales and not self.elastic:
            field = self.cluster.path("enableInTreeAutoscaling")
            yield f'{field} would outgrow the quota, unless the job has the annotation {keys.ELASTIC_JOB}: "true"'


class RayCluster(Ray, api="ray.io/v1"):
    @property
    def ready(self) -> bool:
        return self.get("status.state", "") == "ready"

    @property
    def active(self) -> bool:
        return self.ready

    def outcome(self) -> None:
        return None


class ClusterOwner(Ray):
    """KubeRay makes a RayCluster for it, and that is where the autoscaler records its decisions."""

    cluster_name_field: ClassVar[str]

    cluster_field = "spec.rayClusterSpec"
    reads = (RayCluster.view,)

    def _autoscaled_cluster(self) -> Document | None:
        name = self.get(self.cluster_name_field, "")
        return self.related(RayCluster.view, name) if name and self.elastic and self.autoscales else None

    def scaled_groups(self) -> dict[str, Document]:
        cluster = self._autoscaled_cluster()
        groups = cluster.parts("spec.workerGroupSpecs") if cluster else []
        return {group.get("groupName", ""): group for group in groups if "replicas" in group.data}

    @property
    def size_version(self) -> str:
        cluster = self._autoscaled_cluster()
        return super().size_version + (f"_{cluster.get('metadata.generation', 0)}" if cluster else "")


class RayJob(ClusterOwner, api="ray.io/v1"):
    cluster_name_field = "status.rayClusterName"

    @property
    def exempt(self) -> bool:
        return bool(self.mapping("spec.clusterSelector")) and not self.cluster.data

    @property
    def _stage(self) -> str:
        return self.get("status.jobDeploymentStatus", "")

    def roles(self) -> Iterator[Role]:
        yield from super().roles()
        if self.find("spec.submissionMode") == "K8sJobMode":
            image = self.cluster.get("headGroupSpec.template.spec.containers[0].image", "")
            default = {"spec": {"containers": [_SUBMITTER | {"image": image}], "restartPolicy": "Never"}}
            field = "spec.submitterPodTemplate"
            yield Role("submitter", field, template=self.get(field, default))

    def head_sidecars(self) -> Iterator[Json]:
        yield from super().head_sidecars()
        if self.find("spec.submissionMode") == "SidecarMode":
            yield _SUBMITTER

    def gate_pods(self) -> None:
        """Its RayCluster inherits the annotation and is gated when it is created. The submitter never grows."""

    @property
    def active(self) -> bool:
        return self._stage not in ("", "Suspended")

    @property
    def ready(self) -> bool:
        return self.get("status.rayClusterStatus.state", "") == "ready"

    @property
    def on_hold(self) -> bool:
        return self._stage == "ValidationFailed"

    def outcome(self) -> Outcome | None:
        if self._stage not in ("Complete", "Failed"):
            return None
        return Outcome(self.find("status.jobStatus") == "SUCCEEDED", self.get("status.message", ""))

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.mapping("spec.clusterSelector"):
            yield "spec.clusterSelector cannot be combined with spec.rayClusterSpec in a queued RayJob"
        if not self.get("spec.shutdownAfterJobFinishes", False):
            yield "spec.shutdownAfterJobFinishes must be true, or the cluster would outlive its quota"


class RayService(ClusterOwner, api="ray.io/v1"):
    cluster_name_field = "status.activeServiceStatus.rayClusterName"
    suspend_field = "spec.rayClusterConfig.suspend"
    cluster_field = "spec.rayClusterConfig"
    ready_condition = "Ready"

    @property
    def active(self) -> bool:
        return self.ready

    def outcome(self) -> None:
        return None
