"""The one state machine of a Workload's status, for everything that writes it.

    pending --reserve--> reserved --admit--> admitted --finish--> finished
       ^                     |                   |
       +--release_quota-- evicted <----evict-----+

Each transition is pure, touches only what it is about, and returns the status as it was where it does not apply.
So it can be applied to a newer Workload than the one that it was decided on, or twice.
"""

from __future__ import annotations

from collections.abc import Set
from datetime import datetime

from msgspec.structs import replace

from trimtab.kube.status import with_condition
from trimtab.queue.api import conditions, reasons, states
from trimtab.queue.api.workload import (
    Admission,
    AdmissionCheckState,
    EvictionCount,
    PodSetRequest,
    SchedulingStats,
    Workload,
    WorkloadStatus,
)


def set_condition(
    workload: Workload, type: str, value: bool, reason: str, message: str, at: datetime
) -> WorkloadStatus:
    status = workload.status
    changed = with_condition(
        status.conditions, type, value, reason, message, generation=workload.metadata.generation, at=at
    )
    return replace(status, conditions=changed)


def wait(
    workload: Workload, reason: str, message: str, at: datetime, requests: tuple[PodSetRequest, ...] | None = None
) -> WorkloadStatus:
    """Says why it has no quota, and optionally how much it is taken to ask for."""
    if states.is_reserved(workload) or states.is_finished(workload) or states.is_on_hold(workload):
        return workload.status
    status = set_condition(workload, conditions.QUOTA_RESERVED, False, reason, message, at)
    return status if requests is None else replace(status, resource_requests=requests)


def reserve(workload: Workload, admission: Admission, checks: Set[str], at: datetime) -> WorkloadStatus:
    """Gives it quota, and admits it too unless one of `checks`, the `required_checks`, has yet to pass."""
    if not states.is_queued(workload) or states.is_held_back(workload):
        return workload.status
    workload = workload.with_status(requeue(workload, at))
    message = f"ClusterQueue {admission.cluster_queue} has reserved quota"
    status = set_condition(workload, conditions.QUOTA_RESERVED, True, conditions.QUOTA_RESERVED, message, at)
    workload = workload.with_status(replace(status, admission=admission, resource_requests=()))
    for type in (conditions.EVICTED, conditions.PREEMPTED, conditions.BLOCKED_ON_PREEMPTION_GATES):
        if past := states.condition_if(workload, type):
            over = set_condition(workload, type, False, conditions.QUOTA_RESERVED, f"Earlier: {past.message}", at)
            workload = workload.with_status(over)
    return admit(workload.with_status(expect_checks(workload, checks, at)), at)


def expect_checks(workload: Workload, checks: Set[str], at: datetime) -> WorkloadStatus:
    """Lists exactly these checks. New ones are Pending, and the others keep what their controllers wrote."""
    present = {check.name: check for check in workload.status.admission_checks}
    if present.keys() == checks:
        return workload.status
    listed = (
        present.get(name) or AdmissionCheckState(name=name, state="Pending", message="", last_transition_time=at)
        for name in sorted(checks)
    )
    return replace(workload.status, admission_checks=tuple(listed))


def admit(workload: Workload, at: datetime) -> WorkloadStatus:
    """Lets it run, if it holds quota and nothing else is outstanding."""
    status = workload.status
    if (
        status.admission is None
        or not states.holds_quota(workload)
        or states.is_admitted(workload)
        or states.is_evicted(workload)
        or states.checks_in(workload, "Pending", "Retry", "Rejected")
        or any(
            given.delayed_topology_request == "Pending" and not given.topology_assignment
            for given in status.admission.pod_set_assignments
        )
    ):
        return status
    return set_condition(workload, conditions.ADMITTED, True, conditions.ADMITTED, "Its pods may start", at)


def evict(workload: Workload, reason: str, message: str, at: datetime, cause: str = "") -> WorkloadStatus:
    """Asks the owner to stop the pods. The quota stays reserved until the owner calls `release_quota`.

    Only deactivation applies to a Workload without quota.
    """
    if states.is_evicted(workload) or states.is_finished(workload):
        return workload.status
    if reason != reasons.DEACTIVATED and not states.is_reserved(workload):
        return workload.status
    shown = f"{reason}DueTo{cause}" if reason == reasons.DEACTIVATED and cause else reason
    if states.condition_if(workload, conditions.BLOCKED_ON_PREEMPTION_GATES):
        unblocked = set_condition(workload, conditions.BLOCKED_ON_PREEMPTION_GATES, False, shown, message, at)
        workload = workload.with_status(unblocked)
    status = set_condition(workload, conditions.EVICTED, True, shown, message, at)
    return replace(
        status,
        admission_checks=restarted_checks(status.admission_checks, at),
        scheduling_stats=_counted(status.scheduling_stats or SchedulingStats(), reason, cause),
        cluster_name=None,
        nominated_cluster_names=(),
        unhealthy_nodes=(),
        preemption_gates=tuple(
            replace(gate, position="Closed", last_transition_time=at) for gate in status.preemption_gates
        ),
    )


def preempt(workload: Workload, reason: str, message: str, at: datetime) -> WorkloadStatus:
    """Evicts it to make room. `reason` names the policy that allowed this, such as `IN_CLUSTER_QUEUE`."""
    evicted = evict(workload, reasons.PREEMPTED, message, at)
    if evicted is workload.status:
        return evicted
    return set_condition(workload.with_status(evicted), conditions.PREEMPTED, True, reason, message, at)


def release_quota(workload: Workload, at: datetime) -> WorkloadStatus:
    """The owner's half of an eviction: the pods are gone."""
    eviction = states.condition_if(workload, conditions.EVICTED)
    if not eviction or not states.is_reserved(workload):
        return workload.status
    # An evicted pod is deleted, so a Workload for that pod alone has nothing to come back for.
    again = eviction.reason in (reasons.PREEMPTED, reasons.NODE_FAILURES) and not states.belongs_to_one_pod(workload)
    requeued = set_condition(workload, conditions.REQUEUED, again, eviction.reason, eviction.message, at)
    return unreserve(workload.with_status(requeued), reasons.PENDING, eviction.message, at)


def requeue(workload: Workload, at: datetime) -> WorkloadStatus:
    """Records that the cause of an eviction is over. Whether it is, the caller has to know."""
    held = states.condition_if(workload, conditions.REQUEUED, False)
    reason = held and reasons.REQUEUED_AFTER.get(reasons.without_cause(held.reason))
    if not reason:
        return workload.status
    return set_condition(workload, conditions.REQUEUED, True, reason, "What evicted it is over", at)


def unreserve(workload: Workload, reason: str, message: str, at: datetime) -> WorkloadStatus:
    """Takes the quota back without asking, which is right only when no pod is running on it."""
    status = replace(set_condition(workload, conditions.QUOTA_RESERVED, False, reason, message, at), admission=None)
    if not states.is_admitted(workload):
        return status
    workload = workload.with_status(replace(status, accumulated_past_execution_time_seconds=_time_used(workload, at)))
    why = "NoReservation"
    if states.checks_in(workload, "Pending", "Retry", "Rejected"):
        why = "NoReservationUnsatisfiedChecks"
    return set_condition(workload, conditions.ADMITTED, False, why, "It holds no quota", at)


def finish(workload: Workload, reason: str, message: str, at: datetime) -> WorkloadStatus:
    if states.is_finished(workload):
        return workload.status
    return set_condition(workload, conditions.FINISHED, True, reason, message, at)


def restarted_checks(checks: tuple[AdmissionCheckState, ...], at: datetime) -> tuple[AdmissionCheckState, ...]:
    """All Pending again, since a verdict holds for one reservation only."""
    return tuple(
        check
        if check.state == "Pending"
        else replace(
            check,
            state="Pending",
            message=f"Was {check.state}; to be checked again",
            last_transition_time=at,
            retry_count=(check.retry_count or 0) + 1 if check.state == "Retry" else None,
            pod_set_updates=(),
        )
        for check in checks
    )


def _counted(stats: SchedulingStats, reason: str, cause: str) -> SchedulingStats:
    counts = {(entry.reason, entry.underlying_cause): entry.count for entry in stats.evictions}
    counts[reason, cause] = counts.get((reason, cause), 0) + 1
    entries = (EvictionCount(reason=why, underlying_cause=by, count=count) for (why, by), count in counts.items())
    return SchedulingStats(evictions=tuple(entries))


def _time_used(workload: Workload, at: datetime) -> int | None:
    """Whoever reactivates a Workload that ran out of time means it to run again, so that starts a new count."""
    eviction = states.condition_if(workload, conditions.EVICTED)
    if eviction and eviction.reason.endswith(reasons.MAXIMUM_EXECUTION_TIME_EXCEEDED):
        return None
    ran = at - (states.since(workload, conditions.ADMITTED) or at)
    return (workload.status.accumulated_past_execution_time_seconds or 0) + max(0, int(ran.total_seconds()))
