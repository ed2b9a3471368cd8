"""The nodes of a cluster and what is taken of them, kept up to date change by change."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from trimtab.kube.builtin.pods import Node
from trimtab.queue.api import ResourceFlavor, Topology
from trimtab.queue.api.topology import HOSTNAME, TopologyRequest
from trimtab.queue.topology.demands import (
    Amounts,
    Demand,
    Needs,
    Unsatisfiable,
    asks_for_topology,
    gangs,
    goal_of,
    group_of,
    needs_of,
)
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.nodes import Machine
from trimtab.queue.topology.repair import repair
from trimtab.queue.topology.results import Claim, Misfit, Placement
from trimtab.queue.topology.site import Ledger, Site
from trimtab.queue.topology.tree import Tree

_HOSTS = ""
"""The ledger of all flavors that place pods on single nodes, since they may share those. Any other has its own."""


class Datacenter:
    """Each `set_` method takes None for what is gone, and returns whether something may fit that did not before."""

    def __init__(self, *, fill_gaps: bool = True) -> None:
        """With `fill_gaps`, unconstrained pods go to the fullest nodes, and otherwise to as few as possible."""
        self._fill_gaps = fill_gaps
        self._machines: dict[str, Machine] = {}
        self._pods: dict[Hashable, tuple[str, Needs]] = {}
        self._taken_by_pods: dict[str, Counter[str]] = {}
        self._flavors: dict[str, ResourceFlavor] = {}
        self._levels: dict[str, Values] = {}
        self._sites: dict[str, Site] = {}
        self._ledgers: dict[tuple[str, bool], Ledger] = defaultdict(Ledger)

    def set_node(self, name: str, node: Node | None) -> bool:
        machine = Machine.of(node) if node else None
        if machine == self._machines.get(name):
            return False
        if machine:
            self._machines[name] = machine
        else:
            del self._machines[name]
        return self._publish(name) and machine is not None

    def set_pod(self, key: Hashable, bound: tuple[str, Amounts] | None) -> bool:
        """The node and the requests of a running pod that is in no placement."""
        old, new = self._pods.pop(key, None), bound and (bound[0], needs_of(bound[1]))
        if new:
            self._pods[key] = new
        if new == old:
            return False
        if new:
            self._charge_pod(*new, 1)
        return old is not None and self._charge_pod(*old, -1)

    def set_flavor(self, name: str, flavor: ResourceFlavor | None) -> bool:
        old = self._flavors.pop(name, None)
        if flavor and flavor.spec.topology_name:
            self._flavors[name] = flavor
        return (old and old.spec) != (flavor and flavor.spec) and self._build(name)

    def set_topology(self, name: str, topology: Topology | None) -> bool:
        old = self._levels.pop(name, None)
        if topology:
            self._levels[name] = tuple(level.node_label for level in topology.spec.levels)
        if self._levels.get(name) == old:
            return False
        built = [self._build(each) for each, flavor in self._flavors.items() if flavor.spec.topology_name == name]
        return any(built)

    def levels(self, flavor: str) -> Values | None:
        """None unless the flavor names a Topology that exists."""
        site = self._sites.get(flavor)
        return site.tree.levels if site else None

    def occupy(self, placement: Placement) -> None:
        for claim in placement.claims:
            self._charge(claim, 1)

    def vacate(self, placement: Placement) -> None:
        for claim in placement.claims:
            self._charge(claim, -1)

    def place(self, demands: Sequence[Demand], *, empty: bool = False) -> Placement | Misfit:
        """Finds room for all the pod sets of a Workload, and takes none. With `empty`, as if nothing were occupied."""
        claims: list[Claim] = []
        latest: list[Claim] = []
        with self._assuming(empty) as assume:
            for workers, leader in gangs(sorted(demands, key=lambda demand: demand.flavor)):
                assume(latest)
                try:
                    site, ledger = self._site(workers.flavor, empty)
                    found = site.place(workers, leader, goal_of(workers.request, site.tree.levels), ledger)
                except Unsatisfiable as fault:
                    return Misfit(workers.name, workers.flavor, str(fault))
                if isinstance(found, Misfit):
                    return found
                claims += (latest := found)
        return Placement(tuple(claims))

    def replace_host(self, demands: Sequence[Demand], placement: Placement, host: str) -> Placement | Misfit:
        """An occupied placement with the pods of one node moved to others. Like `place`, it takes nothing."""
        claims = {claim.pod_set: claim for claim in placement.claims}
        with self._assuming(False) as assume:
            for demand in demands:
                claim, group = claims.get(demand.name), group_of(demand.request)
                if not claim or claim.levels != (HOSTNAME,) or (host,) not in claim.pods:
                    continue
                companions = [
                    claims[other.name]
                    for other in demands
                    if group and group_of(other.request) == group and other.name in claims
                ]
                try:
                    found = repair(*self._site(demand.flavor, False), demand, claim, host, companions)
                except Unsatisfiable as fault:
                    return Misfit(demand.name, demand.flavor, str(fault))
                if isinstance(found, Misfit):
                    return found
                claims[demand.name], added = found
                assume([added])
        return Placement(tuple(claims.values()))

    @contextmanager
    def _assuming(self, empty: bool) -> Iterator[Callable[[list[Claim]], None]]:
        """Later pod sets must not get the room of earlier ones, so that is taken until the answer is known."""
        assumed: list[Claim] = []

        def assume(claims: list[Claim]) -> None:
            for claim in claims:
                self._charge(claim, 1, empty)
                assumed.append(claim)

        try:
            yield assume
        finally:
            for claim in assumed:
                self._charge(claim, -1, empty)

    def _site(self, flavor: str, empty: bool) -> tuple[Site, Ledger]:
        if (site := self._sites.get(flavor)) is None:
            raise Unsatisfiable("the flavor has no Topology")
        return site, self._ledgers[_HOSTS if site.tree.by_host else flavor, empty]

    def _charge(self, claim: Claim, sign: int, empty: bool = False) -> None:
        ledger = self._ledgers[_HOSTS if claim.levels == (HOSTNAME,) else claim.flavor, empty]
        ledger.add(claim, sign)
        for site in self._sites.values():
            site.charged(ledger, claim.pods)

    def _charge_pod(self, node: str, needs: Needs, sign: int) -> bool:
        taken = self._taken_by_pods.setdefault(node, Counter())
        for resource, amount in needs:
            taken[resource] += sign * amount
        if not taken["pods"]:
            del self._taken_by_pods[node]
        return self._publish(node)

    def _room(self, name: str) -> Amounts:
        machine, taken = self._machines.get(name), self._taken_by_pods.get(name)
        allocatable = machine.allocatable if machine else {}
        if not taken:
            return allocatable
        return {resource: allocatable.get(resource, 0) - taken[resource] for resource in {*allocatable, *taken}}

    def _publish(self, name: str) -> bool:
        """Brings a node up to date in every tree. Returns whether it is or was in any."""
        machine, room, matters = self._machines.get(name), self._room(name), False
        for site in self._sites.values():
            if leaves := site.tree.put(name, machine, room):
                site.changed(leaves)
                matters = True
        return matters

    def _build(self, name: str) -> bool:
        self._sites.pop(name, None)
        flavor = self._flavors.get(name)
        if not flavor or not (levels := self._levels.get(flavor.spec.topology_name or "")):
            return False
        tree = Tree(levels, flavor.spec.node_labels)
        for node, machine in self._machines.items():
            tree.put(node, machine, self._room(node))
        self._sites[name] = Site(tree, flavor.spec.tolerations, self._fill_gaps)
        return True


def flavor_mismatch(
    datacenter: Datacenter,
    flavor: ResourceFlavor,
    request: TopologyRequest | None,
    tas_only_queue: bool,
    covers_pod_resources: bool,
) -> str | None:
    """Why a pod set cannot have a flavor, going by topology alone.

    In a queue whose flavors all have a topology, a pod set that asks for none is unconstrained. A flavor whose resource
    group covers nothing that the pods themselves request is mere accounting, and needs no topology.
    """
    has_topology = bool(flavor.spec.topology_name)
    if not asks_for_topology(request):
        refused = has_topology and not tas_only_queue
        return f"flavor {flavor.name} is only for pods that ask for a topology" if refused else None
    if not has_topology:
        return f"flavor {flavor.name} has no topology" if covers_pod_resources else None
    if (levels := datacenter.levels(flavor.name)) is None:
        return f"the Topology {flavor.spec.topology_name} of flavor {flavor.name} does not exist"
    try:
        goal_of(request, levels)
    except Unsatisfiable as fault:
        return f"flavor {flavor.name} does not suit the topology request: {fault}"
    return None
