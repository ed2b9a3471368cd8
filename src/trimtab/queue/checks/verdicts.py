"""What every admission check does: finding its entries in a Workload, and recording its verdict there."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from trimtab import Context, Priority, Resource, Scope, Waiting, now, replace
from trimtab.queue.api import AdmissionCheck, Workload, WorkloadStatus, states
from trimtab.queue.api.workload import AdmissionCheckState, CheckState, PodSetUpdate

R = TypeVar("R", bound=Resource)

EVERYWHERE = Scope()


@dataclass(frozen=True)
class Verdict:
    """`Ready` lets the Workload go on, `Retry` sends it back to the queue, and `Rejected` deactivates it.

    `Pending` only says what it is waiting for. `after` is when to ask again: with the quota kept if `Pending`, and
    given up meanwhile if `Retry`.
    """

    state: CheckState
    message: str = ""
    after: timedelta | None = None
    pod_set_updates: tuple[PodSetUpdate, ...] = ()


def is_run_by(controller: str, check: AdmissionCheck | None) -> bool:
    return check is not None and check.controller_name == controller


def checks_of(
    controller: str, workload: Workload, get: Callable[[type[AdmissionCheck], str], AdmissionCheck | None]
) -> list[AdmissionCheckState]:
    checks = workload.status.admission_checks
    return [check for check in checks if is_run_by(controller, get(AdmissionCheck, check.name))]


def is_live(workload: Workload) -> bool:
    """Whether it has a reservation that it is going to use."""
    return states.holds_quota(workload) and not states.is_evicted(workload) and not workload.deleting


async def parameters_of(ctx: Context[Any], name: str, kind: type[R], reason: str) -> R:
    """What an AdmissionCheck's `parameters` name. Raises `Waiting`. The kind is watched only once a check uses it."""
    spec = ctx.require(AdmissionCheck, name).spec
    given = spec.parameters if spec else None
    if given is None or (given.api_group, given.kind) != (kind.api.group, kind.api.kind):
        raise Waiting(reason, f"spec.parameters must name a {kind.api.kind} of the group {kind.api.group}")
    if (found := await ctx.follow(kind, given.name, within=EVERYWHERE)) is None:
        raise Waiting(reason, f"the {kind.api.kind} {given.name} does not exist")
    return found


async def record(
    ctx: Context[Any],
    workload: Workload,
    names: Collection[str],
    verdict: Verdict,
    also: Callable[[WorkloadStatus], WorkloadStatus] = lambda status: status,
) -> Workload:
    """Writes a verdict, which holds for one reservation only, and not if somebody else has given one meanwhile."""
    if verdict.state == "Pending" and verdict.after:
        ctx.requeue(after=verdict.after)

    def standing(of: Workload) -> object:
        given = [check.state for check in of.status.admission_checks if check.name in names]
        return given, is_live(of), of.status.admission, of.status.scheduling_stats, of.metadata.generation

    def edit(current: Workload) -> WorkloadStatus | None:
        if standing(current) != standing(workload):
            return None
        checks = (_judged(each, verdict) if each.name in names else each for each in current.status.admission_checks)
        return also(replace(current.status, admission_checks=tuple(checks)))

    return await ctx.writer.update_status(workload, edit, priority=Priority.URGENT)


def _judged(check: AdmissionCheckState, verdict: Verdict) -> AdmissionCheckState:
    delay = verdict.after if verdict.state == "Retry" else None
    return replace(
        check,
        state=verdict.state,
        message=verdict.message,
        last_transition_time=check.last_transition_time if verdict.state == check.state else now(),
        requeue_after_seconds=int(delay.total_seconds()) if delay else None,
        pod_set_updates=verdict.pod_set_updates,
    )
