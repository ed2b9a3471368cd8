"""Choosing the domains for one gang, given a tally of what each can take.

The gang gets the tightest single domain that holds it. Below that, and where there is none, it gets as few domains
as will do: the roomiest, and the tightest for the rest. Where nearness does not matter, because the request is
unconstrained or the pods are inside one slice already, the fullest domains are filled up first instead.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from trimtab.queue.topology.demands import Goal
from trimtab.queue.topology.tally import Rank, Tally
from trimtab.queue.topology.tree import Domain


@dataclass(slots=True)
class Choice:
    """Some domains of one level."""

    pods: dict[Domain, int]
    leader: Domain | None = None


def choose(tally: Tally, goal: Goal, count: int, *, fill_gaps: bool) -> Choice | None:
    """The leaves for all the whole slices in `count` pods. `fill_gaps` is the policy for unconstrained requests."""
    return _Search(tally, fill_gaps and goal.unconstrained).run(goal, count)


class _Search:
    def __init__(self, tally: Tally, fill_gaps: bool) -> None:
        self._tally = tally
        self._fill_gaps = fill_gaps
        self._slicing = tally.shape.slicing
        self._domains = tally.tree.domains
        self._has_leader = tally.shape.leader is not None

    def run(self, goal: Goal, count: int) -> Choice | None:
        slices = count // self._slicing.units[0]
        if self._tally.total_units < slices:
            return None
        widest = goal.level if goal.required or goal.unconstrained else 0
        for level in range(goal.level, widest - 1, -1):
            if choice := self._one_domain(level, slices):
                break
        else:
            choice = None if goal.required else self._several_domains(level, slices)
        if choice is None:
            return None
        for below in range(level + 1, len(self._domains)):
            choice = self._descend(choice, below)
        return choice

    def _one_domain(self, level: int, slices: int) -> Choice | None:
        ranking = self._tally.ranking(level)
        position = bisect_left(ranking, (slices,))
        if position == len(ranking):
            return None
        domain = self._domains[level][ranking[position][2]]
        return Choice({domain: slices * self._slicing.units[level]}, domain if self._has_leader else None)

    def _several_domains(self, level: int, slices: int) -> Choice | None:
        ranking = self._tally.ranking(level)
        if not self._has_leader:
            return Choice(self._fill(level, ranking, slices))
        leader = self._first_affordable(level, self._in_order(level, ranking), self._tally.total_units - slices)
        return self._around(leader, level, self._ranked(self._domains[level].values()), slices) if leader else None

    def _descend(self, choice: Choice, level: int) -> Choice:
        unit = self._slicing.units[level]
        if level <= self._slicing.level:
            # Whole slices may still move between the chosen domains, if that takes fewer of their children.
            children = [child for parent in choice.pods for child in parent.children]
            return self._share(level, children, sum(choice.pods.values()) // unit, self._has_leader)
        below = Choice({})
        for parent, pods in choice.pods.items():
            part = self._share(level, parent.children, pods // unit, parent is choice.leader)
            below.pods |= part.pods
            below.leader = below.leader or part.leader
        return below

    def _share(self, level: int, domains: Iterable[Domain], units: int, with_leader: bool) -> Choice:
        """Divides among domains that the tally has shown to be enough."""
        ranking = self._ranked(domains)
        if not with_leader:
            return Choice(self._fill(level, ranking, units))
        ordered = list(self._in_order(level, ranking))
        leader = self._first_affordable(level, ordered, sum(rank[0] for rank in ranking) - units)
        assert leader, "the capacity of a domain beside a leader is that of its children"
        if not self._fill_gaps and self._units_beside_leader(leader) >= units:
            enough = (self._domains[level][path] for _, _, path in ordered)
            leader = min(
                (domain for domain in (leader, *enough) if self._units_beside_leader(domain) >= units),
                key=self._units_beside_leader,
            )
        return self._around(leader, level, ranking, units)

    def _first_affordable(self, level: int, ranks: Iterable[Rank], spare_units: int) -> Domain | None:
        """The first domain where the leader displaces no more workers than the others can take in."""
        for _, _, path in ranks:
            domain = self._domains[level][path]
            capacity = self._tally[domain]
            if capacity.beside_leader and capacity.units - capacity.beside_leader.units <= spare_units:
                return domain
        return None

    def _around(self, leader: Domain, level: int, ranking: list[Rank], units: int) -> Choice:
        beside = min(units, self._units_beside_leader(leader))
        others = self._fill(level, [rank for rank in ranking if rank[2] != leader.path], units - beside)
        return Choice({leader: beside * self._slicing.units[level], **others}, leader)

    def _fill(self, level: int, ranking: Sequence[Rank], units: int) -> dict[Domain, int]:
        domains, unit, pods = self._domains[level], self._slicing.units[level], {}
        for room, _, path in self._in_order(level, ranking):
            if not units:
                break
            if room >= units and self._roomiest_first(level):
                tightest = ranking[bisect_left(ranking, (units,))]
                # Those that are taken already are at least as roomy, so on a tie this one is the first that is free.
                path = tightest[2] if tightest[0] < room else path
            if share := min(room, units):
                pods[domains[path]] = share * unit
                units -= share
        return pods

    def _in_order(self, level: int, ranking: Sequence[Rank]) -> Iterator[Rank]:
        if not self._roomiest_first(level):
            yield from ranking
            return
        end = len(ranking)
        while end:
            start = bisect_left(ranking, ranking[end - 1][:1], 0, end)
            yield from (ranking[position] for position in range(start, end))
            end = start

    def _roomiest_first(self, level: int) -> bool:
        return not self._fill_gaps and level <= self._slicing.level

    def _ranked(self, domains: Iterable[Domain]) -> list[Rank]:
        tally = self._tally
        return sorted([((capacity := tally[domain]).units, capacity.pods, domain.path) for domain in domains])

    def _units_beside_leader(self, domain: Domain) -> int:
        left = self._tally[domain].beside_leader
        return left.units if left else -1
