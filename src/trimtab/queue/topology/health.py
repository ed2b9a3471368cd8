"""Which of its nodes an admitted Workload has lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from trimtab.kube.builtin.pods import Node, Pod, Toleration
from trimtab.queue.api import Workload, keys, states
from trimtab.queue.api.topology import HOSTNAME
from trimtab.queue.config import Configuration
from trimtab.queue.topology.encoding import hosts_in
from trimtab.queue.topology.nodes import tolerated
from trimtab.queue.topology.ranks import is_gated, is_placed

NOT_READY_GRACE = timedelta(seconds=30)
"""How long a node may be unready, where it is not the end of its pods that decides."""


@dataclass
class Diagnosis:
    lost: set[str] = field(default_factory=set)
    stranded: list[Pod] = field(default_factory=list)
    """Pods that are pinned to a node on which they will never start."""
    due: datetime | None = None
    """When a node will count as lost even if nothing changes."""


def hosts_of(workload: Workload) -> dict[str, list[str]]:
    """The pod sets on each node, while the Workload is running."""
    hosts = defaultdict(list)
    if (admission := workload.status.admission) and is_running(workload):
        for given in admission.pod_set_assignments:
            for host in hosts_in(given.topology_assignment):
                hosts[host].append(given.name)
    return hosts


def is_running(workload: Workload) -> bool:
    """Whether it is admitted with a placement, and nothing has ended that."""
    admission = workload.status.admission
    return (
        admission is not None
        and any(given.topology_assignment for given in admission.pod_set_assignments)
        and states.is_admitted(workload)
        and not (states.is_evicted(workload) or states.is_finished(workload))
    )


def diagnose(
    workload: Workload,
    pods: Collection[Pod],
    node_of: Callable[[str], Node | None],
    tolerations_of: Callable[[str], Iterable[Toleration]],
    newly_tainted: Set[str],
    config: Configuration,
    now: datetime,
) -> Diagnosis:
    """A node in trouble is not lost while pods of the Workload are still on it, since it may yet recover.

    `newly_tainted` are the hosts that have got a taint since the Workload was placed on them.
    """
    found, hosts, troubled = Diagnosis(), hosts_of(workload), set()
    waits_for_pods = config.enabled("TASReplaceNodeOnPodTermination")
    alive = {pod.spec.node_name for pod in pods if not pod.ended and not pod.deleting}
    vacated = {pod.spec.node_name for pod in pods if pod.deleting or pod.status.phase == "Failed"} - alive
    for host, pod_sets in hosts.items():
        node = node_of(host)
        if node is None:
            found.lost.add(host)
        elif not node.ready and not waits_for_pods:
            if (due := _unready_since(node, now) + NOT_READY_GRACE) <= now:
                found.lost.add(host)
            else:
                found.due = min(due, found.due or due)
        elif not node.ready or (
            config.enabled("TASReplaceNodeOnNodeTaints")
            and any(
                _repels(node, tolerations_of(name), host in newly_tainted or node.name in vacated) for name in pod_sets
            )
        ):
            troubled.add(host)
            if node.name not in alive or not waits_for_pods:
                found.lost.add(host)
    found.stranded = list(_stranded(workload, pods, hosts, troubled))
    if states.belongs_to_one_pod(workload) and not all(map(is_gated, pods)):
        # Once pinned, the pod cannot move, and the Workload does not outlive it.
        found.lost.clear()
    return found


def strays(workload: Workload, pods: Collection[Pod]) -> list[Pod]:
    """Pods that are on their way to a node for an earlier admission, while the Workload waits for the next."""
    if not pods or states.is_admitted(workload) or states.is_evicted(workload) or states.is_finished(workload):
        return []
    given = workload.status.admission.pod_set_assignments if workload.status.admission else ()
    harmless = {None, *(host for each in given for host in hosts_in(each.topology_assignment))}
    # The pods of an elastic job run under one Workload while the next one waits.
    own = (pod for pod in pods if pod.metadata.annotations.get(keys.WORKLOAD) == workload.name)
    return [pod for pod in own if pinned_host(pod) not in harmless and not pod.spec.scheduling_gates]


def can_start_on(node: Node, pod: Pod) -> bool:
    return node.ready and not _repels(node, pod.spec.tolerations, struck=False)


def pinned_host(pod: Pod) -> str | None:
    """The node that a pod has been sent to, until it is scheduled."""
    waiting = not (pod.spec.node_name or pod.ended or pod.deleting or is_gated(pod))
    return pod.spec.node_selector.get(HOSTNAME) if waiting and is_placed(pod) else None


def _stranded(
    workload: Workload, pods: Iterable[Pod], hosts: dict[str, list[str]], troubled: set[str]
) -> Iterator[Pod]:
    """In a pod set that is not placed by node, it is the user who has named one."""
    placed = {name for pod_sets in hosts.values() for name in pod_sets}
    all_placed = all(each.name in placed for each in workload.spec.pod_sets)
    for pod in pods:
        host, ours = pinned_host(pod), all_placed or pod.metadata.labels.get(keys.POD_SET) in placed
        if host and ours and (host in troubled or host not in hosts):
            yield pod


def _repels(node: Node, tolerations: Iterable[Toleration], struck: bool) -> bool:
    """A taint that is tolerated for a while was no obstacle to placement, so it counts only once it has struck."""
    if not (taints := [taint for taint in node.spec.taints if taint.repels]):
        return False
    valid = [each for each in tolerations if each.toleration_seconds is None or not struck]
    return not all(tolerated(taint, valid) for taint in taints)


def _unready_since(node: Node, now: datetime) -> datetime:
    since = (each.last_transition_time for each in node.status.conditions if each.type == "Ready")
    return next(since, None) or now - NOT_READY_GRACE
