"""A count of a queue's waiters. It takes a visit to each, so it is made only when somebody asks."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from trimtab.kube.resource import Key
from trimtab.queue.scheduler.engine import Scheduler
from trimtab.queue.scheduler.entries import Entry, Stage
from trimtab.queue.scheduler.tickets import Shape


class Backlog(NamedTuple):
    active: Counter[Key]
    """By LocalQueue, those that will get a turn even if nothing changes."""
    inadmissible: Counter[Key]
    """By LocalQueue, the rest."""
    requests: Counter[str]
    """Of them all, by resource."""


def backlog_of(scheduler: Scheduler, queue_name: str) -> Backlog:
    queue, shapes = scheduler.forest.queues.get(queue_name), Counter[Shape]()
    backlog = Backlog(Counter(), Counter(), Counter())
    for entry in queue.members if queue else ():
        ticket = entry.ticket
        if not ticket.grant:
            (backlog.active if _is_active(entry) else backlog.inadmissible)[ticket.local_queue] += 1
            shapes[ticket.shape] += 1
    for shape, workloads in shapes.items():
        for demand in shape:
            for resource, amount in demand.pod.requests:
                backlog.requests[resource] += amount * demand.count * workloads
    return backlog


def _is_active(entry: Entry) -> bool:
    """A strict queue passes over nobody, so its lanes are always awake."""
    if entry.lane is None:
        return entry.stage is not Stage.ASIDE
    return entry.lane.line.awake in entry.lane.filed and not entry.queue.tree.cycle
