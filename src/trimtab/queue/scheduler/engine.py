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
from trimtab.queue.scheduler.passes import Passes, Preempt
from trimtab.queue.scheduler.queues import Queue, Tree
from trimtab.queue.scheduler.quota import Node
from trimtab.queue.scheduler.reasons import NextOncePodsReady, PodsNotReady, Reason
from trimtab.queue.scheduler.rules import MISSING, Rules
from trimtab.queue.scheduler.tally import Tally
from trimtab.queue.scheduler.tickets import Ticket
from trimtab.queue.topology import Datacenter, Placement

GRACE_SECONDS = 2
"""A Workload is not evicted this soon after its reservation. Its preemptor waits, and often need not evict at all."""
_WITHOUT_QUOTA = Stage.ASIDE, Stage.WAITING


class Reserve(NamedTuple):
    """Its quota stays taken until the Workload is seen to hold it, is gone, or this is concluded."""

    entry: Entry
    ticket: Ticket
    admission: Admission


class Scheduler:
    def __init__(self, config: Configuration, grace: float = GRACE_SECONDS) -> None:
        self.config = config
        self._one_at_a_time = bool(config.pods_ready and config.pods_ready.block_admission)
        self.datacenter = Datacenter(fill_gaps=config.enabled("TASProfileMixed"))
        """Whoever adds room to it calls `nodes_grew`."""
        self._forest, self._books = Forest(config, self.datacenter), Books()
        self._entries: dict[Key, Entry] = {}
        self._passes = Passes(self._books, grace)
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
        if rules is not queue.rules:
            books.returning |= {entry: None for entry in queue.members if entry.stage in _WITHOUT_QUOTA}
            queue.follow(rules or MISSING)
        books.placing.pop(queue, None)
        if queue.rules.terrain.levels:
            books.placing[queue] = None
        self._forest.attach(queue, queue.rules.spec.cohort_name)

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
        """Adds a LocalQueue's present usage to its average, which names the resources that it does not use too."""
        queue = self._forest.queues.get(queue_name)
        if consumption := self.consumption.get(local_queue):
            usage = dict.fromkeys(queue.quotas if queue else (), 0) | self.tally.of(queue_name, local_queue).in_use
            consumption.sample(usage.items(), now)
        if queue:
            queue.reorder()
            self._books.contend(queue)

    def put(self, ticket: Ticket) -> None:
        entry = self._entries.get(ticket.key)
        if entry is None:
            return self._add(ticket)
        before = entry.ticket
        if before == ticket:
            return None
        if (before.uid, before.local_queue) != (ticket.uid, ticket.local_queue):
            _waive_fee(entry)
        elif entry.consumption and ticket.grant and ticket.grant.admitted:
            entry.consumption.confirm(ticket.key)
        if before.uid == ticket.uid and self._carries_over(entry, ticket):
            self.tally.count(before, -1)
            self.tally.count(ticket, 1)
            entry.ticket = ticket
            return self._confirm(entry)
        self._drop(entry, expected=entry.evicted)
        return self._add(ticket, expected=entry.evicted)

    def remove(self, key: Key) -> None:
        if entry := self._entries.get(key):
            _waive_fee(entry)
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
            self._passes.released(entry)
            if entry.placement:
                self._books.stir_for_nodes()
        if not expected:
            self._note_change(queue)
        self._books.lift(entry)
        self.tally.count(entry.ticket, -1)
        self._unready.discard(entry)
        self._books.returning.pop(entry, None)
        self.unexplained.pop(key, None)
        del self._entries[key], queue.members[entry]

    def _note_change(self, queue: Queue) -> None:
        if queue.tree.truces.note_change(queue):
            self._books.stir(queue.tree)

    # Deciding

    @property
    def behind(self) -> bool:
        """Whether there are waiters that have yet to be lined up under the new rules of their queue."""
        return bool(self._books.returning)

    def catch_up(self) -> None:
        self._books.line_up_returning()

    def advance(self, now: float) -> bool:
        """Does a short piece of work, however large the cluster. False if there was nothing left to decide."""
        if self.behind:
            self.catch_up()
            return True
        self._refresh()
        return self._passes.advance(now)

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
        return -math.inf if self.behind else self._passes.next_due

    def _refresh(self) -> None:
        if not self._forest.stale:
            return
        trees, books = self._forest.changed_trees(), self._books
        for former in {queue.tree: None for tree in trees for queue in tree.queues}:
            books.withdraw_all(former)
            self._passes.forget(former)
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

    # What to write

    def take_preemptions(self) -> list[Preempt]:
        taken, self._passes.preemptions = self._passes.preemptions, []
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
        return None if self._awaits_pods() else self._next_up

    def _awaits_pods(self) -> bool:
        """A Workload that has outlived its ClusterQueue holds up nobody."""
        return any(entry.queue.rules is not MISSING for entry in self._unready)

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
            _waive_fee(entry)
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
            if not (self._one_at_a_time and self._awaits_pods()):
                return None
            return NextOncePodsReady() if entry is self._next_up else PodsNotReady()
        reason, lane = explain(entry), entry.lane
        # The head of a strict queue has a reason of its own. Any other is shared by the whole lane.
        if reason and lane and not (entry.queue.strict and entry is lane.head) and reason.message != lane.told:
            if lane.told:
                self.unexplained |= dict.fromkeys(each.ticket.key for each in lane.members if each is not entry)
            lane.told = reason.message
        return reason


def _waive_fee(entry: Entry) -> None:
    """Its LocalQueue does not pay for a reservation that will never lead to an admission."""
    if entry.consumption:
        entry.consumption.forget(entry.ticket.key)


def _placement(ticket: Ticket) -> Placement | None:
    return ticket.grant.placement if ticket.grant else None
