"""All that the scheduler knows of a Workload, as plain values."""

from __future__ import annotations

import math

import msgspec

from trimtab.kube.builtin.pods import NodeSelector, Toleration
from trimtab.kube.resource import Key
from trimtab.queue.api.topology import TopologyRequest
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.scheduler.reasons import Reason
from trimtab.queue.topology import Needs, Placement


class PodShape(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """The little of a pod template that admission depends on."""

    requests: tuple[tuple[str, int], ...] = ()
    footprint: Needs = ()
    """What it takes of a node, where `requests` is what it costs in quota."""
    tolerations: tuple[Toleration, ...] = ()
    node_selector: tuple[tuple[str, str], ...] = ()
    required_nodes: NodeSelector | None = None
    claim_templates: tuple[str, ...] = ()
    fault: str = ""
    """Why no such pod could be created."""


class Demand(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """One pod set."""

    name: str
    pod: PodShape
    count: int
    min_count: int
    bundle: str = ""
    """Pod sets with the same name here get the same flavors."""
    inherited: tuple[tuple[Slot, int], ...] = ()
    """What the slice that this one replaces holds already."""
    topology: TopologyRequest | None = None


Shape = tuple[Demand, ...]


class Grant(msgspec.Struct, frozen=True, gc=False):
    """A reservation that the API server has stored."""

    usage: dict[Slot, int]
    since: float = 0
    admitted: bool = True
    evicted: bool = False
    pods_ready: bool = True
    ends_by: float = math.inf
    placement: Placement | None = None
    evictable: bool = True


class Ticket(msgspec.Struct, frozen=True, gc=False):
    """A Workload that holds quota, if it has a `grant`, or else wants some. Times are seconds on any one clock."""

    key: Key
    uid: str
    local_queue: Key
    queue: str
    """The ClusterQueue. Empty if the Workload does not count as pending anywhere."""
    priority: int = 0
    queued_at: float = 0
    shape: Shape = ()
    run_limit: float = math.inf
    replaces: Key | None = None
    barred: Reason | None = None
    """Why it cannot have quota, however much there is."""
    grant: Grant | None = None
