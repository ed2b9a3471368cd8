"""A trial on the outlook, with the preemptor in it and candidates taken out one by one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import Self

from trimtab.queue.scheduler.entries import Entry, Victim
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Node, Outlook, Usage, charge
from trimtab.queue.scheduler.rules import priority_bound
from trimtab.queue.topology import Demand, Placement, When


def may_preempt(preemptor: Entry, victim: Entry) -> bool:
    """Whether the policy of the preemptor's queue covers the victim, whatever the usage."""
    policies = preemptor.queue.policy
    policy = policies.within_cluster_queue if victim.queue is preemptor.queue else policies.reclaim_within_cohort
    if policy == "LowerOrNewerEqualPriority" and victim.priority == preemptor.priority:
        return preemptor.ticket.queued_at < victim.ticket.queued_at
    return victim.priority < priority_bound(policy, preemptor.priority)


class Search:
    def __init__(
        self, entry: Entry, usage: Usage, short: Set[Outlook], immune: Set[Entry], demands: Sequence[Demand]
    ) -> None:
        self.entry, self.queue, self.usage = entry, entry.queue, usage
        self.slots = {account.slot for account in short}
        """The slots that are contested."""
        self.path = self.queue.path()
        self.borrowers = self.queue.tree.borrowers
        self.may_borrow = True
        self.victims: list[Victim] = []
        self._immune, self._demands = immune, demands

    def __enter__(self) -> Self:
        if self.queue.reclaims:
            self.borrowers.update()
        charge(self.usage, 1)
        return self

    def __exit__(self, *_: object) -> None:
        self.give_all_back()
        charge(self.usage, -1)

    def fits(self) -> bool:
        for account in self.usage:
            if account.available() < 0 or (not self.may_borrow and account.used > account.quota):
                return False
        return not self._demands or self.placement() is not None

    def placement(self) -> Placement | None:
        found = self.queue.datacenter.place(self._demands, When.SOON) if self._demands else None
        return found if isinstance(found, Placement) else None

    def borrowing(self) -> int:
        return max((account.lender(0).height for account in self.usage), default=0)

    def borrows_more(self) -> bool:
        """Whether its queue ends up above its quota and with more than it had, at somebody's expense."""
        return bool(self.victims) and any(
            account.used > account.quota and amount > sum(victim.usage.get(account, 0) for victim, _ in self.victims)
            for account, amount in self.usage.items()
        )

    def candidates(self, queue: Queue) -> Iterator[Entry]:
        """The entries there that policy allows to be taken and that hold something contested, cheapest first."""
        policies = self.queue.policy
        policy = policies.within_cluster_queue if queue is self.queue else policies.reclaim_within_cohort
        bound = priority_bound(policy, self.entry.priority)
        contested = [account for slot in self.slots if (account := queue.accounts.get(slot))]
        if queue.rules.inactive or not any(account.used_below(bound) for account in contested):
            return
        for each in queue.by_loss():
            if (
                each.priority < bound
                and not each.usage.keys().isdisjoint(contested)
                and may_preempt(self.entry, each)
                and each not in self._immune
                and (each.ticket.grant is None or each.ticket.grant.evictable)
                and each.ticket.key != self.entry.ticket.replaces
            ):
                yield each

    def take(self, entry: Entry, reason: str) -> bool:
        """Returns whether that was enough."""
        entry.charge(-1)
        self.victims.append(Victim(entry, reason))
        return self.fits()

    def give_all_back(self) -> None:
        while self.victims:
            self.victims.pop().entry.charge(1)

    def spare(self) -> None:
        """Gives back, last taken first, every victim without whose quota the preemptor still fits."""
        needed = self.victims[-1:]
        for victim in reversed(self.victims[:-1]):
            victim.entry.charge(1)
            if not self.fits():
                victim.entry.charge(-1)
                needed.append(victim)
        self.victims = needed[::-1]

    def sides(self, other: Queue) -> tuple[list[Node], list[Node]]:
        """The preemptor's path and the other queue's, up to just below their common ancestor."""
        theirs = other.path()
        shared = sum(node in self.path for node in theirs)
        return self.path[:-shared], theirs[:-shared]

    def avengers(self) -> list[Entry]:
        """The victims that could, as things end up, preempt the preemptor in their turn.

        Each was fair game when it was taken, but later victims, and those given back, have moved the balance.
        """
        found = []
        for victim, _ in self.victims:
            if victim.queue is not self.queue and not victim.evicted and may_preempt(victim, self.entry):
                ours, theirs = self.sides(victim.queue)
                victim.charge(1)
                if all(node.borrows(self.slots) for node in ours) and (
                    not all(node.borrows(self.slots) for node in theirs)
                    or (self.queue.config.fair_sharing and theirs[-1].share < ours[-1].share)
                ):
                    found.append(victim)
                victim.charge(-1)
        return found
