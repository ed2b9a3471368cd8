"""Gauges, worked out when they are scraped. Keeping them current would tax every admission."""

from __future__ import annotations

import platform
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from math import inf, nan

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from trimtab import Cache, Key, find_condition, holds
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, Workload, conditions, states
from trimtab.queue.api.queues import FlavorUsage, LocalFlavorUsage, ResourceGroups, ResourceQuota
from trimtab.queue.config import Configuration
from trimtab.queue.metrics.history import History
from trimtab.queue.metrics.scope import cohort_names, is_reported, lineage, replica_role
from trimtab.queue.scheduler import Scheduler, reports
from trimtab.queue.scheduler.amounts import quantity_of
from trimtab.queue.scheduler.backlog import Backlog, backlog_of

_COUNTS = {
    "reserving_active_workloads": "Workloads that hold quota.",
    "admitted_active_workloads": "Workloads that are admitted and have not finished.",
    "finished_workloads": "Finished Workloads that still exist.",
}
_HELP = {
    **_COUNTS,
    "pending_workloads": "Waiting Workloads: inadmissible if passed over until something changes, or else active.",
    "admission_cycle_preemption_skips": "Workloads that had victims, but had to leave the quota to another queue.",
    "resource_reservation": "The quota that is reserved.",
    "resource_usage": "The quota that admitted Workloads use.",
    "resource_pending": "What waiting Workloads ask for.",
    "nominal_quota": "The quota of the queue itself.",
    "borrowing_limit": "The most that the queue may borrow.",
    "lending_limit": "The most that the queue may lend.",
    "weighted_share": "The share that fair sharing compares.",
    "status": "1 for the state that the queue is in.",
    "info": "Always 1; the labels are the information.",
    "admission_fair_sharing_usage": "Past usage, weighted, as it orders the LocalQueues.",
    "subtree_quota": "The quota of a cohort, and what its members lend to it.",
    "subtree_resource_reservations": "The quota that is reserved in all queues below a cohort.",
    "subtree_admitted_active_workloads": "The admitted Workloads of all queues below a cohort.",
}


class Gauges(Collector):
    def __init__(self, config: Configuration, cache: Cache, history: History) -> None:
        self._config, self._cache, self._history = config, cache, history

    def collect(self) -> Iterable[Metric]:
        build = GaugeMetricFamily("kueue_build_info", _HELP["info"], labels=("git_version", "platform"))
        build.add_metric((f"trimtab-{version('trimtab')}", platform.platform()), 1)
        return [build, *_Scrape(self._config, self._cache, self._history.scheduler).families.values()]


class _Scrape:
    def __init__(self, config: Configuration, cache: Cache, scheduler: Scheduler) -> None:
        self.families: dict[str, GaugeMetricFamily] = {}
        self._config, self._cache, self._scheduler = config, cache, scheduler
        self._counts = defaultdict[Key, Counter[str]](Counter)
        self._count(cache.list(Workload))
        for queue in cache.list(ClusterQueue):
            backlog = backlog_of(scheduler, queue.name)
            self._count_waiters(queue, backlog)
            self._cluster_queue(queue, backlog)
            skips = scheduler.preemption_skips(queue.name)
            self._set("", "admission_cycle_preemption_skips", skips, cluster_queue=queue.name)
        for local in cache.list(LocalQueue):
            if is_reported(local, config):
                self._local_queue(local)
        if config.enabled("MetricsForCohorts"):
            self._cohorts()

    def _count(self, workloads: Iterable[Workload]) -> None:
        """In groups that count alike, because a scrape holds up the event loop."""
        groups = Counter[tuple[str, str, str, tuple[str, ...]]]()
        for workload in workloads:
            if counted_as := _counted_as(workload):
                admission = workload.status.admission
                holder = admission.cluster_queue if admission else ""
                groups[workload.metadata.namespace, workload.spec.queue_name, holder, counted_as] += 1
        for (namespace, name, holder, counted_as), members in groups.items():
            local = self._cache.get(LocalQueue, name, namespace)
            queue = holder or (local.spec.cluster_queue if local else "")
            for state in counted_as:
                self._counts[Key(namespace, name)][state] += members
                self._counts[Key("", queue)][state] += members

    def _count_waiters(self, queue: ClusterQueue, backlog: Backlog) -> None:
        for state, waiters in (("active", backlog.active), ("inadmissible", backlog.inadmissible)):
            self._counts[queue.key][state] = waiters.total()
            for local_queue, members in waiters.items():
                self._counts[local_queue][state] = members

    def _workloads(self, prefix: str, queue: Key, /, **labels: str) -> None:
        for name in _COUNTS:
            self._set(prefix, name, self._counts[queue][name], **labels)
        for status in ("active", "inadmissible"):
            self._set(prefix, "pending_workloads", self._counts[queue][status], **labels, status=status)

    def _usage(self, prefix: str, queue: ClusterQueue | LocalQueue, **labels: str) -> None:
        by_name: dict[str, Sequence[FlavorUsage | LocalFlavorUsage]] = {
            "resource_reservation": queue.status.flavors_reservation,
            "resource_usage": queue.status.flavors_usage,
        }
        for name, flavors in by_name.items():
            for flavor in flavors:
                for used in flavor.resources:
                    self._set(prefix, name, float(used.total), **labels, flavor=flavor.name, resource=used.name)

    def _cluster_queue(self, queue: ClusterQueue, backlog: Backlog) -> None:
        prefix, cohort = "cluster_queue_", queue.spec.cohort_name
        named = {"cluster_queue": queue.name}
        self._workloads("", queue.key, **named)
        running = "active" if holds(queue.status.conditions, conditions.ACTIVE) else "pending"
        for status in ("pending", "active", "terminating"):
            self._set(
                prefix, "status", status == ("terminating" if queue.deleting else running), **named, status=status
            )
        root = lineage(cohort, self._cache)[-1] if cohort else ""
        self._set(prefix, "info", 1, **named, parent_cohort=cohort, root_cohort=root)
        if self._config.fair_sharing:
            share = reports.share_of_queue(queue.name, self._scheduler)
            self._set(prefix, "weighted_share", nan if share == inf else share, **named, cohort=cohort)
        if not self._config.file.metrics.enable_cluster_queue_resources:
            return
        self._usage(prefix, queue, **named, cohort=cohort)
        quotas = _quotas(queue.spec.resource_groups)
        for (flavor, resource), quota in quotas.items():
            for name in ("nominal_quota", "borrowing_limit", "lending_limit"):
                amount = inf if getattr(quota, name) is None else float(getattr(quota, name))
                self._set(prefix, name, amount, **named, cohort=cohort, flavor=flavor, resource=resource)
        for resource in {*backlog.requests, *(resource for _, resource in quotas)}:
            amount = float(quantity_of(resource, backlog.requests[resource]))
            self._set(prefix, "resource_pending", amount, **named, resource=resource)

    def _local_queue(self, queue: LocalQueue) -> None:
        prefix, named = "local_queue_", {"name": queue.name, "namespace": queue.namespace}
        self._workloads(prefix, queue.key, **named)
        self._usage(prefix, queue, **named)
        active = find_condition(queue.status.conditions, conditions.ACTIVE)
        for truth in ("True", "False", "Unknown"):
            self._set(prefix, "status", truth == (active.status if active else "Unknown"), **named, active=truth)
        past = queue.status.fair_sharing and queue.status.fair_sharing.admission_fair_sharing_status
        if past and (policy := self._config.admission_fair_sharing):
            consumed = past.consumed_resources.items()
            usage = sum(float(amount) * policy.resource_weights.get(name, 1) for name, amount in consumed)
            weight = float(queue.spec.fair_sharing.weight) if queue.spec.fair_sharing else 1
            usage = usage / weight if weight else inf
            self._set(prefix, "admission_fair_sharing_usage", usage, **named, cluster_queue=queue.spec.cluster_queue)

    def _cohorts(self) -> None:
        cache, queues = self._cache, self._cache.list(ClusterQueue)
        lines = {name: lineage(name, cache) for name in cohort_names(cache)}
        quota = {name: defaultdict[tuple[str, str], float](float) for name in lines}
        reserved = {name: defaultdict[tuple[str, str], float](float) for name in lines}
        admitted = Counter[str]()
        for queue in queues:
            if line := lines.get(queue.spec.cohort_name, []):
                for pair, own in _quotas(queue.spec.resource_groups).items():
                    quota[line[0]][pair] += _lent(float(own.nominal_quota), own)
            for name in line:
                admitted[name] += self._counts[queue.key]["admitted_active_workloads"]
                for in_flavor in queue.status.flavors_reservation:
                    for used in in_flavor.resources:
                        reserved[name][in_flavor.name, used.name] += float(used.total)
        # From the leaves up, so that a cohort has its members' quota before it lends to its parent.
        for name, line in sorted(lines.items(), key=lambda item: -len(item[1])):
            cohort, parent = cache.get(Cohort, name), "".join(line[1:2])
            quotas = _quotas(cohort.spec.resource_groups) if cohort else {}
            for pair, own in quotas.items():
                quota[name][pair] += float(own.nominal_quota)
            for pair, amount in quota[name].items():
                labels = {"cohort": name, "flavor": pair[0], "resource": pair[1]}
                self._set("cohort_", "subtree_quota", amount, **labels)
                self._set("cohort_", "subtree_resource_reservations", reserved[name][pair], **labels)
                if parent:
                    quota[parent][pair] += _lent(amount, quotas.get(pair))
            self._set("cohort_", "info", 1, cohort=name, parent_cohort=parent, root_cohort=line[-1])
            self._set("cohort_", "subtree_admitted_active_workloads", admitted[name], cohort=name)
            if cohort and self._config.fair_sharing:
                self._set("cohort_", "weighted_share", reports.share_of_cohort(name, self._scheduler), cohort=name)

    def _set(self, prefix: str, metric: str, value: float, /, **labels: str) -> None:
        name = f"kueue_{prefix}{metric}"
        if name not in self.families:
            self.families[name] = GaugeMetricFamily(name, _HELP[metric])
        self.families[name].add_sample(name, labels | {"replica_role": replica_role(self._config)}, value)


def _counted_as(workload: Workload) -> tuple[str, ...]:
    if states.holds_quota(workload):
        return ("reserving_active_workloads", *(["admitted_active_workloads"] if states.is_admitted(workload) else []))
    return ("finished_workloads",) if states.is_finished(workload) else ()


def _quotas(groups: ResourceGroups) -> dict[tuple[str, str], ResourceQuota]:
    flavors = (flavor for group in groups for flavor in group.flavors)
    return {(flavor.name, quota.name): quota for flavor in flavors for quota in flavor.resources}


def _lent(amount: float, quota: ResourceQuota | None) -> float:
    return amount if quota is None or quota.lending_limit is None else min(amount, float(quota.lending_limit))
