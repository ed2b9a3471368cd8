"""The Workloads that hold quota or want some, and the ticket that each gets."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from trimtab.kube.builtin.core import Namespace
from trimtab.kube.listing import Malformed
from trimtab.kube.resource import Key
from trimtab.kube.selectors import LabelSelector, selects
from trimtab.kube.status import holds
from trimtab.queue import topology
from trimtab.queue.api import (
    Admission,
    LocalQueue,
    Workload,
    conditions,
    keys,
    reasons,
    states,
)
from trimtab.queue.scheduler import salvage
from trimtab.queue.scheduler.amounts import Slot
from trimtab.queue.scheduler.engine import Scheduler
from trimtab.queue.scheduler.reasons import Gated, HeldBack, NamespaceNotSelected, QueueUnusable, Reason
from trimtab.queue.scheduler.requests import NO_LIMITS, Limits
from trimtab.queue.scheduler.rules import MISSING, Rules
from trimtab.queue.scheduler.shapes import Held, Shapes
from trimtab.queue.scheduler.tickets import Grant, Ticket

_EVERYBODY = LabelSelector()


class Issuer:
    """Reads the settings that it is given, and has to be told whom a change to them concerns."""

    def __init__(
        self,
        scheduler: Scheduler,
        namespaces: Mapping[Key, Namespace],
        local_queues: Mapping[Key, LocalQueue],
        rules: Mapping[str, Rules],
    ) -> None:
        config = scheduler.config
        self._scheduler, self._namespaces, self._local_queues, self._rules = scheduler, namespaces, local_queues, rules
        self._counts_devices = bool(config.resources.device_class_mappings)
        self._elastic = config.enabled("ElasticJobsViaWorkloadSlices")
        self.shapes = Shapes(config)
        self.limits: dict[str, Limits] = {}
        """By namespace."""
        self.workloads: dict[Key, Workload] = {}
        self.claimants: set[Key] = set()
        """Waiting Workloads whose pods claim devices."""
        self._members: dict[str, dict[str, dict[Key, None]]] = defaultdict(lambda: defaultdict(dict))
        """By namespace and LocalQueue."""
        self._successors: dict[Key, set[Key]] = defaultdict(set)
        self._bars: dict[Key, Reason] = {}
        self._requeued_by = {reasons.ADMISSION_CHECK}
        if not config.pods_ready or config.pods_ready.order_by_eviction:
            self._requeued_by.add(reasons.PODS_READY_TIMEOUT)

    def observe(self, key: Key, workload: Workload | None) -> None:
        former = self._forget(key)
        ticket = self._ticket(key, workload) if workload else None
        if workload and ticket:
            self.workloads[key] = workload
            self._members[key.namespace][workload.spec.queue_name][key] = None
            if predecessor := _predecessor(workload):
                self._successors[predecessor].add(key)
        self._put(key, ticket)
        if self._successors and (latest := workload or former):
            self.reissue(self._kin(key, _predecessor(latest)))

    def unreadable(self, key: Key, malformed: Malformed | None) -> None:
        if malformed:
            self._forget(key)
            self._put(key, salvage.ticket_of(malformed, self._scheduler.ticket(key)))
        elif key not in self.workloads:
            self._scheduler.remove(key)

    def bar(self, key: Key, reason: Reason | None) -> None:
        self._bars.pop(key, None)
        if reason:
            self._bars[key] = reason
        self.reissue([key])

    def reissue(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if workload := self.workloads.get(key):
                self._put(key, self._ticket(key, workload))

    def members(self, namespace: str, local_queue: str | None = None) -> Iterable[Key]:
        by_queue = self._members.get(namespace, {})
        return chain(*by_queue.values()) if local_queue is None else by_queue.get(local_queue, ())

    def node_demands(self, workload: Workload) -> tuple[topology.Demand, ...] | topology.Misfit:
        admission = workload.status.admission or Admission()
        rules = self._rules.get(admission.cluster_queue, MISSING)
        pod_sets = self.shapes.as_admitted(workload, admission, self.limits.get(workload.namespace, NO_LIMITS))
        siting = rules.terrain.site(pod_sets, first=False)
        return siting if isinstance(siting, topology.Misfit) else siting.demands

    def _kin(self, key: Key, predecessor: Key | None) -> list[Key]:
        """The slices whose inheritance depends on this one."""
        heirs = self._successors.get(key, set())
        rivals = self._successors.get(predecessor, set()) if predecessor else set()
        return sorted(heirs.union(rivals, *(self._successors.get(heir, ()) for heir in heirs)))

    def _forget(self, key: Key) -> Workload | None:
        self.claimants.discard(key)
        if workload := self.workloads.pop(key, None):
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
            placement = self.shapes.placement_of(workload, admission, self.limits.get(key.namespace, NO_LIMITS))
            grant = _grant(workload, self.shapes.held_by(workload), inherited, run_limit, placement)
            return Ticket(key, uid, local_key, admission.cluster_queue, priority, queued_at, grant=grant)
        if not states.is_queued(workload):
            gates = states.admission_gates(workload)
            waits = gates and spec.active and not states.is_finished(workload)
            return Ticket(key, uid, local_key, "", barred=Gated(gates)) if waits else None
        local = self._local_queues.get(local_key)
        if local is None or local.spec.stop_policy != "None":
            unusable = QueueUnusable("LocalQueue", local_key.name, "is stopped" if local else "does not exist")
            return Ticket(key, uid, local_key, "", barred=unusable)
        queue = local.spec.cluster_queue
        replaces, inherited = self._inheritance(workload, queue)
        shape = self.shapes.of(workload, self.limits.get(key.namespace, NO_LIMITS), inherited)
        if self._counts_devices and any(demand.pod.claim_templates for demand in shape):
            self.claimants.add(key)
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
            namespace = self._namespaces.get(Key("", workload.namespace))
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
        key = _predecessor(workload) if self._elastic else None
        earlier = self.workloads.get(key) if key else None
        admission = earlier and earlier.status.admission
        if not (key and earlier and admission and admission.cluster_queue == queue and states.holds_quota(earlier)):
            return None, {}
        # What a slice holds passes to one heir, and not before its own forerunner is gone, or quota would multiply.
        rivals = (self.workloads[each] for each in self._successors.get(key, ()) if each != workload.key)
        if _predecessor(earlier) in self.workloads or any(_seniority(each) < _seniority(workload) for each in rivals):
            return None, {}
        return key, self.shapes.held_by(earlier)


def _predecessor(workload: Workload) -> Key | None:
    if named := workload.metadata.annotations.get(keys.SLICE_REPLACEMENT_FOR):
        namespace, _, name = named.partition("/")
        if namespace == workload.namespace and name != workload.name:
            return Key(namespace, name)
    return None


def _seniority(workload: Workload) -> tuple[bool, str]:
    return not states.is_reserved(workload), workload.name


def _grant(
    workload: Workload, holding: Held, inherited: Held, run_limit: float, placement: topology.Placement | None
) -> Grant:
    usage: dict[Slot, int] = {}
    for name, held in holding.items():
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
