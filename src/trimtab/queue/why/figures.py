"""The accounts behind a lack of room, in words: what is short, who has it, and which rules keep it from being had."""

from __future__ import annotations

from collections.abc import Iterator

from trimtab.kube.explanation import Section
from trimtab.queue.scheduler.amounts import Slot, quantity_of
from trimtab.queue.scheduler.entries import Entry
from trimtab.queue.scheduler.explain import bottleneck
from trimtab.queue.scheduler.preemption.search import may_preempt
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.quota import Node
from trimtab.queue.scheduler.reasons import NoRoom, Shortfall


def quota_sections(entry: Entry, reason: NoRoom) -> tuple[Section, ...]:
    slots = [each.slot for each in reason.shortfalls]
    return (
        *Section.of("Short", [_short(entry.queue, each) for each in reason.shortfalls]),
        *Section.of("Flavors that it cannot use", list(map(str, reason.mismatches))),
        *Section.of("Held by", _holders(entry, slots)),
        *Section.of("Borrowing", list(_borrowing(entry.queue, slots))),
        *Section.of("Preemption", list(_policies(entry.queue)) if slots else []),
    )


def _named(node: Node) -> str:
    return f"{'ClusterQueue' if isinstance(node, Queue) else 'cohort'} {node.name}"


def _amount(slot: Slot, amount: float) -> str:
    return str(quantity_of(slot.resource, int(amount)))


def _slot(slot: Slot) -> str:
    return f"{slot.resource} in flavor {slot.flavor}"


def _short(queue: Queue, shortfall: Shortfall) -> str:
    slot, account = shortfall.slot, queue.account(shortfall.slot)
    needed, free, missing = (_amount(slot, each) for each in (shortfall.needed, shortfall.free, shortfall.missing))
    own = f"{_named(queue)} uses {_amount(slot, account.used)} with a quota of {_amount(slot, account.quota)}"
    return f"{_slot(slot)}: needs {needed}, {free} free, {missing} short ({own})"


def _holders(entry: Entry, slots: list[Slot]) -> list[str]:
    """Those of its own queue first, then those of queues that borrow; the largest first."""
    ranked = []
    for queue in entry.queue.tree.queues:
        accounts = [account for slot in slots if (account := queue.accounts.get(slot))]
        borrows = queue.borrows(slots)
        for holder in queue.seated:
            if held := [(account.slot, holder.usage[account]) for account in accounts if account in holder.usage]:
                ranked.append(
                    ((queue is not entry.queue, not borrows, -held[0][1], holder.order), holder, held, borrows)
                )
    ranked.sort(key=lambda each: each[0])
    return [
        f"{holder.ticket.key} (ClusterQueue {holder.queue.name}, priority {holder.priority}): "
        f"{', '.join(f'{_amount(slot, amount)} {_slot(slot)}' for slot, amount in held)}; "
        f"{_standing(entry, holder, borrows)}"
        for _, holder, held, borrows in ranked
    ]


def _standing(entry: Entry, holder: Entry, borrows: bool) -> str:
    own, policy = holder.queue is entry.queue, entry.queue.policy
    if holder.evicted:
        return "on its way out"
    if not own and not borrows:
        return "safe, since its queue does not borrow"
    if holder.queue.rules.inactive:
        return "safe, since its queue is not active"
    rule = (
        f"withinClusterQueue: {policy.within_cluster_queue}"
        if own
        else f"reclaimWithinCohort: {policy.reclaim_within_cohort}"
    )
    return f"a candidate under {rule}" if may_preempt(entry, holder) else f"safe under {rule}"


def _borrowing(queue: Queue, slots: list[Slot]) -> Iterator[str]:
    if slots and queue.parent is None:
        yield f"{_named(queue)} is in no cohort, so it cannot borrow"
        return
    for slot in slots:
        account = queue.account(slot)
        unused = f"{_named(account.root.node)} has {_amount(slot, max(0, account.root.available()))} unused in all"
        if (capped := bottleneck(account)).parent:
            limit = _amount(slot, capped.ceiling - capped.quota)
            unused += f", and the borrowingLimit of {_named(capped.node)} is {limit}"
        yield f"{_slot(slot)}: {unused}"
        for node in queue.tree.root.descendants():
            theirs = node.accounts.get(slot)
            if theirs and theirs.kept > theirs.used and node not in queue.path():
                idle = _amount(slot, theirs.kept - theirs.used)
                yield f"{_slot(slot)}: the lendingLimit of {_named(node)} withholds {idle} that it does not use"


def _policies(queue: Queue) -> Iterator[str]:
    policy = queue.policy
    yield f"withinClusterQueue: {policy.within_cluster_queue}"
    if queue.parent:
        yield f"reclaimWithinCohort: {policy.reclaim_within_cohort}"
        if strategies := queue.config.fair_sharing:
            yield f"fair sharing: {', '.join(strategies)}; the queue's share is {queue.share:.0f}"
        else:
            threshold = policy.borrow_within_cohort.max_priority_threshold
            bound = "" if threshold is None else f", up to priority {threshold}"
            yield f"borrowWithinCohort: {policy.borrow_within_cohort.policy}{bound}"
