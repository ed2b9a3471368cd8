"""An admission check that is one function."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from trimtab import Cache, Context, Controller, Part, Priority, Resource, Right, now, replace
from trimtab.queue.api import AdmissionCheck, Workload, WorkloadStatus, conditions, states
from trimtab.queue.api.workload import CheckState, PodSetUpdate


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


Judge = Callable[[Workload, Context[Workload]], Awaitable[Verdict]]


@dataclass(frozen=True)
class CustomCheck:
    controller_name: str
    judge: Judge
    watches: Sequence[type[Resource]] = ()

    def parts(self) -> list[Part]:
        judging = Controller(
            Workload,
            name=self.controller_name,
            watches=[AdmissionCheck, *self.watches],
            wake_if=_awaits_a_check,
            rights=[Right(Workload, "patch", subresource="status")],
        )
        announcing = Controller(AdmissionCheck, name=f"{self.controller_name}/active")
        judging.reconcile(self._judge)
        announcing.reconcile(self._announce)
        return [judging, announcing]

    def _is_ours(self, check: AdmissionCheck | None) -> bool:
        return check is not None and check.spec is not None and check.spec.controller_name == self.controller_name

    async def _announce(self, check: AdmissionCheck, ctx: Context[AdmissionCheck]) -> None:
        if self._is_ours(check):
            ctx.set_condition(conditions.ACTIVE, True, conditions.ACTIVE, "Its plug-in is loaded")

    async def _judge(self, workload: Workload, ctx: Context[Workload]) -> None:
        names = {name for name in _awaited(workload) if self._is_ours(ctx.get(AdmissionCheck, name))}
        if not names:
            return
        verdict = await self.judge(workload, ctx)
        if verdict.state == "Pending" and verdict.after:
            ctx.requeue(after=verdict.after)

        def edit(current: Workload) -> WorkloadStatus | None:
            # A verdict holds for one reservation only.
            if _reservation(current) != _reservation(workload):
                return None
            open_names = names.intersection(_awaited(current))
            checks = (
                replace(
                    check,
                    state=verdict.state,
                    message=verdict.message,
                    last_transition_time=check.last_transition_time if verdict.state == check.state else now(),
                    requeue_after_seconds=int(verdict.after.total_seconds()) if retrying and verdict.after else None,
                    pod_set_updates=verdict.pod_set_updates,
                )
                if check.name in open_names
                else check
                for check in current.status.admission_checks
            )
            return replace(current.status, admission_checks=tuple(checks))

        retrying = verdict.state == "Retry"
        await ctx.writer.update_status(workload, edit, priority=Priority.URGENT)


def _reservation(workload: Workload) -> object:
    return workload.status.admission, workload.status.scheduling_stats, workload.metadata.generation


def _awaited(workload: Workload) -> list[str]:
    live = states.holds_quota(workload) and not states.is_evicted(workload)
    return [check.name for check in states.checks_in(workload, "Pending")] if live else []


def _awaits_a_check(old: Workload | None, new: Workload, cache: Cache) -> bool:
    return bool(_awaited(new))


def admission_check(controller_name: str, *, watches: Sequence[type[Resource]] = ()) -> Callable[[Judge], CustomCheck]:
    """Decorates the function that decides every AdmissionCheck whose `spec.controllerName` is this.

    It is called once a Workload has quota, and again whenever what it read changes, until the verdict is not Pending.
    """
    return lambda judge: CustomCheck(controller_name, judge, watches)
