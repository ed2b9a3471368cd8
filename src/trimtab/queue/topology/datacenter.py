"""The nodes of a cluster and what is taken of them, kept up to date change by change."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from trimtab.kube.builtin.pods import Node
from trimtab.queue.api.queues import ResourceFlavorSpec
from trimtab.queue.topology.demands import Demand, Unsatisfiable, gangs, goal_of, group_of
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.ledger import Column, Ledger, When
from trimtab.queue.topology.nodes import Amounts, Machine, Needs
from trimtab.queue.topology.repair import repair
from trimtab.queue.topology.results import HOSTS, Claim, Misfit, Placement, scope_of
from trimtab.queue.topology.site import Site
from trimtab.queue.topology.tree import Tree


class Datacenter:
    """Each `set_` method takes None for what is gone. Those for nodes and pods return whether room may have grown."""

    def __init__(self, *, fill_gaps: bool = True) -> None:
        """With `fill_gaps`, unconstrained pods go to the fullest nodes, and otherwise to as few as possible."""
        self._fill_gaps = fill_gaps
        self._machines: dict[str, Machine] = {}
        self._pods: dict[Hashable, tuple[str, Needs]] = {}
        self._taken_by_pods: dict[str, Counter[str]] = {}
        self._sites: dict[str, Site] = {}
        self._ledgers: dict[str, Ledger] = defaultdict(Ledger)

    def set_node(self, name: str, node: Node | None) -> bool:
        machine = Machine.of(node) if node else None
        if machine == self._machines.get(name):
            return False
        if machine:
            self._machines[name] = machine
        else:
            del self._machines[name]
        return self._publish(name) and machine is not None

    def set_pod(self, key: Hashable, bound: tuple[str, Needs] | None) -> bool:
        """The node and the needs of a running pod that is in no placement."""
        old = self._pods.pop(key, None)
        if bound:
            self._pods[key] = bound
        if bound == old:
            return False
        if bound:
            self._charge_pod(*bound, 1)
        return old is not None and self._charge_pod(*old, -1)

    def set_flavor(self, name: str, spec: ResourceFlavorSpec | None, levels: Values | None) -> None:
        """`levels` are those of its Topology."""
        if not spec or not levels:
            self._sites.pop(name, None)
            return
        if (site := self._sites.get(name)) and (site.spec, site.tree.levels) == (spec, levels):
            return
        tree = Tree(levels, spec.node_labels)
        for node, machine in self._machines.items():
            tree.put(node, machine, self._room(node))
        self._sites[name] = Site(tree, spec, self._ledgers[scope_of(name, levels)], self._fill_gaps)

    def charge(self, placement: Placement, sign: int) -> None:
        """In the outlook, which holds preemptors in place of their victims."""
        for claim in placement.claims:
            self._enter(claim, sign, self._ledgers[claim.scope].outlook)

    def charge_actual(self, placement: Placement, sign: int) -> None:
        for claim in placement.claims:
            self._enter(claim, sign, self._ledgers[claim.scope].actual)

    def place(self, demands: Sequence[Demand], when: When = When.NOW) -> Placement | Misfit:
        """Finds room for all the pod sets of a Workload, and takes none."""
        claims: list[Claim] = []
        latest: list[Claim] = []
        with self._trial() as assume:
            for workers, leader in gangs(sorted(demands, key=lambda demand: demand.flavor)):
                assume(latest)
                try:
                    site = self._site(workers.flavor)
                    found = site.place(workers, leader, goal_of(workers.request, site.tree.levels), when)
                except Unsatisfiable as fault:
                    return Misfit(workers.name, workers.flavor, str(fault))
                if isinstance(found, Misfit):
                    return found
                claims += (latest := found)
        return Placement.of(claims)

    def has_room(self, placement: Placement, when: When = When.NOW) -> bool:
        """Whether a placement that was found earlier, and is not charged, is still possible."""
        # No tally is read meanwhile, so none has to hear of it.
        for claim in placement.claims:
            self._ledgers[claim.scope].trial.add(claim, 1)
        fits = self.bears(placement, when)
        for claim in placement.claims:
            self._ledgers[claim.scope].trial.add(claim, -1)
        return fits

    def bears(self, placement: Placement, when: When = When.NOW) -> bool:
        """Whether the nodes of a placement that is charged are all still there, and none is overbooked."""
        for claim in placement.claims:
            ledger = self._ledgers[claim.scope]
            trees = [site.tree for site in self._sites.values() if site.ledger is ledger]
            for address in claim.pods:
                leaf = next((tree.leaves[address] for tree in trees if address in tree.leaves), None)
                taken = ledger.taken(when, address)
                if not leaf or any(taken.get(name, 0) > leaf.room.get(name, 0) for name, _ in claim.needs):
                    return False
        return True

    def replace_host(self, demands: Sequence[Demand], placement: Placement, host: str) -> Placement | Misfit:
        """A charged placement with the pods of one node moved to others. Like `place`, it takes nothing."""
        claims = {claim.pod_set: claim for claim in placement.claims}
        with self._trial() as assume:
            for demand in demands:
                claim, group = claims.get(demand.name), group_of(demand.request)
                if not claim or claim.scope != HOSTS or (host,) not in claim.pods:
                    continue
                members = (other.name for other in demands if group and group_of(other.request) == group)
                companions = [claims[name] for name in members if name in claims]
                try:
                    found = repair(self._site(demand.flavor), demand, claim, host, companions)
                except Unsatisfiable as fault:
                    return Misfit(demand.name, demand.flavor, str(fault))
                if isinstance(found, Misfit):
                    return found
                claims[demand.name], added = found
                assume([added])
        return Placement.of(claims.values())

    @contextmanager
    def _trial(self) -> Iterator[Callable[[Sequence[Claim]], None]]:
        """Later pod sets must not get the room of earlier ones, so that is taken until the answer is known."""
        assumed: list[Claim] = []

        def assume(claims: Sequence[Claim]) -> None:
            for claim in claims:
                self._enter(claim, 1, self._ledgers[claim.scope].trial)
                assumed.append(claim)

        try:
            yield assume
        finally:
            for claim in assumed:
                self._enter(claim, -1, self._ledgers[claim.scope].trial)

    def _site(self, flavor: str) -> Site:
        if flavor not in self._sites:
            raise Unsatisfiable("the flavor has no Topology")
        return self._sites[flavor]

    def _enter(self, claim: Claim, sign: int, column: Column) -> None:
        column.add(claim, sign)
        ledger = self._ledgers[claim.scope]
        for site in self._sites.values():
            if site.ledger is ledger:
                site.changed(list(filter(None, map(site.tree.leaves.get, claim.pods))))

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
                site.forget_neglected()
                matters = True
        return matters
