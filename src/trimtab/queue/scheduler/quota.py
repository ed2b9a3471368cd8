"""The arithmetic of a quota tree.

Every node has an account for each slot. An account keeps to itself what its lending limit withholds, and passes the
rest of its quota, and any usage above what it keeps, to the same slot of its parent.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from trimtab.queue.api.queues import FairSharing, ResourceGroup, ResourceQuota
from trimtab.queue.scheduler.amounts import Slot, amount_of

# Far below the least weight that the API accepts, so such a borrower is richer than any other, yet two still compare.
_NO_WEIGHT = 1e-60
_SHARE_SCALE = 1000


class Account:
    __slots__ = ("ceiling", "kept", "node", "parent", "quota", "used")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.parent: Account | None = None
        self.quota = 0
        """Nominal quota, including what the children lend."""
        self.kept = 0
        self.ceiling: float = math.inf
        self.used = 0

    def available(self) -> int:
        """Negative when more is held than allowed, as after a quota was lowered."""
        used, parent = self.used, self.parent
        if parent is None:
            return self.quota - used
        free = parent.available()
        if self.kept > used:
            free += self.kept - used
        return free if used + free <= self.ceiling else int(self.ceiling) - used

    def charge(self, amount: int) -> None:
        before, kept = self.used, self.kept
        self.used = after = before + amount
        self.node.known_share = None
        if self.parent is not None and (after > kept or before > kept):
            self.parent.charge(max(after, kept) - max(before, kept) if kept else amount)


class Outlook(Account):
    """An account as it will stand once the preemptions under way are over. Decisions are made on these."""

    __slots__ = ("actual", "by_priority", "potential", "root", "slot")
    parent: Outlook | None

    def __init__(self, node: Node, slot: Slot) -> None:
        super().__init__(node)
        self.slot = slot
        self.actual = Account(node)
        """The same account with the victims still in it and their preemptors not yet."""
        self.root = self
        self.potential = 0
        """What would be available if nothing were used."""
        self.by_priority: dict[int, int] = {}
        """Usage. Kept for queues and roots only."""

    def link(self) -> None:
        parent = self.node.parent.account(self.slot) if self.node.parent else None
        self.parent, self.actual.parent = parent, parent and parent.actual
        self.root = parent.root if parent else self
        self.potential = int(min(self.ceiling, self.kept + parent.potential)) if parent else self.quota

    def limit(self, lent_by_children: int, given: ResourceQuota | None) -> None:
        resource = self.slot.resource
        self.quota = lent_by_children + (amount_of(resource, given.nominal_quota) if given else 0)
        self.kept, self.ceiling = 0, math.inf
        if given and given.lending_limit is not None:
            self.kept = max(0, self.quota - amount_of(resource, given.lending_limit))
        if given and given.borrowing_limit is not None:
            self.ceiling = self.quota + amount_of(resource, given.borrowing_limit)
        self.actual.quota, self.actual.kept, self.actual.ceiling = self.quota, self.kept, self.ceiling

    def note(self, priority: int, amount: int) -> None:
        if total := self.by_priority.get(priority, 0) + amount:
            self.by_priority[priority] = total
        else:
            del self.by_priority[priority]

    def used_below(self, priority: float) -> int:
        return sum([amount for level, amount in self.by_priority.items() if level < priority])

    def unborrowed(self) -> Iterator[tuple[Outlook, int]]:
        """For each account up to the root, how much more this one can take before that one has to borrow."""
        account: Outlook | None = self
        kept_below = 0
        while account:
            yield account, kept_below + account.quota - account.used
            kept_below += max(0, account.kept - account.used)
            account = account.parent

    def lender(self, amount: int) -> Node:
        """The lowest node whose own quota has room for this much more, or else the root."""
        if self.parent is None or self.used + amount <= self.quota:
            return self.node
        return self.parent.lender(amount - max(0, self.kept - self.used))


Usage = Mapping[Outlook, int]


def charge(usage: Usage, sign: int) -> None:
    for account, amount in usage.items():
        account.charge(sign * amount)


class Node:
    """A cohort, or what a ClusterQueue has in common with one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parent: Node | None = None
        self.children: list[Node] = []
        self.height = 0
        self.weight = 1.0
        self.quotas: dict[Slot, ResourceQuota] = {}
        self.accounts: dict[Slot, Outlook] = {}
        self.known_share: float | None = None
        self._lendable: dict[str, int] | None = None

    def define(self, groups: Iterable[ResourceGroup], fair_sharing: FairSharing | None) -> None:
        self.weight = max(float(fair_sharing.weight), _NO_WEIGHT) if fair_sharing else 1.0
        self.quotas = {
            Slot(flavor.name, quota.name): quota
            for group in groups
            for flavor in group.flavors
            for quota in flavor.resources
        }

    def account(self, slot: Slot) -> Outlook:
        account = self.accounts.get(slot)
        if account is None:
            account = self.accounts[slot] = Outlook(self, slot)
            account.link()
        return account

    def path(self) -> list[Node]:
        """This node, and its ancestors up to the root."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path

    def descendants(self) -> list[Node]:
        """This node and all below it, parents before their children."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def borrows(self, slots: Iterable[Slot]) -> bool:
        for slot in slots:
            account = self.accounts.get(slot)
            if account and account.used > account.quota:
                return True
        return False

    @property
    def share(self) -> float:
        """The largest borrowed part of any resource that the parent could lend, in thousandths, over the weight."""
        if self.known_share is None:
            self.known_share = self.share_of((slot, account.used) for slot, account in self.accounts.items())
        return self.known_share

    def share_of(self, usage: Iterable[tuple[Slot, int]]) -> float:
        borrowed: dict[str, int] = {}
        for slot, used in usage:
            if (above := used - self.account(slot).quota) > 0:
                borrowed[slot.resource] = borrowed.get(slot.resource, 0) + above
        if not borrowed or self.parent is None:
            return 0.0
        lendable = self.parent.lendable()
        parts = (amount * _SHARE_SCALE / lendable[name] for name, amount in borrowed.items() if lendable.get(name))
        return max(parts, default=0.0) / self.weight

    def borrowable_at(self, share: float, resource: str) -> float:
        """How much of a resource this node can borrow before its share passes `share`."""
        lendable = self.parent.lendable().get(resource) if self.parent else None
        return share * self.weight * lendable / _SHARE_SCALE if lendable else math.inf

    def lendable(self) -> dict[str, int]:
        if self._lendable is None:
            lendable: dict[str, int] = defaultdict(int)
            for slot in list(self.path()[-1].accounts):
                lendable[slot.resource] += self.account(slot).potential
            self._lendable = dict(lendable)
        return self._lendable

    def add_up(self) -> None:
        """Derives the accounts from the quotas and from the children, which must have been added up."""
        self.known_share = self._lendable = None
        self.height = max((child.height + 1 for child in self.children), default=0)
        lent: dict[Slot, int] = defaultdict(int)
        for child in self.children:
            for slot, below in child.accounts.items():
                account = self._unlinked(slot)
                lent[slot] += below.quota - below.kept
                account.used += max(0, below.used - below.kept)
                account.actual.used += max(0, below.actual.used - below.kept)
        for slot in self.quotas.keys() | self.accounts.keys():
            self._unlinked(slot).limit(lent[slot], self.quotas.get(slot))

    def _unlinked(self, slot: Slot) -> Outlook:
        return self.accounts.get(slot) or self.accounts.setdefault(slot, Outlook(self, slot))
