"""Preemption by nominal quota and priority."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.queue.api import reasons
from trimtab.queue.scheduler.entries import Entry
from trimtab.queue.scheduler.preemption.search import Search
from trimtab.queue.scheduler.queues import Queue, expendability
from trimtab.queue.scheduler.quota import Node

# Sources are drawn on in this order.
_OWED, _OUTRANKED, _OWN = range(3)


class _Source(NamedTuple):
    kind: int
    """_OWED where the preemptor's side of the tree has nominal quota for it, so that priorities need not decide."""
    queue: Queue
    borrowers: tuple[Node, ...]
    """The queue and its cohorts below the common ancestor. All must be borrowing for it to be touched."""


def take_by_priority(search: Search) -> bool:
    sources = [source for source in _foreign_sources(search) if next(search.candidates(source.queue), None)]
    attempts = _attempts(search, sources)
    sources.append(_Source(_OWN, search.queue, ()))
    for search.may_borrow in attempts:
        for *_, entry, source in heapq.merge(*(_ranked(search, source) for source in sources)):
            reason = _reason(search, source, entry)
            if reason and all(node.borrows(search.slots) for node in source.borrowers) and search.take(entry, reason):
                return True
        search.give_all_back()
    return False


def _foreign_sources(search: Search) -> Iterator[_Source]:
    def below(node: Node, kind: int, borrowers: tuple[Node, ...]) -> Iterator[_Source]:
        if node.borrows(search.slots):
            if isinstance(node, Queue):
                yield _Source(kind, node, (node, *borrowers))
            for child in node.children:
                yield from below(child, kind, (node, *borrowers))

    owed = False
    for ours in search.path if search.queue.reclaims else ():
        owed = owed or not ours.borrows(account.slot for account in search.usage)
        for sibling in ours.parent.children if ours.parent else ():
            if sibling is not ours:
                yield from below(sibling, _OWED if owed else _OUTRANKED, ())


def _attempts(search: Search, foreign: list[_Source]) -> tuple[bool, ...]:
    """Whether the preemptor may end up borrowing, for each attempt. Not borrowing allows it more victims."""
    if not foreign:
        return (True,)
    if search.queue.preempts_to_borrow:
        return True, False
    if any(each.used - amount >= each.quota for each, amount in search.usage.items() if each.slot in search.slots):
        return (True,)
    return (True, False) if any(source.kind == _OWED for source in foreign) else (False, True)


def _ranked(search: Search, source: _Source) -> Iterator[tuple[int, int, int, float, str, Entry, _Source]]:
    for entry in search.candidates(source.queue):
        if source.borrowers and not source.queue.borrows(search.slots):
            return
        loss, _, priority, age, uid = expendability(entry)
        yield loss, source.kind, priority, age, uid, entry, source


def _reason(search: Search, source: _Source, entry: Entry) -> str | None:
    """None if the entry cannot be taken in this attempt."""
    if source.kind != _OUTRANKED:
        return reasons.IN_CLUSTER_QUEUE if source.kind == _OWN else reasons.IN_COHORT_RECLAMATION
    threshold = search.queue.policy.borrow_within_cohort.max_priority_threshold
    highest = min(search.entry.priority - 1, math.inf if threshold is None else threshold)
    if search.queue.preempts_to_borrow and entry.priority <= highest:
        return reasons.IN_COHORT_RECLAIM_WHILE_BORROWING
    return None if search.may_borrow else reasons.IN_COHORT_RECLAMATION
