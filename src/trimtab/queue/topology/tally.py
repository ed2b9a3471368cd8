"""How many pods of one shape each domain can take.

Counting every node for every Workload is what makes topology-aware scheduling slow. A tally counts them once, and
from then on only the leaves that changed and the domains above those.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Collection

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
        self._rankings: dict[int, list[Rank]] = {}

    def __getitem__(self, domain: Domain) -> Capacity:
        return self._capacities.get(domain, _NONE)

    def ranking(self, level: int) -> list[Rank]:
        """The domains of a level that have room, by how much of it is left beside the leader if there is one."""
        if level not in self._rankings:
            ranks = (self._rank(domain, self[domain]) for domain in self.tree.domains[level].values())
            self._rankings[level] = sorted(filter(None, ranks))
        return self._rankings[level]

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
        capacities, ranking, parents = self._capacities, self._rankings.get(level), set()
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
            if ranking is not None:
                if rank := self._rank(domain, old):
                    del ranking[bisect_left(ranking, rank)]
                if rank := self._rank(domain, new):
                    insort(ranking, rank)
            if domain.parent:
                parents.add(domain.parent)
            else:
                self.total_units += new.units - old.units
        return parents

    def _rank(self, domain: Domain, capacity: Capacity) -> Rank | None:
        if self.shape.leader:
            left = capacity.beside_leader
            return (left.units, left.pods, domain.path) if left else None
        return (capacity.units, capacity.pods, domain.path) if capacity.units else None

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
            return nodes.objection(leaf.host)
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
        capacities = self._capacities
        children = [capacities[child] for child in parent.children if child in capacities]
        units, pods = sum([child.units for child in children]), sum([child.pods for child in children])
        whole = self._from_children(level, units, pods)
        if not self.shape.leader:
            return whole
        costs = [(c.units - left.units, c.pods - left.pods) for c in children if (left := c.beside_leader)]
        if not costs:
            return whole
        fewest_units, fewest_pods = map(min, zip(*costs, strict=True))
        return Capacity(whole.units, whole.pods, self._from_children(level, units - fewest_units, pods - fewest_pods))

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
