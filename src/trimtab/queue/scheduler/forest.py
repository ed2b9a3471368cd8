"""Which cohort each queue and cohort belongs to. After a change, only the trees that it touches are added up anew."""

from __future__ import annotations

from collections import defaultdict

from trimtab.queue.api.queues import CohortSpec
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler.queues import Queue, Tree
from trimtab.queue.scheduler.quota import Node
from trimtab.queue.topology import Datacenter


class Forest:
    def __init__(self, config: Configuration, datacenter: Datacenter) -> None:
        self._config, self._datacenter = config, datacenter
        self.queues: dict[str, Queue] = {}
        self.cohorts: dict[str, Node] = {}
        """Also those that are only named by a member."""
        self.cycles: dict[str, tuple[str, ...]] = {}
        """The cycle that each cohort is part of, if any."""
        self._defined: set[str] = set()
        self._parents: dict[Node, Node] = {}
        self._members: dict[Node, dict[Node, None]] = defaultdict(dict)
        self._changed: dict[Node, None] = {}

    def queue(self, name: str) -> Queue:
        return self.queues.get(name) or self.queues.setdefault(name, Queue(name, self._config, self._datacenter))

    def set_cohort(self, name: str, spec: CohortSpec | None) -> None:
        (self._defined.add if spec else self._defined.discard)(name)
        cohort, spec = self._cohort(name), spec or CohortSpec()
        cohort.define(spec.resource_groups, spec.fair_sharing)
        self.attach(cohort, spec.parent_name)

    def attach(self, node: Node, parent_name: str) -> None:
        if former := self._parents.pop(node, None):
            del self._members[former][node]
            self._changed[former] = None
        if parent_name:
            parent = self._parents[node] = self._cohort(parent_name)
            self._members[parent][node] = None
        self._changed[node] = None

    @property
    def stale(self) -> bool:
        return bool(self._changed)

    def changed_trees(self) -> list[Tree]:
        """New trees for whatever has changed. Their accounts are added up, but their queues are not yet told."""
        changed, self._changed = self._changed, {}
        return [self._grow(root, cycle) for root, cycle in dict(map(self._root_of, changed)).items()]

    def _cohort(self, name: str) -> Node:
        return self.cohorts.get(name) or self.cohorts.setdefault(name, Node(name))

    def _root_of(self, node: Node) -> tuple[Node, tuple[str, ...]]:
        """A cycle is cut above its first name, so that its accounts can be kept all the same."""
        seen: dict[Node, int] = {}
        while node not in seen:
            seen[node] = len(seen)
            if node not in self._parents:
                return node, ()
            node = self._parents[node]
        names = [each.name for each in seen][seen[node] :]
        first = names.index(min(names))
        return self.cohorts[names[first]], (*names[first:], *names[:first])

    def _grow(self, root: Node, cycle: tuple[str, ...]) -> Tree:
        root.parent, nodes = None, [root]
        for node in nodes:
            node.children = [member for member in self._members.get(node, ()) if member is not root]
            nodes += node.children
            for child in node.children:
                child.parent = node
            if not isinstance(node, Queue):
                self._restart(node)
        self.cycles |= dict.fromkeys(cycle, cycle)
        for node in reversed(nodes):
            node.add_up()
        for node in nodes:
            for account in node.accounts.values():
                account.link()
        queues = [node for node in nodes if isinstance(node, Queue)]
        for queue in queues:
            for account in queue.accounts.values():
                for priority, amount in account.by_priority.items() if queue is not root else ():
                    account.root.note(priority, amount)
        return Tree(root, queues, cycle)

    def _restart(self, cohort: Node) -> None:
        cohort.accounts = {}
        self.cycles.pop(cohort.name, None)
        if not cohort.children and cohort.name not in self._defined:
            del self.cohorts[cohort.name]
            self._members.pop(cohort, None)
