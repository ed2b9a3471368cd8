"""Quick upper bounds on what a Workload could get, by preemption if need be.

A waiter that needs more stays parked without being tried, so a bound may be too high but never too low.
"""

from __future__ import annotations

import math
from collections.abc import Collection

from trimtab.queue.scheduler.lines import Lack, Way
from trimtab.queue.scheduler.menus import Menu
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Outlook
from trimtab.queue.scheduler.rules import priority_bound

_ROUNDING = 1 + 1e-9


class Reaches(dict[tuple[Outlook, int, Way], float]):
    """A queue's bounds by account, priority and way. They are remembered, so this must not outlive a change."""

    __slots__ = ("_queue",)

    def __init__(self, queue: Queue) -> None:
        self._queue = queue

    def __missing__(self, key: tuple[Outlook, int, Way]) -> float:
        queue = self._queue
        most = self[key] = _with_victims(queue, *key) if queue.preempts else queue.free(key[0])
        return most

    def lacks(self, menu: Menu, priority: int) -> list[Lack] | None:
        """Amounts of which one must come within reach before the Workload is worth trying. None if it is now."""
        for alternatives in menu.hurdles:
            lacking: list[Lack] = []
            for needs in alternatives:
                found = self.lacks_for(needs, priority)
                if found is None:
                    break
                lacking += found
            else:
                return lacking
        return None

    def lacks_for(self, needs: Collection[tuple[Outlook, int]], priority: int) -> list[Lack] | None:
        """For each way, the amount that is farthest out of reach, and so the least likely to cause a false alarm."""
        lacking = []
        for way in self._queue.ways:
            farthest, widest = None, 0.0
            for account, amount in needs:
                gap = (amount - self[account, priority, way]) / (account.potential or 1)
                if gap > widest:
                    farthest, widest = Lack(account, way, amount), gap
            if farthest is None:
                return None
            lacking.append(farthest)
        return lacking


def _with_victims(queue: Queue, account: Outlook, priority: int, way: Way) -> float:
    available = account.available()
    own = account.used_below(priority_bound(queue.policy.within_cluster_queue, priority))
    most: float = available + own
    if way is not Way.AT_HOME:
        foreign = math.inf
        if queue.policy.reclaim_within_cohort == "LowerPriority":
            foreign = account.root.used_below(priority) - account.used_below(priority)
        most = min(most + foreign, _entitlement(queue, account, way) + own)
    elif not queue.preempts_to_borrow and account.parent is account.root:
        most = min(most, max(available, account.quota))
    if way is not Way.AT_HOME and queue.tree.truces.binds(queue):
        most = min(most, max(own, account.quota - account.used + own))
    return min(most, account.potential, account.ceiling - account.used + own)


def _entitlement(queue: Queue, account: Outlook, way: Way) -> float:
    """How much more the queue may take at the expense of others."""
    fair = queue.config.fair_sharing
    if fair and way is Way.OWED:
        # Only in the contested slots does the queue have to stay within its own quota.
        return max(account.available(), account.quota - account.used)
    if not fair and way is Way.BORROWING:
        return math.inf
    most, top_share = -math.inf, queue.tree.borrowers.top_share
    for above, room in account.unborrowed():
        if parent := above.node.parent:
            extra = above.node.borrowable_at(top_share(parent), account.slot.resource) if fair else 0
            most = max(most, room + extra * _ROUNDING)
    return most
