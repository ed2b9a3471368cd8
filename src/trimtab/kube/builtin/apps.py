"""Workloads that keep pods running. Each type is a partial view: apply or patch, never write one back."""

from __future__ import annotations

from trimtab.kube.builtin.pods import PodCondition, PodTemplateSpec
from trimtab.kube.model import Json, Model
from trimtab.kube.resource import Resource
from trimtab.kube.selectors import LabelSelector


class ReplicaSetSpec(Model):
    selector: LabelSelector
    template: PodTemplateSpec
    replicas: int | None = None
    """None leaves the number to somebody else, such as an autoscaler."""
    min_ready_seconds: int | None = None


class ReplicaSetStatus(Model):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    conditions: tuple[PodCondition, ...] = ()


class ReplicaSet(Resource, api="apps/v1", external=True):
    spec: ReplicaSetSpec
    status: ReplicaSetStatus = ReplicaSetStatus()


class RolloutStatus(ReplicaSetStatus):
    updated_replicas: int = 0


class DeploymentSpec(ReplicaSetSpec):
    strategy: Json | None = None
    paused: bool | None = None
    progress_deadline_seconds: int | None = None
    revision_history_limit: int | None = None


class Deployment(Resource, api="apps/v1", external=True):
    spec: DeploymentSpec
    status: RolloutStatus = RolloutStatus()

    @property
    def rolled_out(self) -> bool:
        """Whether the present spec has all its pods available, and no older pod is left."""
        return _rolled_out(self.metadata.generation, self.spec, self.status)


class StatefulSetSpec(ReplicaSetSpec):
    service_name: str | None = None
    pod_management_policy: str | None = None
    update_strategy: Json | None = None
    volume_claim_templates: tuple[Json, ...] = ()
    revision_history_limit: int | None = None


class StatefulSet(Resource, api="apps/v1", external=True):
    spec: StatefulSetSpec
    status: RolloutStatus = RolloutStatus()

    @property
    def rolled_out(self) -> bool:
        """Whether the present spec has all its pods available, and no older pod is left."""
        return _rolled_out(self.metadata.generation, self.spec, self.status)


def _rolled_out(generation: int, spec: ReplicaSetSpec, status: RolloutStatus) -> bool:
    return (
        status.observed_generation >= generation
        and spec.replicas == status.replicas == status.updated_replicas == status.available_replicas
    )
