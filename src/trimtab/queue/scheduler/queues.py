"""A ClusterQueue's state, and that of the cohort tree around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter

from trimtab.queue.config import Configuration
from trimtab.queue.scheduler.borrowers import Borrowers
from trimtab.queue.scheduler.entries import Entry, Plan, Stage, Worth
from trimtab.queue.scheduler.history import Consumption
from trimtab.queue.scheduler.lines import Lane, Line, Reach, Way
from trimtab.queue.scheduler.menus import Menu
from trimtab.queue.scheduler.quota import Node, Outlook
from trimtab.queue.scheduler.rules import MISSING, Rules
from trimtab.queue.scheduler.truce import Truces
from trimtab.queue.topology import Datacenter, When


@dataclass(slots=True)
class Claim:
    entry: Entry
    evict_at: float
    victims: list[Entry]


class Tree:
    """Queues that share quota. Trees are scheduled independently of each other."""

    def __init__(self, root: Node, queues: list[Queue], cycle: tuple[str, ...] = ()) -> None:
        self.root, self.queues, self.cycle = root, queues, cycle
        self.preempts = any(queue.preempts for queue in queues)
        self.reclaims = any(queue.reclaims for queue in queues)
        self.strict_reclaimers = [queue for queue in queues if queue.strict and queue.reclaims]
        self.version = 0
        """Changes whenever the outlook does."""
        self.reviewed = 0
        """The version that the strict reclaimers last saw."""
        self.stirred = True
        """Quota has been freed since the last pass began."""
        self.in_pass = False
        self.paused = False
        """A round is under way, and has made way for whatever else has to be done."""
        self.contenders: dict[Queue, None] = {}
        self.heads: dict[Queue, tuple[Entry, Plan]] = {}
        """Those that the present round has put up, and that have yet to get their turn."""
        self.blockers: dict[Queue, tuple[Entry, Plan]] = {}
        """Heads that cannot be admitted, but keep other queues off the quota that they are entitled to."""
        self.claims: dict[Queue, Claim] = {}
        self.planning: dict[Queue, None] = {}
        """The queues that have planned entries."""
        self.truces = Truces()
        self.borrowers = Borrowers(queues)


class Queue(Node):
    def __init__(self, name: str, config: Configuration, datacenter: Datacenter) -> None:
        super().__init__(name)
        self.config, self.datacenter = config, datacenter
        self.members: dict[Entry, None] = {}
        self.seated: dict[Entry, None] = {}
        """The entries that the outlook counts."""
        self.planned: list[Entry] = []
        self._by_loss: list[Entry] | None = None
        self.follow(MISSING)
        self.tree = Tree(self, [self])

    def follow(self, rules: Rules) -> None:
        """Whoever is waiting has to be enqueued anew, since a lane's menu depends on the rules."""
        self.lines: dict[Consumption | None, Line] = {}
        spec = rules.spec
        self.rules, self.policy = rules, spec.preemption
        self.define(spec.resource_groups, spec.fair_sharing)
        self.strict = spec.queueing_strategy == "StrictFIFO"
        self.backfills = rules.backfills and not self.strict
        self.reclaims = bool(spec.cohort_name) and self.policy.reclaim_within_cohort != "Never"
        self.preempts = self.reclaims or self.policy.within_cluster_queue != "Never"
        self.preempts_to_borrow = self.reclaims and (
            bool(self.config.fair_sharing) or self.policy.borrow_within_cohort.policy != "Never"
        )
        self.ways = (Way.AT_HOME, *[Way.OWED] * self.reclaims, *[Way.BORROWING] * self.preempts_to_borrow)
        scope = spec.admission_scope
        self.by_usage = scope is not None and scope.admission_mode == "UsageBasedAdmissionFairSharing"
        ignore_undeclared = self.config.resources.quota_check_strategy == "IgnoreUndeclared"
        self.menu = lru_cache(maxsize=256)(partial(Menu, self, rules, ignore_undeclared))

    def free(self, account: Outlook) -> int:
        """What can be had at once, without taking it from a preemptor that waits for its victims."""
        return min(account.available(), account.actual.available()) if self.tree.claims else account.available()

    def has_room(self, plan: Plan) -> bool:
        return all(amount <= self.free(account) for account, amount in plan.usage.items()) and self.has_nodes(plan)

    def has_nodes(self, plan: Plan, when: When = When.NOW) -> bool:
        return not plan.placement or self.datacenter.has_room(plan.placement, when)

    def enqueue(self, entry: Entry) -> Lane:
        ticket = entry.ticket
        consumption = entry.consumption if self.by_usage else None
        line = self.lines.get(consumption) or self.lines.setdefault(consumption, Line(consumption))
        key = ticket.shape, ticket.priority, ticket.replaces, self.backfills and ticket.run_limit
        lane = line.lanes.get(key) or line.lanes.setdefault(key, Lane(line, key, self.menu(ticket.shape)))
        lane.join(entry)
        entry.lane, entry.stage = lane, Stage.WAITING
        return lane

    def dequeue(self, entry: Entry) -> None:
        if lane := entry.lane:
            lane.leave(entry)
            entry.lane, entry.stage = None, Stage.ASIDE
            if not lane.line.lanes and self.lines.get(lane.line.consumption) is lane.line:
                del self.lines[lane.line.consumption]

    def lanes(self) -> Iterator[Lane]:
        return (lane for line in self.lines.values() for lane in line.lanes.values())

    def stalled(self) -> list[Lane]:
        return [lane for line in self.lines.values() if line.stalled for lane in line.stalled]

    def first(self, reach: Reach, stalled_too: bool = False) -> Lane | None:
        if line := self.lines.get(None):
            return line.first(reach, stalled_too)
        best = None
        for line in sorted(self.lines.values(), key=attrgetter("score")):
            if best and line.score > best.line.score:
                break
            if (lane := line.first(reach, stalled_too)) and (best is None or lane.order < best.order):
                best = lane
        return best

    def seat(self, entry: Entry) -> None:
        self.seated[entry] = None
        self._count(entry, 1)

    def unseat(self, entry: Entry) -> None:
        del self.seated[entry]
        self._count(entry, -1)

    def _count(self, entry: Entry, sign: int) -> None:
        entry.charge(sign)
        for account, amount in entry.usage.items():
            account.note(entry.priority, sign * amount)
            if account.root is not account:
                account.root.note(entry.priority, sign * amount)
        self.tree.version += 1
        self.reorder()

    def by_loss(self) -> list[Entry]:
        """The seated entries in the order in which they are preempted."""
        if self._by_loss is None:
            self._by_loss = sorted(self.seated, key=expendability)
        return self._by_loss

    def reorder(self) -> None:
        """To be called when the `expendability` of a seated entry has changed."""
        self._by_loss = self.tree.borrowers.changed[self] = None


def expendability(entry: Entry) -> tuple[int, float, Worth]:
    consumption = entry.consumption if entry.queue.by_usage else None
    return entry.loss, -consumption.score if consumption else 0, entry.worth
