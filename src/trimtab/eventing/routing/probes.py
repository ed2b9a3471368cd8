"""What a filter tells the index about the events that it can match."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Comparison = Literal["exact", "prefix", "suffix"]


class Probe(NamedTuple):
    """A test of one attribute that a dictionary can answer."""

    attribute: str
    comparison: Comparison
    text: str


Guards = tuple[frozenset[Probe], ...]
"""Every matching event passes at least one probe of each set. With no sets, any event may match."""


def guard(*probes: Probe) -> Guards:
    return (frozenset(probes),)


def all_of(parts: Iterable[Guards]) -> Guards:
    return tuple(probes for guards in parts for probes in guards)


def any_of(parts: Iterable[Guards]) -> Guards:
    union: set[Probe] = set()
    for guards in parts:
        if not guards:
            return ()
        union |= min(guards, key=len)
    return guard(*union)
