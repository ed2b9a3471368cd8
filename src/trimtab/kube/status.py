"""Conditions, and the status that most kinds build on."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Annotated, Literal, dataclass_transform

import msgspec

from trimtab.kube.model import Model, ModelMeta
from trimtab.kube.resource import Resource, now
from trimtab.kube.schema import ListMap, members

Truth = Literal["True", "False", "Unknown"]

MAX_MESSAGE = 32768


class Condition(Model, omit_defaults=False, gc=False):
    """A `metav1.Condition`. The reason and the message are always written, as its schema demands."""

    type: str
    status: Truth
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | msgspec.UnsetType | None = msgspec.UNSET
    observed_generation: int | msgspec.UnsetType = msgspec.UNSET


Conditions = Annotated[tuple[Condition, ...], ListMap("type")]


def find_condition(conditions: Iterable[Condition], type: str) -> Condition | None:
    for condition in conditions:
        if condition.type == type:
            return condition
    return None


def holds(conditions: Iterable[Condition], type: str) -> bool:
    """Whether that condition is there and true."""
    for condition in conditions:
        if condition.type == type:
            return condition.status == "True"
    return False


def with_condition(
    conditions: tuple[Condition, ...],
    type: str,
    status: bool | None,
    reason: str,
    message: str = "",
    *,
    generation: int | None = None,
    at: datetime | None = None,
) -> tuple[Condition, ...]:
    """The conditions with one set. `None` is Unknown. The transition time moves only when the status does."""
    truth: Truth = "Unknown" if status is None else "True" if status else "False"
    before = find_condition(conditions, type)
    since = before.last_transition_time if before and before.status == truth else None
    after = Condition(
        type=type,
        status=truth,
        reason=reason,
        message=message[:MAX_MESSAGE],
        last_transition_time=since or at or now(),
        observed_generation=generation or msgspec.UNSET,
    )
    if before is None:
        return (*conditions, after)
    return tuple(after if condition is before else condition for condition in conditions)


def without_condition(conditions: tuple[Condition, ...], *types: str) -> tuple[Condition, ...]:
    return tuple(condition for condition in conditions if condition.type not in types)


@dataclass_transform(kw_only_default=True, field_specifiers=(msgspec.field,))
class BareStatus(msgspec.Struct, metaclass=ModelMeta):
    """A status with no fields of its own, for kinds that have their own conventions.

    It is as frozen as any model. A type checker allows assignment because `ctx.status` is a writable copy.
    """


class Status(BareStatus):
    """A status with conditions and `observedGeneration`, which the runtime keeps."""

    conditions: Conditions = ()
    observed_generation: int = 0


@cache
def status_type(kind: type[Resource]) -> type[msgspec.Struct] | None:
    """The model of a kind's `status` field, if it has one."""
    declared = next((field.type for field in msgspec.structs.fields(kind) if field.name == "status"), None)
    models = (each for each in members(declared)[0] if isinstance(each, type) and issubclass(each, msgspec.Struct))
    return next(models, None)
