"""Finds the filters that match an event without trying the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from trimtab.eventing.routing.filters import Attributes, Filter
from trimtab.eventing.routing.probes import Probe

T = TypeVar("T")


class FilterIndex(Generic[T]):
    """Files each filter under its rarest guard. An event then costs one lookup for each shape of probe in use."""

    def __init__(self, entries: Iterable[tuple[Filter, T]]) -> None:
        self._entries = list(entries)
        self._unguarded: list[int] = []
        demand = Counter(probe for filter, _ in self._entries for probes in filter.guards for probe in probes)
        tables: defaultdict[tuple[str, int | None, int | None], dict[str, list[int]]] = defaultdict(dict)
        for number, (filter, _) in enumerate(self._entries):
            if not filter.guards:
                self._unguarded.append(number)
                continue
            for probe in min(filter.guards, key=lambda probes: sum(demand[probe] for probe in probes)):
                tables[probe.attribute, *_span(probe)].setdefault(probe.text, []).append(number)
        self._tables = [(name, slice(start, stop), table) for (name, start, stop), table in tables.items()]

    def match(self, attributes: Attributes) -> list[T]:
        candidates = set(self._unguarded)
        for name, span, table in self._tables:
            if (value := attributes.get(name)) is not None and (numbers := table.get(value[span])):
                candidates.update(numbers)
        found = []
        for number in candidates:
            filter, target = self._entries[number]
            if filter.matches(attributes):
                found.append(target)
        return found


def _span(probe: Probe) -> tuple[int | None, int | None]:
    """The part of a value that has to equal the probe's text."""
    if probe.comparison == "exact":
        return None, None
    if probe.comparison == "suffix" and probe.text:
        return -len(probe.text), None
    return None, len(probe.text)
