"""Reading and editing somebody else's JSON by path, so that what we do not know stays as it is."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, TypeVar

from trimtab import Json, Stalled

T = TypeVar("T")

_STEP = re.compile(r"\[(\d+)\]|([^.\[\]]+)")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")
_INT32 = 2**31
_TRUTHS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_TRUTHS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_TYPE_NAMES = {bool: "true or false", int: "a whole number", str: "a string", list: "a list", dict: "an object"}


class Unqueueable(Stalled):
    """A job cannot be queued as it is written. The message starts with the field."""

    def __init__(self, message: str) -> None:
        super().__init__("ErrWorkloadCompose", message)


class Document:
    """JSON whose parts are addressed as in `spec.workers[0].replicas`."""

    def __init__(self, data: Json, origin: str = "") -> None:
        self.data = data
        self.origin = origin
        """Where this part stands in the whole object."""

    def path(self, inner: str) -> str:
        """The path in the whole object of something in this part."""
        return f"{self.origin}.{inner}" if self.origin and inner else self.origin or inner

    def find(self, path: str) -> Any:
        """What is there, or None."""
        node: Any = self.data
        for step in _steps(path):
            if isinstance(node, dict):
                node = node.get(step)
            elif isinstance(node, list) and isinstance(step, int) and step < len(node):
                node = node[step]
            else:
                return None
        return node

    def get(self, path: str, default: T) -> T:
        """What is there, which must be of the type of `default`, or else `default`."""
        found: T | None = self.find(path)
        if found is None:
            return default
        if type(found) is not type(default):
            raise Unqueueable(f"{self.path(path)} must be {_TYPE_NAMES[type(default)]}")
        return found

    def mapping(self, path: str) -> Json:
        return self.get(path, {})

    def sequence(self, path: str) -> list[Any]:
        return self.get(path, [])

    def part(self, path: str) -> Document:
        """The object at `path`, sharing its data with this one. If there is none, an empty one that shares nothing."""
        return Document(self.mapping(path), self.path(path))

    def parts(self, path: str) -> list[Document]:
        """The objects in the list at `path`."""
        return [self.part(f"{path}[{index}]") for index in range(len(self.sequence(path)))]

    def edit(self, path: str) -> Document:
        """Like `part`, but adds the object if there is none."""
        if self.find(path) is None:
            self.put(path, {})
        return self.part(path)

    def put(self, path: str, value: Any) -> None:
        """Sets a field, adding the objects on the way to it. None removes it."""
        holder, _, field = path.rpartition(".")
        if value is None:
            self.mapping(holder).pop(field, None)
        else:
            self.edit(holder).data[field] = value

    def merge(self, path: str, entries: Json) -> None:
        """Adds to a map, such as labels, whose keys may hold dots."""
        if entries:
            self.edit(path).data.update(entries)

    def include(self, path: str, item: Any) -> None:
        """Adds to a list unless the item is there."""
        if item not in (items := self.sequence(path)):
            self.put(path, [*items, item])

    def exclude(self, path: str, item: Any) -> None:
        if item in (items := self.sequence(path)):
            self.put(path, [other for other in items if other != item] or None)

    @property
    def labels(self) -> dict[str, str]:
        return self.mapping("metadata.labels")

    @property
    def annotations(self) -> dict[str, str]:
        return self.mapping("metadata.annotations")

    def condition(self, type: str) -> Document | None:
        """That entry of `status.conditions`, if it is true."""
        for entry in self.parts("status.conditions"):
            if entry.find("type") == type and entry.find("status") == "True":
                return entry
        return None


@lru_cache(maxsize=2048)
def _steps(path: str) -> tuple[str | int, ...]:
    return tuple(int(index) if index else field for index, field in _STEP.findall(path))


def whole_number(text: object) -> int | None:
    """The 32-bit number that a label or an annotation spells, if it spells one."""
    if isinstance(text, str) and _WHOLE_NUMBER.fullmatch(text) and -_INT32 <= int(text) < _INT32:
        return int(text)
    return None


def truth(text: object) -> bool | None:
    """The boolean that an annotation spells, in any of the ways that Go accepts."""
    return _TRUTHS.get(str(text))
