"""Who is ahead of whom."""

from __future__ import annotations

from trimtab.queue.scheduler.engine import Scheduler
from trimtab.queue.scheduler.entries import Entry
from trimtab.queue.scheduler.ranking import Order
from trimtab.queue.scheduler.tickets import Ticket


def waiting_in(scheduler: Scheduler, queue_name: str) -> list[Ticket]:
    """The pending Workloads of a ClusterQueue, in the order in which they get their turn."""
    queue = scheduler.forest.queues.get(queue_name)
    if queue is None:
        return []

    def turn(entry: Entry) -> tuple[float, Order]:
        return entry.consumption.score if queue.by_usage and entry.consumption else 0, entry.order

    return [entry.ticket for entry in sorted((each for each in queue.members if not each.ticket.grant), key=turn)]
