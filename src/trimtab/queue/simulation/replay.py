"""Stands in for the API server, the jobs and the clock. Every decision is the scheduler's."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from trimtab.queue.api import LocalQueue, Workload, conditions, reasons, transitions
from trimtab.queue.scheduler import Preempt, Reserve
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.simulation.history import Job
from trimtab.queue.simulation.setting import Setting

_JOBS_PER_REPORT = 500


@dataclass(slots=True)
class Run:
    """One stretch in which a job held quota."""

    job: int
    """Its place in the history."""
    queue: str
    usage: dict[Slot, int]
    waited_since: float
    start: float
    end: float
    preempted_by: str | None = None
    """A ClusterQueue."""


@dataclass(slots=True)
class Stuck:
    """A job that still waited when nothing more could happen."""

    job: int
    since: float
    reason: str


class Played(NamedTuple):
    setting: Setting
    jobs: Sequence[Job]
    runs: list[Run]
    stuck: list[Stuck]


class Replay:
    """A preempted job starts again from nothing, unless it is `resuming` from a checkpoint."""

    def __init__(self, setting: Setting, jobs: Sequence[Job], resuming: bool = False) -> None:
        self._setting, self._jobs, self._resuming = setting, jobs, resuming
        self._runs: list[Run] = []
        self._scheduler, self._intake = setting.snapshot.scheduler()
        self._workloads: dict[int, Workload] = {}
        self._running: dict[int, Run] = {}
        self._interrupted: dict[int, tuple[float, float]] = {}
        """When each was preempted, and the seconds that it has still to run."""
        self._ends: list[tuple[float, int]] = []
        """With the place of the run."""
        self._next_sample = jobs[0].submitted if jobs and self._scheduler.consumption else math.inf

    def play(self, numbers: Sequence[int], progress: Callable[[int], object]) -> tuple[list[Run], list[Stuck]]:
        """Plays these of the jobs, in the order of their submission. `progress` is told how many more are done."""
        jobs, ends, arrived, reported = [self._jobs[number] for number in numbers], self._ends, 0, 0
        while arrived < len(jobs) or self._running:
            now = min(jobs[arrived].submitted if arrived < len(jobs) else math.inf, ends[0][0] if ends else math.inf)
            if self._next_sample < now:
                self._sample(self._next_sample)
                continue
            while ends and ends[0][0] <= now:
                self._finish(self._runs[heapq.heappop(ends)[1]])
            while arrived < len(jobs) and jobs[arrived].submitted <= now:
                self._store(numbers[arrived], self._setting.workload(jobs[arrived], numbers[arrived]))
                arrived += 1
            self._decide(now)
            if (done := arrived - len(self._workloads)) >= reported + _JOBS_PER_REPORT:
                progress(done - reported)
                reported = done
        stuck = []
        for number, workload in self._workloads.items():
            reason = self._scheduler.reason(workload.key)
            stuck.append(Stuck(number, self._waiting(number)[0], reason.message if reason else ""))
        progress(len(jobs) - reported)
        return self._runs, stuck

    def _decide(self, now: float) -> None:
        scheduler = self._scheduler
        while True:
            scheduler.settle(now)
            preemptions, reservations = scheduler.take_preemptions(), scheduler.take_reservations(now)
            if not (preemptions or reservations):
                return
            at = datetime.fromtimestamp(now, UTC)
            for reservation in reservations:
                self._start(reservation, now, at)
            for preemption in preemptions:
                self._preempt(preemption, now, at)

    def _start(self, decision: Reserve, now: float, at: datetime) -> None:
        number, pods_ready = int(decision.ticket.uid), self._scheduler.config.pods_ready
        workload = self._workloads[number]
        workload = workload.with_status(transitions.reserve(workload, decision.admission, frozenset(), at))
        if pods_ready and pods_ready.block_admission:
            ready = transitions.set_condition(workload, conditions.PODS_READY, True, reasons.STARTED, "", at)
            workload = workload.with_status(ready)
        self._store(number, workload)
        self._scheduler.conclude(decision)
        ticket = self._scheduler.ticket(decision.ticket.key)
        assert ticket and ticket.grant
        since, seconds = self._waiting(number)
        end = now + max(0, min(seconds, decision.ticket.run_limit))
        run = self._running[number] = Run(number, ticket.queue, ticket.grant.usage, since, now, end)
        heapq.heappush(self._ends, (end, len(self._runs)))
        self._runs.append(run)

    def _preempt(self, decision: Preempt, now: float, at: datetime) -> None:
        number = int(decision.ticket.uid)
        run, workload = self._running.pop(number), self._workloads[number]
        self._interrupted[number] = now, self._waiting(number)[1] - (now - run.start if self._resuming else 0)
        run.end, run.preempted_by = now, decision.preemptor.queue
        workload = workload.with_status(transitions.preempt(workload, decision.reason, "", at))
        self._store(number, workload.with_status(transitions.release_quota(workload, at)))
        self._scheduler.conclude(decision)

    def _finish(self, run: Run) -> None:
        if run.preempted_by is None:
            del self._running[run.job]
            self._interrupted.pop(run.job, None)
            self._intake.observe(self._workloads.pop(run.job), None)

    def _sample(self, now: float) -> None:
        settings = self._scheduler.config.admission_fair_sharing
        assert settings
        for local in self._setting.snapshot.all(LocalQueue):
            self._scheduler.sample(local.spec.cluster_queue, local.key, now)
        self._next_sample = now + max(1, settings.usage_sampling_interval.total_seconds())
        self._decide(now)

    def _waiting(self, number: int) -> tuple[float, float]:
        job = self._jobs[number]
        return self._interrupted.get(number) or (job.submitted, job.seconds)

    def _store(self, number: int, workload: Workload) -> None:
        self._workloads[number] = workload
        self._intake.observe(None, workload)
