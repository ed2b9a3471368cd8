"""What a pod set asks of a topology."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from trimtab.queue.api.topology import SliceConstraint, TopologyRequest
from trimtab.queue.topology.nodes import Needs, NodeFilter

UNCONSTRAINED = TopologyRequest(unconstrained=True)


class Demand(Struct, frozen=True):
    """A pod set that has its flavor and needs nodes."""

    name: str
    flavor: str
    count: int
    needs: Needs
    """Of one pod, as the kubelet counts them: nothing is transformed or excluded as it may be for quota."""
    nodes: NodeFilter
    request: TopologyRequest | None = None


def asks_for_topology(request: TopologyRequest | None) -> bool:
    """A request that only names the labels which hold ranks asks for nothing."""
    return request is not None and (
        request.required is not None
        or request.preferred is not None
        or request.unconstrained is not None
        or request.pod_set_slice_size is not None
        or bool(layers_of(request))
    )


def layers_of(request: TopologyRequest | None) -> tuple[SliceConstraint, ...]:
    """The slices, from the outermost in, whichever of the two ways they are written."""
    if request is None:
        return ()
    if request.podset_slice_required_topology_constraints or request.pod_set_slice_required_topology is None:
        return request.podset_slice_required_topology_constraints
    return (SliceConstraint(topology=request.pod_set_slice_required_topology, size=request.pod_set_slice_size or 0),)


def group_of(request: TopologyRequest | None) -> str | None:
    return request.pod_set_group_name if request else None


def gangs(demands: Sequence[Demand]) -> Iterator[tuple[Demand, Demand | None]]:
    """The workers, each with the leader that must be placed together with them if there is one."""
    groups: dict[tuple[str, str | int], list[Demand]] = {}
    for position, demand in enumerate(demands):
        groups.setdefault((demand.flavor, group_of(demand.request) or position), []).append(demand)
    for members in groups.values():
        by_size = sorted(members, key=lambda member: -member.count)
        if len(members) == 2 and by_size[1].count == 1:
            yield by_size[0], by_size[1]
        else:
            yield from ((member, None) for member in members)


class Slicing(Struct, frozen=True):
    """In what multiples the domains of each level take pods."""

    level: int
    """Of the outermost slices. Without slices it is the lowest, and a slice is one pod."""
    units: tuple[int, ...]
    """For each level, the size of the largest slice that one of its domains must hold whole."""


class Goal(Struct, frozen=True):
    """A request in terms of one topology, whose levels are numbered from the widest."""

    level: int
    required: bool
    unconstrained: bool
    slicing: Slicing


class Unsatisfiable(Exception):
    """The request makes no sense for this topology, however many nodes there are."""


def goal_of(request: TopologyRequest | None, levels: Sequence[str]) -> Goal:
    """Raises `Unsatisfiable`."""
    if request is None or not asks_for_topology(request):
        request = UNCONSTRAINED
    layers = layers_of(request)
    named = request.required if request.required is not None else request.preferred
    if named is not None:
        level = level_of(named, levels)
    elif layers or request.unconstrained:
        level = 0 if layers else len(levels) - 1
    else:
        raise Unsatisfiable("the request names no level and is not unconstrained")
    slicing = slicing_of(layers, levels)
    if slicing.level < level:
        raise Unsatisfiable(f"its slices, by {levels[slicing.level]}, are wider than the {named} that is to hold them")
    return Goal(level, request.required is not None, named is None or bool(request.unconstrained), slicing)


def request_fault(request: TopologyRequest | None, levels: Sequence[str]) -> str:
    """Why a topology with these levels could never meet the request, or nothing."""
    try:
        goal_of(request, levels)
    except Unsatisfiable as fault:
        return str(fault)
    return ""


def slicing_of(layers: Sequence[SliceConstraint], levels: Sequence[str]) -> Slicing:
    sizes = [(level_of(layer.topology, levels), layer.size) for layer in layers]
    if any(size < 1 for _, size in sizes):
        raise Unsatisfiable("a slice needs a size")
    for (outer_level, outer_size), (inner_level, inner_size) in pairwise(sizes):
        if inner_level <= outer_level:
            raise Unsatisfiable(f"slices by {levels[inner_level]} cannot lie within slices by {levels[outer_level]}")
        if outer_size % inner_size:
            raise Unsatisfiable(f"slices of {inner_size} do not divide slices of {outer_size}")
    units = tuple(next((size for at, size in sizes if at >= level), 1) for level in range(len(levels)))
    return Slicing(sizes[0][0] if sizes else len(levels) - 1, units)


def level_of(label: str, levels: Sequence[str]) -> int:
    if label not in levels:
        raise Unsatisfiable(f"the topology has no level {label}")
    return levels.index(label)
