"""The members of each cohort that borrow, kept in the order in which they are preempted.

With this, a search for victims costs as much as it takes, however many queues the tree has.
"""

from __future__ import annotations

import sys
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.scheduler.entries import Worth
from trimtab.queue.scheduler.quota import Node

if TYPE_CHECKING:
    from trimtab.queue.scheduler.queues import Queue


class Borrower(NamedTuple):
    """They sort by the fields up to the name."""

    poverty: float
    """The negated share under fair sharing, or else 0."""
    is_queue: bool
    """Only under fair sharing, which draws on a cohort before a queue with the same share."""
    loss: int
    worth: Worth
    """With `loss`, that of the cheapest entry below it."""
    name: str
    node: Node
    least: Mapping[Slot, int]
    """Whichever entry below it goes, its usage falls by at least this."""
    final_share: float
    """And so its share falls to this, or lower."""


class Borrowers:
    """Of one tree. Nothing is worked out until somebody asks, and then only for the queues that have changed."""

    def __init__(self, queues: Iterable[Queue]) -> None:
        self.changed = dict.fromkeys(queues)
        self._known: dict[Node, Borrower] = {}
        self._members: dict[Node, list[Borrower]] = defaultdict(list)
        self._final_shares: dict[Node, float] = {}

    def of(self, cohort: Node) -> Sequence[Borrower]:
        """As of the last `update`."""
        return self._members[cohort]

    def top_share(self, cohort: Node) -> float:
        self.update()
        members = self._members[cohort]
        return -members[0].poverty if members else 0.0

    def top_final_share(self, cohort: Node) -> float:
        """The highest share that a member can be left with after a preemption."""
        if cohort not in self._final_shares:
            self._final_shares[cohort] = max(map(attrgetter("final_share"), self._members[cohort]), default=0.0)
        return self._final_shares[cohort]

    def update(self, at_most: int = sys.maxsize) -> None:
        """Not to be called during a search, whose trials are in the accounts."""
        if not self.changed:
            return
        queues = [self.changed.popitem()[0] for _ in range(min(len(self.changed), at_most))]
        fair = bool(queues[0].config.fair_sharing)
        for queue in queues:
            self._file(queue, _of_queue(queue, fair))
        for cohort in sorted({cohort for queue in queues for cohort in queue.path()[1:-1]}, key=attrgetter("height")):
            self._file(cohort, _of_cohort(cohort, self._members[cohort], fair))

    def _file(self, node: Node, borrower: Borrower | None) -> None:
        if node.parent is None:
            return
        members = self._members[node.parent]
        self._final_shares.pop(node.parent, None)
        if former := self._known.pop(node, None):
            del members[bisect_left(members, former)]
        if borrower:
            self._known[node] = borrower
            insort(members, borrower)


def share_without(node: Node, usage: Mapping[Slot, int]) -> float:
    return node.share_of([(slot, account.used - usage.get(slot, 0)) for slot, account in node.accounts.items()])


def _of_queue(queue: Queue, fair: bool) -> Borrower | None:
    if not queue.borrows(queue.accounts):
        return None
    # With nothing seated, it borrows only by a hold. It has no victim to offer, but its share counts.
    cheapest = min([(entry.loss, entry.worth) for entry in queue.seated], default=(0, (0, 0.0, "")))
    if not fair:
        return Borrower(0, False, *cheapest, queue.name, queue, {}, 0)
    least = {
        slot: min([entry.usage.get(account, 0) for entry in queue.seated], default=0)
        for slot, account in queue.accounts.items()
        if account.used
    }
    return Borrower(-queue.share, True, *cheapest, queue.name, queue, least, share_without(queue, least))


def _of_cohort(cohort: Node, members: Sequence[Borrower], fair: bool) -> Borrower | None:
    if not members or not cohort.borrows(cohort.accounts):
        return None
    if not fair:
        return members[0]._replace(name=cohort.name, node=cohort)
    # What a member keeps to itself may be all that the entry gives up, and then the cohort sees nothing of it.
    least = {
        slot: min([0 if each.node.account(slot).kept else each.least.get(slot, 0) for each in members])
        for slot, account in cohort.accounts.items()
        if account.used
    }
    cheapest = min((each.loss, each.worth) for each in members)
    return Borrower(-cohort.share, False, *cheapest, cohort.name, cohort, least, share_without(cohort, least))
