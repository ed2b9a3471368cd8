"""What keeps preemption from going round in circles.

The policies can contradict each other: a Workload beats a second by priority, loses to a third by share, and that
one loses to the second. No single step is wrong, so only a memory of the steps can end it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from trimtab.kube.resource import Key

if TYPE_CHECKING:
    from trimtab.queue.scheduler.entries import Entry
    from trimtab.queue.scheduler.queues import Queue

MAX_PREEMPTIONS = 3
"""By one Workload between two changes from outside. This alone makes preemption end."""
MAX_SETBACKS = 2
"""A queue that has lost quota to others, preempted, and lost again, stops preempting to borrow more."""
TRUCE_SECONDS = 60
"""After that, the next change from outside ends its truce. A change to its own Workloads does at any time."""


class Truces:
    """Of one tree."""

    def __init__(self) -> None:
        self._preemptions = Counter[Key]()
        self._setbacks: Counter[Queue] = Counter()
        self._lost_at: dict[Queue, float] = {}
        self._losing: set[Queue] = set()
        self._changed = False

    def exhausted(self, entry: Entry) -> bool:
        return bool(self._preemptions) and self._preemptions[entry.ticket.key] >= MAX_PREEMPTIONS

    def binds(self, queue: Queue) -> bool:
        return self._setbacks.get(queue, 0) >= MAX_SETBACKS

    def forbids(self, preemptor: Entry, victims: Iterable[Entry]) -> bool:
        """To borrow more at their expense. Priorities within the queue are put right once, even in a truce."""
        return self.binds(preemptor.queue) and (
            preemptor.ticket.key in self._preemptions or any(each.queue is not preemptor.queue for each in victims)
        )

    def record(self, preemptor: Entry, victims: list[Entry], now: float) -> None:
        self._preemptions[preemptor.ticket.key] += 1
        self._losing.discard(preemptor.queue)
        for queue in {victim.queue for victim in victims} - {preemptor.queue} - self._losing:
            self._losing.add(queue)
            self._setbacks[queue] += 1
            self._lost_at[queue] = now

    def note_change(self, queue: Queue) -> bool:
        """A Workload of that queue has come, gone or been edited. Returns whether anybody may preempt again."""
        if not (self._preemptions or self._setbacks):
            return False
        freed = self.binds(queue) or max(self._preemptions.values(), default=0) >= MAX_PREEMPTIONS
        self._preemptions.clear()
        self._forget(queue)
        self._changed = True
        return freed

    def pardon(self) -> None:
        """The preemptions that were counted have only been planned, and are about to be planned again."""
        self._preemptions.clear()

    def expire(self, now: float) -> None:
        if self._changed:
            self._changed = False
            for queue in [queue for queue, lost_at in self._lost_at.items() if now - lost_at >= TRUCE_SECONDS]:
                self._forget(queue)

    def _forget(self, queue: Queue) -> None:
        self._setbacks.pop(queue, None)
        self._lost_at.pop(queue, None)
        self._losing.discard(queue)
