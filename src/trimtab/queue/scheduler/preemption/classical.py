"""Preemption by nominal quota and priority."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from trimtab.queue.api import reasons
from trimtab.queue.scheduler.entries import RUNNING, Entry
from trimtab.queue.scheduler.preemption.merging import Ranked, merged
from trimtab.queue.scheduler.preemption.search import Search
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Node
from trimtab.queue.scheduler.rules import priority_bound

# Candidates that cost the same to lose are drawn on in this order.
_OWED, _OUTRANKED, _OWN = range(3)


class _Level(NamedTuple):
    """The siblings of one node on the preemptor's path."""

    kind: int
    """_OWED where the preemptor's side of the tree has nominal quota for it, so that priorities need not decide."""
    ours: Node
    cohort: Node


def take_by_priority(search: Search) -> bool:
    bound = priority_bound(search.queue.policy.reclaim_within_cohort, search.entry.priority)
    levels = [level for level in _levels(search) if next(_below(search, level.cohort, level, bound), None)]
    for may_borrow in _attempts(search, levels):
        search.may_borrow, streams = may_borrow, [_in_queue(search, search.queue, _OWN)]
        for level in levels:
            outranked = level.kind == _OUTRANKED and may_borrow
            streams.append(_below(search, level.cohort, level, min(bound, _outranks(search)) if outranked else bound))
        for (_, kind, _), entry in heapq.merge(*streams):
            reason = _reason(search, kind, entry)
            if reason and search.take(entry, reason):
                return True
        search.give_all_back()
    return False


def _levels(search: Search) -> Iterator[_Level]:
    owed = False
    for ours in search.path if search.queue.reclaims else ():
        owed = owed or not ours.borrows(account.slot for account in search.usage)
        if ours.parent:
            yield _Level(_OWED if owed else _OUTRANKED, ours, ours.parent)


def _attempts(search: Search, levels: list[_Level]) -> tuple[bool, ...]:
    """Whether the preemptor may end up borrowing, for each attempt. Not borrowing allows it more victims."""
    if not levels:
        return (True,)
    if search.queue.preempts_to_borrow:
        return True, False
    if any(each.used - amount >= each.quota for each, amount in search.usage.items() if each.slot in search.slots):
        return (True,)
    return (True, False) if any(level.kind == _OWED for level in levels) else (False, True)


def _below(search: Search, cohort: Node, level: _Level, bound: float) -> Iterator[Ranked[Entry]]:
    """The candidates of a cohort's members, less some whose priority is not below `bound`."""

    def members() -> Iterator[tuple[Any, Iterator[Ranked[Entry]]]]:
        for each in search.borrowers.of(cohort) if bound > -math.inf else ():
            if each.loss == RUNNING and each.worth[0] >= bound:
                return
            if each.node is not level.ours:
                yield (each.loss, level.kind, each.worth), while_borrowing(each.node)

    def while_borrowing(node: Node) -> Iterator[Ranked[Entry]]:
        stream = _in_queue(search, node, level.kind) if isinstance(node, Queue) else _below(search, node, level, bound)
        while node.borrows(search.slots) and (candidate := next(stream, None)):
            yield candidate

    return merged(members())


def _in_queue(search: Search, queue: Queue, kind: int) -> Iterator[Ranked[Entry]]:
    return (((entry.loss, kind, entry.worth), entry) for entry in search.candidates(queue))


def _outranks(search: Search) -> float:
    """A preemptor that borrows can take from other borrowers only what has a priority below this."""
    threshold = search.queue.policy.borrow_within_cohort.max_priority_threshold
    if not search.queue.preempts_to_borrow:
        return -math.inf
    return min(search.entry.priority, math.inf if threshold is None else threshold + 1)


def _reason(search: Search, kind: int, entry: Entry) -> str | None:
    """None if the entry cannot be taken in this attempt."""
    if kind != _OUTRANKED:
        return reasons.IN_CLUSTER_QUEUE if kind == _OWN else reasons.IN_COHORT_RECLAMATION
    if entry.priority < _outranks(search):
        return reasons.IN_COHORT_RECLAIM_WHILE_BORROWING
    return None if search.may_borrow else reasons.IN_COHORT_RECLAMATION
