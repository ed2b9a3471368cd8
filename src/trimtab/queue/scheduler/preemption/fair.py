"""Preemption under fair sharing: always from the richest, and only while that makes the shares more even."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

from trimtab.queue.api import reasons
from trimtab.queue.config.sections import Strategy
from trimtab.queue.scheduler.entries import Entry
from trimtab.queue.scheduler.preemption.search import Search
from trimtab.queue.scheduler.queues import Queue, expendability
from trimtab.queue.scheduler.quota import Node


def take_by_share(search: Search) -> bool:
    first, *second = search.queue.config.fair_sharing
    owed = not search.queue.borrows(search.slots)
    passed_over: dict[Queue, list[Entry]] = defaultdict(list)

    def candidates(queue: Queue) -> Iterable[Entry]:
        touchable = queue is search.queue or (search.queue.reclaims and queue.borrows(search.slots))
        return search.candidates(queue) if touchable else ()

    for entry in _richest_first(search, candidates, owed):
        if entry.queue is search.queue:
            reason = reasons.IN_CLUSTER_QUEUE
        elif owed:
            reason = reasons.IN_COHORT_RECLAMATION
        elif _evens_out(search, entry, first):
            reason = reasons.IN_COHORT_FAIR_SHARING
        else:
            passed_over[entry.queue].append(entry)
            continue
        if search.take(entry, reason):
            return True
    return bool(second and passed_over) and any(
        _evens_out(search, entry, second[0]) and search.take(entry, reasons.IN_COHORT_FAIR_SHARING)
        for entry in _richest_first(search, lambda queue: passed_over.get(queue, [])[:1], owed)
    )


def _evens_out(search: Search, entry: Entry, strategy: Strategy) -> bool:
    ours, theirs = (side[-1] for side in search.sides(entry.queue))
    if strategy == "LessThanInitialShare":
        return ours.share < theirs.share
    entry.charge(-1)
    final = theirs.share
    entry.charge(1)
    return ours.share <= final


def _richest_first(search: Search, candidates: Callable[[Queue], Iterable[Entry]], owed: bool) -> Iterator[Entry]:
    """From the root, always down into the child with the highest share.

    A merge asks a child for its next entry only after the last one was dealt with, so the shares are current.
    """

    def below(node: Node) -> Iterator[Entry]:
        if isinstance(node, Queue):
            return iter(candidates(node))
        children = (ranked(child) for child in node.children if child in search.path or child.share)
        return map(itemgetter(1), heapq.merge(*children, key=itemgetter(0)))

    def ranked(child: Node) -> Iterator[tuple[Any, Entry]]:
        ours = next((node for node in search.path if node.parent is child.parent), None)
        for entry in below(child):
            share = child.share
            if child is not ours and not share:
                return
            loss, _, *rest = expendability(entry)
            yield (-share, isinstance(child, Queue), loss, child is search.queue, rest), entry
            # A richer preemptor's side came first, and is now as poor as it will get: no strategy can pass here.
            if ours and not owed and share < ours.share:
                return

    return below(search.path[-1])
