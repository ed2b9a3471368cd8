"""An admission check that is one function."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from trimtab import Cache, Context, Controller, Part, Resource, Right
from trimtab.queue.api import AdmissionCheck, Workload, conditions, states
from trimtab.queue.checks.verdicts import Verdict, is_live, is_run_by, record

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

    async def _announce(self, check: AdmissionCheck, ctx: Context[AdmissionCheck]) -> None:
        if is_run_by(self.controller_name, check):
            ctx.set_condition(conditions.ACTIVE, True, conditions.ACTIVE, "Its plug-in is loaded")

    async def _judge(self, workload: Workload, ctx: Context[Workload]) -> None:
        names = {name for name in _awaited(workload) if is_run_by(self.controller_name, ctx.get(AdmissionCheck, name))}
        if not names:
            return
        await record(ctx, workload, names, await self.judge(workload, ctx))


def _awaited(workload: Workload) -> list[str]:
    return [check.name for check in states.checks_in(workload, "Pending")] if is_live(workload) else []


def _awaits_a_check(old: Workload | None, new: Workload, cache: Cache) -> bool:
    return bool(_awaited(new))


def admission_check(controller_name: str, *, watches: Sequence[type[Resource]] = ()) -> Callable[[Judge], CustomCheck]:
    """Decorates the function that decides every AdmissionCheck whose `spec.controllerName` is this.

    It is called once a Workload has quota, and again whenever what it read changes, until the verdict is not Pending.
    """
    return lambda judge: CustomCheck(controller_name, judge, watches)
