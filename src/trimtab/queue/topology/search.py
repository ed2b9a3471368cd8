"""Choosing the domains for one gang, given a tally of what each can take.

The gang gets the tightest single domain that holds it. Below that, and where there is none, it gets as few domains
as will do: the roomiest, and the tightest for the rest. Where nearness does not matter, because the request is
unconstrained or the pods are inside one slice already, the fullest domains are filled up first instead.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from trimtab.queue.topology.demands import Goal
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.tally import Capacity, Rank, Tally, by_room
from trimtab.queue.topology.tree import Domain


@dataclass(slots=True)
class Choice:
    """Some domains of one level."""

    pods: dict[Domain, int]
    leader: Domain | None = None


def choose(tally: Tally, goal: Goal, count: int, *, fill_gaps: bool) -> Choice | None:
    """The leaves for all the whole slices in `count` pods. `fill_gaps` is the policy for unconstrained requests."""
    return _Search(tally, fill_gaps and goal.unconstrained).run(goal, count)


def _beside_then_roomiest(capacity: Capacity, path: Values) -> tuple[int, int, int, Values] | None:
    left = capacity.beside_leader
    return (left.units, -capacity.units, capacity.pods, path) if left else None


def _beside_then_fullest(capacity: Capacity, path: Values) -> tuple[int, int, int, Values] | None:
    left = capacity.beside_leader
    return (left.units, capacity.units, capacity.pods, path) if left else None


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
        return self._around(leader, level, self._tally.ranked(level, by_room), slices) if leader else None

    def _descend(self, choice: Choice, level: int) -> Choice:
        unit = self._slicing.units[level]
        if level <= self._slicing.level:
            # Whole slices may still move between the chosen domains, if that takes fewer of their children.
            return self._share(level, choice.pods, sum(choice.pods.values()) // unit, self._has_leader)
        below = Choice({})
        for parent, pods in choice.pods.items():
            part = self._share(level, [parent], pods // unit, parent is choice.leader)
            below.pods |= part.pods
            below.leader = below.leader or part.leader
        return below

    def _share(self, level: int, parents: Collection[Domain], units: int, with_leader: bool) -> Choice:
        """Divides among the children of domains that the tally has shown to be enough."""
        tally = self._tally
        rankings = [tally.ranked(parent, by_room) for parent in parents]
        ranking = rankings[0] if len(rankings) == 1 else sorted(chain(*rankings))
        if not with_leader:
            return Choice(self._fill(level, ranking, units))
        spare_units = sum(map(tally.units_below, parents)) - units
        leader = self._first_affordable(level, self._in_order(level, ranking), spare_units)
        assert leader, "the capacity of a domain beside a leader is that of its children"
        if not self._fill_gaps and self._units_beside_leader(leader) >= units:
            leader = min(leader, self._tightest_beside_leader(level, parents, units), key=self._units_beside_leader)
        return self._around(leader, level, ranking, units)

    def _tightest_beside_leader(self, level: int, parents: Iterable[Domain], units: int) -> Domain:
        order = _beside_then_roomiest if self._roomiest_first(level) else _beside_then_fullest
        rankings = (self._tally.ranked(parent, order) for parent in parents)
        enough = [each[at] for each in rankings if (at := bisect_left(each, (units,))) < len(each)]
        return self._domains[level][min(enough)[-1]]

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
        at = bisect_left(ranking, (self._tally[leader].units, self._tally[leader].pods, leader.path))
        others = self._fill(level, ranking[:at] + ranking[at + 1 :], units - beside) if units > beside else {}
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

    def _units_beside_leader(self, domain: Domain) -> int:
        left = self._tally[domain].beside_leader
        return left.units if left else -1
