"""Knative's conventions for conditions, which differ from the runtime's.

A true condition needs no reason, a step that is not reached keeps what it said, Ready is Unknown while a step is,
and no condition names a generation, which Knative's CRDs would prune.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from trimtab import (
    ApiError,
    Condition,
    Conflict,
    Context,
    Resource,
    Stalled,
    Status,
    Waiting,
    find_condition,
    with_condition,
)
from trimtab.eventing.api.duck import DuckCondition

R = TypeVar("R", bound=Resource)

LOOK_AGAIN = timedelta(seconds=5)
"""For a kind that is not served or may not be read, or a write that is refused: no watch tells when that changes."""


class Unmet(Waiting):
    """Ends a pass at a step. `status` is False, or None for Unknown."""

    def __init__(
        self, step: str, reason: str, message: str, status: bool | None = False, retry_after: timedelta | None = None
    ) -> None:
        super().__init__(reason, message, retry_after=retry_after)
        self.step = step
        self.status = status


async def apply_at(ctx: Context[Any], child: R, step: str, reason: str) -> R:
    """Applies a child that a step needs."""
    try:
        return await ctx.apply(child)
    except Conflict:
        raise
    except (ApiError, Stalled, Waiting) as error:
        raise Unmet(step, reason, str(error), retry_after=LOOK_AGAIN) from None


def passed(status: Status, step: str, reason: str = "", message: str = "") -> None:
    status.conditions = with_condition(status.conditions, step, True, reason, message)


def failed(status: Status, step: str, reason: str, message: str) -> None:
    """For a step that those after it do not depend on."""
    status.conditions = with_condition(status.conditions, step, False, reason, message)


def mirror(status: Status, step: str, ready: Condition | DuckCondition | None, if_silent: str, subject: str) -> bool:
    """Copies another object's Ready into a step. Returns whether it is true."""
    if ready is None:
        status.conditions = with_condition(
            status.conditions, step, None, if_silent, f"{subject} has no Ready condition"
        )
    elif ready.status == "True":
        passed(status, step)
        return True
    else:
        truth = False if ready.status == "False" else None
        status.conditions = with_condition(status.conditions, step, truth, ready.reason, ready.message)
    return False


@contextmanager
def steps(status: Status, required: Sequence[str]) -> Iterator[None]:
    """Records the step at which the block ends, if it does not finish, and sums up Ready."""
    try:
        yield
    except Unmet as unmet:
        status.conditions = with_condition(status.conditions, unmet.step, unmet.status, unmet.reason, str(unmet))
        raise
    finally:
        _sum_up(status, required)


def _sum_up(status: Status, required: Sequence[str]) -> None:
    for step in required:
        if not find_condition(status.conditions, step):
            status.conditions = with_condition(status.conditions, step, None, "")
    found = {condition.type: condition for condition in status.conditions}
    unmet = [found[step] for step in required if found[step].status != "True"]
    if worst := min(unmet, key=lambda each: (each.status != "False", not each.reason), default=None):
        mirror(status, "Ready", worst, "", "")
    else:
        passed(status, "Ready")
