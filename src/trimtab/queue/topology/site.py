"""Placing pods on the nodes of one flavor."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial

from trimtab.queue.api.queues import ResourceFlavorSpec
from trimtab.queue.topology.demands import Demand, Goal
from trimtab.queue.topology.ledger import Ledger, When
from trimtab.queue.topology.results import Claim, Misfit, Shortage, scope_of
from trimtab.queue.topology.search import choose
from trimtab.queue.topology.tally import Shape, Tally
from trimtab.queue.topology.tree import Domain, Leaf, Tree

KEPT_TALLIES = 64


class Site:
    """A flavor's tree, with tallies for the shapes that were asked about last."""

    def __init__(self, tree: Tree, spec: ResourceFlavorSpec, ledger: Ledger, fill_gaps: bool) -> None:
        self.tree, self.spec, self.ledger = tree, spec, ledger
        self._fill_gaps = fill_gaps
        self._tallies: dict[tuple[Shape, When], Tally] = {}

    def changed(self, leaves: Collection[Leaf]) -> None:
        for tally in self._tallies.values():
            tally.stale.update(leaves)

    def forget_neglected(self) -> None:
        """Where nodes come and go, a tally that nobody asks would collect the departed without end."""
        limit = 2 * len(self.tree.leaves)
        self._tallies = {key: tally for key, tally in self._tallies.items() if len(tally.stale) <= limit}

    def place(
        self, workers: Demand, leader: Demand | None, goal: Goal, when: When, among: Collection[Leaf] | None = None
    ) -> list[Claim] | Misfit:
        if workers.count < (size := goal.slicing.units[0]):
            return Misfit(workers.name, workers.flavor, f"its {workers.count} pods do not make a slice of {size}")
        beside = (leader.needs, leader.nodes.tolerating(self.spec.tolerations)) if leader else None
        shape = Shape(workers.needs, workers.nodes.tolerating(self.spec.tolerations), goal.slicing, beside)
        tally = self._kept_tally(shape, when) if among is None else self._new_tally(shape, when, among)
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
        return Claim(demand.name, scope_of(demand.flavor, levels), demand.needs, levels, addresses)

    def _new_tally(self, shape: Shape, when: When, leaves: Collection[Leaf]) -> Tally:
        return Tally(self.tree, shape, partial(self.ledger.taken, when), leaves)

    def _kept_tally(self, shape: Shape, when: When) -> Tally:
        tally = self._tallies.pop((shape, when), None) or self._new_tally(shape, when, self.tree.leaves.values())
        self._tallies[shape, when] = tally
        if len(self._tallies) > KEPT_TALLIES:
            del self._tallies[next(iter(self._tallies))]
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
