"""Pods, and what decides their requests and their place. Each type is a partial view: patch, never write one back."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from trimtab.kube.model import Json, Model
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import ObjectMeta, Resource
from trimtab.kube.selectors import Requirement

ResourceList = dict[str, Quantity]


class ResourceRequirements(Model, gc=False):
    requests: ResourceList = {}
    limits: ResourceList = {}
    claims: tuple[Json, ...] = ()


class EnvVar(Model, gc=False):
    name: str
    value: str | None = None
    value_from: Json | None = None


class ContainerPort(Model, gc=False):
    container_port: int
    name: str | None = None
    protocol: str | None = None


class Container(Model, gc=False):
    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    ports: tuple[ContainerPort, ...] = ()
    resources: ResourceRequirements = ResourceRequirements()
    restart_policy: str | None = None
    """`Always` makes an init container a sidecar."""


class Taint(Model, gc=False):
    key: str
    value: str = ""
    effect: str = ""
    time_added: datetime | None = None

    @property
    def repels(self) -> bool:
        """Whether it keeps new pods away, as opposed to only discouraging them."""
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Model, gc=False):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(taint.value, self.operator, self.value)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class NodeRequirement(Requirement):
    """A term of a node selector, which also knows the operators Gt and Lt."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Gt", "Lt"):
            return len(self.values) == 1 and _compares(labels.get(self.key, ""), self.operator, self.values[0])
        return super().matches(labels)


def _compares(left: str, operator: str, right: str) -> bool:
    try:
        return int(left) > int(right) if operator == "Gt" else int(left) < int(right)
    except ValueError:
        return False


class NodeSelectorTerm(Model, gc=False):
    match_expressions: tuple[NodeRequirement, ...] = ()
    match_fields: tuple[NodeRequirement, ...] = ()

    def matches(self, labels: Mapping[str, str], node_name: str) -> bool:
        """An empty term matches no node."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(term.matches(labels) for term in self.match_expressions)
            and all(term.matches({"metadata.name": node_name}) for term in self.match_fields)
        )


class NodeSelector(Model, gc=False):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None

    def matches(self, labels: Mapping[str, str], node_name: str) -> bool:
        return any(term.matches(labels, node_name) for term in self.node_selector_terms or ())


class NodeAffinity(Model, gc=False):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class Affinity(Model, gc=False):
    node_affinity: NodeAffinity | None = None


class SchedulingGate(Model, gc=False):
    name: str


class PodSpec(Model, gc=False):
    containers: tuple[Container, ...] | None = None
    """Go writes null for an empty list here."""
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: ResourceList = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    resource_claims: tuple[Json, ...] = ()
    priority: int | None = None
    priority_class_name: str = ""
    runtime_class_name: str | None = None
    service_account_name: str = ""
    restart_policy: str = ""

    @property
    def required_nodes(self) -> NodeSelector | None:
        """The node affinity that must hold."""
        nodes = self.affinity and self.affinity.node_affinity
        return nodes.required_during_scheduling_ignored_during_execution if nodes else None


class PodTemplateSpec(Model, gc=False):
    metadata: ObjectMeta | None = None
    spec: PodSpec = PodSpec()


class PodCondition(Model, gc=False):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class PodStatus(Model, gc=False):
    phase: str = ""
    reason: str = ""
    conditions: tuple[PodCondition, ...] = ()
    start_time: datetime | None = None


class Pod(Resource, api="v1", external=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        return any(each.type == "Ready" and each.status == "True" for each in self.status.conditions)


class NodeSpec(Model, gc=False):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeCondition(PodCondition, gc=False):
    last_heartbeat_time: datetime | None = None


class NodeStatus(Model, gc=False):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[NodeCondition, ...] = ()


class Node(Resource, api="v1", namespaced=False, external=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        return any(each.type == "Ready" and each.status == "True" for each in self.status.conditions)


class LimitRangeItem(Model, gc=False):
    type: str
    max: ResourceList = {}
    min: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Model, gc=False):
    limits: tuple[LimitRangeItem, ...] | None = None


class LimitRange(Resource, api="v1", external=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class Overhead(Model, gc=False):
    pod_fixed: ResourceList = {}


class RuntimeClass(Resource, api="node.k8s.io/v1", namespaced=False, external=True):
    handler: str = ""
    overhead: Overhead | None = None


class PriorityClass(Resource, api="scheduling.k8s.io/v1", namespaced=False, external=True):
    value: int = 0
    global_default: bool = False
