"""The queues that a history is played to, and what is assumed so that they work without a cluster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from trimtab import Condition, Key, ObjectMeta, Resource, UsageError, replace
from trimtab.kube.builtin.core import Namespace
from trimtab.queue.api import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    Workload,
    WorkloadPriorityClass,
    WorkloadSpec,
    conditions,
)
from trimtab.queue.api.checks import AdmissionCheckStatus
from trimtab.queue.api.queues import LocalQueueSpec, LocalQueueStatus
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler.amounts import Slot, amount_of
from trimtab.queue.simulation.history import Job
from trimtab.queue.why.snapshot import Snapshot

_ACTIVE = AdmissionCheckStatus(conditions=(Condition(type=conditions.ACTIVE, status="True"),))


class Setting:
    def __init__(self, config: Configuration, objects: Iterable[Resource], jobs: Iterable[Job]) -> None:
        """Of two objects with one name the later counts."""
        objects = [obj for obj in objects if not isinstance(obj, Workload)]
        self.snapshot = Snapshot.of(config, objects)
        self._priorities = {obj.name: obj.value for obj in objects if isinstance(obj, WorkloadPriorityClass)}
        if not (queues := self.snapshot.all(ClusterQueue)):
            raise UsageError("there is no ClusterQueue to simulate")
        for rule in (rule for queue in queues for rule in queue.spec.check_rules):
            self._assume(AdmissionCheck(metadata=ObjectMeta(name=rule.name), status=_ACTIVE))
        homes = defaultdict(list)
        for local in self.snapshot.all(LocalQueue):
            homes[local.name].append(local.namespace)
            self._assume(replace(local, status=LocalQueueStatus()))
        named = dict.fromkeys((job.namespace, job.queue) for job in jobs)
        self._routes = {(namespace, name): self._route(namespace, name, homes[name]) for namespace, name in named}

    def workload(self, job: Job, number: int) -> Workload:
        """It is named by its number, which also breaks ties, since names in a history need not be unique."""
        priority = self._priorities.get(job.priority_class, job.priority)
        if priority is None:
            raise UsageError(f"the job {job.name} has the priority {job.priority_class}, and there is no such class")
        name, created = f"{number:09}", datetime.fromtimestamp(job.submitted, UTC)
        namespace = self._routes[job.namespace, job.queue].namespace
        return Workload(
            metadata=ObjectMeta(name=name, namespace=namespace, uid=name, creation_timestamp=created),
            spec=WorkloadSpec(
                pod_sets=job.pod_sets,
                queue_name=job.queue,
                priority=priority,
                maximum_execution_time_seconds=job.time_limit,
            ),
        )

    def cluster_queue_of(self, job: Job) -> str:
        """Empty if its LocalQueue does not exist."""
        local = self.snapshot.objects[LocalQueue].get(self._routes[job.namespace, job.queue])
        return local.spec.cluster_queue if local else ""

    def independent(self, jobs: Sequence[Job]) -> list[list[int]]:
        """Their numbers, in groups that cannot affect each other."""
        scheduler, _ = self.snapshot.scheduler()
        queues, pods_ready = scheduler.forest.queues, self.snapshot.config.pods_ready
        shared = (pods_ready and pods_ready.block_admission) or any(q.rules.terrain.levels for q in queues.values())
        groups = defaultdict(list)
        for number, job in enumerate(jobs):
            queue = queues.get(self.cluster_queue_of(job))
            groups[queue.tree if queue and not shared else None].append(number)
        return list(groups.values())

    def quotas(self) -> dict[str, dict[Slot, int]]:
        return {queue.name: dict(_nominal(queue)) for queue in self.snapshot.all(ClusterQueue)}

    def cohort_quotas(self) -> list[tuple[Slot, int]]:
        return [quota for cohort in self.snapshot.all(Cohort) for quota in _nominal(cohort)]

    def _route(self, namespace: str, name: str, homes: list[str]) -> Key:
        if not namespace and len(homes) > 1:
            raise UsageError(f"there is a LocalQueue {name} in each of {', '.join(homes)}; give each job a namespace")
        namespace = namespace or next(iter(homes), "default")
        if namespace not in homes and self.snapshot.get(ClusterQueue, name):
            metadata = ObjectMeta(name=name, namespace=namespace)
            self._assume(LocalQueue(metadata=metadata, spec=LocalQueueSpec(cluster_queue=name)))
        given = self.snapshot.get(Namespace, namespace)
        labels = (given.metadata.labels if given else {}) | {"kubernetes.io/metadata.name": namespace}
        self._assume(Namespace(metadata=ObjectMeta(name=namespace, labels=labels)))
        return Key(namespace, name)

    def _assume(self, obj: Resource) -> None:
        self.snapshot.objects[type(obj)][obj.key] = obj


def _nominal(owner: ClusterQueue | Cohort) -> list[tuple[Slot, int]]:
    return [
        (Slot(flavor.name, quota.name), amount_of(quota.name, quota.nominal_quota))
        for group in owner.spec.resource_groups
        for flavor in group.flavors
        for quota in flavor.resources
    ]
