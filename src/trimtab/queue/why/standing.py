"""Where a Workload stands by its own status, which needs no scheduler and no rights beyond reading it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from trimtab import Condition, find_condition
from trimtab.kube.explanation import Section
from trimtab.queue.api import Workload, conditions, reasons, states

_UID = re.compile(r"\(UID:? ([^\s,)]+)")
"""How Kueue's message, and ours, names the preemptor."""


def state_of(workload: Workload) -> str:
    if states.is_finished(workload):
        return "Finished"
    if not workload.spec.active:
        return "Inactive"
    if not states.is_reserved(workload):
        return "Pending"
    if states.is_evicted(workload):
        return "Evicted"
    return "Admitted" if states.is_admitted(workload) else "Reserved"


def summary_of(workload: Workload) -> str:
    status = workload.status
    queue = status.admission.cluster_queue if status.admission else ""
    match state_of(workload):
        case "Finished":
            return _said(states.condition_if(workload, conditions.FINISHED))
        case "Inactive":
            return "It is deactivated: spec.active is false"
        case "Evicted":
            return f"It keeps its quota in ClusterQueue {queue} until its pods have stopped"
        case "Admitted":
            unready = states.condition_if(workload, conditions.PODS_READY, False)
            return (
                f"It runs on the quota of ClusterQueue {queue}{', but not all its pods are ready' if unready else ''}"
            )
        case "Reserved":
            return f"It has quota in ClusterQueue {queue}, and waits for {_checks_awaited(workload) or 'its nodes'}"
    return held_back(workload) or recorded_reason(workload) or "No operator has looked at it yet"


def recorded_reason(workload: Workload) -> str | None:
    unreserved = states.condition_if(workload, conditions.QUOTA_RESERVED, False)
    return (unreserved.message or unreserved.reason) if unreserved else None


def held_back(workload: Workload) -> str | None:
    """What keeps a Workload without quota from competing for some."""
    requeue = workload.status.requeue_state
    if requeue and requeue.requeue_at:
        return f"It sits out a delay after its eviction, until {_time(requeue.requeue_at)}"
    if refusals := states.checks_in(workload, "Retry", "Rejected"):
        return "; ".join(f"Admission check {check.name} says {check.state}" for check in refusals)
    for type in (conditions.DEACTIVATION_TARGET, conditions.WAITING_FOR_REPLACEMENT_PODS):
        if condition := states.condition_if(workload, type):
            return f"{type}: {_said(condition)}"
    return recorded_reason(workload) if states.is_on_hold(workload) else None


def status_sections(workload: Workload, others: Iterable[Workload]) -> tuple[Section, ...]:
    checks = [
        f"{check.name}: {check.state}{check.message and f' ({check.message})'}"
        for check in workload.status.admission_checks
    ]
    given = workload.status.admission.pod_set_assignments if workload.status.admission else ()
    quota = [
        f"pod set {each.name}: {amount} {resource} in flavor {each.flavors.get(resource)}"
        for each in given
        for resource, amount in each.resource_usage.items()
    ]
    return (
        *Section.of("Quota", quota if states.holds_quota(workload) else []),
        *Section.of("Admission checks", checks),
        *Section.of("Last eviction", list(_eviction(workload, others))),
    )


def _eviction(workload: Workload, others: Iterable[Workload]) -> Iterator[str]:
    eviction = find_condition(workload.status.conditions, conditions.EVICTED)
    if eviction is None:
        return
    if eviction.status == "True":
        when = f" at {_time(eviction.last_transition_time)}" if eviction.last_transition_time else ""
        preempted = eviction.reason == reasons.PREEMPTED and states.condition_if(workload, conditions.PREEMPTED)
        yield f"{eviction.reason}{f' ({preempted.reason})' if preempted else ''}{when}"
    yield eviction.message
    if named := _UID.search(eviction.message):
        by = next((each for each in others if each.uid == named[1]), None)
        owner = by and by.metadata.controller
        job = f"{owner.kind} {owner.name}, with " if owner else ""
        yield (
            f"by {job}Workload {by.key}, now {state_of(by)}" if by else "by a Workload that is gone or hidden from you"
        )
    if stats := workload.status.scheduling_stats:
        yield "so far: " + ", ".join(f"{each.count} x {each.reason}" for each in stats.evictions)


def _checks_awaited(workload: Workload) -> str:
    names = [check.name for check in states.checks_in(workload, "Pending", "Retry", "Rejected")]
    return f"admission check {', '.join(names)}" if names else ""


def _said(condition: Condition | None) -> str:
    return ": ".join(filter(None, (condition.reason, condition.message))) if condition else ""


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%SZ}"
