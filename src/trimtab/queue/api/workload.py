"""The Workload: what a job asks for, and what it was given.

A patch replaces a list whole, and other programs write this status too, so every list item is modelled in full.
"""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal

import msgspec

from trimtab.kube.builtin.pods import PodTemplateSpec
from trimtab.kube.model import Model, decode
from trimtab.kube.resource import Resource
from trimtab.kube.schema import Column, ListMap, Opaque, Rule
from trimtab.kube.status import BareStatus
from trimtab.queue.api import v1beta1
from trimtab.queue.api.fields import (
    API,
    GROUP,
    CheckName,
    Conditions,
    Count,
    Int32,
    ObjectName,
    PodSetName,
    Positive,
    Resources,
    Tolerations,
    cel_unchanged,
    items,
    length,
)
from trimtab.queue.api.topology import CheckedAssignment, TopologyRequest

MAIN_POD_SET = "main"
MAX_POD_SETS = 18

CheckState = Literal["Pending", "Ready", "Retry", "Rejected"]
GateName = Annotated[str, length(63, least=1)]
ClusterName = Annotated[str, length(256)]

_ByName = ListMap("name")
_PerPodSet = items(MAX_POD_SETS)


@lru_cache(maxsize=1024)
def _shared(template: bytes) -> msgspec.Raw:
    return msgspec.Raw(template)


@lru_cache(maxsize=1024)
def _decoded(template: bytes) -> PodTemplateSpec:
    return decode(template, PodTemplateSpec)


class PodSet(Model, gc=False):
    """Pods of one shape. The template stays as JSON, so it costs little to list and nothing of it is lost."""

    name: PodSetName = MAIN_POD_SET
    template: Annotated[msgspec.Raw, Opaque]
    count: Count = 1
    min_count: Positive | None = None
    topology_request: TopologyRequest | None = None

    def __post_init__(self) -> None:
        # A decoded Raw would keep the whole response alive; equal templates, which are the rule, share one copy.
        msgspec.structs.force_setattr(self, "template", _shared(bytes(self.template)))

    @property
    def pod(self) -> PodTemplateSpec:
        """The template, decoded once for all that are equal. Raises `msgspec.ValidationError` if it is malformed."""
        return _decoded(bytes(self.template))


class PriorityClassRef(Model, gc=False):
    group: Literal["kueue.x-k8s.io", "scheduling.k8s.io"]
    kind: Literal["WorkloadPriorityClass", "PriorityClass"]
    name: Annotated[ObjectName, length(253, least=1)]

    @classmethod
    def of_workloads(cls, name: str) -> PriorityClassRef:
        return cls(group="kueue.x-k8s.io", kind="WorkloadPriorityClass", name=name)

    @classmethod
    def of_pods(cls, name: str) -> PriorityClassRef:
        return cls(group="scheduling.k8s.io", kind="PriorityClass", name=name)


class PreemptionGate(Model, gc=False):
    name: GateName


_CheckedPodSet = Annotated[
    PodSet, Rule("!has(self.minCount) || self.count >= self.minCount", "minCount cannot be above count")
]
_CheckedPriorityClass = Annotated[
    PriorityClassRef,
    Rule(
        f"(self.group == '{GROUP}') == (self.kind == 'WorkloadPriorityClass')",
        f"a WorkloadPriorityClass is in the group {GROUP}, and a PriorityClass in scheduling.k8s.io",
    ),
]


class WorkloadSpec(Model, gc=False):
    pod_sets: Annotated[tuple[_CheckedPodSet, ...], _ByName, items(MAX_POD_SETS, least=1)] = ()
    queue_name: ObjectName = ""
    priority_class_ref: _CheckedPriorityClass | None = None
    priority: Int32 | None = None
    active: bool = True
    maximum_execution_time_seconds: Positive | None = None
    preemption_gates: Annotated[tuple[PreemptionGate, ...], _ByName, items(8)] = ()


class PodSetAssignment(Model, gc=False):
    name: PodSetName = MAIN_POD_SET
    flavors: dict[str, ObjectName] = {}
    resource_usage: Resources = {}
    count: Count | None = None
    topology_assignment: CheckedAssignment | None = None
    delayed_topology_request: Literal["Pending", "Ready"] | None = None


class Admission(Model, gc=False):
    cluster_queue: ObjectName = ""
    pod_set_assignments: Annotated[tuple[PodSetAssignment, ...], _ByName, _PerPodSet] = ()


class RequeueState(Model, gc=False):
    count: Count | None = None
    requeue_at: datetime | None = None


class ReclaimablePod(Model, gc=False):
    name: PodSetName
    count: Count


class PodSetUpdate(Model, gc=False):
    name: PodSetName
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: Tolerations = ()


class AdmissionCheckState(Model, gc=False):
    name: CheckName
    state: CheckState
    last_transition_time: datetime
    message: Annotated[str, length(32768)]
    requeue_after_seconds: Count | None = None
    retry_count: Count | None = None
    pod_set_updates: Annotated[tuple[PodSetUpdate, ...], _PerPodSet] = ()


class PodSetRequest(Model, gc=False):
    name: PodSetName
    resources: Resources = {}


class EvictionCount(Model, gc=False):
    reason: Annotated[str, length(316)]
    underlying_cause: Annotated[str, length(316)]
    count: Count


class SchedulingStats(Model, gc=False):
    evictions: Annotated[tuple[EvictionCount, ...], ListMap("reason", "underlyingCause"), items(256)] = ()


class UnhealthyNode(Model, gc=False):
    name: Annotated[str, length(63)]


class PreemptionGateState(Model, gc=False):
    name: GateName
    position: Literal["Closed", "Open"]
    last_transition_time: datetime


class WorkloadStatus(BareStatus, gc=False):
    conditions: Conditions = ()
    admission: Admission | None = None
    requeue_state: RequeueState | None = None
    reclaimable_pods: Annotated[tuple[ReclaimablePod, ...], _ByName, _PerPodSet] = ()
    admission_checks: Annotated[tuple[AdmissionCheckState, ...], _ByName, items(8)] = ()
    resource_requests: Annotated[tuple[PodSetRequest, ...], _ByName, _PerPodSet] = ()
    accumulated_past_execution_time_seconds: Int32 | None = None
    scheduling_stats: SchedulingStats | None = None
    nominated_cluster_names: Annotated[tuple[ClusterName, ...], items(20)] = ()
    cluster_name: ClusterName | None = None
    unhealthy_nodes: Annotated[tuple[UnhealthyNode, ...], _ByName, items(8)] = ()
    preemption_gates: Annotated[tuple[PreemptionGateState, ...], _ByName, items(8)] = ()


def cel_holds(workload: str, condition: str) -> str:
    """CEL for whether a condition of `workload` is true."""
    conditions = f"{workload}.status.conditions"
    return (
        f"(has({workload}.status) && has({conditions})"
        f" && {conditions}.exists(c, c.type == '{condition}' && c.status == 'True'))"
    )


def _frozen_while(condition: str, field: str) -> Rule:
    return Rule(
        f"{cel_unchanged(f'spec.{field}')} || !{cel_holds('oldSelf', condition)} || !{cel_holds('self', condition)}",
        f"{field} cannot change while the condition {condition} is true",
    )


def _condition_column(condition: str) -> Column:
    return Column(condition, f".status.conditions[?(@.type=='{condition}')].status", "string")


class Workload(
    Resource, api=API, conversions=(v1beta1.WORKLOAD,), short_names=("kwl", "kueueworkload", "kueueworkloads"), gc=False
):
    """Sets of pods that are admitted together or not at all."""

    columns = (
        Column("Queue", ".spec.queueName", "string"),
        Column("Reserved in", ".status.admission.clusterQueue", "string"),
        _condition_column("Admitted"),
        _condition_column("Finished"),
    )
    # Each rule opens with the comparison that an ordinary write passes, so the conditions are seldom searched.
    rules = (
        Rule(
            "!has(self.status) || !has(self.status.admission)"
            " || size(self.status.admission.podSetAssignments) == size(self.spec.podSets)"
            f" || !{cel_holds('self', 'QuotaReserved')}",
            "a reservation needs one entry in podSetAssignments for each pod set",
        ),
        Rule(
            f"{cel_unchanged('spec.priorityClassRef')}"
            f" || !{cel_holds('oldSelf', 'QuotaReserved')}"
            f" || [self.spec.?priorityClassRef.group, oldSelf.spec.?priorityClassRef.group]"
            f".all(group, group.orValue('') == '{GROUP}')",
            "while quota is reserved, priorityClassRef can only go from one WorkloadPriorityClass to another",
        ),
        _frozen_while("QuotaReserved", "queueName"),
        _frozen_while("Admitted", "maximumExecutionTimeSeconds"),
    )

    spec: Annotated[
        WorkloadSpec, Rule("has(self.priority) || !has(self.priorityClassRef)", "priorityClassRef needs a priority")
    ] = WorkloadSpec()
    status: Annotated[
        WorkloadStatus,
        Rule(
            "has(self.clusterName) && has(oldSelf.clusterName) ? self.clusterName == oldSelf.clusterName : true",
            "clusterName can be set and cleared, but not changed",
        ),
        Rule(
            "!has(self.clusterName) || !has(self.nominatedClusterNames) || size(self.nominatedClusterNames) == 0",
            "nominatedClusterNames must be empty once clusterName is set",
        ),
    ] = WorkloadStatus()

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def priority_class(self) -> str:
        return self.spec.priority_class_ref.name if self.spec.priority_class_ref else ""

    def with_status(self, status: WorkloadStatus) -> Workload:
        """For chaining one transition after another."""
        return self if status is self.status else msgspec.structs.replace(self, status=status)


class WorkloadPriorityClass(
    Resource, api=API, older_versions=(v1beta1.VERSION,), namespaced=False, short_names=("wpc",)
):
    """A priority for queueing and preemption that leaves the pods' own priority alone."""

    value: Annotated[Int32, Column]
    description: Annotated[str, length(2048)] = ""
