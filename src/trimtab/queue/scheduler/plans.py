"""Choosing flavors for a Workload, and victims if it needs them. Nothing here changes the state."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from trimtab.queue import topology
from trimtab.queue.scheduler.entries import Entry, Plan, Victim
from trimtab.queue.scheduler.menus import Menu, Option, Part
from trimtab.queue.scheduler.preemption import Room, find_victims
from trimtab.queue.scheduler.quota import Outlook, Usage
from trimtab.queue.scheduler.reach import Reaches
from trimtab.queue.scheduler.reasons import NoNodes
from trimtab.queue.topology import Placement, When

# How an amount can be had, from worst to best.
_NO_VICTIMS, _PREEMPT, _RECLAIM, _FREE = range(4)

_UNCAPPED: Usage = {}


class Misfit(NamedTuple):
    """No flavor will do for this part, after the earlier parts have taken `usage`."""

    part: Part
    usage: Usage


Outcome = Plan | Misfit | NoNodes


class _Rating(NamedTuple):
    way: int
    borrowing: int


def may_preempt_for(entry: Entry, account: Outlook, amount: int) -> bool:
    """Whether the queue's policies allow making room for so much, supposing that there were victims."""
    return amount <= account.potential and (
        amount <= account.quota or entry.queue.preempts_to_borrow or account.lender(amount).parent is not None
    )


class Chooser:
    """Decides for one entry on the present state. `caps` are amounts that it must stay within, whatever is free."""

    def __init__(self, entry: Entry, caps: Mapping[Outlook, int] = _UNCAPPED) -> None:
        self._entry, self._queue, self._caps = entry, entry.queue, caps
        self._preempt = entry.queue.preempts and not entry.queue.tree.truces.exhausted(entry)
        self._searched: dict[tuple[tuple[Outlook, int], ...], Room | None] = {}
        self.searches = 0
        """For victims or for nodes, so far. These are what takes time."""

    def decide(self, menu: Menu) -> Outcome:
        """A plan, or else why not. After a failure, each part that stopped short of its last flavor tries the next."""
        starts: tuple[int, ...] = (0,) * len(menu.parts)
        first, resume = self._largest(menu, starts)
        if not _viable(first):
            tried = {starts}
            while resume not in tried and len(tried) < sum(len(part.options) for part in menu.parts):
                tried.add(resume)
                outcome, resume = self._largest(menu, resume)
                if _viable(outcome):
                    return outcome
        return first

    def _largest(self, menu: Menu, starts: tuple[int, ...]) -> tuple[Outcome, tuple[int, ...]]:
        """The full size if possible, or else the largest that partial admission allows."""
        full, resume = self._assign(menu, starts)
        if _viable(full) or not menu.spare_pods:
            return full, resume
        reduced = cache(lambda pods: self._assign(menu.without(pods), starts)[0])
        pods = bisect_left(range(menu.spare_pods + 1), True, lo=1, key=lambda pods: _viable(reduced(pods)))
        return reduced(pods) if pods <= menu.spare_pods else full, resume

    def _assign(self, menu: Menu, starts: tuple[int, ...]) -> tuple[Outcome, tuple[int, ...]]:
        usage: dict[Outlook, int] = {}
        chosen, resume = [], [0] * len(starts)
        for index, part in enumerate(menu.parts):
            option, resume[index] = self._choose(part, starts[index], usage)
            if option is None:
                return Misfit(part, usage), tuple(resume)
            chosen.append(option)
            for account, amount in option.needs:
                usage[account] = usage.get(account, 0) + amount
        free, borrowing, short = self._queue.free, 0, []
        for account, amount in usage.items():
            borrowing = max(borrowing, account.lender(amount).height)
            if amount > free(account):
                short.append(account)
        plan = Plan(menu, tuple(chosen), usage, borrowing, frozenset(short), untried=any(resume))
        siting = menu.siting(plan.chosen)
        if isinstance(siting, topology.Misfit):
            return NoNodes(siting), tuple(resume)
        if siting.demands:
            return self._place(plan, siting.demands), tuple(resume)
        if short:
            victims, borrowing = self._victims(usage, short) or (None, borrowing)
            plan = plan._replace(borrowing=borrowing, victims=victims)
        return plan, tuple(resume)

    def _place(self, plan: Plan, demands: Sequence[topology.Demand]) -> Plan | NoNodes:
        """Where quota or nodes are short, victims must make room in both."""
        place, misfit = self._queue.datacenter.place, None
        self.searches += 1
        if not plan.short:
            if isinstance(found := place(demands), Placement):
                return plan._replace(placement=found)
            misfit = found
        if not isinstance(at_best := place(demands, When.EVER), Placement):
            return NoNodes(at_best)
        # Whoever is in one of these flavors may be in the way, however much quota is left.
        flavors = {demand.flavor for demand in demands}
        contested = plan.short.union(account for account in plan.usage if account.slot.flavor in flavors)
        worth_searching = self._worth_searching(plan.usage)
        plan = plan._replace(short=contested, victims=None, placement=at_best, misfit=misfit)
        if not worth_searching or not (room := find_victims(self._entry, plan.usage, contested, demands)):
            return plan
        return plan._replace(victims=room.victims, borrowing=room.borrowing, placement=room.placement)

    def _choose(self, part: Part, start: int, usage: Usage) -> tuple[Option | None, int]:
        """The flavor, and where a further attempt would start."""
        options, fungibility = part.options, self._queue.rules.spec.flavor_fungibility
        if len(options) == 1:
            possible = all(self._possible(account, usage.get(account, 0) + need) for account, need in options[0].needs)
            return options[0] if possible else None, 0
        rated = []
        for index in range(start, len(options)):
            needs = [(account, usage.get(account, 0) + need) for account, need in options[index].needs]
            if not all(self._possible(*need) for need in needs):
                continue
            rating = min((self._rate(*need) for need in needs), key=self._preference, default=_Rating(_FREE, 0))
            if (
                rating.way == _FREE or (rating.way != _NO_VICTIMS and fungibility.when_can_preempt == "MayStopSearch")
            ) and (not rating.borrowing or fungibility.when_can_borrow == "MayStopSearch"):
                return options[index], (index + 1) % len(options)
            rated.append((self._preference(rating), -index))
        return options[-max(rated)[1]] if rated else None, 0

    def _possible(self, account: Outlook, amount: int) -> bool:
        if amount > self._caps.get(account, amount):
            return False
        return amount <= self._queue.free(account) or may_preempt_for(self._entry, account, amount)

    def _rate(self, account: Outlook, amount: int) -> _Rating:
        if amount <= self._queue.free(account):
            return _Rating(_FREE, account.lender(amount).height)
        found = self._victims({account: amount}, [account])
        if found is None:
            return _Rating(_NO_VICTIMS, account.lender(amount).height)
        victims, borrowing = found
        return _Rating(_PREEMPT if any(each.queue is self._queue for each, _ in victims) else _RECLAIM, borrowing)

    def _preference(self, rating: _Rating) -> tuple[bool, int, int]:
        if self._queue.rules.spec.flavor_fungibility.preference == "PreemptionOverBorrowing":
            return rating.way != _NO_VICTIMS, -rating.borrowing, rating.way
        return rating.way != _NO_VICTIMS, rating.way, -rating.borrowing

    def _victims(self, usage: Usage, short: list[Outlook]) -> tuple[tuple[Victim, ...], int] | None:
        if not self._worth_searching(usage):
            return None
        key = tuple(usage.items())
        if key not in self._searched:
            self.searches += 1
            self._searched[key] = find_victims(self._entry, usage, set(short))
        room = self._searched[key]
        return (room.victims, room.borrowing) if room else None

    def _worth_searching(self, usage: Usage) -> bool:
        return self._preempt and Reaches(self._queue).lacks_for(usage.items(), self._entry.priority) is None


def _viable(outcome: Outcome) -> bool:
    return isinstance(outcome, Plan) and outcome.viable
