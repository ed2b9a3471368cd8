"""The scheduler alone, in CPU time, on clusters of many shapes, each at two sizes.

A case takes in its queues and Workloads, admits what fits, and then plays events: one Workload ends and another
arrives. After that it explains every waiter, reports on every queue, and has a queue, a cohort and a flavor edited.
"""

import argparse
import gc
import json
import multiprocessing
import random
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from benchmarks.queue.objects import workload
from trimtab import Json, Key, Resource
from trimtab.kube.model import convert
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.config.reading import read_configuration
from trimtab.queue.controllers.decisions import WINDOW
from trimtab.queue.scheduler import Intake, Preempt, Reserve, Scheduler, reports

T = TypeVar("T")
QUOTA = 32
FAN_OUT = 3


@dataclass(frozen=True)
class Case:
    """At the smaller size."""

    queues: int = 200
    waiting: int = 5_000
    per_cohort: int = 0
    """0 for no cohorts. A cohort that has all the queues grows with them."""
    nested: bool = False
    preempting: bool = False
    fair: bool = False
    local_queues: int = 1
    """For each ClusterQueue. More than one are served by admission fair sharing."""
    sizes: int = 4

    def times(self, factor: int) -> "Case":
        if self.queues == 1:
            local_queues = self.local_queues * (factor if self.local_queues > 1 else 1)
            return replace(self, waiting=self.waiting * factor, local_queues=local_queues)
        per_cohort = self.per_cohort * (factor if self.per_cohort == self.queues else 1)
        return replace(self, queues=self.queues * factor, waiting=self.waiting * factor, per_cohort=per_cohort)


CASES = {
    "alone": Case(preempting=True),
    "small-cohorts": Case(per_cohort=5, preempting=True),
    "one-cohort": Case(per_cohort=200),
    "one-cohort-preempting": Case(per_cohort=200, preempting=True),
    "one-cohort-fair": Case(per_cohort=200, preempting=True, fair=True),
    "deep-tree": Case(per_cohort=5, nested=True, preempting=True),
    "deep-tree-fair": Case(per_cohort=5, nested=True, preempting=True, fair=True),
    "one-queue": Case(queues=1, preempting=True),
    "one-queue-many-sizes": Case(queues=1, preempting=True, sizes=7_000),
    "one-cohort-many-sizes": Case(per_cohort=200, preempting=True, sizes=7_000),
    "admission-fair-sharing": Case(queues=1, local_queues=200),
}


def made(kind: type[Resource], name: str, spec: Json) -> Any:
    metadata = {"name": name, "namespace": "default" if kind.api.namespaced else ""}
    return convert({"metadata": metadata, "spec": spec}, kind)


def configuration(case: Case) -> Configuration:
    sections: Json = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    if case.fair:
        sections["fairSharing"] = {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
    if case.local_queues > 1:
        sections["admissionFairSharing"] = {"usageHalfLifeTime": "10m", "usageSamplingInterval": "1m"}
    return Configuration(read_configuration([sections], "the benchmark"))


def cluster_queue(case: Case, number: int, more: int = 0) -> ClusterQueue:
    quota = {"name": "cpu", "nominalQuota": (QUOTA if case.queues > 1 else case.waiting) + more}
    group = {"coveredResources": ["cpu"], "flavors": [{"name": "default", "resources": [quota]}]}
    spec: Json = {"namespaceSelector": {}, "resourceGroups": [group]}
    if case.per_cohort:
        spec["cohortName"] = f"c{number // case.per_cohort}"
    if case.preempting:
        spec["preemption"] = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    if case.local_queues > 1:
        spec["admissionScope"] = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    queue: ClusterQueue = made(ClusterQueue, f"q{number}", spec)
    return queue


def settings(case: Case) -> Iterator[Resource]:
    yield made(ResourceFlavor, "default", {})
    for number in range(1, case.queues // case.per_cohort) if case.nested else ():
        yield made(Cohort, f"c{number}", {"parentName": f"c{(number - 1) // FAN_OUT}"})
    for number in range(case.queues):
        yield cluster_queue(case, number)
    for number in range(case.queues * case.local_queues):
        yield made(LocalQueue, f"q{number}", {"clusterQueue": f"q{number % case.queues}"})


class Stopwatch:
    """Counts only what is called through it, so that standing in for the API server costs nothing."""

    def __init__(self) -> None:
        self.phase = ""
        self.total, self.longest = defaultdict[str, float](float), defaultdict[str, float](float)

    def __call__(self, function: Callable[..., T], *arguments: object) -> T:
        began = time.thread_time()
        result = function(*arguments)
        seconds = time.thread_time() - began
        self.total[self.phase] += seconds
        self.longest[self.phase] = max(self.longest[self.phase], seconds)
        return result


class Cluster:
    """Calls the scheduler as the operator does. Every write succeeds, and victims stop at once."""

    def __init__(self, case: Case, timed: Stopwatch) -> None:
        self._case, self._timed, self._chance = case, timed, random.Random(1)
        self.scheduler = Scheduler(configuration(case), grace=0)
        self._intake = Intake(self.scheduler.config, self.scheduler, deferring=True)
        self._now = 1e9
        self._workloads: dict[Key, Workload] = {}
        self._running: dict[Key, None] = {}
        self.admitted = self.preempted = 0

    def store(self, obj: Resource) -> None:
        if isinstance(obj, Workload):
            self._workloads[obj.key] = obj
        self._timed(self._intake.observe, None, obj)

    def submit(self) -> None:
        """Of up to 8 CPUs. Every fourth queue is nearly idle, so that there is quota to borrow and to take back."""
        case, chance = self._case, self._chance
        while (queue := chance.randrange(case.queues * case.local_queues)) % 4 == 3 and chance.random() < 0.9:
            pass
        self._now += 1
        millis = 8000 * chance.randint(1, case.sizes) // case.sizes
        name = f"w{self._now:.0f}"
        fields = workload(name, f"q{queue}", 0, chance.choice((0, 0, 0, 100)))
        fields["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = f"{millis}m"
        fields["metadata"] |= {"namespace": "default", "uid": name, "creationTimestamp": self._time}
        self.store(convert(fields, Workload))

    def finish(self) -> None:
        key = self._chance.choice(list(self._running))
        del self._running[key]
        self._timed(self._intake.observe, self._workloads.pop(key), None)

    def settle(self) -> None:
        scheduler, timed = self.scheduler, self._timed
        while self._intake.behind:
            timed(self._intake.catch_up)
        while True:
            while timed(scheduler.advance, self._now):
                pass
            decisions = [*timed(scheduler.take_preemptions), *timed(scheduler.take_reservations, self._now, WINDOW)]
            if not decisions:
                return
            for decision in decisions:
                self._write(decision)
                timed(scheduler.conclude, decision)

    def explain(self) -> None:
        while self.scheduler.unexplained:
            self._timed(self.scheduler.reason, self.scheduler.unexplained.popitem()[0])

    @property
    def _time(self) -> datetime:
        return datetime.fromtimestamp(self._now, UTC)

    def _write(self, decision: Preempt | Reserve) -> None:
        key, at = decision.ticket.key, self._time
        obj = self._workloads[key]
        if isinstance(decision, Reserve):
            self.store(obj.with_status(transitions.reserve(obj, decision.admission, set(), at)))
            self._running[key] = None
            self.admitted += 1
        else:
            self.store(obj := obj.with_status(transitions.preempt(obj, decision.reason, "", at)))
            self.store(obj.with_status(transitions.release_quota(obj, at)))
            del self._running[key]
            self.preempted += 1


def measure(case: Case, events: int) -> Json:
    gc.set_threshold(20_000, 2, 200)  # As in the operator.
    timed, idle = Stopwatch(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cluster, objects = Cluster(case, timed), list(settings(case))

    timed.phase = "load"
    for obj in objects:
        cluster.store(obj)
    for _ in range(case.waiting * 5 // 4):
        cluster.submit()
    timed.phase = "fill"
    cluster.settle()

    timed.phase = "events"
    for _ in range(events // 2):
        for happen in cluster.finish, cluster.submit:
            happen()
            cluster.settle()

    timed.phase = "explain"
    cluster.explain()
    for obj in objects:
        if isinstance(obj, ClusterQueue):
            timed(reports.of_cluster_queue, obj, cluster.scheduler)

    timed.phase = "edits"
    for edited in (
        cluster_queue(case, 0, more=1),
        made(Cohort, "c0", {"fairSharing": {"weight": 2}}),
        made(ResourceFlavor, "default", {"nodeLabels": {"pool": "main"}}),
    ):
        cluster.store(edited)
        cluster.settle()

    return {
        "msPerEvent": round(1000 * timed.total.pop("events") / events, 2),
        "seconds": {phase: round(seconds, 2) for phase, seconds in timed.total.items()},
        "longestCallMs": {phase: round(1000 * seconds) for phase, seconds in timed.longest.items()},
        "memoryMb": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle) // 1024,
        "admitted": cluster.admitted,
        "preempted": cluster.preempted,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="all, unless some are named")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10], help="the sizes to run each case at")
    parser.add_argument("--events", type=int, default=200)
    options = parser.parse_args()
    for name in options.case or CASES:
        for factor in options.times:
            case = CASES[name].times(factor)
            # A process for each, since the peak of memory never falls.
            with multiprocessing.get_context("fork").Pool(1) as pool:
                figures = pool.apply(measure, (case, options.events))
            print(json.dumps({"case": name, "queues": case.queues, "waiting": case.waiting, **figures}), flush=True)


if __name__ == "__main__":
    main()
