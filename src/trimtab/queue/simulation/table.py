"""A report's figures as words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from trimtab.queue.simulation.report import Comparison, Outcome


def duration(seconds: float) -> str:
    """In its two largest units."""
    whole = round(seconds)
    for size, unit, smaller, part in (86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"):
        if whole >= size:
            rest = whole % size // smaller
            return f"{whole // size}{unit}{f'{rest}{part}' if rest else ''}"
    return f"{whole}s"


class Figure(NamedTuple):
    title: str
    of: Callable[[Outcome, str], float | None]
    spelt: Callable[[float], str]
    less_is_better: bool = False

    def values(self, comparison: Comparison) -> list[float | None]:
        return [self.of(outcome, comparison.resource) for outcome in comparison.outcomes]

    def words(self, comparison: Comparison) -> list[str]:
        """One, unless the change makes a difference."""
        return list(dict.fromkeys("-" if value is None else self.spelt(value) for value in self.values(comparison)))


def _utilisation(outcome: Outcome, resource: str) -> float | None:
    use = outcome.resources.get(resource)
    return use.utilisation if use else None


def _borrowed(outcome: Outcome, resource: str) -> float | None:
    use = outcome.resources.get(resource)
    return use.borrowed / use.used if use and use.used else None


FIGURES = (
    Figure("Jobs", lambda outcome, _: outcome.jobs, "{:,}".format),
    Figure("Wait p50", lambda outcome, _: outcome.wait_p50_seconds, duration, less_is_better=True),
    Figure("Wait p95", lambda outcome, _: outcome.wait_p95_seconds, duration, less_is_better=True),
    Figure("Utilisation", _utilisation, "{:.0%}".format),
    Figure("Borrowed", _borrowed, "{:.0%}".format),
    Figure("Preempted", lambda outcome, _: outcome.preempted, "{:,}".format, less_is_better=True),
    Figure("Never admitted", lambda outcome, _: outcome.never_admitted, "{:,}".format, less_is_better=True),
)
HEADER = ["Queue", "Resource", *(figure.title for figure in FIGURES)]


def row(comparison: Comparison) -> list[str]:
    return [comparison.name, comparison.resource, *(" -> ".join(figure.words(comparison)) for figure in FIGURES)]
