"""The nodes of one flavor, arranged by the levels of its topology."""

from __future__ import annotations

from collections.abc import Mapping

from trimtab.queue.api.topology import HOSTNAME
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.nodes import Amounts, Machine, NodeFilter


class Domain:
    """A block, a rack or a host. Its path is its own label value after those of all the domains that it lies in."""

    __slots__ = ("children", "parent", "path")

    def __init__(self, path: Values, parent: Domain | None) -> None:
        self.path = path
        self.parent = parent
        self.children: set[Domain] = set()


class Leaf(Domain):
    """A domain of the lowest level. One without machines has left the tree."""

    __slots__ = ("address", "host", "machines", "room", "verdict")

    def __init__(self, path: Values, parent: Domain | None, address: Values) -> None:
        super().__init__(path, parent)
        self.address = address
        """How an assignment names it."""
        self.machines: dict[str, tuple[Machine, Amounts]] = {}
        self.room: Amounts = {}
        """What there would be if no Workload had been placed."""
        self.host: Machine | None = None
        """The node that taints and selectors are tested on. They say nothing about a leaf as wide as a rack."""
        self.verdict: tuple[NodeFilter, str] | None = None
        """The filter that was last tested on that node, with its objection. Most shapes share their filter."""


class Tree:
    def __init__(self, levels: Values, selector: Mapping[str, str]) -> None:
        self.levels = levels
        self.by_host = levels[-1] == HOSTNAME
        self.address_levels = levels[-1:] if self.by_host else levels
        self.selector = selector
        self.leaves: dict[Values, Leaf] = {}
        """By address."""
        self.domains: list[dict[Values, Domain]] = [{} for _ in levels]
        """By level and path."""
        self._homes: dict[str, Leaf] = {}

    def put(self, name: str, machine: Machine | None, room: Amounts) -> list[Leaf]:
        """Adds, updates or removes a node, given what other pods leave of it. Returns the leaves that changed."""
        path = self._path(machine) if machine else None
        changed = []
        if (home := self._homes.get(name)) and home.path != path:
            del self._homes[name]
            self._update(home, {}, home.machines.pop(name)[1])
            changed.append(home)
        if machine and path:
            address = path[-len(self.address_levels) :]
            home = self._homes[name] = self.leaves.get(address) or self._grow(path, address)
            _, before = home.machines.get(name, (None, {}))
            home.machines[name] = (machine, room)
            self._update(home, room, before)
            changed.append(home)
        return changed

    def _path(self, machine: Machine) -> Values | None:
        labels = machine.labels
        if self.selector.items() <= labels.items() and all(level in labels for level in self.levels):
            return tuple(labels[level] for level in self.levels)
        return None

    def _grow(self, path: Values, address: Values) -> Leaf:
        parent = None
        for depth in range(1, len(path)):
            parent = self.domains[depth - 1].get(path[:depth]) or self._link(Domain(path[:depth], parent))
        leaf = self.leaves[address] = Leaf(path, parent, address)
        self._link(leaf)
        return leaf

    def _link(self, domain: Domain) -> Domain:
        self.domains[len(domain.path) - 1][domain.path] = domain
        if domain.parent:
            domain.parent.children.add(domain)
        return domain

    def _update(self, leaf: Leaf, gained: Amounts, lost: Amounts) -> None:
        room = leaf.room
        leaf.room = {name: room.get(name, 0) + gained.get(name, 0) - lost.get(name, 0) for name in {*room, *gained}}
        leaf.host = leaf.machines[min(leaf.machines)][0] if self.by_host and leaf.machines else None
        leaf.verdict = None
        if leaf.machines:
            return
        del self.leaves[leaf.address]
        domain: Domain | None = leaf
        while domain and not domain.children:
            del self.domains[len(domain.path) - 1][domain.path]
            if domain.parent:
                domain.parent.children.remove(domain)
            domain = domain.parent
