"""Changes to the status of a Workload whose placement is revised while it holds quota."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from trimtab.queue.api import Workload, WorkloadStatus, states, transitions
from trimtab.queue.api.workload import UnhealthyNode
from trimtab.queue.topology.results import Placement


def awaits_placement(workload: Workload) -> bool:
    """Whether its checks have passed, and nothing but a delayed placement keeps it from being admitted."""
    admission = workload.status.admission
    return (
        admission is not None
        and any(
            given.delayed_topology_request == "Pending" and not given.topology_assignment
            for given in admission.pod_set_assignments
        )
        and states.holds_quota(workload)
        and not (states.is_evicted(workload) or states.checks_in(workload, "Pending", "Retry", "Rejected"))
    )


def with_unhealthy(workload: Workload, hosts: Iterable[str]) -> WorkloadStatus:
    return replace(workload.status, unhealthy_nodes=tuple(UnhealthyNode(name=host) for host in sorted(hosts)))


def with_placement(workload: Workload, placement: Placement, at: datetime) -> WorkloadStatus:
    """Admits it too, if that was all that it waited for."""
    if not (admission := workload.status.admission):
        return workload.status
    revised = tuple(
        replace(given, topology_assignment=found, delayed_topology_request=given.delayed_topology_request and "Ready")
        if (found := placement.assignment(given.name))
        else given
        for given in admission.pod_set_assignments
    )
    status = replace(workload.status, admission=replace(admission, pod_set_assignments=revised), unhealthy_nodes=())
    return transitions.admit(workload.with_status(status), at)
