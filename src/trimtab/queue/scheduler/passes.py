"""Which tree is looked at when, and what follows once its pass is over."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.queue.scheduler.books import Books
from trimtab.queue.scheduler.entries import Entry, Stage
from trimtab.queue.scheduler.queues import Tree
from trimtab.queue.scheduler.rounds import Round, Steps
from trimtab.queue.scheduler.tickets import Ticket

DRAIN_SECONDS = 1
"""How long quota that a drain releases piece by piece is gathered, so that waiters choose from all of it."""


class Preempt(NamedTuple):
    entry: Entry
    ticket: Ticket
    preemptor: Ticket
    reason: str


class Passes:
    def __init__(self, books: Books, grace: float) -> None:
        self._books, self._grace = books, grace
        self.preemptions: list[Preempt] = []
        self._evictions_due: dict[Tree, float] = {}
        self._draining: dict[Tree, float | None] = {}
        self._playing: tuple[Tree, Steps] | None = None

    @property
    def next_due(self) -> float:
        if self._playing or self._books.unsettled:
            return -math.inf
        return min(
            [*self._evictions_due.values(), *(due or -math.inf for due in self._draining.values())], default=math.inf
        )

    def released(self, entry: Entry) -> None:
        """Its quota is about to be free."""
        tree = entry.queue.tree
        if self._grace and _is_part_of_drain(entry):
            self._draining.setdefault(tree)
        else:
            self._draining.pop(tree, None)
            self._books.stir(tree)

    def forget(self, tree: Tree) -> None:
        self._books.unsettled.pop(tree, None)
        self._evictions_due.pop(tree, None)
        self._draining.pop(tree, None)
        if self._playing and self._playing[0] is tree:
            self._playing = None

    def advance(self, now: float) -> bool:
        """Plays a round, or a part of a long one. Trees take turns by whole rounds. False if none is unsettled."""
        unsettled = self._books.unsettled
        if not self._playing:
            self._wake_due(now)
            if not unsettled:
                return False
            tree = next(iter(unsettled))
            del unsettled[tree]
            self._playing = tree, self._play(tree, now)
        if next(self._playing[1], True):
            self._playing = None
        return True

    def _wake_due(self, now: float) -> None:
        for tree in [tree for tree, due in self._evictions_due.items() if due <= now]:
            del self._evictions_due[tree]
            self._books.unsettled[tree] = None
        for tree, due in list(self._draining.items()):
            if due is None:
                self._draining[tree] = now + DRAIN_SECONDS
            elif due <= now:
                del self._draining[tree]
                self._books.stir(tree)

    def _play(self, tree: Tree, now: float) -> Steps:
        round, unsettled = Round(self._books, tree, now, self._grace), self._books.unsettled
        begins, tree.in_pass = not tree.in_pass, True
        if begins and tree.stirred:
            tree.stirred = False
            tree.truces.expire(now)
            yield from round.reopen()
        yield from round.play()
        ends = not tree.contenders
        if ends and tree.stirred:
            # What was freed during the pass may make victims needless.
            yield from round.renew_claims()
        tree.in_pass = not ends
        if tree.in_pass or tree.stirred:
            unsettled[tree] = None
        else:
            unsettled.pop(tree, None)
        if ends:
            self.preemptions += self._evictions(tree, now)

    def _evictions(self, tree: Tree, now: float) -> Iterator[Preempt]:
        for claim in tree.claims.values():
            assert claim.entry.plan is not None
            for victim, reason in claim.entry.plan.victims or ():
                if victim.stage is not Stage.HOLDING or victim.evicted:
                    continue
                if now < claim.evict_at:
                    self._evictions_due[tree] = min(claim.evict_at, self._evictions_due.get(tree, math.inf))
                    break
                victim.preempted = True
                yield Preempt(victim, victim.ticket, claim.entry.ticket, reason)


def _is_part_of_drain(entry: Entry) -> bool:
    """Whether others of its queue are about to follow it, with no preemptor waiting for them."""
    queue = entry.queue
    return entry.evicted and not queue.tree.claims and any(each.evicted for each in queue.seated if each is not entry)
