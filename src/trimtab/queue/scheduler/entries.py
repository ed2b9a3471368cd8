"""A Workload's place in the scheduler's state."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from trimtab.queue.scheduler.history import Consumption
from trimtab.queue.scheduler.lines import Lane
from trimtab.queue.scheduler.menus import Menu, Option
from trimtab.queue.scheduler.quota import Outlook, Usage, charge
from trimtab.queue.scheduler.ranking import Order
from trimtab.queue.scheduler.tickets import Ticket
from trimtab.queue.topology import Misfit, Placement

if TYPE_CHECKING:
    from trimtab.queue.scheduler.queues import Queue

_NOTHING: Usage = {}

# What preempting an entry would cost: nothing more, only a plan, or a run.
LEAVING, TENTATIVE, RUNNING = range(3)
Worth = tuple[int, float, str]
"""Priority, negated time of the reservation, and UID."""


class Stage(Enum):
    ASIDE = auto()
    """Barred, or in a queue that is inactive."""
    WAITING = auto()
    CLAIMING = auto()
    """Has quota in the outlook, and will really have it once victims have released theirs."""
    PLANNED = auto()
    """Has quota, but nobody has been told, so it can be taken back for free."""
    SENT = auto()
    """Its reservation is being written."""
    HOLDING = auto()


class Victim(NamedTuple):
    entry: Entry
    reason: str


class Plan(NamedTuple):
    """A flavor for each part of a menu, and what it takes to get them."""

    menu: Menu
    chosen: tuple[Option, ...]
    usage: Usage
    borrowing: int
    """The height of the lowest subtree that can pay for it: 0 within the queue's own quota."""
    short: frozenset[Outlook] = frozenset()
    victims: tuple[Victim, ...] | None = ()
    """None if it is short and there are no victims to be had."""
    placement: Placement | None = None
    """If it is not viable, where it would go were no other Workload running."""
    misfit: Misfit | None = None
    """Why nodes are short, where quota is not."""
    untried: bool = False
    """The search stopped before the last flavor."""

    @property
    def viable(self) -> bool:
        return self.victims is not None


class Entry:
    __slots__ = (
        "claimed_by",
        "consumption",
        "lane",
        "order",
        "placement",
        "plan",
        "preempted",
        "priority",
        "queue",
        "since",
        "stage",
        "ticket",
        "usage",
    )

    def __init__(self, ticket: Ticket, queue: Queue, consumption: Consumption | None) -> None:
        self.ticket, self.queue = ticket, queue
        self.consumption = consumption
        self.priority = ticket.priority
        self.order: Order = (-ticket.priority, ticket.queued_at, ticket.uid)
        self.stage = Stage.ASIDE
        self.lane: Lane | None = None
        self.plan: Plan | None = None
        self.usage = _NOTHING
        self.placement: Placement | None = None
        self.since = 0.0
        """When it got its quota."""
        self.claimed_by: Entry | None = None
        """The preemptor that counts on its quota. The outlook leaves it out."""
        self.preempted = False
        """Its eviction is being written."""

    def __repr__(self) -> str:
        return f"Entry({self.ticket.key}, {self.stage.name})"

    @property
    def evicted(self) -> bool:
        grant = self.ticket.grant
        return self.preempted or (grant is not None and grant.evicted)

    @property
    def tentative(self) -> bool:
        return self.stage is Stage.PLANNED or self.stage is Stage.CLAIMING

    @property
    def ends_by(self) -> float:
        return self.ticket.grant.ends_by if self.ticket.grant else self.since + self.ticket.run_limit

    @property
    def loss(self) -> int:
        return LEAVING if self.evicted else TENTATIVE if self.tentative else RUNNING

    @property
    def worth(self) -> Worth:
        """Of two entries with the same `loss`, the lower is preempted first."""
        return self.priority, -self.since, self.order[2]

    def charge(self, sign: int) -> None:
        charge(self.usage, sign)
        if self.placement:
            self.queue.datacenter.charge(self.placement, sign)

    def charge_actual(self, sign: int) -> None:
        for account, amount in self.usage.items():
            account.actual.charge(sign * amount)
        if self.placement:
            self.queue.datacenter.charge_actual(self.placement, sign)
