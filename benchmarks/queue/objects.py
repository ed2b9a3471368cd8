"""The objects that the driver writes, and the few fields of them that it reads."""

from dataclasses import dataclass

import msgspec

from trimtab.kube.model import Json, Model
from trimtab.kube.resource import now

VERSION = "kueue.x-k8s.io/v1beta2"
KUEUE = f"/apis/{VERSION}"
WORKLOADS = f"{KUEUE}/namespaces/default/workloads"
JOBS = "/apis/batch/v1/namespaces/default/jobs"


def pod_template(cpu: int) -> Json:
    container = {"name": "main", "image": "worker:1", "resources": {"requests": {"cpu": str(cpu)}}}
    return {"spec": {"restartPolicy": "Never", "containers": [container]}}


def workload(name: str, queue: str, cpu: int, priority: int = 0) -> Json:
    pod_set = {"name": "main", "count": 1, "template": pod_template(cpu)}
    spec = {"queueName": queue, "priority": priority, "podSets": [pod_set]}
    return {"apiVersion": VERSION, "kind": "Workload", "metadata": {"name": name}, "spec": spec}


def job(name: str, queue: str) -> Json:
    metadata = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue}}
    spec = {"suspend": True, "template": pod_template(1)}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def condition(kind: str, holds: bool, reason: str) -> Json:
    return {"type": kind, "status": str(holds), "reason": reason, "message": "", "lastTransitionTime": now()}


@dataclass(frozen=True)
class Queue:
    """A ClusterQueue and the LocalQueue of the same name."""

    name: str
    nominal: int
    cohort: str = ""
    borrowing: int = 0
    held: bool = False

    def cluster_queue(self) -> Json:
        quota: Json = {"name": "cpu", "nominalQuota": self.nominal}
        spec: Json = {
            "namespaceSelector": {},
            "stopPolicy": "Hold" if self.held else "None",
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [{"name": "default", "resources": [quota]}]}],
        }
        if self.cohort:
            quota["borrowingLimit"] = self.borrowing
            spec["cohortName"] = self.cohort
            spec["preemption"] = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
        return {"apiVersion": VERSION, "kind": "ClusterQueue", "metadata": {"name": self.name}, "spec": spec}

    def local_queue(self) -> Json:
        spec = {"clusterQueue": self.name}
        return {"apiVersion": VERSION, "kind": "LocalQueue", "metadata": {"name": self.name}, "spec": spec}


class Meta(Model):
    name: str = ""
    resource_version: str = ""


class Admission(Model):
    cluster_queue: str


class WorkloadStatus(Model):
    admission: Admission | None = None
    conditions: list[Json] = []


class Workload(Model):
    metadata: Meta
    status: WorkloadStatus = msgspec.field(default_factory=WorkloadStatus)

    def holds(self, kind: str) -> bool:
        return any(c["type"] == kind and c["status"] == "True" for c in self.status.conditions)


class JobSpec(Model):
    suspend: bool = False


class Job(Model):
    metadata: Meta
    spec: JobSpec
