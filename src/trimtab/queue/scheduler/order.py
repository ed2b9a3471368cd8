"""In which order the heads of a tree's queues get their turn."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

from trimtab.queue.scheduler.entries import Entry, Plan
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Node, charge

Heads = Mapping[Queue, tuple[Entry, Plan]]


def nearest_first(heads: Heads) -> Iterator[Queue]:
    """Those that borrow from the nearest cohort, or not at all; then by priority and age."""
    return iter(sorted(heads, key=lambda queue: (heads[queue][1].borrowing, heads[queue][0].order)))


def poorest_first(heads: Heads, root: Node) -> Iterator[Queue]:
    """At each cohort, the child that would have the lowest share with its head admitted.

    A merge ranks a child's next head only after the last one had its turn, so the shares are current.
    """
    involved: dict[Node, dict[Node, None]] = defaultdict(dict)
    for queue in heads:
        for node in queue.path():
            if node.parent:
                involved[node.parent][node] = None

    def below(node: Node) -> Iterator[Queue]:
        if isinstance(node, Queue):
            return iter((node,))
        return map(itemgetter(1), heapq.merge(*map(ranked, involved[node]), key=itemgetter(0)))

    def ranked(child: Node) -> Iterator[tuple[Any, Queue]]:
        for queue in below(child):
            entry, plan = heads[queue]
            charge(plan.usage, 1)
            rank = child.borrows(account.slot for account in plan.usage), child.share, entry.order
            charge(plan.usage, -1)
            yield rank, queue

    return below(root)
