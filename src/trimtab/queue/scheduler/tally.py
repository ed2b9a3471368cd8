"""What the API server holds, summed up for the statuses of queues. Decisions not yet written do not count."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from trimtab.kube.resource import Key
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.scheduler.tickets import Ticket


@dataclass(slots=True)
class Totals:
    pending: int = 0
    reserving: int = 0
    admitted: int = 0
    reserved: dict[Slot, int] = field(default_factory=dict)
    in_use: dict[Slot, int] = field(default_factory=dict)


class Tally:
    def __init__(self) -> None:
        self._totals: dict[tuple[str, Key | None], Totals] = defaultdict(Totals)
        self.version = 0
        self.changed: set[tuple[str, Key]] = set()
        """Pairs of a ClusterQueue and a LocalQueue, for the reader to clear."""

    def of(self, queue: str, local_queue: Key | None = None) -> Totals:
        return self._totals.get((queue, local_queue)) or Totals()

    def count(self, ticket: Ticket, sign: int) -> None:
        if not ticket.queue:
            return
        self.version += 1
        self.changed.add((ticket.queue, ticket.local_queue))
        grant = ticket.grant
        for scope in (ticket.queue, None), (ticket.queue, ticket.local_queue):
            totals = self._totals[scope]
            if grant is None:
                totals.pending += sign
            else:
                totals.reserving += sign
                _add(totals.reserved, grant.usage, sign)
                if grant.admitted:
                    totals.admitted += sign
                    _add(totals.in_use, grant.usage, sign)
            if not (totals.pending or totals.reserving):
                del self._totals[scope]


def _add(total: dict[Slot, int], usage: dict[Slot, int], sign: int) -> None:
    for slot, amount in usage.items():
        if changed := total.get(slot, 0) + sign * amount:
            total[slot] = changed
        else:
            total.pop(slot, None)
