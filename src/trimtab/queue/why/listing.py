"""The rows of `trimtab queue list`. Pure."""

from __future__ import annotations

from collections.abc import Iterable

from trimtab import Key, Model, Quantity, find_condition
from trimtab.queue.api import ClusterQueue, LocalQueue, Workload, conditions
from trimtab.queue.scheduler.positions import waiting_in
from trimtab.queue.why import standing
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.workloads import summary_in


class WorkloadRow(Model, omit_defaults=False):
    namespace: str
    name: str
    job: str
    local_queue: str
    cluster_queue: str
    state: str
    position: int | None
    """Among those that wait in its ClusterQueue, from 1."""
    priority: int
    reason: str
    """Empty for one that runs."""


class Use(Model):
    flavor: str
    resource: str
    reserved: Quantity
    quota: Quantity

    def __str__(self) -> str:
        return f"{self.flavor}/{self.resource}={self.reserved}/{self.quota}"


class ClusterQueueRow(Model, omit_defaults=False):
    name: str
    cohort: str
    state: str
    pending: int
    admitted: int
    usage: tuple[Use, ...]


class LocalQueueRow(Model, omit_defaults=False):
    namespace: str
    name: str
    cluster_queue: str
    state: str
    pending: int
    admitted: int


def workload_rows(snapshot: Snapshot, now: float, namespace: str = "") -> list[WorkloadRow]:
    """By ClusterQueue: those with quota, and then the others in their order."""
    scheduler, _ = snapshot.scheduler()
    scheduler.settle(now)
    suffices, positions, rows = snapshot.suffices, dict[Key, int](), []
    for queue in snapshot.all(ClusterQueue) if suffices else ():
        positions |= {ticket.key: place for place, ticket in enumerate(waiting_in(scheduler, queue.name), 1)}
    for workload in snapshot.all(Workload):
        if namespace not in ("", workload.namespace):
            continue
        local = snapshot.get(LocalQueue, workload.spec.queue_name, workload.namespace)
        source = workload.status.admission or (local and local.spec)
        owner, state = workload.metadata.controller, standing.state_of(workload)
        reason = summary_in(workload, scheduler.reason(workload.key)) if suffices else standing.summary_of(workload)
        rows.append(
            WorkloadRow(
                namespace=workload.namespace,
                name=workload.name,
                job=f"{owner.kind.lower()}/{owner.name}" if owner else "",
                local_queue=workload.spec.queue_name,
                cluster_queue=source.cluster_queue if source else "",
                state=state,
                position=positions.get(workload.key),
                priority=workload.priority,
                reason="" if state == "Admitted" else reason,
            )
        )
    return sorted(rows, key=lambda row: (row.cluster_queue, row.position or 0, row.namespace, row.name))


def cluster_queue_rows(queues: Iterable[ClusterQueue]) -> list[ClusterQueueRow]:
    return [
        ClusterQueueRow(
            name=queue.name,
            cohort=queue.spec.cohort_name,
            state=_state(queue),
            pending=queue.status.pending_workloads or 0,
            admitted=queue.status.admitted_workloads or 0,
            usage=_usage(queue),
        )
        for queue in queues
    ]


def local_queue_rows(queues: Iterable[LocalQueue]) -> list[LocalQueueRow]:
    return [
        LocalQueueRow(
            namespace=queue.namespace,
            name=queue.name,
            cluster_queue=queue.spec.cluster_queue,
            state=_state(queue),
            pending=queue.status.pending_workloads or 0,
            admitted=queue.status.admitted_workloads or 0,
        )
        for queue in queues
    ]


def _state(queue: ClusterQueue | LocalQueue) -> str:
    if queue.spec.stop_policy != "None":
        return queue.spec.stop_policy
    active = find_condition(queue.status.conditions, conditions.ACTIVE)
    return "Unknown" if active is None else "Active" if active.status == "True" else active.reason


def _usage(queue: ClusterQueue) -> tuple[Use, ...]:
    flavors = queue.status.flavors_reservation
    reserved = {(flavor.name, each.name): each.total for flavor in flavors for each in flavor.resources}
    return tuple(
        Use(
            flavor=flavor.name,
            resource=each.name,
            reserved=reserved.get((flavor.name, each.name), Quantity(0)),
            quota=each.nominal_quota,
        )
        for group in queue.spec.resource_groups
        for flavor in group.flavors
        for each in flavor.resources
    )
