"""What a queue's topologies mean for a pod set: which flavors it can have, and whether it needs nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trimtab.kube.resource import Key
from trimtab.queue import topology
from trimtab.queue.api import AdmissionCheck, ClusterQueue, keys
from trimtab.queue.scheduler.tickets import Demand
from trimtab.queue.topology import Misfit, NodeFilter, request_fault

Levels = Mapping[str, tuple[str, ...]]
"""By flavor, for those that name a Topology. Empty where that does not exist."""


Flavored = tuple[Demand, Iterable[str]]
"""A pod set and its flavors."""


class Siting(NamedTuple):
    demands: tuple[topology.Demand, ...] = ()
    """The pod sets that get their nodes together with their quota."""
    delayed: frozenset[str] = frozenset()
    """Those that get them later, since the nodes have yet to be provisioned or are in another cluster."""


class Terrain(NamedTuple):
    levels: Levels = {}
    everywhere: bool = False
    """Every flavor has a topology, so that a pod set which asks for none is placed too."""
    provisioned: frozenset[str] = frozenset()
    """The flavors whose nodes come into being through an admission check."""
    remote: bool = False

    @classmethod
    def of(cls, queue: ClusterQueue, levels: Levels, checks: Mapping[Key, AdmissionCheck]) -> Terrain:
        flavors = queue.spec.flavor_names
        if not (own := {name: levels[name] for name in flavors if name in levels}):
            return cls()

        def checked_by(controller: str) -> frozenset[str]:
            return frozenset(
                flavor
                for rule in queue.spec.check_rules
                if (check := checks.get(Key("", rule.name))) and check.controller_name == controller
                for flavor in rule.on_flavors or flavors
            )

        remote = bool(checked_by(keys.MULTIKUEUE_CONTROLLER))
        return cls(own, len(own) == len(flavors), checked_by(keys.PROVISIONING_CONTROLLER), remote)

    def objection(self, demand: Demand, flavor: str, covered: Sequence[str]) -> str:
        """Why the pod set cannot have a flavor for those resources, or nothing."""
        if not demand.topology:
            return "is only for pods that ask for a topology" if flavor in self.levels and not self.everywhere else ""
        if flavor not in self.levels:
            # Resources that come from a transformation are mere accounting, and are not found on any node.
            on_nodes = any(resource in covered for resource, _ in demand.pod.footprint if resource != "pods")
            return "has no topology" if on_nodes else ""
        fault = request_fault(demand.topology, self.levels[flavor])
        return fault and f"does not suit the topology request: {fault}"

    def site(self, pod_sets: Iterable[Flavored], *, first: bool = True) -> Siting | Misfit:
        """`first` is false once the Workload holds quota."""
        demands, delayed = [], set()
        for demand, flavors in pod_sets:
            if not demand.count or not (self.everywhere or demand.topology):
                continue
            placing = sorted(self.levels.keys() & set(flavors))
            if len(placing) != 1:
                cause = "only one flavor can decide on its nodes" if placing else "no flavor with a topology serves it"
                return Misfit(demand.name, " and ".join(placing), cause)
            if self.remote or (first and placing[0] in self.provisioned):
                delayed.add(demand.name)
                continue
            pod = demand.pod
            nodes = NodeFilter(pod.node_selector, pod.required_nodes, pod.tolerations)
            demands.append(
                topology.Demand(demand.name, placing[0], demand.count, pod.footprint, nodes, demand.topology)
            )
        return Siting(tuple(demands), frozenset(delayed))
