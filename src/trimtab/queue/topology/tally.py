"""How many pods of one shape each domain can take.

Counting every node for every Workload is what makes topology-aware scheduling slow. A tally counts them once, and
from then on only the leaves that changed and the domains above those.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any

from msgspec import Struct

from trimtab.queue.topology.demands import Slicing
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.nodes import Amounts, Needs, NodeFilter
from trimtab.queue.topology.tree import Domain, Leaf, Tree

Rank = tuple[int, int, Values]
"""Units, pods and path. In this order the tightest domain comes first."""

_ENDLESS = 2**63


class Shape(Struct, frozen=True):
    """All that decides how many pods fit. Workloads that differ in size or level alone share one."""

    needs: Needs
    nodes: NodeFilter
    slicing: Slicing
    leader: tuple[Needs, NodeFilter] | None = None


class Capacity(Struct, frozen=True, gc=False):
    units: int
    """Whole slices, of the size that holds at the domain's level."""
    pods: int
    beside_leader: Capacity | None = None
    """What is left if the leader is here too. None if there is no leader, or no room for it."""
    obstacle: str = ""
    """Why a leaf takes no pod."""


_NONE = Capacity(0, 0)

Order = Callable[[Capacity, Values], Any]
"""A key to sort domains by, which ends in the path. None leaves the domain out."""


def by_room(capacity: Capacity, path: Values) -> Rank | None:
    return (capacity.units, capacity.pods, path) if capacity.units or capacity.beside_leader else None


def by_room_beside_leader(capacity: Capacity, path: Values) -> Rank | None:
    left = capacity.beside_leader
    return (left.units, left.pods, path) if left else None


class _Sum:
    """Of the children of a domain, of which there may be thousands."""

    __slots__ = ("leader_pods", "leader_units", "pods", "units")

    def __init__(self) -> None:
        self.units = self.pods = 0
        self.leader_units: dict[int, int] = {}
        self.leader_pods: dict[int, int] = {}
        """For each number of units or pods that a leader would displace, in how many children it would."""

    def add(self, child: Capacity, sign: int) -> None:
        self.units += sign * child.units
        self.pods += sign * child.pods
        if left := child.beside_leader:
            for costs, cost in (
                (self.leader_units, child.units - left.units),
                (self.leader_pods, child.pods - left.pods),
            ):
                if children := costs.pop(cost, 0) + sign:
                    costs[cost] = children


class Tally:
    def __init__(self, tree: Tree, shape: Shape, taken: Callable[[Values], Amounts], leaves: Collection[Leaf]) -> None:
        self.tree = tree
        self.shape = shape
        self.stale: set[Leaf] = set(leaves)
        """Whoever changes the tree or what is taken notes the leaves here."""
        self.total_units = 0
        self.obstacles: Counter[str] = Counter()
        self._taken = taken
        self._capacities: dict[Domain, Capacity] = {}
        self._sums: dict[Domain, _Sum] = defaultdict(_Sum)
        self._rankings: dict[Domain | int, dict[Order, list[Any]]] = {}

    def __getitem__(self, domain: Domain) -> Capacity:
        return self._capacities.get(domain, _NONE)

    def ranking(self, level: int) -> list[Rank]:
        """The domains of a level that have room, by how much of it is left beside the leader if there is one."""
        return self.ranked(level, by_room_beside_leader if self.shape.leader else by_room)

    def ranked(self, among: Domain | int, order: Order) -> list[Any]:
        """The keys of a domain's children, or of a whole level. Once asked for, they are kept sorted."""
        rankings = self._rankings.setdefault(among, {})
        if order not in rankings:
            domains = among.children if isinstance(among, Domain) else self.tree.domains[among].values()
            rankings[order] = sorted(filter(None, (order(self[domain], domain.path) for domain in domains)))
        return rankings[order]

    def units_below(self, parent: Domain) -> int:
        """In the unit of its children."""
        return self._sums[parent].units if parent in self._sums else 0

    def refresh(self) -> None:
        level = len(self.tree.levels) - 1
        counted: list[tuple[Domain, Capacity]] = [(leaf, self._count_leaf(leaf)) for leaf in self.stale]
        self.stale.clear()
        while counted:
            parents = self._record(level, counted)
            level -= 1
            counted = [(parent, self._count_parent(parent, level)) for parent in parents]

    def _record(self, level: int, counted: list[tuple[Domain, Capacity]]) -> set[Domain]:
        """Returns the parents of those that changed."""
        capacities, parents = self._capacities, set()
        for domain, new in counted:
            old = capacities.get(domain, _NONE)
            if new == old:
                continue
            if new == _NONE:
                del capacities[domain]
            else:
                capacities[domain] = new
            if old.obstacle != new.obstacle:
                self.obstacles[old.obstacle] -= 1
                self.obstacles[new.obstacle] += 1
            self._move(level, domain.path, old, new)
            if parent := domain.parent:
                self._move(parent, domain.path, old, new)
                self._sums[parent].add(old, -1)
                self._sums[parent].add(new, 1)
                parents.add(parent)
            else:
                self.total_units += new.units - old.units
        return parents

    def _move(self, among: Domain | int, path: Values, old: Capacity, new: Capacity) -> None:
        for order, ranking in self._rankings.get(among, {}).items():
            if key := order(old, path):
                del ranking[bisect_left(ranking, key)]
            if key := order(new, path):
                insort(ranking, key)

    def _count_leaf(self, leaf: Leaf) -> Capacity:
        shape, unit = self.shape, self.shape.slicing.units[-1]
        if not leaf.machines:
            return _NONE
        if objection := self._objection(shape.nodes, leaf):
            return Capacity(0, 0, None, objection)
        taken = self._taken(leaf.address)
        pods, scarcest = _times(shape.needs, leaf.room, taken)
        beside_leader = self._count_beside(leaf, taken, *shape.leader) if shape.leader else None
        return Capacity(pods // unit, pods, beside_leader, "" if pods else f"a lack of {scarcest}")

    def _objection(self, nodes: NodeFilter, leaf: Leaf) -> str:
        if leaf.host:
            if leaf.verdict is None or leaf.verdict[0] != nodes:
                leaf.verdict = nodes, nodes.objection(leaf.host)
            return leaf.verdict[1]
        # An entry of a pod's selector cannot be changed, so the pod could never be pinned there.
        labels = dict(zip(self.tree.levels, leaf.path, strict=True))
        return "the node selector" if any(labels.get(key, value) != value for key, value in nodes.selector) else ""

    def _count_beside(self, leaf: Leaf, taken: Amounts, needs: Needs, nodes: NodeFilter) -> Capacity | None:
        if self._objection(nodes, leaf) or not _times(needs, leaf.room, taken)[0]:
            return None
        with_leader = {**taken, **{resource: taken.get(resource, 0) + amount for resource, amount in needs}}
        pods, _ = _times(self.shape.needs, leaf.room, with_leader)
        return Capacity(pods // self.shape.slicing.units[-1], pods)

    def _count_parent(self, parent: Domain, level: int) -> Capacity:
        below = self._sums[parent]
        whole = self._from_children(level, below.units, below.pods)
        if below.leader_units:
            units, pods = below.units - min(below.leader_units), below.pods - min(below.leader_pods)
            return Capacity(whole.units, whole.pods, self._from_children(level, units, pods))
        if not below.pods:  # it may have left the tree
            del self._sums[parent]
            self._rankings.pop(parent, None)
        return whole

    def _from_children(self, level: int, units: int, pods: int) -> Capacity:
        slicing = self.shape.slicing
        if level < slicing.level:
            return Capacity(units, pods)
        usable = units * slicing.units[level + 1]
        return Capacity(usable // slicing.units[level], usable)


def _times(needs: Needs, room: Amounts, taken: Amounts) -> tuple[int, str]:
    """How often the needs fit into what is free, and the resource that runs out first."""
    fewest, scarcest = _ENDLESS, ""
    for resource, amount in needs:
        times = (room.get(resource, 0) - taken.get(resource, 0)) // amount
        if times < fewest:
            fewest, scarcest = times, resource
    return (fewest if fewest > 0 else 0), scarcest
