"""Why an entry is not admitted, found by the very code that decides."""

from __future__ import annotations

import math
from dataclasses import replace

from trimtab.queue.scheduler.backfill import reservation
from trimtab.queue.scheduler.entries import Entry, Plan
from trimtab.queue.scheduler.menus import Part
from trimtab.queue.scheduler.plans import Chooser, Misfit, may_preempt_for
from trimtab.queue.scheduler.quota import Outlook, Usage
from trimtab.queue.scheduler.reasons import (
    Behind,
    CohortCycle,
    Gated,
    NoNodes,
    NoPreemption,
    NoRoom,
    Preempting,
    QueueUnusable,
    Reason,
    Shortfall,
)


def explain(entry: Entry) -> Reason | None:
    """For an entry that has no quota. None if nothing but the next pass is missing."""
    queue, tree, barred = entry.queue, entry.queue.tree, entry.ticket.barred
    if barred and (isinstance(barred, Gated | QueueUnusable) or not queue.rules.inactive):
        return barred
    if inactive := queue.rules.inactive:
        return QueueUnusable("ClusterQueue", queue.name, inactive.trouble, inactive.intended)
    if tree.cycle:
        return CohortCycle(tree.cycle)
    claim = tree.claims.get(queue)
    if claim and claim.entry is entry:
        return Preempting(tuple(victim.ticket.key for victim in claim.victims))
    menu = queue.menu(entry.ticket.shape)
    if menu.fault:
        return menu.fault
    if queue.strict and (first := queue.first(lambda _: math.inf)):
        head = claim.entry if claim else first.head
        if head is not entry:
            return Behind(head.ticket.key, "StrictFIFO")
    outcome = Chooser(entry).decide(menu)
    if isinstance(outcome, Misfit):
        return _no_room(entry, *outcome)
    if isinstance(outcome, NoNodes):
        return outcome
    if not outcome.viable and outcome.misfit:
        return NoNodes(outcome.misfit, _why_not_preempt(entry, allowed=True))
    if not outcome.viable:
        return _no_room(entry, *_first_short(outcome))
    if claim:
        return Behind(claim.entry.ticket.key, "Preemptor")
    kept = reservation(queue) if queue.backfills else None
    ahead = [kept.entry] if kept else []
    ahead += [blocker for blocker, plan in tree.blockers.values() if _slots_overlap(plan, outcome)]
    if other := next((each for each in ahead if each is not entry), None):
        return Behind(other.ticket.key, "Reservation")
    if outcome.short and not tree.stirred and queue not in tree.contenders and queue not in tree.heads:
        if outcome.misfit:
            return NoNodes(outcome.misfit, "NotYet")
        return replace(_no_room(entry, *_first_short(outcome)), no_preemption="NotYet")
    return None


def _slots_overlap(one: Plan, other: Plan) -> bool:
    return not {account.slot for account in one.usage}.isdisjoint(account.slot for account in other.usage)


def _first_short(plan: Plan) -> tuple[Part, Usage]:
    usage: dict[Outlook, int] = {}
    for part, option in zip(plan.menu.parts, plan.chosen, strict=True):
        totals = {account: usage.get(account, 0) + amount for account, amount in option.needs}
        if any(amount > min(account.available(), account.actual.available()) for account, amount in totals.items()):
            return part, usage
        usage |= totals
    raise AssertionError("a plan that is short has a part that is short")


def _no_room(entry: Entry, part: Part, usage: Usage) -> NoRoom:
    queue, shortfalls, possible, allowed = entry.queue, [], False, False
    for option in part.options:
        totals = ((account, usage.get(account, 0) + amount) for account, amount in option.needs)
        short = [(account, amount) for account, amount in totals if amount > queue.free(account)]
        beyond = [(account, amount) for account, amount in short if amount > account.potential]
        possible |= not beyond
        allowed |= all(may_preempt_for(entry, *each) for each in short)
        shortfalls += [
            Shortfall(
                account.slot, amount, max(0, queue.free(account)), account.potential, bottleneck(account).node.name
            )
            for account, amount in beyond or short
        ]
    rule = _why_not_preempt(entry, allowed) if possible else None
    return NoRoom(part.pod_sets, part.mismatches, tuple(shortfalls), rule)


def _why_not_preempt(entry: Entry, allowed: bool) -> NoPreemption:
    if not entry.queue.preempts:
        return "Disabled"
    if not allowed:
        return "WouldBorrow"
    truces = entry.queue.tree.truces
    return "Exhausted" if truces.exhausted(entry) or truces.binds(entry.queue) else "NoVictims"


def bottleneck(account: Outlook) -> Outlook:
    """The nearest account whose borrowing limit decides how much is available, or else the root."""
    while account.parent and account.used + account.available() < account.ceiling:
        account = account.parent
    return account
