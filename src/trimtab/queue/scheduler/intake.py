"""Turns API objects into what the scheduler knows. It ends in the same state whatever order they come in."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from trimtab.kube.builtin.core import Namespace
from trimtab.kube.builtin.pods import LimitRange, Node, Pod, RuntimeClass
from trimtab.kube.listing import Malformed
from trimtab.kube.resource import Key, Resource
from trimtab.kube.status import holds
from trimtab.queue import topology
from trimtab.queue.api import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    Topology,
    Workload,
    conditions,
    keys,
)
from trimtab.queue.api.queues import ClusterQueueSpec
from trimtab.queue.config import Configuration
from trimtab.queue.devices import DEVICE_KINDS
from trimtab.queue.scheduler import salvage
from trimtab.queue.scheduler.engine import Scheduler
from trimtab.queue.scheduler.issuer import Issuer
from trimtab.queue.scheduler.reasons import Reason
from trimtab.queue.scheduler.requests import Limits, pod_requests
from trimtab.queue.scheduler.rules import Inactive, Rules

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

_AT_ONCE = 100
"""Queues or Workloads that one call brings up to date."""


def kinds_for(config: Configuration) -> tuple[type[Resource], ...]:
    """`KINDS`, and those of devices where the Configuration gives them quota."""
    return (*DEVICE_KINDS, *KINDS) if config.resources.device_class_mappings else KINDS


class Intake:
    """One setting can concern every Workload. If `deferring`, most of that work is left for `catch_up`."""

    def __init__(self, config: Configuration, scheduler: Scheduler, *, deferring: bool = False) -> None:
        self._config, self._scheduler, self._deferring = config, scheduler, deferring
        self.kinds = kinds_for(config)
        self._objects: dict[type[Resource], dict[Key, Any]] = {kind: {} for kind in KINDS}
        self._rules: dict[str, Rules] = {}
        self._levels: dict[str, tuple[str, ...]] = {}
        self._unreadable_queues: dict[str, Malformed] = {}
        self._issuer = Issuer(scheduler, self._objects[Namespace], self._objects[LocalQueue], self._rules)
        self._stale_rules = OrderedDict[str, None]()
        self._stale_tickets = OrderedDict[Key, None]()

    def observe(self, old: Resource | None, new: Resource | None) -> None:
        """Takes in a change to an object of one of its `kinds`."""
        obj = new or old
        assert obj is not None
        if isinstance(obj, Workload):
            self._issuer.observe(obj.key, obj if new else None)
        elif isinstance(obj, Node | Pod):
            self._on_nodes(obj, new is not None)
        elif isinstance(obj, DEVICE_KINDS):
            with self._catching_up():
                self._on_devices(obj, new is not None)
        else:
            known = self._objects[type(obj)]
            before = known.pop(obj.key, None)
            if new:
                known[obj.key] = new
            if _essence(before) != _essence(new):
                with self._catching_up():
                    self._setting(obj, new is not None)

    def unreadable(self, kind: type[Resource], key: Key, malformed: Malformed | None) -> None:
        """An object has stopped fitting its type or, with None, is repaired or gone. Others stand as last read."""
        if kind is Workload:
            self._issuer.unreadable(key, malformed)
        elif kind is ClusterQueue:
            self._unreadable_queues.pop(key.name, None)
            if malformed:
                self._unreadable_queues[key.name] = malformed
            with self._catching_up():
                self._outdate_rules([key.name])

    def bar(self, key: Key, reason: Reason | None) -> None:
        """Keeps a Workload from being admitted, until this is called with None."""
        self._issuer.bar(key, reason)

    @property
    def behind(self) -> bool:
        """While it is, the scheduler knows only part of a change, and should neither decide nor explain."""
        return bool(self._stale_rules or self._stale_tickets or self._scheduler.behind)

    def catch_up(self) -> None:
        """Does a short piece of the work that was deferred."""
        for _ in range(_AT_ONCE):
            if self._stale_rules:
                self._apply_rules(self._stale_rules.popitem(last=False)[0])
            elif self._stale_tickets:
                self._issuer.reissue([self._stale_tickets.popitem(last=False)[0]])
            else:
                return self._scheduler.catch_up()
        return None

    @contextmanager
    def _catching_up(self) -> Iterator[None]:
        """Even if deferring, a small change takes effect at once, unless it is behind a large one."""
        was_behind = self.behind
        yield
        if not was_behind:
            self.catch_up()
        while self.behind and not self._deferring:
            self.catch_up()

    def node_demands(self, workload: Workload) -> tuple[topology.Demand, ...] | topology.Misfit:
        """What a Workload that holds quota needs of this cluster's nodes."""
        return self._issuer.node_demands(workload)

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
        devices = self._issuer.shapes.devices
        extended = devices.extended
        devices.observe(obj, present)
        self._outdate(sorted(self._issuer.claimants) if devices.extended == extended else self._issuer.workloads)

    def _apply_flavors(self, names: set[str]) -> None:
        for name in names:
            flavor = self._objects[ResourceFlavor].get(Key("", name))
            self._levels.pop(name, None)
            if flavor and flavor.spec.topology_name and self._config.enabled("TopologyAwareScheduling"):
                found = self._objects[Topology].get(Key("", flavor.spec.topology_name))
                self._levels[name] = tuple(level.node_label for level in found.spec.levels) if found else ()
            self._scheduler.datacenter.set_flavor(name, flavor and flavor.spec, self._levels.get(name))
        self._outdate_rules([name for name, rules in self._rules.items() if names & rules.spec.flavor_names])

    def _setting(self, obj: Resource, present: bool) -> None:
        match obj:
            case Namespace():
                self._outdate(self._issuer.members(obj.name))
            case LimitRange():
                ranges = (each for key, each in sorted(self._objects[LimitRange].items()) if key[0] == obj.namespace)
                self._issuer.limits[obj.namespace] = Limits.of(
                    item for each in ranges for item in each.spec.limits or ()
                )
                self._outdate(self._issuer.members(obj.namespace))
            case RuntimeClass():
                classes = self._objects[RuntimeClass].values()
                self._issuer.shapes.set_overheads(
                    {each.name: each.overhead.pod_fixed for each in classes if each.overhead}
                )
                self._outdate(self._issuer.workloads)
            case ResourceFlavor():
                self._apply_flavors({obj.name})
            case Topology():
                flavors = self._objects[ResourceFlavor].values()
                self._apply_flavors({flavor.name for flavor in flavors if flavor.spec.topology_name == obj.name})
            case AdmissionCheck():
                self._outdate_rules([name for name, rules in self._rules.items() if rules.spec.check_rules])
            case Cohort():
                self._scheduler.set_cohort(obj.name, obj.spec if present else None)
            case ClusterQueue():
                self._outdate_rules([obj.name])
            case LocalQueue():
                self._scheduler.set_local_queue(obj.key, obj if present else None)
                self._outdate(self._issuer.members(obj.namespace, obj.name))

    def _apply_rules(self, name: str) -> None:
        before, rules = self._rules.pop(name, None), self._rules_of(name)
        if rules:
            self._rules[name] = rules
        if rules != before:
            self._scheduler.set_queue(name, rules)
            if (before and before.spec.namespace_selector) != (rules and rules.spec.namespace_selector):
                self._outdate(ticket.key for ticket in self._scheduler.tickets(name))

    def _rules_of(self, name: str) -> Rules | None:
        queue = self._objects[ClusterQueue].get(Key("", name))
        rules = queue and Rules.of(queue, self._objects[ResourceFlavor], self._objects[AdmissionCheck], self._levels)
        if malformed := self._unreadable_queues.get(name):
            rules = rules or Rules(ClusterQueueSpec(cohort_name=salvage.cohort_of(malformed)), {})
            return rules._replace(inactive=Inactive("Unknown", f"cannot be read: {malformed.error}"))
        return rules

    def _outdate_rules(self, names: Iterable[str]) -> None:
        self._stale_rules |= dict.fromkeys(names)

    def _outdate(self, keys: Iterable[Key]) -> None:
        self._stale_tickets |= dict.fromkeys(keys)


def _essence(obj: Resource | None) -> object:
    """All of an object that decisions depend on. Most changes are to a status, and leave this as it was."""
    match obj:
        case Namespace():
            return obj.metadata.labels
        case RuntimeClass():
            return obj.overhead
        case AdmissionCheck():
            return obj.controller_name, holds(obj.status.conditions, conditions.ACTIVE)
        case ClusterQueue():
            return obj.spec, obj.deleting, obj.metadata.annotations.get(keys.BACKFILL)
        case LocalQueue():
            return obj.spec, obj.deleting
        case LimitRange() | ResourceFlavor() | Topology() | Cohort():
            return obj.spec
    return None
