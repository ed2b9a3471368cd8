"""What came of a replay, queue by queue."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import NamedTuple

from trimtab import Model
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.simulation.replay import Played, Run, Stuck

STEPS = 96
"""The equal parts into which time is cut for plotting."""


class Use(Model, omit_defaults=False):
    """Of one resource, over all flavors, in CPUs, bytes or pieces. Amounts are averages over the report's time."""

    quota: float
    used: float
    borrowed: float
    utilisation: float | None
    """`used` over `quota`."""
    timeline: tuple[float, ...]


class Outcome(Model, omit_defaults=False):
    jobs: int
    never_admitted: int
    never_admitted_reason: str | None
    """The most common one."""
    wait_p50_seconds: float | None
    wait_p95_seconds: float | None
    preempted: int
    """How often one of its jobs was."""
    preempting: int
    """How often a job was preempted for one of its own."""
    resources: dict[str, Use]
    waiting_timeline: tuple[float, ...]


class Comparison(Model, omit_defaults=False):
    name: str
    resource: str
    """The one of which it uses the greatest part of all the quota there is."""
    before: Outcome
    after: Outcome | None

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return (self.before, self.after) if self.after else (self.before,)


class Report(Model, omit_defaults=False):
    start: datetime
    end: datetime
    """When the last job ended, before or after the change."""
    total: Comparison
    queues: tuple[Comparison, ...]
    notes: tuple[str, ...]


class _Span(NamedTuple):
    start: float
    end: float

    def averages(self, stretches: Iterable[tuple[float, float, float]]) -> tuple[float, ...]:
        """In each step, of the sum of amounts that each last from one time to another."""
        scale, partly, rises = STEPS / (self.end - self.start), [0.0] * (STEPS + 2), [0.0] * (STEPS + 2)
        for begin, end, amount in stretches:
            for moment, change in (begin, amount), (end, -amount):
                step = int(place := (moment - self.start) * scale)
                partly[step] += change * (step + 1 - place)
                rises[step + 1] += change
        return tuple(max(0.0, round(a + b, 4)) for a, b in zip(partly[:STEPS], accumulate(rises), strict=False))


def compare(replays: Sequence[Played], notes: Iterable[str] = ()) -> Report:
    """The first is the one before the change. There need not be a second."""
    jobs = replays[0].jobs
    end = max(jobs[-1].submitted, *(max((run.end for run in replay.runs), default=0) for replay in replays))
    span = _Span(jobs[0].submitted, max(end, jobs[0].submitted + 1))
    names = sorted({name for replay in replays for name in replay.setting.quotas()})
    sides = [_Measure(replay, span) for replay in replays]
    totals = [side.total() for side in sides]

    def comparison(name: str, outcomes: list[Outcome]) -> Comparison:
        parts = {
            resource: use.used / (totals[0].resources.get(resource, use).quota or math.inf)
            for outcome in reversed(outcomes)
            for resource, use in outcome.resources.items()
        }
        resource = max(parts, key=parts.__getitem__, default="")
        return Comparison(name=name, resource=resource, before=outcomes[0], after=next(iter(outcomes[1:]), None))

    labels = ("Before the change, ", "After the change, ") if len(sides) > 1 else ("",)
    return Report(
        start=datetime.fromtimestamp(span.start, UTC),
        end=datetime.fromtimestamp(span.end, UTC),
        total=comparison("All queues", totals),
        queues=tuple(comparison(name, [side.of(name) for side in sides]) for name in names),
        notes=(*notes, *(label + note for label, side in zip(labels, sides, strict=True) for note in side.notes())),
    )


def percentile(ordered: Sequence[float], percent: int) -> float | None:
    """By nearest rank."""
    return round(ordered[(len(ordered) * percent - 1) // 100], 3) if ordered else None


class _Measure:
    def __init__(self, replay: Played, span: _Span) -> None:
        self._replay, self._span, self._quotas = replay, span, replay.setting.quotas()
        self._runs: dict[str, list[Run]] = defaultdict(list)
        self._stuck: dict[str, list[Stuck]] = defaultdict(list)
        self._all_stuck = sorted(replay.stuck, key=lambda stuck: stuck.job)
        for run in replay.runs:
            self._runs[run.queue].append(run)
        for stuck in self._all_stuck:
            self._stuck[replay.setting.cluster_queue_of(replay.jobs[stuck.job])].append(stuck)
        self._preempting = Counter(run.preempted_by for run in replay.runs if run.preempted_by)
        self._uses = {name: self._use(self._runs[name], quotas) for name, quotas in self._quotas.items()}

    def of(self, queue: str) -> Outcome:
        return self._outcome(self._runs[queue], self._stuck[queue], self._preempting[queue], self._uses.get(queue, {}))

    def total(self) -> Outcome:
        by_resource = defaultdict(list)
        for uses in self._uses.values():
            for resource, use in uses.items():
                by_resource[resource].append(use)
        shared = self._replay.setting.cohort_quotas()
        resources = {
            resource: _summed(uses, sum(_in_units(slot, n) for slot, n in shared if slot.resource == resource))
            for resource, uses in by_resource.items()
        }
        return self._outcome(self._replay.runs, self._all_stuck, self._preempting.total(), resources)

    def notes(self) -> Iterator[str]:
        for stuck in filter(None, self._stuck.values()):
            job = self._replay.jobs[stuck[0].job]
            which = f"{len(stuck):,} jobs are never admitted. The first is" if stuck[1:] else "1 job is never admitted,"
            yield f"{which} {job.name} in {job.queue}: {stuck[0].reason}"

    def _outcome(self, runs: list[Run], stuck: list[Stuck], preempting: int, resources: dict[str, Use]) -> Outcome:
        waits: dict[int, float] = defaultdict(float)
        for run in runs:
            waits[run.job] += run.start - run.waited_since
        for each in stuck:
            waits.pop(each.job, None)
        ordered = sorted(waits.values())
        waiting = [(run.waited_since, run.start, 1) for run in runs if run.start > run.waited_since]
        return Outcome(
            jobs=len(waits) + len(stuck),
            never_admitted=len(stuck),
            never_admitted_reason=Counter(each.reason for each in stuck).most_common(1)[0][0] if stuck else None,
            wait_p50_seconds=percentile(ordered, 50),
            wait_p95_seconds=percentile(ordered, 95),
            preempted=sum(run.preempted_by is not None for run in runs),
            preempting=preempting,
            resources=resources,
            waiting_timeline=self._span.averages([*waiting, *((each.since, self._span.end, 1) for each in stuck)]),
        )

    def _use(self, runs: list[Run], quotas: dict[Slot, int]) -> dict[str, Use]:
        by_resource = defaultdict(list)
        for slot, quota in quotas.items():
            held = [(run.start, run.end, run.usage[slot]) for run in runs if slot in run.usage]
            length, unit = self._span.end - self._span.start, _in_units(slot, 1)
            by_resource[slot.resource].append(
                Use(
                    quota=_in_units(slot, quota),
                    used=sum((end - start) * amount for start, end, amount in held) * unit / length,
                    borrowed=_area_above(quota, held) * unit / length,
                    utilisation=None,
                    timeline=tuple(each * unit for each in self._span.averages(held)),
                )
            )
        return {resource: _summed(uses) for resource, uses in by_resource.items()}


def _in_units(slot: Slot, amount: int) -> float:
    return amount / 1000 if slot.resource == "cpu" else amount


def _area_above(quota: int, held: list[tuple[float, float, int]]) -> float:
    changes = sorted([(start, amount) for start, _, amount in held] + [(end, -amount) for _, end, amount in held])
    area, level = 0.0, -quota
    for (moment, change), (following, _) in pairwise(changes):
        if (level := level + change) > 0:
            area += level * (following - moment)
    return area


def _summed(uses: list[Use], more_quota: float = 0) -> Use:
    quota, used = more_quota + sum(use.quota for use in uses), sum(use.used for use in uses)
    return Use(
        quota=quota,
        used=round(used, 6),
        borrowed=round(sum(use.borrowed for use in uses), 6),
        utilisation=round(used / quota, 4) if quota else None,
        timeline=tuple(round(sum(step), 3) for step in zip(*(use.timeline for use in uses), strict=True)),
    )
