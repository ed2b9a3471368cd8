"""Which queues and cohorts are reported on, and under what role."""

from __future__ import annotations

from trimtab import Cache
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue
from trimtab.queue.config import Configuration


def replica_role(config: Configuration) -> str:
    return "leader" if config.file.leader_election.leader_elect else "standalone"


def is_reported(queue: LocalQueue, config: Configuration) -> bool:
    wanted = config.file.metrics.local_queue_metrics
    return (
        wanted.enable
        and config.enabled("LocalQueueMetrics")
        and wanted.local_queue_selector.matches(queue.metadata.labels)
    )


def lineage(cohort: str, cache: Cache) -> list[str]:
    """That cohort and those above it, ending before a cycle closes."""
    names: list[str] = []
    while cohort and cohort not in names:
        names.append(cohort)
        declared = cache.get(Cohort, cohort)
        cohort = declared.spec.parent_name if declared else ""
    return names


def cohort_names(cache: Cache) -> set[str]:
    """Also of those that are only named by a member."""
    names = {queue.spec.cohort_name for queue in cache.list(ClusterQueue)}
    return names.union(*((cohort.name, cohort.spec.parent_name) for cohort in cache.list(Cohort))) - {""}
