"""Label selectors, in their structured and their written form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from trimtab.kube.model import Model
from trimtab.kube.names import label_value_fault, qualified_name_fault

MAX_LENGTH = 16384

_WORD = r"[^\s!=(),<>]"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)"
    rf"|(?P<key>{_WORD}+)(?:\s*(?P<sign>==|!=|=)\s*(?P<value>{_WORD}*+)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*+(?:,(?!\s*\Z)|\Z)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


class Requirement(Model):
    """One term of a selector. `operator` is In, NotIn, Exists or DoesNotExist."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return False

    def faults(self) -> Iterator[str]:
        if fault := qualified_name_fault(self.key):
            yield f"the key {self.key!r:.320} {fault}"
        if self.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            yield f"the operator {self.operator!r:.80} is not In, NotIn, Exists or DoesNotExist"
        elif bool(self.values) != (self.operator in ("In", "NotIn")):
            yield f"the operator {self.operator} on {self.key!r:.320} {'takes no' if self.values else 'needs'} values"
        for value in self.values:
            if fault := label_value_fault(value):
                yield f"the value {value!r:.80} {fault}"

    def __str__(self) -> str:
        if self.operator in ("In", "NotIn"):
            # The server cannot read an empty value that is repeated.
            return f"{self.key} {self.operator.lower()} ({','.join(sorted(set(self.values)))})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Model):
    """An empty selector matches everything. An absent one, `None`, matches nothing: see `selects`."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> LabelSelector:
        """Reads kubectl's form, such as `tier=web,zone in (a,b),!canary`. Raises ValueError."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"a label selector has at most {MAX_LENGTH} characters, not {len(text)}")
        text, position, terms = text.strip(), 0, []
        while position < len(text):
            term = _TERM.match(text, position)
            if not term:
                raise ValueError(f"the label selector {text!r:.200} cannot be read from {text[position:]!r:.80} on")
            terms.append(_requirement(term))
            position = term.end()
        selector = cls(match_expressions=tuple(terms))
        if fault := next(selector.faults(), None):
            raise ValueError(f"in the label selector {text!r:.200}, {fault}")
        return selector

    def requirements(self) -> tuple[Requirement, ...]:
        equalities = (Requirement(key=key, operator="In", values=(value,)) for key, value in self.match_labels.items())
        return (*equalities, *self.match_expressions)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            term.matches(labels) for term in self.match_expressions
        )

    def faults(self) -> Iterator[str]:
        """Why the API server would refuse this selector."""
        for term in self.requirements():
            yield from term.faults()

    def __str__(self) -> str:
        equalities = (f"{key}={value}" for key, value in self.match_labels.items())
        return ",".join([*equalities, *map(str, self.match_expressions)])


def selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and selector.matches(labels)


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(key=term["absent"], operator="DoesNotExist")
    if term["sign"]:
        return Requirement(key=term["key"], operator=_OPERATORS[term["sign"]], values=(term["value"],))
    if term["set"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(key=term["key"], operator=_OPERATORS[term["set"]], values=values)
    return Requirement(key=term["key"], operator="Exists")
