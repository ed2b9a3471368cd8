"""The status that a pass edits, and the conditions that the runtime works out for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from trimtab.kube.errors import KubeError, UsageError
from trimtab.kube.model import ModelMeta, convert
from trimtab.kube.resource import Resource
from trimtab.kube.status import Condition, Status, find_condition, status_type, with_condition
from trimtab.runtime.outcomes import Halt

SELF_EXPLANATORY = (KubeError, UsageError)
"""Errors that are no fault in the code, so that their message says all and a stack trace nothing."""


@cache
def _writable(frozen: type[Struct]) -> Any:
    return ModelMeta(frozen.__name__, (frozen,), {}, frozen=False)


def explain(error: BaseException) -> tuple[str, str]:
    """The reason and the message for a condition or an Event."""
    if isinstance(error, Halt):
        return error.reason, str(error)
    return "Failed", str(error) if isinstance(error, SELF_EXPLANATORY) else f"{type(error).__name__}: {error}"


class StatusDraft:
    def __init__(self, obj: Resource) -> None:
        if not (declared := status_type(type(obj))):
            raise TypeError(f"{type(obj).__name__} has no typed status")
        self._type = declared
        self._generation = obj.metadata.generation
        self._reached: set[str] = set()
        self.original: Struct | None = getattr(obj, "status")  # noqa: B009
        values = asdict(self.original or convert({}, self._type))
        # The cached object shares its dictionaries with every other reader.
        self.status = _writable(self._type)(**{name: _unshared(value) for name, value in values.items()})

    def set_condition(self, type: str, status: bool | None, reason: str, message: str) -> None:
        self._reached.add(type)
        self.status.conditions = with_condition(
            self.status.conditions, type, status, reason, message, generation=self._generation
        )

    def sum_up(self, steps: Sequence[str], stopped_by: Exception | None) -> None:
        """Sets Ready from the steps and from how the pass ended."""
        for step in steps:
            if step not in self._reached:
                self.set_condition(step, None, "NotReached", "the last pass ended before this step")
        found: list[Condition] = list(filter(None, (find_condition(self.status.conditions, step) for step in steps)))
        unmet = [c for c in found if c.status == "False"] or [c for c in found if c.status == "Unknown"]
        if stopped_by:
            self.set_condition("Ready", False, *explain(stopped_by))
        elif unmet:
            self.set_condition(
                "Ready", False if unmet[0].status == "False" else None, unmet[0].reason, unmet[0].message
            )
        else:
            self.set_condition("Ready", True, "Ready", "")

    def finished(self, observed: bool) -> Struct:
        """The frozen result. `observed` says that it speaks of the object's present generation."""
        if observed and isinstance(self.status, Status):
            self.status.observed_generation = self._generation
        return self._type(**asdict(self.status))


def _unshared(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value
