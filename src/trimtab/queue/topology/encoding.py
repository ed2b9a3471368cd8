"""The compressed form in which a Workload's status holds an assignment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, repeat

from trimtab.kube.model import encode
from trimtab.queue.api.topology import (
    HOSTNAME,
    IndividualValues,
    LevelValues,
    PodCounts,
    TopologyAssignment,
    TopologySlice,
)

Values = tuple[str, ...]
"""One label value for each of some levels."""

_Entry = tuple[Values, int]

MAX_SLICES = 1000
MAX_DOMAINS_PER_SLICE = 100_000

_FEW_DOMAINS = 16
"""Up to this many, the fixed cost of a second slice outweighs what a longer prefix saves."""
_VARYING_SEGMENTS = (1, 2, 3)


def compress(levels: Sequence[str], pods: Mapping[Values, int]) -> TopologyAssignment:
    """Keeps the order of `pods`, which is the order of their ranks."""
    entries = list(pods.items())
    ways = [[entries]]
    if len(entries) > _FEW_DOMAINS:
        ways += [_runs(entries, segments) for segments in _VARYING_SEGMENTS]
    forms = [
        tuple(map(_slice, parts))
        for parts in map(_within_limit, ways)
        if len(parts) <= min(MAX_SLICES, len(entries) // 2 + 1)
    ]
    shortest = forms[0] if len(forms) == 1 else min(forms, key=lambda form: len(encode(form)))
    return TopologyAssignment(levels=tuple(levels), slices=shortest)


def expand(assignment: TopologyAssignment) -> dict[Values, int]:
    """The pods in each domain, in the order of their ranks."""
    pods: dict[Values, int] = {}
    for part in assignment.slices:
        domains = zip(*(_spelt_out(level, part.domain_count) for level in part.values_per_level), strict=False)
        counts = part.pod_counts.individual or repeat(part.pod_counts.universal or 0)
        for values, count in zip(domains, counts, strict=False):
            pods[values] = pods.get(values, 0) + count
    return pods


def hosts_in(assignment: TopologyAssignment | None) -> list[str]:
    """Empty unless the assignment goes down to single nodes."""
    if assignment is None or assignment.levels[-1] != HOSTNAME:
        return []
    return [values[-1] for values in expand(assignment)]


def _runs(entries: list[_Entry], segments: int) -> list[list[_Entry]]:
    """Neighbours whose names differ in the last few segments only, as those of one node pool do."""
    return [list(run) for _, run in groupby(entries, lambda entry: entry[0][-1].rsplit("-", segments)[0])]


def _within_limit(runs: list[list[_Entry]]) -> list[list[_Entry]]:
    step = MAX_DOMAINS_PER_SLICE
    return [run[start : start + step] for run in runs for start in range(0, len(run), step)]


def _slice(entries: list[_Entry]) -> TopologySlice:
    domains, counts = zip(*entries, strict=True)
    return TopologySlice(
        domain_count=len(entries),
        values_per_level=tuple(map(_factored, zip(*domains, strict=True))),
        pod_counts=PodCounts(universal=counts[0]) if len(set(counts)) == 1 else PodCounts(individual=counts),
    )


def _factored(values: Sequence[str]) -> LevelValues:
    if len(set(values)) == 1:
        return LevelValues(universal=values[0])
    prefix = _common_start(values)
    suffix = _common_start([value[len(prefix) :][::-1] for value in values])[::-1]
    roots = tuple(value[len(prefix) : len(value) - len(suffix)] for value in values)
    return LevelValues(individual=IndividualValues(prefix=prefix or None, suffix=suffix or None, roots=roots))


def _common_start(values: Sequence[str]) -> str:
    first, last = min(values), max(values)
    return next((first[:length] for length, letter in enumerate(first) if last[length] != letter), first)


def _spelt_out(level: LevelValues, count: int) -> Iterable[str]:
    if (each := level.individual) is None:
        return repeat(level.universal or "", min(count, MAX_DOMAINS_PER_SLICE))
    return (f"{each.prefix or ''}{root}{each.suffix or ''}" for root in each.roots)
