"""The waiters of a queue, indexed by shape and by what they lack."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum, auto
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from trimtab.queue.scheduler.history import Consumption
from trimtab.queue.scheduler.menus import Menu
from trimtab.queue.scheduler.quota import Outlook
from trimtab.queue.scheduler.ranking import Order, Ranking

if TYPE_CHECKING:
    from trimtab.queue.scheduler.entries import Entry


class Way(IntEnum):
    """Of making room."""

    AT_HOME = auto()
    """With what is free, and victims in the same queue."""
    OWED = auto()
    """By taking back nominal quota."""
    BORROWING = auto()
    """By preempting other borrowers."""


class Lack(NamedTuple):
    account: Outlook
    way: Way
    amount: int


Reach = Callable[[tuple[Outlook, int, Way]], float]
"""The most of an account that a Workload of some priority could get. It never falls as the priority rises."""

_by_order = attrgetter("order")


class Lane:
    """Waiters that differ only in age. Whatever stops the first stops them all, so only the first is ever tried."""

    __slots__ = ("filed", "key", "line", "members", "menu", "order", "skipped", "told")
    order: Order

    def __init__(self, line: Line, key: Hashable, menu: Menu) -> None:
        self.line, self.key, self.menu = line, key, menu
        self.members: list[Entry] = []
        self.filed: list[Ranking[Lane]] = []
        self.skipped = False
        """When last tried, its head had victims, but another queue had a better claim to the same quota."""
        self.told = ""
        """The message that its members were last given."""

    @property
    def head(self) -> Entry:
        return self.members[0]

    def join(self, entry: Entry) -> None:
        insort(self.members, entry, key=_by_order)
        if self.members[0] is entry:
            self.wake()

    def leave(self, entry: Entry) -> None:
        place = 0 if self.members[0] is entry else bisect_left(self.members, entry.order, key=_by_order)
        del self.members[place]
        if not self.members:
            self._unfile()
            del self.line.lanes[self.key]
        elif place == 0:
            self.wake()

    def wake(self) -> None:
        self.skipped = False
        self._unfile()
        self._file(self.line.awake, 0)

    def park(self, lacks: Iterable[Lack]) -> None:
        """Until one of these amounts is within reach."""
        self._unfile()
        for account, way, amount in lacks:
            self._file(self.line.parked.setdefault((account, way), Ranking()), amount)

    def stall(self) -> None:
        """Until anything is freed: there seemed to be room, yet the Workload could not have it."""
        self._unfile()
        self._file(self.line.stalled, 0)

    def _file(self, ranking: Ranking[Lane], need: int) -> None:
        self.order = self.members[0].order
        ranking.add(self.order, need, self)
        self.filed.append(ranking)

    def _unfile(self) -> None:
        while self.filed:
            self.filed.pop().remove(self.order)


class Line:
    """Lanes whose order is fixed: all of a queue's, or under admission fair sharing those of one LocalQueue."""

    def __init__(self, consumption: Consumption | None) -> None:
        self.consumption = consumption
        self.lanes: dict[Hashable, Lane] = {}
        self.awake: Ranking[Lane] = Ranking()
        self.stalled: Ranking[Lane] = Ranking()
        self.parked: dict[tuple[Outlook, Way], Ranking[Lane]] = {}

    @property
    def score(self) -> float:
        """The lower goes first."""
        return self.consumption.score if self.consumption else 0

    def first(self, reach: Reach, stalled_too: bool = False) -> Lane | None:
        """The first lane that is awake, or that lacks no more than is within its reach."""
        best = found[1] if (found := self.awake.first(0)) else None
        if stalled_too and (found := self.stalled.first(0)) and (best is None or found[1].order < best.order):
            best = found[1]
        for (account, way), parked in self.parked.items():
            limit = math.inf
            # Lanes further down have no higher priority, so each miss can only lower the limit for the rest.
            while (found := parked.first(limit)) and (best is None or found[1].order < best.order):
                need, lane = found
                limit = reach((account, -lane.order[0], way))
                if need <= limit:
                    best = lane
                    break
        return best
