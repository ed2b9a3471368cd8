"""Placing pods on the nodes of one flavor."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping

from trimtab.kube.builtin.pods import Toleration
from trimtab.queue.topology.demands import Demand, Goal
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.nodes import NodeFilter
from trimtab.queue.topology.results import Claim, Misfit, Shortage
from trimtab.queue.topology.search import choose
from trimtab.queue.topology.tally import Shape, Tally
from trimtab.queue.topology.tree import Domain, Leaf, Tree

KEPT_TALLIES = 64


class Ledger:
    """What is taken, at each address. An entry outlasts its node, which may come back."""

    def __init__(self) -> None:
        self.taken: dict[Values, dict[str, int]] = {}

    def add(self, claim: Claim, sign: int) -> None:
        for address, pods in claim.pods.items():
            amounts = self.taken.setdefault(address, {})
            for resource, amount in claim.needs:
                amounts[resource] = amounts.get(resource, 0) + sign * pods * amount
            if not any(amounts.values()):
                del self.taken[address]


class Site:
    """A flavor's tree, with tallies for the shapes that were asked about last."""

    def __init__(self, tree: Tree, tolerations: tuple[Toleration, ...], fill_gaps: bool) -> None:
        self.tree = tree
        self.tolerations = tolerations
        self._fill_gaps = fill_gaps
        self._tallies: OrderedDict[tuple[Shape, Ledger], Tally] = OrderedDict()

    def changed(self, leaves: Collection[Leaf]) -> None:
        for key, tally in list(self._tallies.items()):
            tally.stale.update(leaves)
            # Where nodes come and go, a tally that nobody asks would otherwise collect them without end.
            if len(tally.stale) > 2 * len(self.tree.leaves):
                del self._tallies[key]

    def charged(self, ledger: Ledger, addresses: Iterable[Values]) -> None:
        leaves = list(filter(None, map(self.tree.leaves.get, addresses)))
        for (_, counted), tally in self._tallies.items():
            if counted is ledger:
                tally.stale.update(leaves)

    def place(
        self, workers: Demand, leader: Demand | None, goal: Goal, ledger: Ledger, among: Collection[Leaf] | None = None
    ) -> list[Claim] | Misfit:
        if workers.count < (size := goal.slicing.units[0]):
            return Misfit(workers.name, workers.flavor, f"its {workers.count} pods do not make a slice of {size}")
        beside = (leader.needs, NodeFilter.of(leader.pod, self.tolerations)) if leader else None
        shape = Shape(workers.needs, NodeFilter.of(workers.pod, self.tolerations), goal.slicing, beside)
        tally = self._tally(shape, ledger) if among is None else Tally(self.tree, shape, ledger.taken, among)
        tally.refresh()
        choice = choose(tally, goal, workers.count, fill_gaps=self._fill_gaps)
        if choice is None:
            return Misfit(workers.name, workers.flavor, self._shortage(tally, goal, workers.count))
        claims = [self.claim(workers, choice.pods)]
        if leader and choice.leader:
            claims.append(self.claim(leader, {choice.leader: 1}))
        return claims

    def claim(self, demand: Demand, pods: Mapping[Domain, int]) -> Claim:
        """Neighbours in the tree get neighbouring ranks."""
        levels = self.tree.address_levels
        paths = sorted((leaf.path, count) for leaf, count in pods.items() if count)
        addresses = {path[-len(levels) :]: count for path, count in paths}
        return Claim(demand.name, demand.flavor, demand.needs, levels, addresses)

    def _tally(self, shape: Shape, ledger: Ledger) -> Tally:
        key = (shape, ledger)
        tally = self._tallies.pop(key, None) or Tally(self.tree, shape, ledger.taken)
        self._tallies[key] = tally
        if len(self._tallies) > KEPT_TALLIES:
            self._tallies.popitem(last=False)
        return tally

    def _shortage(self, tally: Tally, goal: Goal, count: int) -> Shortage:
        size, ranking = goal.slicing.units[0], tally.ranking(goal.level if goal.required else 0)
        if goal.required:
            units = ranking[-1][0] if ranking else 0
        elif tally.shape.leader:
            displaced = (tally[self.tree.domains[0][path]].units - left for left, _, path in ranking)
            units = tally.total_units - min(displaced, default=tally.total_units)
        else:
            units = tally.total_units
        return Shortage(
            wanted=count,
            available=units * size,
            within=self.tree.levels[goal.level] if goal.required else None,
            slice_size=size,
            with_leader=tally.shape.leader is not None,
            leaves=len(self.tree.leaves),
            leaf_level=self.tree.levels[-1],
            obstacles={obstacle: leaves for obstacle, leaves in tally.obstacles.items() if obstacle and leaves},
        )
