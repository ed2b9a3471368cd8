"""Preemption under fair sharing: always from the richest, and only while that makes the shares more even."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

from trimtab.queue.api import reasons
from trimtab.queue.config.sections import Strategy
from trimtab.queue.scheduler.borrowers import Borrower, share_without
from trimtab.queue.scheduler.entries import Entry
from trimtab.queue.scheduler.preemption.merging import Ranked, merged
from trimtab.queue.scheduler.preemption.search import Search
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Node

Candidates = Callable[[Queue], Iterator[Entry]]


def take_by_share(search: Search) -> bool:
    first, *second = search.queue.config.fair_sharing
    owed = not search.queue.borrows(search.slots)

    def candidates(queue: Queue) -> Iterator[Entry]:
        return search.candidates(queue) if queue is search.queue or queue.borrows(search.slots) else iter(())

    for entry in _Descent(search, candidates, None if owed else first):
        if entry.queue is search.queue:
            reason = reasons.IN_CLUSTER_QUEUE
        elif owed:
            reason = reasons.IN_COHORT_RECLAMATION
        elif _evens_out(search, entry, first):
            reason = reasons.IN_COHORT_FAIR_SHARING
        else:
            continue
        if search.take(entry, reason):
            return True
    if owed or not second:
        return False
    taken = {entry for entry, _ in search.victims}
    drawn_on = {entry.queue for entry in taken}

    def first_passed_over(queue: Queue) -> Iterator[Entry]:
        offered = search.candidates(queue) if queue in drawn_on else candidates(queue)
        return islice((entry for entry in offered if entry not in taken), 1)

    return any(
        _evens_out(search, entry, second[0]) and search.take(entry, reasons.IN_COHORT_FAIR_SHARING)
        for entry in _Descent(search, first_passed_over, second[0])
    )


def _evens_out(search: Search, entry: Entry, strategy: Strategy) -> bool:
    ours, theirs = (side[-1] for side in search.sides(entry.queue))
    if strategy == "LessThanInitialShare":
        return ours.share < theirs.share
    entry.charge(-1)
    final = theirs.share
    entry.charge(1)
    return ours.share <= final


class _Descent:
    """The candidates from the root, always down into the member with the highest share at that moment.

    Those of a member from which the strategy could take nothing are left out.
    """

    def __init__(self, search: Search, candidates: Candidates, strategy: Strategy | None) -> None:
        self._search, self._candidates, self._strategy = search, candidates, strategy
        self._ours = {node.parent: node for node in search.path}
        """By cohort, the member that the preemptor is in."""
        self._spent: set[Node] = set()
        """Those of them that have no candidate left, so that their share will fall no further."""

    def __iter__(self) -> Iterator[Entry]:
        return self._below(self._search.path[-1] if self._search.queue.reclaims else self._search.queue)

    def _below(self, node: Node) -> Iterator[Entry]:
        return self._candidates(node) if isinstance(node, Queue) else map(itemgetter(1), merged(self._members(node)))

    def _members(self, cohort: Node) -> Iterator[tuple[Any, Iterator[Ranked[Entry]]]]:
        ours, borrowers = self._ours.get(cohort), self._search.borrowers
        if ours:
            yield (), self._own_side(ours)
        top_final = borrowers.top_final_share(cohort)
        for each in borrowers.of(cohort):
            if ours in self._spent and self._fails(ours, -each.poverty, min(-each.poverty, top_final)):
                return
            if each.node is not ours and not self._spares(ours, each.node, each.final_share):
                yield (each.poverty, each.is_queue, each.loss, False, each.worth), self._other_side(each, ours)

    def _own_side(self, ours: Node) -> Iterator[Ranked[Entry]]:
        for entry in self._below(ours):
            yield self._ranked(ours, entry)
        self._spent.add(ours)

    def _other_side(self, borrower: Borrower, ours: Node | None) -> Iterator[Ranked[Entry]]:
        theirs = borrower.node
        entries = self._below(theirs)
        while (
            theirs.share
            and not (ours and self._spares(ours, theirs, share_without(theirs, borrower.least)))
            and (entry := next(entries, None))
        ):
            yield self._ranked(theirs, entry)

    def _spares(self, ours: Node | None, theirs: Node, final: float) -> bool:
        """The preemptor's side may yet get poorer, unless it is spent or has its turn only after theirs."""
        initial = theirs.share
        return ours is not None and (ours.share < initial or ours in self._spent) and self._fails(ours, initial, final)

    def _fails(self, ours: Node, initial: float, final: float) -> bool:
        """Whether the strategy protects a side that has at most these shares before and after a preemption."""
        if self._strategy == "LessThanInitialShare":
            return ours.share >= initial
        return self._strategy is not None and ours.share > final

    def _ranked(self, side: Node, entry: Entry) -> Ranked[Entry]:
        return (-side.share, isinstance(side, Queue), entry.loss, side is self._search.queue, entry.worth), entry
