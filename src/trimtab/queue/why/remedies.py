"""The smallest changes that would get a Workload its quota. The guesses are made here; the scheduler judges each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from trimtab import Key
from trimtab.kube.builtin.core import Namespace
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.scheduler.entries import Entry
from trimtab.queue.scheduler.explain import bottleneck
from trimtab.queue.scheduler.queues import Queue
from trimtab.queue.scheduler.reasons import (
    Behind,
    Gated,
    NamespaceNotSelected,
    NoNodes,
    NoRoom,
    QueueUnusable,
    Reason,
    Shortfall,
    Uncovered,
)
from trimtab.queue.why import changes
from trimtab.queue.why.changes import Change, Draft
from trimtab.queue.why.trial import Trial

_MOST_OBSTACLES = 16
_MOST_TRIES, _FEWEST_TRIES, _EFFORT = 24, 2, 20_000
"""For each kind of remedy. The longer the queue and the larger its tree, the more of `_EFFORT` a try uses up."""
_EFFORT_PER_QUEUE = 4
_HIGHEST_PRIORITY = 2**31 - 1
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class Remedy(NamedTuple):
    draft: Draft
    """Without changes if it only has to wait for preempted Workloads to go."""
    preempted: list[Key]


def remedies(trial: Trial) -> list[Remedy]:
    """Alternatives, each the least of its kind that was found. Those that preempt nobody come first."""
    draft = Draft(trial.snapshot)
    for _ in range(_MOST_OBSTACLES):
        if trial.admits(draft):
            return [Remedy(draft, trial.preempted)]
        if not (change := _unblock(draft, trial.key, trial.reason)):
            break
        draft += change
    if not (trial.entry and isinstance(trial.reason, NoRoom | NoNodes | Behind)):
        return []
    return sorted(_Search(trial, trial.entry, draft).run(), key=lambda remedy: len(remedy.preempted))


def _unblock(draft: Draft, key: Key, reason: Reason | None) -> Change | None:
    """What removes an obstacle that no amount of quota would."""
    workload = draft.get(Workload, key.name, key.namespace)
    assert workload
    local = draft.get(LocalQueue, workload.spec.queue_name, key.namespace)
    queue = draft.get(ClusterQueue, local.spec.cluster_queue) if local else None
    if not workload.spec.active:
        return changes.reactivate(workload)
    match reason:
        case Gated():
            return changes.ungate(workload)
        case QueueUnusable() if not local:
            names = [each.name for each in draft.snapshot.all(LocalQueue) if each.namespace == key.namespace]
            for name in get_close_matches(workload.spec.queue_name, names, n=1, cutoff=0):
                return changes.set_field(workload, "queueName", workload.spec.queue_name or "none", name)
        case QueueUnusable():
            for each in (local, queue):
                if each and each.spec.stop_policy != "None":
                    return changes.set_field(each, "stopPolicy", each.spec.stop_policy, "None")
            for name in sorted(queue.spec.flavor_names) if queue else ():
                if not draft.get(ResourceFlavor, name):
                    return changes.create_flavor(name)
        case NamespaceNotSelected() if queue:
            selector, namespace = queue.spec.namespace_selector, draft.get(Namespace, key.namespace)
            if selector is None:
                return changes.set_field(queue, "namespaceSelector", "none", {})
            if namespace and _NAMESPACE_NAME not in selector.match_labels and not selector.match_expressions:
                return changes.label(namespace, selector.match_labels)
        case Uncovered() if queue and queue.spec.resource_groups:
            return changes.cover(queue, reason.resource)
    return None


class _Search:
    """For a Workload that lacks only room or its turn, once the changes in `start` are made."""

    def __init__(self, trial: Trial, entry: Entry, start: Draft) -> None:
        workload, queue = (
            start.get(Workload, trial.key.name, trial.key.namespace),
            start.get(ClusterQueue, entry.queue.name),
        )
        assert workload and queue
        self._trial, self._start, self._workload, self._queue = trial, start, workload, queue
        effort = len(entry.queue.members) + _EFFORT_PER_QUEUE * len(entry.queue.tree.queues)
        self._tries = max(_FEWEST_TRIES, min(_MOST_TRIES, _EFFORT // effort))
        others = {each.priority for member in entry.queue.tree.queues for each in member.members if each is not entry}
        self._priorities = sorted(each + 1 for each in others if entry.priority <= each < _HIGHEST_PRIORITY)

    def run(self) -> Iterator[Remedy]:
        start, workload = self._start, self._workload
        # Both go by the outcome of `start`, which the next try replaces.
        borrowing, quota = self._more_borrowing(start), self._more_quota(start)
        found = (
            self._repeat(self._more_borrowing, borrowing),
            self._repeat(self._more_quota, quota) or self._overtake(),
            self._least(self._priorities, lambda priority: start + changes.reprioritize(workload, priority)),
            self._fewer_pods(),
            *(self._try(start + change) for change in self._other_policies()),
        )
        return filter(None, found)

    def _try(self, draft: Draft) -> Remedy | None:
        return Remedy(draft, self._trial.preempted) if self._trial.admits(draft) else None

    def _repeat(self, step: Callable[[Draft], Draft | None], draft: Draft | None) -> Remedy | None:
        """Adds what is missing, again and again, since others may be first to take it."""
        for _ in range(self._tries):
            if draft is None:
                break
            if remedy := self._try(draft):
                return remedy
            draft = step(draft)
        return None

    def _overtake(self) -> Remedy | None:
        """Where too many are ahead to make room for them all."""
        if not self._priorities:
            return None
        draft = self._start + changes.reprioritize(self._workload, self._priorities[-1])
        return None if self._trial.admits(draft) else self._repeat(self._more_quota, self._more_quota(draft))

    def _least(self, values: Sequence[int], draft_for: Callable[[int], Draft]) -> Remedy | None:
        """By bisection, from the mildest value to the most drastic, which is tried first."""
        best, low, high, index = None, 0, len(values), len(values) - 1
        for _ in range(self._tries):
            if low >= high:
                break
            if remedy := self._try(draft_for(values[index])):
                best, high = remedy, index
            else:
                low = index + 1
            index = (low + high) // 2
        return best

    def _fewer_pods(self) -> Remedy | None:
        index, largest = max(enumerate(self._workload.spec.pod_sets), key=lambda each: each[1].count)
        counts = range(largest.count - 1, 0, -1) if largest.min_count is None else ()
        return self._least(counts, lambda count: self._start + changes.resize(self._workload, index, count))

    def _other_policies(self) -> Iterator[Change]:
        spec, preemption = self._queue.spec, self._queue.spec.preemption
        if spec.queueing_strategy == "StrictFIFO":
            yield changes.set_field(self._queue, "queueingStrategy", "StrictFIFO", "BestEffortFIFO")
        if preemption.within_cluster_queue == "Never":
            yield changes.set_field(self._queue, "preemption.withinClusterQueue", "Never", "LowerPriority")
        if spec.cohort_name and preemption.reclaim_within_cohort != "Any":
            yield changes.set_field(
                self._queue, "preemption.reclaimWithinCohort", preemption.reclaim_within_cohort, "Any"
            )

    def _more_quota(self, draft: Draft) -> Draft | None:
        for slot, amount in (missing := self._missing()).items():
            queue = draft.get(ClusterQueue, self._queue.name)
            assert queue
            draft += changes.raise_quota(queue, slot, "nominalQuota", amount)
        return draft if missing else None

    def _more_borrowing(self, draft: Draft) -> Draft | None:
        entry = self._trial.entry
        assert entry
        for slot, amount in (missing := self._missing()).items():
            if not (capped := bottleneck(entry.queue.account(slot))).parent:
                return None
            node = capped.node
            owner = draft.get(ClusterQueue, node.name) if isinstance(node, Queue) else draft.get(Cohort, node.name)
            assert owner
            draft += changes.raise_quota(owner, slot, "borrowingLimit", amount)
        return draft if missing else None

    def _missing(self) -> dict[Slot, int]:
        """What it lacked in the last try, in the flavor that came closest."""
        entry, reason = self._trial.entry, self._trial.reason
        assert entry
        queue = entry.queue
        if isinstance(reason, Behind):
            # The one in the way is served first, if it is of this queue. Otherwise its hold has to be outgrown.
            ahead = self._trial.scheduler.entry(reason.ahead)
            if (
                ahead
                and ahead.queue is queue
                and isinstance(theirs := self._trial.scheduler.reason(reason.ahead), NoRoom)
            ):
                return _lacking(ahead, theirs)
            options = (part.options[0] for part in queue.menu(entry.ticket.shape).parts if part.options)
            return {account.slot: amount for option in options for account, amount in option.needs}
        return _lacking(entry, reason) if isinstance(reason, NoRoom) else {}


def _lacking(entry: Entry, reason: NoRoom) -> dict[Slot, int]:
    queue, by_flavor = entry.queue, dict[str, list[Shortfall]]()
    for shortfall in reason.shortfalls:
        by_flavor.setdefault(shortfall.slot.flavor, []).append(shortfall)
    closest = min(by_flavor.values(), key=lambda all: sum(each.missing / each.needed for each in all), default=[])
    lacking = {}
    for shortfall in closest:
        account = queue.account(shortfall.slot)
        missing = shortfall.needed - queue.free(account)
        # Those behind it got their share only because it did not fit.
        leftovers = sum(each.usage.get(account, 0) for each in queue.planned if each.order > entry.order)
        lacking[shortfall.slot] = missing - leftovers if missing > leftovers else missing
    return lacking
