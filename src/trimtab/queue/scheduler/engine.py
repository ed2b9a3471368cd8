"""The scheduler: told what there is, it says what to write. It has no I/O and no clock of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from trimtab.kube.resource import Key
from trimtab.queue.api import Admission, LocalQueue
from trimtab.queue.api.queues import CohortSpec
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler.books import Books
from trimtab.queue.scheduler.entries import Entry, Stage
from trimtab.queue.scheduler.explain import explain
from trimtab.queue.scheduler.forest import Forest
from trimtab.queue.scheduler.history import Consumption
from trimtab.queue.scheduler.queues import Queue, Tree
from trimtab.queue.scheduler.quota import Node
from trimtab.queue.scheduler.reasons import NextOncePodsReady, PodsNotReady, Reason
from trimtab.queue.scheduler.rounds import Round
from trimtab.queue.scheduler.rules import MISSING, Rules
from trimtab.queue.scheduler.tally import Tally
from trimtab.queue.scheduler.tickets import Ticket
from trimtab.queue.topology import Datacenter, Placement

GRACE_SECONDS = 2
"""A Workload is not evicted this soon after its reservation. Its preemptor waits, and often need not evict at all."""
DRAIN_SECONDS = 1
"""How long quota that a drain releases piece by piece is gathered, so that waiters choose from all of it."""


class Reserve(NamedTuple):
    """Its quota stays taken until the Workload is seen to hold it, is gone, or this is concluded."""

    entry: Entry
    ticket: Ticket
    admission: Admission


class Preempt(NamedTuple):
    entry: Entry
    ticket: Ticket
    preemptor: Ticket
    reason: str


class Scheduler:
    def __init__(self, config: Configuration, grace: float = GRACE_SECONDS) -> None:
        self.config, self._grace = config, grace
        self._one_at_a_time = bool(config.pods_ready and config.pods_ready.block_admission)
        self.datacenter = Datacenter(fill_gaps=config.enabled("TASProfileMixed"))
        """Whoever adds room to it calls `nodes_grew`."""
        self._forest, self._books = Forest(config, self.datacenter), Books()
        self._entries: dict[Key, Entry] = {}
        self._preemptions: list[Preempt] = []
        self._evictions_due: dict[Tree, float] = {}
        self._draining: dict[Tree, float | None] = {}
        self._unready: set[Entry] = set()
        self._next_up: Entry | None = None
        self.tally = Tally()
        self.consumption: dict[Key, Consumption] = {}
        self.regrown: set[Node] = set()
        """Queues and cohorts whose rules or surroundings have changed, for the reader to clear."""
        self.unexplained = self._books.unexplained
        """Workloads whose reason may have changed, for the reader to remove."""

    # What there is

    def set_queue(self, name: str, rules: Rules | None) -> None:
        queue, books = self._forest.queue(name), self._books
        books.withdraw_all(queue.tree)
        waiting = [entry for entry in queue.members if entry.stage in (Stage.ASIDE, Stage.WAITING)]
        for entry in reversed(waiting):
            queue.dequeue(entry)
        queue.follow(rules or MISSING)
        books.placing.pop(queue, None)
        if queue.rules.terrain.levels:
            books.placing[queue] = None
        self._forest.attach(queue, queue.rules.spec.cohort_name)
        for entry in waiting:
            books.wait(entry)

    def set_cohort(self, name: str, spec: CohortSpec | None) -> None:
        self._forest.set_cohort(name, spec)

    def set_local_queue(self, key: Key, queue: LocalQueue | None) -> None:
        """Only admission fair sharing needs to know. Where a Workload goes is on its ticket."""
        if queue is None:
            self.consumption.pop(key, None)
        elif settings := self.config.admission_fair_sharing:
            self.consumption.setdefault(key, Consumption(settings)).follow(queue)

    def nodes_grew(self) -> None:
        """The opposite needs no call: a plan that has lost its nodes is found out when it is about to be written."""
        self._books.stir_for_nodes()

    def sample(self, queue_name: str, local_queue: Key, now: float) -> None:
        """Adds a LocalQueue's present usage to its average."""
        if consumption := self.consumption.get(local_queue):
            consumption.sample(self.tally.of(queue_name, local_queue).in_use.items(), now)
        if queue := self._forest.queues.get(queue_name):
            queue.reorder()
            self._books.contend(queue)

    def put(self, ticket: Ticket) -> None:
        entry = self._entries.get(ticket.key)
        if entry is None:
            return self._add(ticket)
        before = entry.ticket
        if before == ticket:
            return None
        if before.uid == ticket.uid and self._carries_over(entry, ticket):
            self.tally.count(before, -1)
            self.tally.count(ticket, 1)
            entry.ticket = ticket
            return self._confirm(entry)
        self._drop(entry, expected=entry.evicted)
        return self._add(ticket, expected=entry.evicted)

    def remove(self, key: Key) -> None:
        if entry := self._entries.get(key):
            self._drop(entry)

    def _carries_over(self, entry: Entry, ticket: Ticket) -> bool:
        """Whether the accounts stay as they are."""
        if ticket.grant is None:
            return entry.stage is Stage.SENT
        return (
            entry.stage in (Stage.SENT, Stage.HOLDING)
            and (ticket.queue, ticket.priority) == (entry.queue.name, entry.priority)
            and ticket.grant.usage == {account.slot: amount for account, amount in entry.usage.items()}
            and ticket.grant.placement == (_placement(entry.ticket) if entry.ticket.grant else entry.placement)
        )

    def _confirm(self, entry: Entry) -> None:
        if grant := entry.ticket.grant:
            if entry.stage is Stage.SENT:
                entry.stage, entry.plan = Stage.HOLDING, None
                if entry.claimed_by:
                    self._books.unsettled[entry.queue.tree] = None
            entry.queue.reorder()
            (self._unready.discard if grant.pods_ready else self._unready.add)(entry)

    def _add(self, ticket: Ticket, expected: bool = False) -> None:
        queue, books, grant = self._forest.queue(ticket.queue), self._books, ticket.grant
        entry = self._entries[ticket.key] = Entry(ticket, queue, self.consumption.get(ticket.local_queue))
        queue.members[entry] = None
        self.tally.count(ticket, 1)
        if not expected:
            self._note_change(queue)
        if grant:
            entry.usage = {queue.account(slot): amount for slot, amount in grant.usage.items()}
            entry.since, entry.placement = grant.since, grant.placement
            books.hold(entry)
            if not grant.pods_ready:
                self._unready.add(entry)
            if any(account.available() < 0 or account.actual.available() < 0 for account in entry.usage):
                books.withdraw_planned(queue.tree)
                books.stir(queue.tree)
            return
        books.wait(entry)
        lane = entry.lane
        if queue.tree.planning and lane and lane.head is entry and not lane.menu.fits(queue.free):
            books.withdraw_planned(queue.tree, below=entry.priority)

    def _drop(self, entry: Entry, expected: bool = False) -> None:
        queue, key = entry.queue, entry.ticket.key
        if entry.stage is Stage.WAITING:
            if entry.lane and entry.lane.head is entry:
                self._books.contend(queue)
                if queue.backfills:
                    self._books.stir(queue.tree)
        elif entry.stage is not Stage.ASIDE:
            if self._grace and _is_part_of_drain(entry):
                self._draining.setdefault(queue.tree)
            else:
                self._draining.pop(queue.tree, None)
                self._books.stir(queue.tree)
            if entry.placement:
                self._books.stir_for_nodes()
        if not expected:
            self._note_change(queue)
        self._books.lift(entry)
        self.tally.count(entry.ticket, -1)
        self._unready.discard(entry)
        self.unexplained.pop(key, None)
        del self._entries[key], queue.members[entry]

    def _note_change(self, queue: Queue) -> None:
        if queue.tree.truces.note_change(queue):
            self._books.stir(queue.tree)

    # Deciding

    def advance(self, now: float) -> bool:
        """Plays one round, which is short. False if there was nothing left to decide."""
        unsettled = self._books.unsettled
        self._refresh()
        for tree in [tree for tree, due in self._evictions_due.items() if due <= now]:
            del self._evictions_due[tree]
            unsettled[tree] = None
        self._end_drains(now)
        if not unsettled:
            return False
        tree = next(iter(unsettled))
        del unsettled[tree]
        round = Round(self._books, tree, now, self._grace)
        if tree.stirred and not tree.in_pass:
            tree.stirred = False
            tree.truces.expire(now)
            round.reopen()
        round.play()
        tree.in_pass = bool(tree.contenders)
        if tree.in_pass or tree.stirred:
            unsettled[tree] = None
        else:
            unsettled.pop(tree, None)
        if not tree.in_pass:
            if tree.stirred:
                # What was freed during the pass may make victims needless.
                round.renew_claims()
            self._evict(tree, now)
        return True

    def _end_drains(self, now: float) -> None:
        for tree, due in list(self._draining.items()):
            if due is None:
                self._draining[tree] = now + DRAIN_SECONDS
            elif due <= now:
                del self._draining[tree]
                self._books.stir(tree)

    def settle(self, now: float) -> None:
        while self.advance(now):
            pass

    def reconsider(self, tree: Tree) -> None:
        """Drops the plans that nobody has taken, so that they are made afresh from all that is known now."""
        self._books.withdraw_all(tree)
        tree.truces.pardon()
        self._books.stir(tree)

    @property
    def next_due(self) -> float:
        """When `advance` has work, if nothing changes before."""
        timers = [*self._evictions_due.values(), *(due or -math.inf for due in self._draining.values())]
        return -math.inf if self._books.unsettled else min(timers, default=math.inf)

    def _refresh(self) -> None:
        if not self._forest.stale:
            return
        trees, books = self._forest.changed_trees(), self._books
        for former in {queue.tree: None for tree in trees for queue in tree.queues}:
            books.withdraw_all(former)
            books.unsettled.pop(former, None)
            self._evictions_due.pop(former, None)
            self._draining.pop(former, None)
        for tree in trees:
            books.stir(tree)
            self.regrown.update(tree.root.descendants())
            for queue in tree.queues:
                queue.tree = tree
                for lane in queue.lanes():
                    books.doubt(lane.head)
        for tree in trees:
            if isinstance(tree.root, Queue) and tree.root.rules is MISSING and not tree.root.members:
                del self._forest.queues[tree.root.name]

    def _evict(self, tree: Tree, now: float) -> None:
        for claim in tree.claims.values():
            assert claim.entry.plan is not None
            for victim, reason in claim.entry.plan.victims or ():
                if victim.stage is not Stage.HOLDING or victim.evicted:
                    continue
                if now < claim.evict_at:
                    self._evictions_due[tree] = min(claim.evict_at, self._evictions_due.get(tree, math.inf))
                    break
                victim.preempted = True
                self._preemptions.append(Preempt(victim, victim.ticket, claim.entry.ticket, reason))

    # What to write

    def take_preemptions(self) -> list[Preempt]:
        taken, self._preemptions = self._preemptions, []
        return taken

    def take_reservations(self, now: float, limit: float = math.inf) -> list[Reserve]:
        """Queues take turns. What is not taken stays open to revision."""
        self._refresh()
        taken: list[Reserve] = []
        while len(taken) < limit and (entry := self._next_to_send()):
            plan, queue = entry.plan, entry.queue
            assert plan is not None
            if plan.placement and not self.datacenter.bears(plan.placement):
                self._books.withdraw(entry)
                continue
            self._books.planning[queue] = self._books.planning.pop(queue)
            self._books.send(entry, now)
            self._unready.add(entry)
            self.unexplained.pop(entry.ticket.key, None)
            taken.append(Reserve(entry, entry.ticket, plan.menu.admission(plan.chosen, plan.placement)))
        return taken

    def _next_to_send(self) -> Entry | None:
        heads = (queue.planned[0] for queue in self._books.planning if not (queue.tree.in_pass and queue.tree.preempts))
        if not self._one_at_a_time:
            return next(heads, None)
        if not self._next_up or self._next_up.stage is not Stage.PLANNED:
            self._next_up = min(heads, key=lambda entry: entry.order, default=None)
            if self._next_up:
                self._books.doubt(self._next_up)
        return None if self._unready else self._next_up

    def stands(self, decision: Reserve | Preempt) -> bool:
        """Whether it is still right to write this, given all that has been seen since."""
        entry, ticket = decision.entry, decision.entry.ticket
        if isinstance(decision, Preempt):
            claimant = entry.claimed_by
            return claimant is not None and claimant.ticket.uid == decision.preemptor.uid
        then = decision.ticket
        return (
            entry.stage is Stage.SENT
            and not (ticket.barred or entry.queue.rules.inactive)
            and (ticket.queue, ticket.shape) == (then.queue, then.shape)
        )

    def conclude(self, decision: Reserve | Preempt) -> None:
        """The write has either been seen, or is certain never to take effect. In that case this takes it back."""
        entry = decision.entry
        if isinstance(decision, Preempt):
            entry.preempted = False
            if entry.stage is Stage.HOLDING and not entry.evicted:
                entry.queue.reorder()
                self._books.stir(entry.queue.tree)
        elif entry.stage is Stage.SENT:
            self._drop(entry)
            self._add(entry.ticket)

    @contextmanager
    def relocating(self, key: Key, placement: Placement) -> Iterator[None]:
        """Counts other nodes for a Workload that holds quota, while they are being written to its status."""
        self._move(key, placement)
        try:
            yield
        finally:
            self._move(key, None)

    def _move(self, key: Key, placement: Placement | None) -> None:
        """Without a placement, back to that of its ticket."""
        entry = self._entries.get(key)
        if entry and entry.stage is Stage.HOLDING:
            self._books.move(entry, placement or _placement(entry.ticket))

    # Questions

    def placement(self, key: Key) -> Placement:
        entry = self._entries.get(key)
        return (entry and entry.placement) or Placement()

    def entry(self, key: Key) -> Entry | None:
        self._refresh()
        return self._entries.get(key)

    def ticket(self, key: Key) -> Ticket | None:
        entry = self._entries.get(key)
        return entry.ticket if entry else None

    def tickets(self, queue_name: str) -> Iterator[Ticket]:
        queue = self._forest.queues.get(queue_name)
        return (entry.ticket for entry in (queue.members if queue else ()))

    def has_quota_out(self, queue_name: str) -> bool:
        """Whether any Workload holds quota there, or is about to."""
        queue = self._forest.queues.get(queue_name)
        return bool(queue and (queue.seated or self.tally.of(queue_name).reserving))

    def preemption_skips(self, queue_name: str) -> int:
        queue = self._forest.queues.get(queue_name)
        return sum(lane.skipped for lane in queue.lanes()) if queue else 0

    @property
    def forest(self) -> Forest:
        self._refresh()
        return self._forest

    def doubt(self, key: Key) -> None:
        """Puts a Workload back among the `unexplained`, last in line."""
        self.unexplained.setdefault(key)
        self.unexplained.move_to_end(key, last=False)

    def reason(self, key: Key) -> Reason | None:
        """Why it waits. None if it does not, or is about to be admitted."""
        self._refresh()
        entry = self._entries.get(key)
        if entry is None or entry.stage in (Stage.SENT, Stage.HOLDING):
            return None
        if entry.stage is Stage.PLANNED:
            if not (self._one_at_a_time and self._unready):
                return None
            return NextOncePodsReady() if entry is self._next_up else PodsNotReady()
        reason, lane = explain(entry), entry.lane
        # The head of a strict queue has a reason of its own. Any other is shared by the whole lane.
        if reason and lane and not (entry.queue.strict and entry is lane.head) and reason.message != lane.told:
            if lane.told:
                self.unexplained |= dict.fromkeys(each.ticket.key for each in lane.members if each is not entry)
            lane.told = reason.message
        return reason


def _is_part_of_drain(entry: Entry) -> bool:
    """Whether others of its queue are about to follow it, with no preemptor waiting for them."""
    queue = entry.queue
    return entry.evicted and not queue.tree.claims and any(each.evicted for each in queue.seated if each is not entry)


def _placement(ticket: Ticket) -> Placement | None:
    return ticket.grant.placement if ticket.grant else None
