"""The statuses of queues and cohorts, as the scheduler sees them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab.kube.quantity import Quantity
from trimtab.kube.status import with_condition, without_condition
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, conditions
from trimtab.queue.api.queues import (
    AdmissionFairSharingStatus,
    ClusterQueueSpec,
    ClusterQueueStatus,
    CohortStatus,
    FairSharingStatus,
    FlavorUsage,
    LocalFairSharingStatus,
    LocalFlavorUsage,
    LocalQueueStatus,
    LocalResourceUsage,
    ResourceUsage,
)
from trimtab.queue.scheduler.amounts import Slot, amount_of, quantity_of
from trimtab.queue.scheduler.engine import Scheduler
from trimtab.queue.scheduler.history import Consumption
from trimtab.queue.scheduler.quota import Node
from trimtab.queue.scheduler.reasons import CohortCycle
from trimtab.queue.scheduler.rules import MISSING
from trimtab.queue.scheduler.tally import Totals

COHORT_CYCLE = "CohortCycle"

_LARGEST_SHARE = 2**63 - 1


def of_cluster_queue(queue: ClusterQueue, scheduler: Scheduler) -> ClusterQueueStatus:
    node = scheduler.forest.queues.get(queue.name)
    if node is None or node.rules is MISSING:
        return queue.status
    totals, inactive, generation = scheduler.tally.of(queue.name), node.rules.inactive, queue.metadata.generation
    reason, message = (inactive.reason, f"It {inactive.trouble}") if inactive else ("Ready", "It admits Workloads")
    now = with_condition(
        queue.status.conditions, conditions.ACTIVE, not inactive, reason, message, generation=generation
    )
    if cycle := node.tree.cycle:
        now = with_condition(now, COHORT_CYCLE, True, COHORT_CYCLE, CohortCycle(cycle).message, generation=generation)
    return ClusterQueueStatus(
        conditions=now if cycle else without_condition(now, COHORT_CYCLE),
        flavors_reservation=_table(queue.spec, totals.reserved),
        flavors_usage=_table(queue.spec, totals.in_use),
        pending_workloads=totals.pending,
        reserving_workloads=totals.reserving,
        admitted_workloads=totals.admitted,
        fair_sharing=_sharing(share_of_queue(queue.name, scheduler)) if scheduler.config.fair_sharing else None,
    )


def of_local_queue(queue: LocalQueue, scheduler: Scheduler) -> LocalQueueStatus:
    name = queue.spec.cluster_queue
    node = scheduler.forest.queues.get(name)
    rules, totals = node.rules if node else MISSING, scheduler.tally.of(name, queue.key)
    if rules is MISSING:
        totals = Totals(pending=totals.pending)
    if queue.spec.stop_policy != "None":
        reason, message = "Stopped", "It is stopped"
    elif rules.inactive:
        reason = "ClusterQueueDoesNotExist" if rules is MISSING else "ClusterQueueIsInactive"
        message = f"ClusterQueue {name} {rules.inactive.trouble}"
    else:
        reason, message = "Ready", "It takes Workloads"
    status, consumption = queue.status, scheduler.consumption.get(queue.key)
    return LocalQueueStatus(
        conditions=with_condition(
            status.conditions,
            conditions.ACTIVE,
            reason == "Ready",
            reason,
            message,
            generation=queue.metadata.generation,
        ),
        pending_workloads=totals.pending,
        reserving_workloads=totals.reserving,
        admitted_workloads=totals.admitted,
        flavors_reservation=_local_table(rules.spec, totals.reserved),
        flavors_usage=_local_table(rules.spec, totals.in_use),
        fair_sharing=_history(status.fair_sharing, consumption) if consumption else status.fair_sharing,
    )


def of_cohort(cohort: Cohort, scheduler: Scheduler) -> CohortStatus:
    if cohort.name not in scheduler.forest.cohorts or not scheduler.config.fair_sharing:
        return CohortStatus()
    return CohortStatus(fair_sharing=_sharing(share_of_cohort(cohort.name, scheduler)))


def share_of_queue(name: str, scheduler: Scheduler) -> float:
    """Infinite if it borrows with a weight of 0."""
    node = scheduler.forest.queues.get(name)
    return _share(node, scheduler.tally.of(name).reserved) if node else 0


def share_of_cohort(name: str, scheduler: Scheduler) -> float:
    node = scheduler.forest.cohorts.get(name)
    return _share(node, {slot: account.actual.used for slot, account in node.accounts.items()}) if node else 0


def _share(node: Node, usage: Mapping[Slot, int]) -> float:
    share = node.share_of(usage.items())
    return share if share < _LARGEST_SHARE else math.inf


def _sharing(share: float) -> FairSharingStatus:
    return FairSharingStatus(weighted_share=math.ceil(min(share, _LARGEST_SHARE)))


def _table(spec: ClusterQueueSpec, usage: Mapping[Slot, int]) -> tuple[FlavorUsage, ...]:
    def row(flavor: str, resource: str, nominal: Quantity) -> ResourceUsage:
        total = usage.get(Slot(flavor, resource), 0)
        borrowed = max(0, total - amount_of(resource, nominal)) if spec.cohort_name else 0
        return ResourceUsage(
            name=resource, total=quantity_of(resource, total), borrowed=quantity_of(resource, borrowed)
        )

    return tuple(
        FlavorUsage(
            name=flavor.name,
            resources=tuple(
                row(flavor.name, quota.name, quota.nominal_quota)
                for quota in sorted(flavor.resources, key=lambda quota: quota.name)
            ),
        )
        for group in spec.resource_groups
        for flavor in group.flavors
    )


def _local_table(spec: ClusterQueueSpec, usage: Mapping[Slot, int]) -> tuple[LocalFlavorUsage, ...]:
    return tuple(
        LocalFlavorUsage(
            name=flavor.name,
            resources=tuple(LocalResourceUsage(name=row.name, total=row.total) for row in flavor.resources),
        )
        for flavor in _table(spec, usage)
    )


def _history(stored: LocalFairSharingStatus | None, consumption: Consumption) -> LocalFairSharingStatus | None:
    """An average that has come to rest is not written again just to move its time."""
    consumed = {resource: Quantity.from_nano(round(used * 1e9)) for resource, used in consumption.average.items()}
    before = stored and stored.admission_fair_sharing_status
    if consumption.sampled_at is None or (before and before.consumed_resources == consumed):
        return stored
    at = datetime.fromtimestamp(int(consumption.sampled_at), UTC)
    sample = AdmissionFairSharingStatus(consumed_resources=consumed, last_update=at)
    return replace(stored or LocalFairSharingStatus(weighted_share=0), admission_fair_sharing_status=sample)
