"""A pass over one tree: rounds in which each queue puts up one Workload, until none has any that can go.

What a pass decides is only planned. A later round that wants to preempt a planned Workload takes the plan back
instead, so nothing is ever admitted just to be evicted for a Workload that was already waiting.
"""

from __future__ import annotations

from collections.abc import Sequence

from trimtab.queue.scheduler.backfill import reservation
from trimtab.queue.scheduler.books import Books
from trimtab.queue.scheduler.entries import Entry, Plan, Stage, Victim
from trimtab.queue.scheduler.lines import Lane
from trimtab.queue.scheduler.order import nearest_first, poorest_first
from trimtab.queue.scheduler.plans import Chooser
from trimtab.queue.scheduler.queues import Claim, Queue, Tree
from trimtab.queue.scheduler.quota import Usage, charge
from trimtab.queue.scheduler.reach import Reaches
from trimtab.queue.topology import Placement, When

_MAX_FAILURES = 200
"""Lanes that one round parks before it breaks off, to be resumed. This keeps a round short."""


class Round:
    def __init__(self, books: Books, tree: Tree, now: float, grace: float) -> None:
        self._books, self._tree, self._now, self._grace = books, tree, now, grace
        self._holds: list[tuple[Queue, Usage, Placement | None]] = []
        self._freed = False
        self._failures = 0

    def reopen(self) -> None:
        """Quota has been freed: the preemptors get the first look at it, and then every queue."""
        tree = self._tree
        self.renew_claims()
        tree.blockers.clear()
        for queue in tree.queues:
            for line in queue.lines.values():
                tree.contenders[queue] = None
                if line.stalled:
                    line.wake_stalled()

    def renew_claims(self) -> None:
        claims = self._tree.claims
        for claim in list(claims.values()):
            if claims.get(claim.entry.queue) is claim:
                self._renew(claim)

    def play(self) -> None:
        tree = self._tree
        heads = {}
        while tree.contenders:
            queue, _ = tree.contenders.popitem()
            if head := self._nominate(queue):
                heads[queue] = head
            elif self._failures >= _MAX_FAILURES:
                tree.contenders = dict.fromkeys([*heads, *tree.contenders, queue])
                heads = {}
                break
            if self._freed:
                # A hold has ended with its head's place, and those it kept out compete in this very round.
                self._freed, heads = False, {}
                self.reopen()
        if heads:
            everyone, version = tree.blockers | heads, tree.version
            fair = len(everyone) > 1 and next(iter(heads)).config.fair_sharing
            for queue in poorest_first(everyone, tree.root) if fair else nearest_first(everyone):
                if head := heads.pop(queue, None):
                    self._take_turn(*head, fresh=tree.version == version)
                    if not heads:
                        break
                if blocker := tree.blockers.get(queue):
                    self._hold(queue, blocker[1])
            while self._holds:
                _charge_hold(*self._holds.pop(), -1)
        while self._freed:
            self._freed = False
            self.reopen()
        if not tree.contenders and tree.reviewed != tree.version:
            # An admission can turn its queue into a borrower. A strict queue's head, which blocks all, looks at once.
            tree.reviewed = tree.version
            tree.contenders = {queue: None for queue in tree.strict_reclaimers if queue.lines}

    def _nominate(self, queue: Queue) -> tuple[Entry, Plan] | None:
        tree = self._tree
        blocked_by = tree.blockers.pop(queue, None)
        head = None if tree.cycle or queue in tree.claims else self._first_viable(queue)
        if queue.backfills and queue.parent and queue.policy.reclaim_within_cohort != "Any":
            kept = reservation(queue)
            if kept and not (head and head[0] is kept.entry):
                tree.blockers[queue] = kept.entry, kept.plan
        if blocked_by and (queue not in tree.blockers or tree.blockers[queue][0] is not blocked_by[0]):
            self._freed = True
        return head

    def _first_viable(self, queue: Queue) -> tuple[Entry, Plan] | None:
        """Parks the waiters before it."""
        reaches = Reaches(queue)
        while self._failures < _MAX_FAILURES and (lane := queue.first(reaches.__getitem__)):
            entry, lane.skipped = lane.head, False
            lacking = None if queue.strict else reaches.lacks(lane.menu, entry.priority)
            plan = self._decide(entry) if lacking is None else None
            if plan and plan.viable:
                return entry, plan
            self._books.doubt(entry)
            if queue.strict:
                if plan and queue.policy.reclaim_within_cohort != "Any":
                    self._tree.blockers[queue] = entry, plan
                return None
            self._failures += 1
            if lacking is None:
                lane.stall()
            else:
                lane.park(lacking)
        return None

    def _decide(self, entry: Entry) -> Plan | None:
        queue = entry.queue
        menu = entry.lane.menu if entry.lane else queue.menu(entry.ticket.shape)
        if menu.fault:
            return None
        kept = reservation(queue) if queue.backfills and entry.lane else None
        caps = kept.caps(entry, self._now) if kept else {}
        outcome = Chooser(entry, caps).decide(menu)
        return outcome if isinstance(outcome, Plan) else None

    def _take_turn(self, entry: Entry, plan: Plan, fresh: bool) -> None:
        """A head that has lost its room to an earlier turn, so that `fresh` is false, is ranked anew next round."""
        queue, lane = entry.queue, entry.lane
        self._tree.contenders[queue] = None
        if lane is None or lane.head is not entry:
            return
        if (not plan.short and queue.has_room(plan)) or (
            fresh and (not self._holds or _would_fit(queue, plan, plan.victims or ()))
        ):
            self._commit(entry, plan, None)
        elif fresh or plan.short or not queue.has_nodes(plan):
            again = self._decide(entry)
            # Nobody is preempted to make up for a hold: its owner had no right to that itself.
            if again and again.viable and not (again.short and self._holds):
                self._commit(entry, again, None)
            elif fresh:
                self._pass_over(lane)
        lane.skipped = entry.lane is lane and bool(plan.victims)

    def _pass_over(self, lane: Lane) -> None:
        """Nothing but the holds of other queues stands in its way."""
        queue = lane.head.queue
        self._books.doubt(lane.head)
        if queue.strict:
            del self._tree.contenders[queue]
        else:
            lane.stall()

    def _hold(self, queue: Queue, plan: Plan) -> None:
        """For the rest of the round: what the head needs, as far as it is its queue's to take."""
        hold = {}
        for account, amount in plan.usage.items():
            limit = account.ceiling if plan.borrowing else account.quota
            hold[account] = int(max(0, min(amount, limit - account.used)))
        _charge_hold(queue, hold, plan.placement, 1)
        self._holds.append((queue, hold, plan.placement))

    def _renew(self, claim: Claim) -> None:
        """A claim stands as long as its victims will do, even if shares have moved so that they would now be safe."""
        entry, before = claim.entry, claim.entry.plan
        assert before is not None
        leaving = tuple(each for each in before.victims or () if each.entry.claimed_by is entry and each.entry.evicted)
        self._books.lift(entry)
        plan = self._decide(entry)
        # A fresh plan that borrows more could be preempted by the very victims that made room for it.
        no_better = not plan or plan.short or plan.borrowing > before.borrowing
        if no_better and _would_fit(entry.queue, before, leaving):
            plan = before._replace(victims=leaving)
        if plan and plan.viable:
            self._commit(entry, plan, claim)
        else:
            self._books.wait(entry)
        if before.placement and entry.placement != before.placement:
            self._books.stir_for_nodes()

    def _commit(self, entry: Entry, plan: Plan, former: Claim | None) -> None:
        books, victims = self._books, plan.victims or ()
        if added := [each for each, _ in victims if not each.evicted and not (former and each in former.victims)]:
            self._tree.truces.record(entry, added, self._now)
        rivals = [victim for victim, _ in victims if victim.stage is Stage.CLAIMING]
        running = tuple(each for each in victims if not each.entry.tentative)
        for victim in rivals or [victim for victim, _ in victims if victim.tentative]:
            books.withdraw(victim)
            self._freed = True
        if rivals:
            # Their victims are back in the outlook, so the plan no longer adds up.
            again = self._decide(entry)
            if again and again.viable:
                self._commit(entry, again, former)
            elif entry.lane is None:
                books.wait(entry)
        elif entry.queue.has_room(plan):
            books.plan(entry, plan, self._now)
        else:
            started = max((victim.since for victim, _ in running), default=self._now)
            evict_at = former.evict_at if former else min(started, self._now) + self._grace
            books.claim(entry, plan._replace(victims=running), self._now, evict_at)


def _would_fit(queue: Queue, plan: Plan, victims: Sequence[Victim]) -> bool:
    for victim, _ in victims:
        victim.charge(-1)
    enough = all(amount <= account.available() for account, amount in plan.usage.items())
    fits = enough and queue.has_nodes(plan, When.SOON)
    for victim, _ in victims:
        victim.charge(1)
    return fits


def _charge_hold(queue: Queue, usage: Usage, placement: Placement | None, sign: int) -> None:
    charge(usage, sign)
    queue.tree.borrowers.changed[queue] = None
    if placement:
        queue.datacenter.charge(placement, sign)
