"""Keeping quota for the first waiter of a BestEffortFIFO queue, while others use what it cannot use yet."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.queue.scheduler.entries import Entry, Plan
from trimtab.queue.scheduler.menus import Menu
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Outlook


class Reservation(NamedTuple):
    entry: Entry
    plan: Plan
    horizon: float
    """The waiter cannot count on starting before this, so whatever ends by then does not delay it."""
    spare: Mapping[Outlook, int]
    """What will be left over when it starts."""

    def caps(self, other: Entry, now: float) -> Mapping[Outlook, int]:
        return {} if other is self.entry or now + other.ticket.run_limit <= self.horizon else self.spare


def reservation(queue: Queue) -> Reservation | None:
    """For the first waiter that the queue could hold at all."""
    lane = queue.first(lambda asked: asked[0].potential, stalled_too=True)
    plan = lane and _in_an_empty_queue(lane.menu)
    if not lane or not plan:
        return None
    # Among those without a limit the newest leave last, so a backfilled one is never waited for.
    running = sorted(queue.seated, key=lambda entry: (entry.ends_by, entry.since))
    gone = []
    for entry in running:
        if all(account.available() >= amount for account, amount in plan.usage.items()):
            break
        if not entry.usage.keys().isdisjoint(plan.usage):
            entry.charge(-1)
            gone.append(entry)
    spare = {account: account.available() - amount for account, amount in plan.usage.items()}
    for entry in gone:
        entry.charge(1)
    horizon = max((entry.ends_by for entry in gone if entry.ends_by < math.inf), default=-math.inf)
    return Reservation(lane.head, plan, horizon, spare)


def _in_an_empty_queue(menu: Menu) -> Plan | None:
    """Flavors that do not depend on the load, so that the reservation stays in one place."""
    if menu.fault:
        return None
    menu = menu.without(menu.spare_pods) if menu.spare_pods else menu
    usage: dict[Outlook, int] = {}
    chosen = []
    for part in menu.parts:
        for option in part.options:
            totals = {account: usage.get(account, 0) + amount for account, amount in option.needs}
            if all(amount <= account.potential for account, amount in totals.items()):
                usage |= totals
                chosen.append(option)
                break
        else:
            return None
    return Plan(menu, tuple(chosen), usage, 0, victims=None)
