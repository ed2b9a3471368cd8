"""In which order the heads of a tree's queues get their turn."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter

from trimtab.queue.scheduler.entries import Entry, Plan
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Node, charge
from trimtab.queue.scheduler.ranking import Order

Heads = Mapping[Queue, tuple[Entry, Plan]]
Rank = tuple[bool, float, Order]


def nearest_first(heads: Heads) -> Iterator[Queue]:
    """Those that borrow from the nearest cohort, or not at all; then by priority and age."""
    return iter(sorted(heads, key=lambda queue: (heads[queue][1].borrowing, heads[queue][0].order)))


def rank_by_share(node: Node, entry: Entry, plan: Plan) -> Rank:
    """Of a queue or a cohort above it, were this head admitted."""
    charge(plan.usage, 1)
    rank = node.borrows(account.slot for account in plan.usage), node.share, entry.order
    charge(plan.usage, -1)
    return rank


def poorest_first(heads: Heads, ranks: Mapping[Queue, Rank], root: Node) -> Iterator[Queue]:
    """At each cohort, the child that would have the lowest share with its head admitted. `ranks` are the queues'.

    A merge ranks a child's next head only after the last one had its turn, so the shares are current.
    """
    involved: dict[Node, dict[Node, None]] = defaultdict(dict)
    for queue in heads:
        for node in queue.path():
            if node.parent:
                involved[node.parent][node] = None

    def below(node: Node) -> Iterator[Queue]:
        return map(itemgetter(1), heapq.merge(*map(ranked, involved[node]), key=itemgetter(0)))

    def ranked(child: Node) -> Iterator[tuple[Rank, Queue]]:
        if isinstance(child, Queue):
            return iter([(ranks[child], child)])
        return ((rank_by_share(child, *heads[queue]), queue) for queue in below(child))

    return below(root)
