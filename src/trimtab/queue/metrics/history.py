"""Counters and histograms. Most follow from the changes to Workloads, whoever wrote those."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.registry import Collector

from trimtab import Cache, find_condition
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, Workload, conditions, reasons, states
from trimtab.queue.config import Configuration
from trimtab.queue.metrics.scope import cohort_names, is_reported, lineage, replica_role
from trimtab.queue.scheduler import Scheduler

M = TypeVar("M", Counter, Histogram)

_CAUSE = ("reason", "underlying_cause")
_CLASS = ("priority_class",)
_USUAL_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


def _doubling(count: int) -> list[float]:
    return [1, *(2.5 * 2**power for power in range(count - 1))]


class _PerQueue(Generic[M]):
    """A metric of ClusterQueues, and its twin for LocalQueues."""

    def __init__(self, of_cluster_queues: M, of_local_queues: M) -> None:
        self.cluster: M = of_cluster_queues
        self.local: M = of_local_queues


class History(Collector):
    """An operator provides it, so that its other parts can report what no Workload shows."""

    def __init__(self, config: Configuration) -> None:
        self._config = config
        self._role = replica_role(config)
        self.scheduler = Scheduler(config)
        """Empty until a term puts its own here."""
        self._metrics: list[tuple[Counter | Histogram, Sequence[str]]] = []
        counter, histogram, queue = self._counter, self._histogram, ("cluster_queue",)

        self._reserved = self._counters("quota_reserved_workloads", "Reservations of quota.", _CLASS)
        self._admitted = self._counters("admitted_workloads", "Admissions.", _CLASS)
        self._finished = self._counters("finished_workloads", "Workloads that have finished.", _CLASS)
        self._evicted = self._counters("evicted_workloads", "Evictions.", (*_CAUSE, *_CLASS))
        self._first_evicted = counter(
            "evicted_workloads_once", "Workloads that were evicted at least once.", (*queue, *_CAUSE, *_CLASS)
        )
        self._preempted = counter("preempted_workloads", "Victims.", ("preempting_cluster_queue", "reason"))
        self._replaced = counter("replaced_workload_slices", "Slices that gave way to a larger one.", queue)
        self._admitted_below = counter(
            "cohort_subtree_admitted_workloads", "Admissions in all queues below a cohort.", ("cohort", *_CLASS)
        )
        self._attempts = counter("admission_attempts", "Passes of the scheduler.", ("result",))

        self._until_reserved = self._waits("quota_reserved", "From being queued to holding quota.")
        self._until_admitted = self._waits("admission", "From being queued to being admitted.", buckets=16)
        self._checking = self._waits("admission_checks", "From holding quota to being admitted.")
        self._until_ready = self._waits("ready", "From being queued until the pods are ready.")
        self._starting = self._waits("admitted_until_ready", "From being admitted until the pods are ready.")
        self._ready_until_evicted = histogram(
            "pods_ready_to_evicted_time", "From ready pods to an eviction.", (*queue, *_CAUSE), _doubling(14)
        )
        self._stopping = histogram(
            "workload_eviction_latency", "From an eviction to the release of quota.", (*queue, "reason"), _doubling(14)
        )
        self._creating = histogram(
            "workload_creation_latency",
            "From the creation of a job to that of its Workload.",
            ("job_kind",),
            [0.01 * 2**power for power in range(11)],
        )
        self._ungating = histogram(
            "pod_scheduling_gate_removal",
            "From admission to the removal of a pod's gate.",
            ("name", *queue, "is_group"),
        )
        self._attempt_seconds = histogram("admission_attempt_duration", "How long a pass took.", ("result",))

    def attempted(self, admitted_any: bool, seconds: float) -> None:
        result = "success" if admitted_any else "inadmissible"
        self._attempts.labels(result, self._role).inc()
        self._attempt_seconds.labels(result, self._role).observe(seconds)

    def preempted(self, for_queue: str, reason: str) -> None:
        self._preempted.labels(for_queue, reason, self._role).inc()

    def workload_created(self, job_kind: str, job_created: datetime | None) -> None:
        if self._config.enabled("MetricForWorkloadCreationLatency"):
            self._creating.labels(job_kind, self._role).observe(_age(job_created))

    def gate_removed(self, gate: str, workload: Workload, in_group: bool) -> None:
        labels = gate, _cluster_queue(workload), str(in_group).lower(), self._role
        self._ungating.labels(*labels).observe(_age(states.since(workload, conditions.ADMITTED)))

    def collect(self) -> Iterable[Metric]:
        return [family for metric, _ in self._metrics for family in metric.collect()]

    @contextmanager
    def following(self, cache: Cache) -> Iterator[None]:
        with (
            cache.subscribe(Workload, partial(self._workload_changed, cache), replay=False),
            cache.subscribe(ClusterQueue, partial(self._cluster_queue_changed, cache), replay=False),
            cache.subscribe(Cohort, partial(self._cohort_changed, cache), replay=False),
            cache.subscribe(LocalQueue, self._local_queue_changed, replay=False),
        ):
            yield

    def _cluster_queue_changed(self, cache: Cache, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if old and not new:
            self._remove_series(cluster_queue=old.name)
            self._remove_series(preempting_cluster_queue=old.name)
        if old and (not new or old.spec.cohort_name != new.spec.cohort_name):
            self._remove_if_gone(cache, {old.spec.cohort_name})

    def _cohort_changed(self, cache: Cache, old: Cohort | None, new: Cohort | None) -> None:
        if old and (not new or old.spec.parent_name != new.spec.parent_name):
            self._remove_if_gone(cache, {old.name, old.spec.parent_name})

    def _local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        if old and is_reported(old, self._config) and not (new and is_reported(new, self._config)):
            self._remove_series(name=old.name, namespace=old.namespace)

    def _remove_if_gone(self, cache: Cache, cohorts: set[str]) -> None:
        for name in cohorts - cohort_names(cache):
            self._remove_series(cohort=name)

    def _remove_series(self, **selection: str) -> None:
        for metric, labels in self._metrics:
            if selection.keys() <= set(labels):
                metric.remove_by_labels(selection)

    def _workload_changed(self, cache: Cache, old: Workload | None, new: Workload | None) -> None:
        if not (old and new):
            return
        # As in Kueue, one that ends without quota counts for its LocalQueue, and for a ClusterQueue without a name.
        queue = _cluster_queue(new) or _cluster_queue(old)
        if queue or (states.is_finished(new) and not states.is_finished(old)):
            self._record(old, new, queue, cache)

    def _record(self, old: Workload, new: Workload, queue: str, cache: Cache) -> None:
        local = cache.get(LocalQueue, new.spec.queue_name, new.namespace)
        reported = local if local and is_reported(local, self._config) else None

        def series(pair: _PerQueue[M], *labels: str) -> Iterator[M]:
            yield pair.cluster.labels(queue, *labels, new.priority_class, self._role)
            if reported:
                yield pair.local.labels(reported.name, reported.namespace, *labels, new.priority_class, self._role)

        def count(pair: _PerQueue[Counter], *labels: str) -> None:
            for counter in series(pair, *labels):
                counter.inc()

        def waited(pair: _PerQueue[Histogram], start: datetime | None) -> None:
            for histogram in series(pair):
                histogram.observe(_age(start))

        was_true = {condition.type for condition in old.status.conditions if condition.status == "True"}
        begun = {
            each.type: each for each in new.status.conditions if each.status == "True" and each.type not in was_true
        }
        if conditions.QUOTA_RESERVED in begun:
            count(self._reserved)
            waited(self._until_reserved, _queued_at(new))
        if conditions.ADMITTED in begun:
            count(self._admitted)
            waited(self._until_admitted, _queued_at(new))
            if new.status.admission_checks:
                waited(self._checking, states.since(new, conditions.QUOTA_RESERVED))
            if self._config.enabled("MetricsForCohorts") and (holder := cache.get(ClusterQueue, queue)):
                for cohort in lineage(holder.spec.cohort_name, cache):
                    self._admitted_below.labels(cohort, new.priority_class, self._role).inc()
        if (ready := begun.get(conditions.PODS_READY)) and ready.reason != reasons.RECOVERED:
            waited(self._until_ready, _queued_at(new))
            waited(self._starting, states.since(new, conditions.ADMITTED))
        if finished := begun.get(conditions.FINISHED):
            count(self._finished)
            if finished.reason == reasons.SLICE_REPLACED:
                self._replaced.labels(queue, self._role).inc()
        for cause, times in _evictions(new).items() - _evictions(old).items():
            count(self._evicted, *cause)
            if times == 1:
                self._first_evicted.labels(queue, *cause, new.priority_class, self._role).inc()
            if ready_at := states.since(old, conditions.PODS_READY):
                self._ready_until_evicted.labels(queue, *cause, self._role).observe(_age(ready_at))
        if queue and not new.status.admission and (eviction := states.condition_if(new, conditions.EVICTED)):
            self._stopping.labels(queue, eviction.reason, self._role).observe(_age(states.since(new, eviction.type)))

    def _counter(self, name: str, help: str, labels: Sequence[str]) -> Counter:
        counter = Counter(f"kueue_{name}", help, (*labels, "replica_role"), registry=None)
        self._metrics.append((counter, labels))
        return counter

    def _histogram(
        self, name: str, help: str, labels: Sequence[str], buckets: Sequence[float] = _USUAL_BUCKETS
    ) -> Histogram:
        histogram = Histogram(f"kueue_{name}_seconds", help, (*labels, "replica_role"), registry=None, buckets=buckets)
        self._metrics.append((histogram, labels))
        return histogram

    def _counters(self, name: str, help: str, labels: Sequence[str]) -> _PerQueue[Counter]:
        return _PerQueue(
            self._counter(name, help, ("cluster_queue", *labels)),
            self._counter(f"local_queue_{name}", help, ("name", "namespace", *labels)),
        )

    def _waits(self, name: str, help: str, buckets: int = 14) -> _PerQueue[Histogram]:
        return _PerQueue(
            self._histogram(f"{name}_wait_time", help, ("cluster_queue", *_CLASS), _doubling(buckets)),
            self._histogram(f"local_queue_{name}_wait_time", help, ("name", "namespace", *_CLASS), _doubling(14)),
        )


def _cluster_queue(workload: Workload) -> str:
    return workload.status.admission.cluster_queue if workload.status.admission else ""


def _queued_at(workload: Workload) -> datetime | None:
    requeued = find_condition(workload.status.conditions, conditions.REQUEUED)
    return (requeued.last_transition_time if requeued else None) or workload.metadata.creation_timestamp


def _age(moment: datetime | None) -> float:
    return max(0, time.time() - moment.timestamp()) if moment else 0


def _evictions(workload: Workload) -> dict[tuple[str, str], int]:
    stats = workload.status.scheduling_stats
    return {(each.reason, each.underlying_cause): each.count for each in stats.evictions} if stats else {}
