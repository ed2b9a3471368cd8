"""The annotations by which pods ask to be placed near each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import msgspec

from trimtab.kube.model import decode
from trimtab.kube.names import qualified_name_fault
from trimtab.queue.api import PodSet, keys
from trimtab.queue.api.topology import SliceConstraint, TopologyRequest
from trimtab.queue.jobs.document import Unqueueable, truth, whole_number
from trimtab.queue.jobs.framework import Role

MODES = (keys.REQUIRED_TOPOLOGY, keys.PREFERRED_TOPOLOGY, keys.UNCONSTRAINED_TOPOLOGY)
ANNOTATIONS = (*MODES, keys.SLICE_TOPOLOGY, keys.SLICE_SIZE, keys.SLICE_CONSTRAINTS, keys.POD_SET_GROUP)
MAX_LAYERS = 3

_EXCLUSIVE = (
    (keys.POD_SET_GROUP, keys.SLICE_TOPOLOGY),
    (keys.POD_SET_GROUP, keys.SLICE_CONSTRAINTS),
    (keys.SLICE_CONSTRAINTS, keys.SLICE_TOPOLOGY),
)


def topology_request(role: Role, annotations: Mapping[str, str], where: str) -> TopologyRequest | None:
    """Raises `Unqueueable` if the annotations, which stand at `where`, do not make one."""
    asked = {key: str(annotations[key]) for key in ANNOTATIONS if key in annotations}
    if asked and (fault := next(_faults(asked), None)):
        raise Unqueueable(f"{where}: {fault}")
    request = TopologyRequest(
        required=asked.get(keys.REQUIRED_TOPOLOGY),
        preferred=asked.get(keys.PREFERRED_TOPOLOGY),
        unconstrained=truth(asked.get(keys.UNCONSTRAINED_TOPOLOGY)),
        pod_set_group_name=asked.get(keys.POD_SET_GROUP),
        pod_set_slice_required_topology=asked.get(keys.SLICE_TOPOLOGY),
        pod_set_slice_size=whole_number(asked.get(keys.SLICE_SIZE)),
        podset_slice_required_topology_constraints=_layers(asked.get(keys.SLICE_CONSTRAINTS, "[]")),
        pod_index_label=role.index_label,
        sub_group_index_label=role.subgroup_label,
        sub_group_count=role.subgroups,
    )
    return None if request == TopologyRequest() else request


def _layers(text: str) -> tuple[SliceConstraint, ...]:
    """Empty if the text is no list of constraints."""
    try:
        return decode(text.encode(), tuple[SliceConstraint, ...])
    except msgspec.MsgspecError:
        return ()


def _faults(asked: Mapping[str, str]) -> Iterator[str]:
    if sum(mode in asked for mode in MODES) > 1:
        yield f"give only one of {', '.join(MODES)}"
    for one, other in _EXCLUSIVE:
        if one in asked and other in asked:
            yield f"{one} cannot be combined with {other}"
    for key in (keys.REQUIRED_TOPOLOGY, keys.PREFERRED_TOPOLOGY, keys.SLICE_TOPOLOGY):
        if key in asked and (fault := qualified_name_fault(asked[key])):
            yield f"{key} names a node label, which {fault}"
    if truth(asked.get(keys.UNCONSTRAINED_TOPOLOGY, "true")) is None:
        yield f"{keys.UNCONSTRAINED_TOPOLOGY} must be true or false"
    if (keys.SLICE_TOPOLOGY in asked) != (keys.SLICE_SIZE in asked):
        yield f"{keys.SLICE_TOPOLOGY} and {keys.SLICE_SIZE} go together"
    if (whole_number(asked.get(keys.SLICE_SIZE, "1")) or 0) < 1:
        yield f"{keys.SLICE_SIZE} must be a number from 1 up"
    if keys.POD_SET_GROUP in asked:
        if asked[keys.POD_SET_GROUP].isdecimal():
            yield f"{keys.POD_SET_GROUP} must not be a number"
        if keys.REQUIRED_TOPOLOGY not in asked and keys.PREFERRED_TOPOLOGY not in asked:
            yield f"{keys.POD_SET_GROUP} needs a required or a preferred topology"
    if keys.SLICE_CONSTRAINTS in asked:
        yield from (f"{keys.SLICE_CONSTRAINTS} {fault}" for fault in _layer_faults(asked[keys.SLICE_CONSTRAINTS]))


def _layer_faults(text: str) -> Iterator[str]:
    layers = _layers(text)
    if not 1 <= len(layers) <= MAX_LAYERS or any(layer.size < 1 for layer in layers):
        yield f"must be a JSON list of 1 to {MAX_LAYERS} objects, each with a topology and a size from 1 up"
        return
    for layer in layers:
        if fault := qualified_name_fault(layer.topology):
            yield f"names a node label that {fault}"
    if len({layer.topology for layer in layers}) < len(layers):
        yield "names a topology twice"
    for outer, inner in pairwise(layers):
        if outer.size % inner.size:
            yield f"has a size of {inner.size}, which does not divide the {outer.size} before it"


def arrangement_faults(pod_sets: Sequence[PodSet]) -> Iterator[str]:
    """What is wrong with requests that are each well formed, given the sizes of the pod sets and each other."""
    groups: dict[str, list[tuple[int, TopologyRequest]]] = defaultdict(list)
    for pod_set in pod_sets:
        if not (request := pod_set.topology_request):
            continue
        layers = request.podset_slice_required_topology_constraints
        size = layers[0].size if layers else request.pod_set_slice_size or 0
        if size > pod_set.count:
            yield f"the pod set {pod_set.name} has {pod_set.count} pods, too few for a slice of {size}"
        if request.pod_set_group_name is not None:
            groups[request.pod_set_group_name].append((pod_set.count, request))
    for name, members in groups.items():
        if len(members) != 2 or all(count != 1 for count, _ in members):
            yield f"{keys.POD_SET_GROUP}: {name} must join exactly two pod sets, one of them a single pod"
        elif len({(request.required, request.preferred) for _, request in members}) > 1:
            yield f"{keys.POD_SET_GROUP}: both pod sets of {name} must ask for the same topology"
