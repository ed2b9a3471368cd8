"""Turns API objects into what the scheduler knows. It ends in the same state whatever order they come in."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from trimtab.kube.builtin.core import Namespace
from trimtab.kube.builtin.pods import LimitRange, Node, Pod, RuntimeClass
from trimtab.kube.listing import Malformed
from trimtab.kube.resource import Key, Resource
from trimtab.kube.selectors import LabelSelector, selects
from trimtab.kube.status import holds
from trimtab.queue import topology
from trimtab.queue.api import (
    Admission,
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    Topology,
    Workload,
    conditions,
    keys,
    reasons,
    states,
)
from trimtab.queue.api.queues import ClusterQueueSpec
from trimtab.queue.config import Configuration
from trimtab.queue.devices import DEVICE_KINDS
from trimtab.queue.scheduler import salvage
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.scheduler.engine import Scheduler
from trimtab.queue.scheduler.reasons import Gated, HeldBack, NamespaceNotSelected, QueueUnusable, Reason
from trimtab.queue.scheduler.requests import NO_LIMITS, Limits, pod_requests
from trimtab.queue.scheduler.rules import MISSING, Inactive, Rules
from trimtab.queue.scheduler.shapes import Held, Shapes, held_by
from trimtab.queue.scheduler.tickets import Grant, Ticket

KINDS: tuple[type[Resource], ...] = (
    Namespace,
    LimitRange,
    RuntimeClass,
    Pod,
    Node,
    Topology,
    ResourceFlavor,
    AdmissionCheck,
    Cohort,
    ClusterQueue,
    LocalQueue,
    Workload,
)
"""The kinds that decisions depend on, in the order that is cheapest to take them in."""

_EVERYBODY = LabelSelector()


def kinds_for(config: Configuration) -> tuple[type[Resource], ...]:
    """`KINDS`, and those of devices where the Configuration gives them quota."""
    return (*DEVICE_KINDS, *KINDS) if config.resources.device_class_mappings else KINDS


class Intake:
    def __init__(self, config: Configuration, scheduler: Scheduler) -> None:
        self._config, self._scheduler = config, scheduler
        self.kinds = kinds_for(config)
        self._shapes = Shapes(config)
        self._claimants: set[Key] = set()
        """Waiting Workloads whose pods claim devices."""
        self._objects: dict[type[Resource], dict[Key, Any]] = {kind: {} for kind in KINDS}
        self._limits: dict[str, Limits] = {}
        self._rules: dict[str, Rules] = {}
        self._levels: dict[str, tuple[str, ...]] = {}
        self._unreadable_queues: dict[str, Malformed] = {}
        self._workloads: dict[Key, Workload] = {}
        """Those that hold quota or want some."""
        self._members: dict[str, dict[str, dict[Key, None]]] = defaultdict(lambda: defaultdict(dict))
        """By namespace and LocalQueue."""
        self._successors: dict[Key, set[Key]] = defaultdict(set)
        self._bars: dict[Key, Reason] = {}
        self._requeued_by = {reasons.ADMISSION_CHECK}
        if not config.pods_ready or config.pods_ready.order_by_eviction:
            self._requeued_by.add(reasons.PODS_READY_TIMEOUT)

    def observe(self, old: Resource | None, new: Resource | None) -> None:
        """Takes in a change to an object of one of its `kinds`."""
        obj = new or old
        if isinstance(obj, Workload):
            return self._workload(obj.key, obj if new else None)
        if isinstance(obj, Node | Pod):
            return self._on_nodes(obj, new is not None)
        assert obj is not None
        if isinstance(obj, DEVICE_KINDS):
            return self._on_devices(obj, new is not None)
        known = self._objects[type(obj)]
        before = known.pop(obj.key, None)
        if new:
            known[obj.key] = new
        if _essence(before) != _essence(new):
            self._setting(obj, new is not None)
        return None

    def unreadable(self, kind: type[Resource], key: Key, malformed: Malformed | None) -> None:
        """An object has stopped fitting its type or, with None, is repaired or gone. Others stand as last read."""
        if kind is ClusterQueue:
            self._unreadable_queues.pop(key.name, None)
            if malformed:
                self._unreadable_queues[key.name] = malformed
            self._apply_rules([key.name])
        elif kind is Workload and key not in self._workloads and not malformed:
            self._scheduler.remove(key)
        elif kind is Workload and malformed:
            self._forget(key)
            self._put(key, salvage.ticket_of(malformed, self._scheduler.ticket(key)))

    def bar(self, key: Key, reason: Reason | None) -> None:
        """Keeps a Workload from being admitted, until this is called with None."""
        self._bars.pop(key, None)
        if reason:
            self._bars[key] = reason
        self._reissue([key])

    def node_demands(self, workload: Workload) -> tuple[topology.Demand, ...] | topology.Misfit:
        """What a Workload that holds quota needs of this cluster's nodes."""
        admission = workload.status.admission or Admission()
        rules = self._rules.get(admission.cluster_queue, MISSING)
        pod_sets = self._shapes.as_admitted(workload, admission, self._limits.get(workload.namespace, NO_LIMITS))
        siting = rules.terrain.site(pod_sets, first=False)
        return siting if isinstance(siting, topology.Misfit) else siting.demands

    def _on_nodes(self, obj: Node | Pod, present: bool) -> None:
        datacenter = self._scheduler.datacenter
        if isinstance(obj, Node):
            grew = datacenter.set_node(obj.name, obj if present else None)
        elif present and obj.spec.node_name and not obj.ended and not topology.is_placed(obj):
            grew = datacenter.set_pod(obj.key, (obj.spec.node_name, topology.needs_of(pod_requests(obj.spec))))
        else:
            grew = datacenter.set_pod(obj.key, None)
        if grew:
            self._scheduler.nodes_grew()

    def _on_devices(self, obj: Resource, present: bool) -> None:
        devices = self._shapes.devices
        extended = devices.extended
        devices.observe(obj, present)
        self._reissue(sorted(self._claimants) if devices.extended == extended else list(self._workloads))

    def _apply_flavors(self, names: set[str]) -> None:
        for name in names:
            flavor = self._objects[ResourceFlavor].get(Key("", name))
            self._levels.pop(name, None)
            if flavor and flavor.spec.topology_name and self._config.enabled("TopologyAwareScheduling"):
                found = self._objects[Topology].get(Key("", flavor.spec.topology_name))
                self._levels[name] = tuple(level.node_label for level in found.spec.levels) if found else ()
            self._scheduler.datacenter.set_flavor(name, flavor and flavor.spec, self._levels.get(name))
        self._apply_rules([name for name, rules in self._rules.items() if names & rules.spec.flavor_names])

    def _setting(self, obj: Resource, present: bool) -> None:
        match obj:
            case Namespace():
                self._reissue_namespace(obj.name)
            case LimitRange():
                ranges = (each for key, each in sorted(self._objects[LimitRange].items()) if key[0] == obj.namespace)
                self._limits[obj.namespace] = Limits.of(item for each in ranges for item in each.spec.limits or ())
                self._reissue_namespace(obj.namespace)
            case RuntimeClass():
                classes = self._objects[RuntimeClass].values()
                self._shapes.set_overheads({each.name: each.overhead.pod_fixed for each in classes if each.overhead})
                self._reissue(list(self._workloads))
            case ResourceFlavor():
                self._apply_flavors({obj.name})
            case Topology():
                flavors = self._objects[ResourceFlavor].values()
                self._apply_flavors({flavor.name for flavor in flavors if flavor.spec.topology_name == obj.name})
            case AdmissionCheck():
                self._apply_rules([name for name, rules in self._rules.items() if rules.spec.check_rules])
            case Cohort():
                self._scheduler.set_cohort(obj.name, obj.spec if present else None)
            case ClusterQueue():
                self._apply_rules([obj.name])
            case LocalQueue():
                self._scheduler.set_local_queue(obj.key, obj if present else None)
                self._reissue(list(self._members.get(obj.namespace, {}).get(obj.name, ())))

    def _apply_rules(self, names: Iterable[str]) -> None:
        for name in names:
            before, rules = self._rules.pop(name, None), self._rules_of(name)
            if rules:
                self._rules[name] = rules
            if rules != before:
                self._scheduler.set_queue(name, rules)
                if (before and before.spec.namespace_selector) != (rules and rules.spec.namespace_selector):
                    self._reissue([ticket.key for ticket in self._scheduler.tickets(name)])

    def _rules_of(self, name: str) -> Rules | None:
        queue = self._objects[ClusterQueue].get(Key("", name))
        rules = queue and Rules.of(queue, self._objects[ResourceFlavor], self._objects[AdmissionCheck], self._levels)
        if malformed := self._unreadable_queues.get(name):
            rules = rules or Rules(ClusterQueueSpec(cohort_name=salvage.cohort_of(malformed)), {})
            return rules._replace(inactive=Inactive("Unknown", f"cannot be read: {malformed.error}"))
        return rules

    def _workload(self, key: Key, workload: Workload | None) -> None:
        former = self._forget(key)
        ticket = self._ticket(key, workload) if workload else None
        if workload and ticket:
            self._workloads[key] = workload
            self._members[key.namespace][workload.spec.queue_name][key] = None
            if predecessor := _predecessor(workload):
                self._successors[predecessor].add(key)
        self._put(key, ticket)
        if self._successors and (latest := workload or former):
            self._reissue(self._kin(key, _predecessor(latest)))

    def _kin(self, key: Key, predecessor: Key | None) -> list[Key]:
        """The slices whose inheritance depends on this one."""
        heirs = self._successors.get(key, set())
        rivals = self._successors.get(predecessor, set()) if predecessor else set()
        return sorted(heirs.union(rivals, *(self._successors.get(heir, ()) for heir in heirs)))

    def _forget(self, key: Key) -> Workload | None:
        self._claimants.discard(key)
        if workload := self._workloads.pop(key, None):
            by_queue = self._members[key.namespace]
            del by_queue[workload.spec.queue_name][key]
            if not by_queue[workload.spec.queue_name]:
                del by_queue[workload.spec.queue_name]
            if predecessor := _predecessor(workload):
                self._successors[predecessor].discard(key)
                if not self._successors[predecessor]:
                    del self._successors[predecessor]
        return workload

    def _put(self, key: Key, ticket: Ticket | None) -> None:
        if ticket:
            self._scheduler.put(ticket)
        else:
            self._scheduler.remove(key)

    def _reissue_namespace(self, namespace: str) -> None:
        self._reissue([key for members in self._members.get(namespace, {}).values() for key in members])

    def _reissue(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if workload := self._workloads.get(key):
                self._put(key, self._ticket(key, workload))

    def _ticket(self, key: Key, workload: Workload) -> Ticket | None:
        spec, local_key = workload.spec, Key(key.namespace, workload.spec.queue_name)
        uid, priority, queued_at = workload.metadata.uid, spec.priority or 0, self._queued_at(workload)
        run_limit = (spec.maximum_execution_time_seconds or math.inf) - (
            workload.status.accumulated_past_execution_time_seconds or 0
        )
        if (admission := workload.status.admission) and states.is_reserved(workload):
            if not states.holds_quota(workload):
                return None
            _, inherited = self._inheritance(workload, admission.cluster_queue)
            placement = self._shapes.placement_of(workload, admission, self._limits.get(key.namespace, NO_LIMITS))
            grant = _grant(workload, inherited, run_limit, placement)
            return Ticket(key, uid, local_key, admission.cluster_queue, priority, queued_at, grant=grant)
        if not states.is_queued(workload):
            gates = states.admission_gates(workload)
            waits = gates and spec.active and not states.is_finished(workload)
            return Ticket(key, uid, local_key, "", barred=Gated(gates)) if waits else None
        local: LocalQueue | None = self._objects[LocalQueue].get(local_key)
        if local is None or local.spec.stop_policy != "None":
            unusable = QueueUnusable("LocalQueue", local_key.name, "is stopped" if local else "does not exist")
            return Ticket(key, uid, local_key, "", barred=unusable)
        queue = local.spec.cluster_queue
        replaces, inherited = self._inheritance(workload, queue)
        shape = self._shapes.of(workload, self._limits.get(key.namespace, NO_LIMITS), inherited)
        if self.kinds is not KINDS and any(demand.pod.claim_templates for demand in shape):
            self._claimants.add(key)
        barred = self._bars.get(key) or self._obstacle(workload, local)
        return Ticket(key, uid, local_key, queue, priority, queued_at, shape, run_limit, replaces, barred)

    def _obstacle(self, workload: Workload, local: LocalQueue) -> Reason | None:
        if states.is_held_back(workload):
            return HeldBack()
        if local.deleting:
            return QueueUnusable("LocalQueue", local.name, "is being deleted")
        rules = self._rules.get(local.spec.cluster_queue)
        selector = rules.spec.namespace_selector if rules else _EVERYBODY
        if selector != _EVERYBODY:
            namespace = self._objects[Namespace].get(Key("", workload.namespace))
            if not namespace or not selects(selector, namespace.metadata.labels):
                return NamespaceNotSelected(workload.namespace, local.spec.cluster_queue)
        return None

    def _queued_at(self, workload: Workload) -> float:
        at = workload.metadata.creation_timestamp
        eviction = states.condition_if(workload, conditions.EVICTED) if workload.status.conditions else None
        if eviction and eviction.reason in self._requeued_by:
            at = eviction.last_transition_time or at
        return at.timestamp() if at else 0

    def _inheritance(self, workload: Workload, queue: str) -> tuple[Key | None, Held]:
        """The slice that this one replaces, and what that holds, which is not charged a second time."""
        key = _predecessor(workload)
        earlier = self._workloads.get(key) if key else None
        admission = earlier and earlier.status.admission
        if not (key and earlier and admission and admission.cluster_queue == queue and states.holds_quota(earlier)):
            return None, {}
        # What a slice holds passes to one heir, and not before its own forerunner is gone, or quota would multiply.
        rivals = (self._workloads[each] for each in self._successors.get(key, ()) if each != workload.key)
        if _predecessor(earlier) in self._workloads or any(_seniority(each) < _seniority(workload) for each in rivals):
            return None, {}
        return key, held_by(earlier)


def _predecessor(workload: Workload) -> Key | None:
    if named := workload.metadata.annotations.get(keys.SLICE_REPLACEMENT_FOR):
        namespace, _, name = named.partition("/")
        if namespace == workload.namespace and name != workload.name:
            return Key(namespace, name)
    return None


def _seniority(workload: Workload) -> tuple[bool, str]:
    return not states.is_reserved(workload), workload.name


def _grant(workload: Workload, inherited: Held, run_limit: float, placement: topology.Placement | None) -> Grant:
    usage: dict[Slot, int] = {}
    for name, held in held_by(workload).items():
        for slot, amount in held.items():
            if (own := amount - inherited.get(name, {}).get(slot, 0)) > 0:
                usage[slot] = usage.get(slot, 0) + own
    reserved, admitted = states.since(workload, conditions.QUOTA_RESERVED), states.since(workload, conditions.ADMITTED)
    return Grant(
        usage,
        since=reserved.timestamp() if reserved else 0,
        admitted=states.is_admitted(workload),
        evicted=states.is_evicted(workload),
        pods_ready=holds(workload.status.conditions, conditions.PODS_READY),
        ends_by=admitted.timestamp() + run_limit if admitted else math.inf,
        placement=placement,
    )


def _essence(obj: Resource | None) -> object:
    """All of an object that decisions depend on. Most changes are to a status, and leave this as it was."""
    match obj:
        case Namespace():
            return obj.metadata.labels
        case RuntimeClass():
            return obj.overhead
        case AdmissionCheck():
            return holds(obj.status.conditions, conditions.ACTIVE)
        case ClusterQueue():
            return obj.spec, obj.deleting, obj.metadata.annotations.get(keys.BACKFILL)
        case LocalQueue():
            return obj.spec, obj.deleting
        case LimitRange() | ResourceFlavor() | Topology() | Cohort():
            return obj.spec
    return None
