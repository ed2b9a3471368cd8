"""Nodes as far as placement cares, and which of them a pod can use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct

from trimtab.kube.builtin.pods import Node, NodeSelector, ResourceList, Taint, Toleration

Amounts = Mapping[str, int]
"""Millicores of CPU, and whole units of anything else."""

Needs = tuple[tuple[str, int], ...]
"""Amounts above zero, in a form that can be a key."""


def needs_of(requests: ResourceList) -> Needs:
    """All that one pod takes of a node, which includes one of its places for pods."""
    return tuple(sorted(need for need in (_amounts(requests) | {"pods": 1}).items() if need[1] > 0))


def _amounts(resources: ResourceList) -> dict[str, int]:
    return {name: amount.milli if name == "cpu" else amount.units for name, amount in resources.items()}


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
        taints = tuple(taint for taint in node.spec.taints if taint.repels)
        return cls(node.name, node.metadata.labels, taints, _amounts(node.status.allocatable))


class NodeFilter(Struct, frozen=True):
    selector: tuple[tuple[str, str], ...] = ()
    affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()

    def tolerating(self, more: tuple[Toleration, ...]) -> NodeFilter:
        return NodeFilter(self.selector, self.affinity, self.tolerations + more)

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
