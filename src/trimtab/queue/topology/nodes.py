"""Nodes as far as placement cares, and which of them a pod can use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct

from trimtab.kube.builtin.pods import Node, NodeSelector, PodSpec, Taint, Toleration
from trimtab.queue.topology.demands import Amounts


class Machine(Struct, frozen=True):
    """A node that takes pods. A heartbeat leaves it equal."""

    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Amounts

    @classmethod
    def of(cls, node: Node) -> Machine | None:
        """None while it is cordoned or not ready."""
        if node.spec.unschedulable or not node.ready:
            return None
        allocatable = {
            resource: amount.milli if resource == "cpu" else amount.units
            for resource, amount in node.status.allocatable.items()
        }
        taints = tuple(taint for taint in node.spec.taints if taint.repels)
        return cls(node.name, node.metadata.labels, taints, allocatable)


class NodeFilter(Struct, frozen=True):
    selector: tuple[tuple[str, str], ...]
    affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, pod: PodSpec, added: tuple[Toleration, ...]) -> NodeFilter:
        return cls(tuple(sorted(pod.node_selector.items())), pod.required_nodes, pod.tolerations + added)

    def objection(self, machine: Machine) -> str:
        """What keeps the pod off that node, or nothing."""
        for taint in machine.taints:
            if not tolerated(taint, self.tolerations):
                return f"the taint {taint}"
        for key, value in self.selector:
            if machine.labels.get(key) != value:
                return "the node selector"
        if self.affinity is not None and not self.affinity.matches(machine.labels, machine.name):
            return "the node affinity"
        return ""


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)
