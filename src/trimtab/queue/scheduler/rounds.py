"""A pass over one tree: rounds in which each queue puts up one Workload, until none has any that can go.

What a pass decides is only planned. A later round that wants to preempt a planned Workload takes the plan back
instead, so nothing is ever admitted just to be evicted for a Workload that was already waiting.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from trimtab.queue.scheduler.backfill import reservation
from trimtab.queue.scheduler.books import Books
from trimtab.queue.scheduler.entries import Entry, Plan, Stage, Victim
from trimtab.queue.scheduler.lines import Lane
from trimtab.queue.scheduler.order import nearest_first, poorest_first, rank_by_share
from trimtab.queue.scheduler.plans import Chooser
from trimtab.queue.scheduler.queues import Claim, Queue, Tree
from trimtab.queue.scheduler.quota import Usage, charge
from trimtab.queue.scheduler.reach import Reaches
from trimtab.queue.topology import Placement, When

_STEPS = 50
"""Between two pauses. A step looks at one Workload, or gives one its turn."""
_SMALL_STEP, _SEARCH_STEPS = 0.2, 5
_BORROWERS_AT_ONCE = 100

Steps = Iterator[None]
"""Work that pauses now and then. Anything may happen to the tree in a pause, but a change of rules ends the work."""


class Round:
    def __init__(self, books: Books, tree: Tree, now: float, grace: float) -> None:
        self._books, self._tree, self._now, self._grace = books, tree, now, grace
        self._holds: list[tuple[Queue, Usage, Placement | None]] = []
        self._freed = False
        self._steps = 0.0
        self._version = tree.version
        """On which the heads were put up."""
        self._untouched = True
        """No turn has taken any quota yet."""

    def reopen(self) -> Steps:
        """Quota has been freed: the preemptors get the first look at it, and then every queue."""
        tree = self._tree
        yield from self.renew_claims()
        tree.blockers.clear()
        waiting = [queue for queue in tree.queues if queue.lines]
        tree.contenders |= dict.fromkeys(waiting)
        for lane in [lane for queue in waiting for lane in queue.stalled()]:
            if lane.members:
                lane.wake()
            yield from self._step(_SMALL_STEP)

    def renew_claims(self) -> Steps:
        claims = self._tree.claims
        for claim in list(claims.values()):
            if claims.get(claim.entry.queue) is claim:
                self._renew(claim)
                yield from self._step()

    def play(self) -> Steps:
        tree = self._tree
        yield from self._put_up_heads()
        if tree.heads:
            yield from self._take_turns()
        while self._freed:
            self._freed = False
            yield from self.reopen()
        if not tree.contenders and tree.reviewed != tree.version:
            # An admission can turn its queue into a borrower. A strict queue's head, which blocks all, looks at once.
            tree.reviewed = tree.version
            tree.contenders = {queue: None for queue in tree.strict_reclaimers if queue.lines}

    def _step(self, size: float = 1) -> Iterable[None]:
        self._steps += size
        return self._pause() if self._steps >= _STEPS else ()

    def _pause(self) -> Steps:
        """Nobody else gets to see the holds."""
        for hold in self._holds:
            _charge_hold(*hold, -1)
        self._update_borrowers()
        self._steps, self._tree.paused = 0, True
        yield
        self._tree.paused = False
        for hold in self._holds:
            _charge_hold(*hold, 1)

    def _update_borrowers(self) -> bool:
        """Bit by bit, or the next search would have to do it for the whole tree. False if that would be short."""
        borrowers = self._tree.borrowers
        if lagging := self._tree.reclaims and len(borrowers.changed) > _BORROWERS_AT_ONCE:
            borrowers.update(_BORROWERS_AT_ONCE)
        return lagging

    def _put_up_heads(self) -> Steps:
        tree = self._tree
        while self._update_borrowers():
            yield from self._pause()
        self._version = tree.version
        while tree.contenders:
            queue, _ = tree.contenders.popitem()
            blocked_by = tree.blockers.pop(queue, None)
            if not tree.cycle and queue not in tree.claims:
                yield from self._put_up_first_viable(queue)
            self._keep_reservation(queue)
            if blocked_by and (queue not in tree.blockers or tree.blockers[queue][0] is not blocked_by[0]):
                self._freed = True
            if self._freed:
                # A hold has ended with its head's place, and those it kept out compete in this very round.
                self._freed = False
                tree.heads.clear()
                yield from self.reopen()
                self._version = tree.version
            yield from self._step()

    def _put_up_first_viable(self, queue: Queue) -> Steps:
        """Parks the waiters before it."""
        reaches = Reaches(queue)
        while lane := queue.first(reaches.__getitem__):
            entry, lane.skipped = lane.head, False
            lacking = None if queue.strict else reaches.lacks(lane.menu, entry.priority)
            plan = self._decide(entry) if lacking is None else None
            if plan and plan.viable:
                self._tree.heads[queue] = entry, plan
                return
            self._books.doubt(entry)
            if queue.strict:
                if plan and queue.policy.reclaim_within_cohort != "Any":
                    self._tree.blockers[queue] = entry, plan
                return
            if lacking is None:
                lane.stall()
            else:
                lane.park(lacking)
            if pause := self._step():
                yield from pause
                reaches.clear()

    def _keep_reservation(self, queue: Queue) -> None:
        if queue.backfills and queue.parent and queue.policy.reclaim_within_cohort != "Any":
            kept, head = reservation(queue), self._tree.heads.get(queue)
            if kept and not (head and head[0] is kept.entry):
                self._tree.blockers[queue] = kept.entry, kept.plan

    def _take_turns(self) -> Steps:
        tree, heads = self._tree, self._tree.heads
        everyone, self._untouched = tree.blockers | heads, True
        fair, ranks = len(everyone) > 1 and next(iter(heads)).config.fair_sharing, {}
        for queue, (entry, plan) in everyone.items() if fair else ():
            ranks[queue] = rank_by_share(queue, entry, plan)
            yield from self._step(_SMALL_STEP)
        for queue in poorest_first(everyone, ranks, tree.root) if fair else nearest_first(everyone):
            if head := heads.pop(queue, None):
                self._take_turn(*head)
            if not heads:
                break
            if blocker := tree.blockers.get(queue):
                self._hold(queue, blocker[1])
            yield from self._step()
        while self._holds:
            _charge_hold(*self._holds.pop(), -1)

    def _decide(self, entry: Entry) -> Plan | None:
        queue = entry.queue
        menu = entry.lane.menu if entry.lane else queue.menu(entry.ticket.shape)
        if menu.fault:
            return None
        kept = reservation(queue) if queue.backfills and entry.lane else None
        caps = kept.caps(entry, self._now) if kept else {}
        chooser = Chooser(entry, caps)
        outcome = chooser.decide(menu)
        self._steps += chooser.searches * _SEARCH_STEPS
        return outcome if isinstance(outcome, Plan) else None

    def _take_turn(self, entry: Entry, plan: Plan) -> None:
        """A head that has lost its room to an earlier turn is ranked anew next round."""
        queue, lane, untouched = entry.queue, entry.lane, self._untouched
        self._tree.contenders[queue] = None
        if lane is None or lane.head is not entry:
            return
        current = self._tree.version == self._version
        if (not plan.short and queue.has_room(plan)) or (current and _would_fit(queue, plan, plan.victims or ())):
            self._commit(entry, plan, None)
        elif untouched or plan.short or not queue.has_nodes(plan):
            again = self._decide(entry)
            if again and again.viable and not self._makes_up_for_hold(again, plan):
                self._commit(entry, again, None)
            elif untouched and self._holds:
                self._pass_over(lane)
        lane.skipped = entry.lane is lane and bool(plan.victims)

    def _makes_up_for_hold(self, plan: Plan, first: Plan) -> bool:
        """Nobody is preempted for that, since the hold's owner had no right to. Going on to a later flavor is fine."""
        if not (plan.short and self._holds):
            return False
        held = {account.slot for _, usage, _ in self._holds for account in usage}
        return not first.untried or any(account.slot in held for account in plan.usage)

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
        self._untouched = False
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
