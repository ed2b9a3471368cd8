"""Which objects a list or a watch asks for, and reading what comes back, item by item."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Literal, NamedTuple

import msgspec

from trimtab.kube.conversion import Unconvertible, upgraded
from trimtab.kube.errors import Unreachable
from trimtab.kube.model import decode
from trimtab.kube.resource import ObjectMeta, R, Resource
from trimtab.kube.selectors import LabelSelector
from trimtab.kube.transport import refusal


@dataclass(frozen=True)
class Scope:
    """Some objects of a kind; by default all. `labels` and `fields` are selectors in kubectl's form."""

    namespace: str = ""
    name: str = ""
    labels: str = ""
    fields: str = ""

    def params(self) -> dict[str, str]:
        by_name = "metadata.name=" + re.sub(r"[\\,=]", r"\\\g<0>", self.name) if self.name else ""
        selectors = {"labelSelector": self.labels, "fieldSelector": ",".join(filter(None, [by_name, self.fields]))}
        return {name: selector for name, selector in selectors.items() if selector}

    def admits(self, metadata: ObjectMeta) -> bool:
        """Whether an object is in this scope, leaving `fields` aside, which only the server can judge."""
        return (
            (not self.namespace or metadata.namespace in ("", self.namespace))
            and (not self.name or metadata.name == self.name)
            and (not self.labels or self._selector.matches(metadata.labels))
        )

    @cached_property
    def _selector(self) -> LabelSelector:
        return LabelSelector.parse(self.labels)


EVERYTHING = Scope()


class Malformed(Resource):
    """A stored object that does not fit its type: its metadata, what is wrong, and its JSON."""

    error: str = ""
    json: bytes = b""

    def __repr__(self) -> str:
        return f"Malformed({self.key}, {self.error!r})"


@dataclass
class Listing(Generic[R]):
    """The objects of a scope at one `version` of the server. Iterating gives those that fit their type."""

    version: str = ""
    items: list[R] = field(default_factory=list)
    malformed: list[Malformed] = field(default_factory=list)

    def __iter__(self) -> Iterator[R]:
        return iter(self.items)


class Change(NamedTuple, Generic[R]):
    """One event of a watch. A bookmark has a version and no object."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    version: str
    object: R | Malformed | None


class _ListMeta(msgspec.Struct, rename={"token": "continue", "version": "resourceVersion"}):
    version: str = ""
    token: str = ""


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _WatchEvent(msgspec.Struct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


def read_page(body: bytes) -> Page:
    try:
        return decode(body, Page)
    except msgspec.DecodeError as error:
        raise Unreachable(f"the answer to a list is not a list of objects: {error}") from error


def read_item(raw: msgspec.Raw | bytes, kind: type[R]) -> R | Malformed:
    # A copy, so that a raw field of the result does not keep a whole list alive.
    data = bytes(raw)
    try:
        return decode(upgraded(kind.api, data), kind)
    except (msgspec.ValidationError, Unconvertible, UnicodeError, RecursionError) as error:
        return Malformed(metadata=decode(data, Resource).metadata, error=str(error), json=data)


def read_change(line: bytes, kind: type[R]) -> Change[R]:
    """Raises the server's error if the line is one: a 410 comes this way, inside a 200 response."""
    try:
        event = decode(line, _WatchEvent)
    except msgspec.DecodeError as error:
        raise Unreachable(f"a watch sent something that is not an event: {error}") from error
    if event.type == "ERROR":
        raise refusal(event.object)
    if event.type == "BOOKMARK":
        return Change(event.type, decode(event.object, Resource).metadata.resource_version, None)
    item = read_item(event.object, kind)
    return Change(event.type, item.metadata.resource_version, item)
