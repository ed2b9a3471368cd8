"""Kubeflow's jobs with a map of replica types: the training operator's five, and MPIJob."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from trimtab.queue.api import keys
from trimtab.queue.jobs.framework import Framework, Role

REPLICA_INDEX = "training.kubeflow.org/replica-index"


class Training(Framework):
    replicas_field: ClassVar[str]
    replica_types: ClassVar[tuple[str, ...]] = ("Master", "Worker")

    suspend_field = "spec.runPolicy.suspend"
    ready_condition = "Running"
    priority_class_field = "spec.runPolicy.schedulingPolicy.priorityClass"
    managed_by_field, own_controller = "spec.runPolicy.managedBy", "kubeflow.org/training-operator"

    def roles(self) -> Iterator[Role]:
        for name in self.replica_types:
            replicas = self.part(f"{self.replicas_field}.{name}")
            if replicas.data:
                yield Role(name, replicas.path("template"), replicas.get("replicas", 1), index_label=REPLICA_INDEX)

    @property
    def active(self) -> bool:
        statuses = self.part("status.replicaStatuses")
        return any(statuses.get(f"{name}.active", 0) for name in statuses.data)


class PyTorchJob(Training, api="kubeflow.org/v1"):
    replicas_field = "spec.pytorchReplicaSpecs"


class XGBoostJob(Training, api="kubeflow.org/v1"):
    replicas_field = "spec.xgbReplicaSpecs"


class PaddleJob(Training, api="kubeflow.org/v1"):
    replicas_field = "spec.paddleReplicaSpecs"


class JAXJob(Training, api="kubeflow.org/v1"):
    replicas_field = "spec.jaxReplicaSpecs"
    replica_types = ("Worker",)


class TFJob(Training, api="kubeflow.org/v1"):
    replicas_field = "spec.tfReplicaSpecs"
    replica_types = ("Chief", "Master", "PS", "Worker", "Evaluator")


class MPIJob(Training, api="kubeflow.org/v2beta1"):
    replicas_field = "spec.mpiReplicaSpecs"
    replica_types = ("Launcher", "Worker")
    own_controller = "kubeflow.org/mpi-operator"

    def prepare(self) -> None:
        super().prepare()
        launcher, worker = (self.part(f"{self.replicas_field}.{name}.template") for name in self.replica_types)
        # A launcher that also works takes index 0, unless the two are placed as one group.
        works = bool(launcher.data) and self.get("spec.runLauncherAsWorker", False)
        if works and keys.POD_SET_GROUP not in launcher.annotations:
            worker.merge("metadata.annotations", {keys.POD_INDEX_OFFSET: "1"})
