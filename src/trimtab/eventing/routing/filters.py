"""A Trigger's filters, compiled once into clauses that match an event and can say why they do not."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trimtab.eventing.routing import cesql
from trimtab.eventing.routing.probes import Comparison, Guards, Probe, all_of, any_of, guard

MAX_NESTING = 16
MAX_CLAUSES = 1000

Attributes = Mapping[str, str]

_ATTRIBUTE_NAME = re.compile(r"[a-z][a-z0-9]*")
_COMPARISONS: dict[Comparison, tuple[Callable[[str, str], bool], str]] = {
    "exact": (str.__eq__, "be"),
    "prefix": (str.startswith, "start with"),
    "suffix": (str.endswith, "end with"),
}
_DIALECTS = {"exact": dict, "prefix": dict, "suffix": dict, "all": list, "any": list, "not": dict, "cesql": str}
_SHAPES = {dict: "a mapping", list: "a list", str: "a string"}


class FilterError(ValueError):
    """A filter is not valid. The message begins with the field at fault."""


class Filter(ABC):
    guards: Guards = ()

    @abstractmethod
    def matches(self, attributes: Attributes) -> bool: ...

    def rejection(self, attributes: Attributes) -> str | None:
        """The clause that turns these attributes down, and why. None if they match."""
        return None if self.matches(attributes) else self._objection(attributes)

    @abstractmethod
    def _objection(self, attributes: Attributes) -> str: ...


class _Compare(Filter):
    def __init__(self, path: str, probe: Probe) -> None:
        self._path = path
        self._attribute, comparison, self._text = probe
        self._test, self._verb = _COMPARISONS[comparison]
        self.guards = guard(probe)

    def matches(self, attributes: Attributes) -> bool:
        value = attributes.get(self._attribute)
        return value is not None and self._test(value, self._text)

    def _objection(self, attributes: Attributes) -> str:
        if self._attribute not in attributes:
            return f"{self._path}: the event has no attribute {self._attribute}"
        return f"{self._path}: {attributes[self._attribute]!r} should {self._verb} {self._text!r}"


class _All(Filter):
    def __init__(self, clauses: Sequence[Filter]) -> None:
        self._clauses = clauses
        self.guards = all_of(clause.guards for clause in clauses)

    def matches(self, attributes: Attributes) -> bool:
        return all(clause.matches(attributes) for clause in self._clauses)

    def _objection(self, attributes: Attributes) -> str:
        return next(filter(None, (clause.rejection(attributes) for clause in self._clauses)))


class _Any(Filter):
    def __init__(self, path: str, clauses: Sequence[Filter]) -> None:
        self._path = path
        self._clauses = clauses
        self.guards = any_of(clause.guards for clause in clauses)

    def matches(self, attributes: Attributes) -> bool:
        return any(clause.matches(attributes) for clause in self._clauses)

    def _objection(self, attributes: Attributes) -> str:
        return f"{self._path}: none matches ({'; '.join(clause._objection(attributes) for clause in self._clauses)})"


class _Not(Filter):
    def __init__(self, path: str, clause: Filter) -> None:
        self._path = path
        self._clause = clause

    def matches(self, attributes: Attributes) -> bool:
        return not self._clause.matches(attributes)

    def _objection(self, attributes: Attributes) -> str:
        return f"{self._path}: the event matches what is excluded"


class _Sql(Filter):
    def __init__(self, path: str, text: str) -> None:
        self._path = path
        try:
            self._expression = cesql.parse(text)
        except cesql.ParseError as error:
            raise FilterError(f"{path}: {error}") from None
        self.guards = self._expression.guards

    def matches(self, attributes: Attributes) -> bool:
        return self._expression.matches(attributes)

    def _objection(self, attributes: Attributes) -> str:
        value, error = self._expression.evaluate(attributes)
        if error or value is False:
            return f"{self._path}: {error or 'the expression is false'}"
        return f"{self._path}: the expression gives {value!r}, which is not a boolean"


def compile_filter(attributes: Mapping[str, Any], filters: Sequence[Any]) -> Filter:
    """From `spec.filter.attributes` and `spec.filters`, which replaces it. Raises FilterError if either is invalid."""
    compiler = _Compiler()
    plain = compiler.comparisons("spec.filter.attributes", "exact", attributes, empty_is_wildcard=True)
    return _every(compiler.each("spec.filters", filters, 1) if filters else plain) or _All(())


def _every(clauses: Sequence[Filter]) -> Filter | None:
    return _All(clauses) if len(clauses) > 1 else next(iter(clauses), None)


class _Compiler:
    """An empty filter has no opinion: it compiles to None, and whatever holds it leaves it out."""

    def __init__(self) -> None:
        self._clauses = 0

    def each(self, path: str, filters: Sequence[Any], depth: int) -> list[Filter]:
        compiled = (self._one(f"{path}[{number}]", source, depth) for number, source in enumerate(filters))
        return [clause for clause in compiled if clause]

    def comparisons(
        self, path: str, comparison: Comparison, texts: Mapping[str, Any], empty_is_wildcard: bool = False
    ) -> list[Filter]:
        clauses: list[Filter] = []
        for name, text in texts.items():
            self._count(path, 1)
            if not _ATTRIBUTE_NAME.fullmatch(name):
                raise FilterError(f"{path}: {name!r:.60} is not a lower-case letter followed by letters and digits")
            if not isinstance(text, str):
                raise FilterError(f"{path}.{name}: must be a string, so put it in quotes")
            probe = Probe(name, "prefix" if empty_is_wildcard and not text else comparison, text)
            clauses.append(_Compare(f"{path}.{name}", probe))
        return clauses

    def _one(self, path: str, source: Any, depth: int) -> Filter | None:
        if depth > MAX_NESTING:
            raise FilterError(f"{path}: filters nest at most {MAX_NESTING} deep")
        dialect = _dialect(path, source)
        if dialect is None:
            return None
        path, body = f"{path}.{dialect}", source[dialect]
        match dialect:
            case "exact" | "prefix" | "suffix":
                return _every(self.comparisons(path, dialect, body))
            case "all":
                return _every(self.each(path, body, depth + 1))
            case "any":
                clauses = self.each(path, body, depth + 1)
                return _Any(path, clauses) if clauses else None
            case "not":
                clause = self._one(path, body, depth + 1)
                return _Not(path, clause) if clause else None
        self._count(path, 1 + len(body) // 32)
        return _Sql(path, body)

    def _count(self, path: str, clauses: int) -> None:
        self._clauses += clauses
        if self._clauses > MAX_CLAUSES:
            raise FilterError(f"{path}: a Trigger has at most {MAX_CLAUSES} clauses; 32 characters of cesql make one")


def _dialect(path: str, source: Any) -> str | None:
    if not isinstance(source, dict):
        raise FilterError(f"{path}: must be a mapping")
    for dialect, body in source.items():
        if dialect not in _DIALECTS:
            raise FilterError(f"{path}: {dialect!r:.60} is not one of {', '.join(_DIALECTS)}")
        if body is not None and not isinstance(body, _DIALECTS[dialect]):
            raise FilterError(f"{path}.{dialect}: must be {_SHAPES[_DIALECTS[dialect]]}")
    used: list[str] = [dialect for dialect, body in source.items() if body]
    if len(used) > 1:
        raise FilterError(f"{path}: has {' and '.join(used)}, but a filter has one dialect; combine them with all")
    return next(iter(used), None)
