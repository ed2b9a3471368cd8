"""Questions about where a Workload stands."""

from __future__ import annotations

from datetime import datetime

from trimtab.kube.status import Condition, find_condition, holds
from trimtab.queue.api import conditions, keys, reasons
from trimtab.queue.api.workload import AdmissionCheckState, CheckState, PodSetUpdate, Workload


def condition_if(workload: Workload, type: str, status: bool = True) -> Condition | None:
    """That condition, if it is there and has that status."""
    found = find_condition(workload.status.conditions, type)
    return found if found and found.status == str(status) else None


def since(workload: Workload, type: str) -> datetime | None:
    """When that condition became true, if it is."""
    found = condition_if(workload, type)
    return (found.last_transition_time or None) if found else None


def is_reserved(workload: Workload) -> bool:
    return workload.status.admission is not None and holds(workload.status.conditions, conditions.QUOTA_RESERVED)


def is_admitted(workload: Workload) -> bool:
    return holds(workload.status.conditions, conditions.ADMITTED)


def is_evicted(workload: Workload) -> bool:
    """True from the eviction until the next reservation, whether or not the quota has been released."""
    return holds(workload.status.conditions, conditions.EVICTED)


def is_finished(workload: Workload) -> bool:
    return holds(workload.status.conditions, conditions.FINISHED)


def holds_quota(workload: Workload) -> bool:
    """Whether it counts against its ClusterQueue. Like finishing, deactivation frees quota at once."""
    return workload.spec.active and is_reserved(workload) and not is_finished(workload)


def is_on_hold(workload: Workload) -> bool:
    """Its owner has no use for quota at present, as when a StatefulSet is scaled to zero."""
    unreserved = condition_if(workload, conditions.QUOTA_RESERVED, False)
    return unreserved is not None and unreserved.reason == reasons.ON_HOLD


def admission_gates(workload: Workload) -> str:
    """The controllers that keep it out of the queue, separated by commas."""
    return workload.metadata.annotations.get(keys.ADMISSION_GATED_BY, "")


def is_queued(workload: Workload) -> bool:
    """Whether it counts as pending in its queue. It may still be `is_held_back`."""
    if not workload.spec.active or admission_gates(workload):
        return False
    return not workload.status.conditions or not (
        is_reserved(workload)
        or is_finished(workload)
        or is_on_hold(workload)
        or _rests_after_false_start(workload)
        or _is_out_until_replaced(workload)
    )


def _is_out_until_replaced(workload: Workload) -> bool:
    """These evictions take a pod group out of Kueue's counts, and it comes back only with all its pods."""
    lacking = condition_if(workload, conditions.WAITING_FOR_REPLACEMENT_PODS)
    taken_out = reasons.DEACTIVATED, reasons.LOCAL_QUEUE_STOPPED, reasons.PODS_READY_TIMEOUT
    return lacking is not None and reasons.without_cause(lacking.reason) in taken_out


def _rests_after_false_start(workload: Workload) -> bool:
    """Kueue leaves out of its counts a Workload that is backing off because its pods never became ready."""
    state, eviction = workload.status.requeue_state, condition_if(workload, conditions.EVICTED)
    timed_out = state and state.requeue_at and eviction and eviction.reason == reasons.PODS_READY_TIMEOUT
    return bool(timed_out) and find_condition(workload.status.conditions, conditions.PODS_READY) is None


def is_backing_off(workload: Workload) -> bool:
    """Whether it has to sit out a delay after an eviction, or wait for somebody else to requeue it."""
    state = workload.status.requeue_state
    if state and state.requeue_at:
        return True
    # When a queue resumes, its Workloads must all compete at once, and not in the order that Requeued is written.
    held = condition_if(workload, conditions.REQUEUED, False)
    return held is not None and reasons.without_cause(held.reason) not in reasons.REQUEUED_AFTER


def checks_in(workload: Workload, *states: CheckState) -> list[AdmissionCheckState]:
    return [check for check in workload.status.admission_checks if check.state in states]


def pod_set_updates(workload: Workload, pod_set: str) -> list[PodSetUpdate]:
    """What the checks that have passed add to the pods."""
    return [each for check in checks_in(workload, "Ready") for each in check.pod_set_updates if each.name == pod_set]


def has_leftover_admission(workload: Workload) -> bool:
    """Its owner has released the quota, but left `status.admission`.

    Owners built on Kueue's Go library leave it out of a server-side apply, which cannot remove what we wrote.
    """
    return bool(workload.status.admission and is_evicted(workload) and not is_reserved(workload))


def is_held_back(workload: Workload) -> bool:
    """Whether a queued Workload must be passed over, however much quota there is."""
    return (
        is_backing_off(workload)
        or has_leftover_admission(workload)
        or bool(checks_in(workload, "Retry", "Rejected"))
        or holds(workload.status.conditions, conditions.DEACTIVATION_TARGET)
        or holds(workload.status.conditions, conditions.WAITING_FOR_REPLACEMENT_PODS)
    )


def is_elastic(workload: Workload) -> bool:
    return workload.metadata.annotations.get(keys.ELASTIC_JOB) == "true"


def belongs_to_one_pod(workload: Workload) -> bool:
    owners = workload.metadata.owner_references
    return (
        len(owners) == 1
        and (owners[0].api_version, owners[0].kind) == ("v1", "Pod")
        and workload.metadata.annotations.get(keys.IS_GROUP_WORKLOAD) != "true"
    )
