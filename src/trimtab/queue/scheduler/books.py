"""Moves entries from stage to stage, keeping lanes, accounts and the list of trees to look at in step."""

from __future__ import annotations

import math
from bisect import insort
from collections import OrderedDict
from operator import attrgetter

from trimtab.kube.resource import Key
from trimtab.queue.scheduler.entries import Entry, Plan, Stage
from trimtab.queue.scheduler.queues import Claim, Queue, Tree
from trimtab.queue.topology import Placement

_RETURNS_AT_ONCE = 200


class Books:
    def __init__(self) -> None:
        self.unsettled: dict[Tree, None] = {}
        self.planning: dict[Queue, None] = {}
        """The queues that have planned entries, in the order in which they get to write."""
        self.unexplained = OrderedDict[Key, None]()
        """Workloads whose reason for waiting may have changed."""
        self.placing: dict[Queue, None] = {}
        """The queues that have a flavor with a topology."""
        self.returning: dict[Entry, None] = {}
        """Waiters that have yet to be lined up under the new rules of their queue."""

    def stir(self, tree: Tree) -> None:
        tree.stirred = True
        self.unsettled[tree] = None

    def stir_for_nodes(self) -> None:
        """Trees share no quota, but they may well share nodes. The one with the foremost waiter looks first."""
        waiters = [queue.tree.claims[queue].entry for queue in self.placing if queue in queue.tree.claims]
        waiters += [lane.head for queue in self.placing if (lane := queue.first(_anything, stalled_too=True))]
        for tree in dict.fromkeys(entry.queue.tree for entry in sorted(waiters, key=attrgetter("order"))):
            self.unsettled.pop(tree, None)
            self.stir(tree)

    def contend(self, queue: Queue) -> None:
        tree = queue.tree
        tree.contenders[queue] = self.unsettled[tree] = None
        if tree.paused:
            tree.heads.pop(queue, None)

    def doubt(self, entry: Entry) -> None:
        self.unexplained[entry.ticket.key] = None

    def wait(self, entry: Entry) -> None:
        self.doubt(entry)
        queue = entry.queue
        if not entry.ticket.barred and not queue.rules.inactive and queue.enqueue(entry).head is entry:
            self.contend(queue)

    def line_up_returning(self) -> None:
        """Only some of them, so that this is short."""
        entries = [self.returning.popitem()[0] for _ in range(min(len(self.returning), _RETURNS_AT_ONCE))]
        for entry in entries:
            entry.queue.dequeue(entry)
        for entry in reversed(entries):
            self.wait(entry)

    def hold(self, entry: Entry) -> None:
        entry.stage = Stage.HOLDING
        entry.queue.seat(entry)
        entry.charge_actual(1)

    def plan(self, entry: Entry, plan: Plan, now: float) -> None:
        queue = entry.queue
        self._seat(entry, plan, Stage.PLANNED, now)
        entry.charge_actual(1)
        if queue.by_usage:
            queue.planned.append(entry)
        else:
            insort(queue.planned, entry, key=attrgetter("order"))
        self.planning[queue] = queue.tree.planning[queue] = None

    def claim(self, entry: Entry, plan: Plan, now: float, evict_at: float) -> None:
        victims = [victim for victim, _ in plan.victims or ()]
        for victim in victims:
            victim.queue.unseat(victim)
            victim.claimed_by = entry
        self._seat(entry, plan, Stage.CLAIMING, now)
        entry.queue.tree.claims[entry.queue] = Claim(entry, evict_at, victims)
        self.doubt(entry)

    def send(self, entry: Entry, now: float) -> None:
        self._unplan(entry)
        self._anticipate(entry, -1)
        if entry.consumption and entry.queue.by_usage:
            usage = ((account.slot, amount) for account, amount in entry.usage.items())
            entry.consumption.reserve(entry.ticket.key, usage)
        entry.stage, entry.since = Stage.SENT, now
        entry.queue.reorder()

    def lift(self, entry: Entry) -> None:
        """Takes it out of wherever it is. Whoever calls this for an entry with quota must have the tree looked at."""
        queue, stage = entry.queue, entry.stage
        if stage is Stage.ASIDE or stage is Stage.WAITING:
            return queue.dequeue(entry)
        if entry.claimed_by:
            claimant = entry.claimed_by
            claimant.queue.tree.claims[claimant.queue].victims.remove(entry)
        else:
            queue.unseat(entry)
        if entry.tentative:
            self._anticipate(entry, -1)
        if stage is Stage.CLAIMING:
            for victim in queue.tree.claims.pop(queue).victims:
                victim.claimed_by = None
                victim.queue.seat(victim)
        else:
            entry.charge_actual(-1)
        if stage is Stage.PLANNED:
            self._unplan(entry)
        entry.stage, entry.plan, entry.claimed_by, entry.usage = Stage.ASIDE, None, None, {}
        entry.placement = None
        return None

    def move(self, entry: Entry, placement: Placement | None) -> None:
        """Changes the nodes of an entry that holds quota."""
        datacenter = entry.queue.datacenter
        for each, sign in ((entry.placement, -1), (placement, 1)):
            if each:
                datacenter.charge_actual(each, sign)
                if not entry.claimed_by:
                    datacenter.charge(each, sign)
        entry.placement = placement
        self.stir_for_nodes()

    def withdraw(self, entry: Entry) -> None:
        """Takes back a decision that nobody has been told of."""
        placed = entry.placement
        self.lift(entry)
        self.wait(entry)
        if placed:
            self.stir_for_nodes()

    def withdraw_all(self, tree: Tree) -> None:
        for claim in list(tree.claims.values()):
            self.withdraw(claim.entry)
        self.withdraw_planned(tree)

    def withdraw_planned(self, tree: Tree, below: float = float("inf")) -> None:
        for queue in list(tree.planning):
            for entry in [entry for entry in reversed(queue.planned) if entry.priority < below]:
                self.withdraw(entry)
                self.stir(tree)

    def _seat(self, entry: Entry, plan: Plan, stage: Stage, now: float) -> None:
        entry.queue.dequeue(entry)
        entry.stage, entry.plan, entry.usage, entry.since = stage, plan, plan.usage, now
        entry.placement = plan.placement
        entry.queue.seat(entry)
        self._anticipate(entry, 1)

    def _anticipate(self, entry: Entry, sign: int) -> None:
        if entry.consumption and entry.queue.by_usage:
            entry.consumption.plan(((account.slot, amount) for account, amount in entry.usage.items()), sign)

    def _unplan(self, entry: Entry) -> None:
        queue = entry.queue
        if queue.planned[-1] is entry:
            queue.planned.pop()
        else:
            queue.planned.remove(entry)
        if not queue.planned:
            del self.planning[queue], queue.tree.planning[queue]


def _anything(*_: object) -> float:
    return math.inf
