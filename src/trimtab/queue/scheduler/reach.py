"""A quick upper bound on what a Workload could get, by preemption if need be.

A waiter that needs more stays parked without being tried, so the bound may be too high but never too low.
"""

from __future__ import annotations

import math

from trimtab.queue.scheduler.menus import Menu, Needs
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Outlook
from trimtab.queue.scheduler.rules import priority_bound

_ROUNDING = 1 + 1e-9


def reach(queue: Queue, account: Outlook, priority: int) -> float:
    free = queue.free(account)
    if not queue.preempts:
        return free
    own = account.used_below(priority_bound(queue.policy.within_cluster_queue, priority))
    most: float = account.available() + own
    if queue.reclaims:
        bound = priority_bound(queue.policy.reclaim_within_cohort, priority)
        if foreign := account.root.used_below(bound) - account.used_below(bound):
            most = max(most, min(most + foreign, own + _entitlement(queue, account)))
    if not queue.preempts_to_borrow and account.parent is account.root:
        most = min(most, account.quota)
    return max(free, min(most, account.potential, account.ceiling - account.used + own))


def _entitlement(queue: Queue, account: Outlook) -> float:
    """How much more the queue may take at the expense of others."""
    fair = queue.config.fair_sharing
    if queue.preempts_to_borrow and not fair:
        return math.inf
    most = -math.inf
    for above, room in account.unborrowed():
        if parent := above.node.parent:
            extra = above.node.borrowable_at(queue.tree.top_share(parent), account.slot.resource) if fair else 0
            most = max(most, room + extra * _ROUNDING)
    return most


def lacks(queue: Queue, menu: Menu, priority: int) -> Needs | None:
    """Amounts of which at least one must come within reach before the Workload is worth trying. None if it is now."""
    for alternatives in menu.hurdles:
        lacking = []
        for needs in alternatives:
            for account, amount in needs:
                if amount > reach(queue, account, priority):
                    lacking.append((account, amount))
                    break
            else:
                break
        else:
            return tuple(lacking)
    return None
