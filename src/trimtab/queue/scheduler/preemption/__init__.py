"""Choosing victims."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import NamedTuple

from trimtab.queue.scheduler.entries import Entry, Victim
from trimtab.queue.scheduler.preemption.classical import take_by_priority
from trimtab.queue.scheduler.preemption.fair import take_by_share
from trimtab.queue.scheduler.preemption.search import Search
from trimtab.queue.scheduler.quota import Outlook, Usage
from trimtab.queue.topology import Demand, Placement

_ATTEMPTS = 4


class Room(NamedTuple):
    victims: tuple[Victim, ...]
    borrowing: int
    """How far up the tree the preemptor borrows once they have gone."""
    placement: Placement | None


def find_victims(entry: Entry, usage: Usage, short: Set[Outlook], demands: Sequence[Demand] = ()) -> Room | None:
    """Who has to go for `usage` to fit, and for `demands` to find nodes. Leaves the accounts as they were.

    The victims are none at all if those of other preemptors will leave enough.
    """
    take = take_by_share if entry.queue.config.fair_sharing else take_by_priority
    immune: set[Entry] = set()
    for _ in range(_ATTEMPTS):
        with Search(entry, usage, short, immune, demands) as search:
            if not search.fits() and not take(search):
                return None
            search.spare()
            if (
                entry.queue.tree.truces.forbids(entry, (victim for victim, _ in search.victims))
                and search.borrows_more()
            ):
                return None
            avengers = search.avengers()
            if not avengers:
                return Room(tuple(search.victims), search.borrowing(), search.placement())
        immune.update(avengers)
    return None
