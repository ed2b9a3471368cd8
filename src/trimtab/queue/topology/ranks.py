"""Which gated pod goes to which domain of its pod set's assignment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from trimtab.kube.builtin.pods import Pod, SchedulingGate
from trimtab.queue.api import PodSet, Workload, keys
from trimtab.queue.api.topology import HOSTNAME, TopologyAssignment, TopologyRequest
from trimtab.queue.topology.demands import group_of
from trimtab.queue.topology.encoding import Values, expand

GATE = SchedulingGate(name=keys.TOPOLOGY_GATE)


_MARKS = frozenset(
    (
        keys.REQUIRED_TOPOLOGY,
        keys.PREFERRED_TOPOLOGY,
        keys.UNCONSTRAINED_TOPOLOGY,
        keys.SLICE_TOPOLOGY,
        keys.SLICE_CONSTRAINTS,
    )
)


def is_placed(pod: Pod) -> bool:
    """Whether the placement of some Workload accounts for the room that this pod takes."""
    return keys.WORKLOAD in pod.metadata.annotations and not _MARKS.isdisjoint(pod.metadata.annotations)


def is_gated(pod: Pod) -> bool:
    return GATE in pod.spec.scheduling_gates


def destinations(workload: Workload, pods: Collection[Pod]) -> Iterator[tuple[Pod, dict[str, str]]]:
    """The gated pods that have a place, each with the node selector for it. A node that is being replaced is none."""
    given = workload.status.admission.pod_set_assignments if workload.status.admission else ()
    assignments = {each.name: each.topology_assignment for each in given}
    unhealthy = {node.name for node in workload.status.unhealthy_nodes}
    for pod_set in workload.spec.pod_sets:
        if assignment := assignments.get(pod_set.name):
            members = [pod for pod in pods if pod.metadata.labels.get(keys.POD_SET) == pod_set.name and _counts(pod)]
            ranks = [_rank(pod, pod_set, _leaders(workload, pod_set)) for pod in members]
            for pod, values in _seat(assignment, members, ranks):
                selector = dict(zip(assignment.levels, values, strict=True))
                if selector.get(HOSTNAME) not in unhealthy:
                    yield pod, selector


def _counts(pod: Pod) -> bool:
    return not pod.ended and not (pod.deleting and is_gated(pod))


def _seat(
    assignment: TopologyAssignment, pods: Sequence[Pod], ranks: Sequence[int | None]
) -> Iterator[tuple[Pod, Values]]:
    """By rank while all the pods have one and agree with it. Otherwise the free places are given out in order."""
    room = Counter(expand(assignment))
    places = dict(enumerate(room.elements()))
    by_rank = [(pod, places[rank]) for pod, rank in zip(pods, ranks, strict=True) if rank in places]
    if len(by_rank) == len(pods) == len(set(ranks)) and all(
        is_gated(pod) or _pinned_to(pod, assignment) == place for pod, place in by_rank
    ):
        return ((pod, place) for pod, place in by_rank if is_gated(pod))
    room.subtract(_pinned_to(pod, assignment) for pod in pods if not is_gated(pod))
    waiting = sorted((rank or 0, pod.name, pod) for pod, rank in zip(pods, ranks, strict=True) if is_gated(pod))
    return zip((pod for _, _, pod in waiting), room.elements(), strict=False)


def _pinned_to(pod: Pod, assignment: TopologyAssignment) -> Values:
    return tuple(pod.spec.node_selector.get(level, "") for level in assignment.levels)


def _leaders(workload: Workload, pod_set: PodSet) -> int:
    """How many indexes come before this pod set's: a leader and its workers are numbered together."""
    if not (group := group_of(pod_set.topology_request)):
        return 0
    members = (each for each in workload.spec.pod_sets if group_of(each.topology_request) == group)
    leader = min(members, key=lambda each: each.count)
    return 0 if leader is pod_set else leader.count


def _rank(pod: Pod, pod_set: PodSet, leaders: int) -> int | None:
    request, labels = pod_set.topology_request or TopologyRequest(), pod.metadata.labels
    index = _number(labels, request.pod_index_label)
    offset = _number({keys.POD_INDEX_OFFSET: "0", **pod.metadata.annotations}, keys.POD_INDEX_OFFSET)
    if index is None or offset is None:
        return None
    if request.sub_group_index_label is not None:
        subgroup, subgroups = _number(labels, request.sub_group_index_label), request.sub_group_count or 0
        if subgroup is None or subgroup >= subgroups or index >= pod_set.count // subgroups:
            return None
        index += subgroup * (pod_set.count // subgroups)
    return index - offset - leaders


def _number(entries: Mapping[str, str], key: str | None) -> int | None:
    text = entries.get(key or "", "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
