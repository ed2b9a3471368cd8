"""Markers for `Annotated` fields, from which a CRD gets its rules and its kubectl columns."""

from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin

import msgspec


@dataclass(frozen=True)
class Rule:
    """A CEL rule that the API server enforces. `self` is the field, and `oldSelf` its value before an update."""

    rule: str
    message: str


Immutable = Rule("self == oldSelf", "field is immutable")


@dataclass(frozen=True)
class Column:
    """Shows a field in `kubectl get`. The bare class works as a marker too.

    `path` is for a resource's `columns`, as in `.status.conditions[?(@.type=="Ready")].status`.
    """

    name: str = ""
    path: str = ""
    type: str = ""
    wide: bool = False


class ListMap:
    """A list whose items are identified by these JSON fields, so that several appliers can share it."""

    def __init__(self, *keys: str) -> None:
        self.keys = keys


class ListSet:
    """A list of scalars without repeats."""


class Opaque:
    """The API server keeps this object whole, though the model declares only a part of it."""


class Schema:
    """OpenAPI keywords laid over the generated ones, for what no other marker says. None removes a keyword."""

    def __init__(self, keywords: dict[str, Any]) -> None:
        self.keywords = keywords


def members(annotation: Any) -> tuple[list[Any], list[Any]]:
    """The alternatives of a type, and its markers from the innermost out, however the two are nested."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        alternatives, markers = members(arguments[0])
        return alternatives, [*markers, *arguments[1:]]
    if origin in (Union, UnionType):
        parts = [members(argument) for argument in arguments]
        return [each for part in parts for each in part[0]], [marker for part in parts for marker in part[1]]
    if isinstance(annotation, NewType):
        return members(annotation.__supertype__)
    if hasattr(annotation, "__value__"):  # made by the `type` statement
        return members(annotation.__value__)
    return [] if annotation is msgspec.UnsetType else [annotation], []
