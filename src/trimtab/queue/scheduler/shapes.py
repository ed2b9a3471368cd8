"""From a Workload's pod sets to what they demand. Workloads that are alike share the work and the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from trimtab.kube.builtin.pods import PodTemplateSpec, ResourceList
from trimtab.kube.model import decode
from trimtab.kube.resource import Key
from trimtab.queue.api import Admission, PodSet, Workload, states
from trimtab.queue.api.workload import PodSetRequest
from trimtab.queue.config import Configuration
from trimtab.queue.devices import Devices, Unchargeable
from trimtab.queue.scheduler import requests
from trimtab.queue.scheduler.amounts import COUNTABLE, Slot, amount_of, quantity_of
from trimtab.queue.scheduler.requests import Limits
from trimtab.queue.scheduler.terrain import Flavored
from trimtab.queue.scheduler.tickets import Demand, PodShape, Shape
from trimtab.queue.topology import UNCONSTRAINED, Needs, Placement, asks_for_topology, needs_of

Held = dict[str, dict[Slot, int]]
"""Usage by pod set."""


class Shapes:
    def __init__(self, config: Configuration) -> None:
        self._settings, self._topology_aware = config.resources, config.enabled("TopologyAwareScheduling")
        self._reclaims, self._partial = config.enabled("ReclaimablePods"), config.enabled("PartialAdmission")
        self.devices = Devices(config.resources.device_class_mappings)
        self._overheads: Mapping[str, ResourceList] = {}
        self._pod = lru_cache(maxsize=1024)(self._read_pod)
        self._shared = lru_cache(maxsize=4096)(lambda shape: shape)

    def set_overheads(self, by_runtime_class: Mapping[str, ResourceList]) -> None:
        self._overheads = by_runtime_class
        self._pod.cache_clear()

    def of(self, workload: Workload, limits: Limits, inherited: Held) -> Shape:
        demands = []
        for pod_set in workload.spec.pod_sets:
            count, topology = self._live_pods(workload, pod_set), pod_set.topology_request
            pod = self._pod(bytes(pod_set.template), limits)
            demands.append(
                Demand(
                    pod_set.name,
                    self._with_devices(pod, workload.namespace)
                    if pod.claim_templates or self.devices.extended
                    else pod,
                    count,
                    min(count, pod_set.min_count or count) if self._partial else count,
                    (topology and topology.pod_set_group_name) or "",
                    tuple(inherited[pod_set.name].items()) if pod_set.name in inherited else (),
                    topology if self._topology_aware and asks_for_topology(topology) else None,
                )
            )
        shape: Shape = self._shared(tuple(demands))
        return shape

    def held_by(self, workload: Workload) -> Held:
        """What was assigned, less the part of pods that have since been reclaimed or scaled away."""
        pod_sets = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets}
        held: Held = {}
        for given in workload.status.admission.pod_set_assignments if workload.status.admission else ():
            assigned = live = given.count or 0
            if pod_set := pod_sets.get(given.name):
                assigned, live = assigned or pod_set.count, self._live_pods(workload, pod_set)
            usage, amounts = held.setdefault(given.name, {}), given.resource_usage
            for resource, flavor in given.flavors.items():
                amount = amount_of(resource, amounts[resource]) if resource in amounts else 0
                usage[Slot(flavor, resource)] = amount // assigned * live if live < assigned else amount
        return held

    def placement_of(self, workload: Workload, admission: Admission, limits: Limits) -> Placement | None:
        def footprint(name: str) -> Needs:
            pod_sets = (pod_set for pod_set in workload.spec.pod_sets if pod_set.name == name)
            return next((self._pod(bytes(pod_set.template), limits).footprint for pod_set in pod_sets), ())

        return Placement.recorded(admission, footprint)

    def as_admitted(self, workload: Workload, admission: Admission, limits: Limits) -> Iterator[Flavored]:
        """The pod sets that have or await nodes, with the counts and flavors they got, and what checks added."""
        assignments = {given.name: given for given in admission.pod_set_assignments}
        for demand in self.of(workload, limits, {}):
            given = assignments.get(demand.name)
            if given and (given.topology_assignment or given.delayed_topology_request):
                pod, request = demand.pod, demand.topology or UNCONSTRAINED
                for update in states.pod_set_updates(workload, demand.name):
                    selector = (*pod.node_selector, *update.node_selector.items())
                    pod = replace(pod, node_selector=selector, tolerations=pod.tolerations + update.tolerations)
                yield (
                    replace(demand, pod=pod, count=given.count or demand.count, topology=request),
                    given.flavors.values(),
                )

    def _live_pods(self, workload: Workload, pod_set: PodSet) -> int:
        for reclaimable in workload.status.reclaimable_pods if self._reclaims else ():
            if reclaimable.name == pod_set.name:
                return max(0, pod_set.count - reclaimable.count)
        return pod_set.count

    def _with_devices(self, pod: PodShape, namespace: str) -> PodShape:
        charged = Counter({name: amount for name, amount in pod.requests if name not in self.devices.extended})
        try:
            charged.update(self.devices.of_extended(dict(pod.footprint)))
            for name in pod.claim_templates:
                charged.update(self.devices.of_template(Key(namespace, name)))
        except Unchargeable as error:
            return replace(pod, fault=pod.fault or requests.DeviceFault(error))
        return replace(pod, requests=tuple((name, min(charged[name], COUNTABLE.milli)) for name in sorted(charged)))

    def _read_pod(self, template: bytes, limits: Limits) -> PodShape:
        try:
            spec = decode(template, PodTemplateSpec).spec
        except msgspec.ValidationError as error:
            return PodShape(fault=f"its template cannot be read: {error}")
        spec = requests.with_defaults(spec, limits, self._overheads.get(spec.runtime_class_name or "", {}))
        asked = requests.pod_requests(spec)
        charged = requests.charged(asked, self._settings)
        return PodShape(
            requests=tuple((name, amount_of(name, charged[name])) for name in sorted(charged)),
            footprint=needs_of(asked),
            tolerations=spec.tolerations,
            node_selector=tuple(sorted(spec.node_selector.items())),
            required_nodes=spec.required_nodes,
            claim_templates=tuple(
                str(name) for claim in spec.resource_claims if (name := claim.get("resourceClaimTemplateName"))
            ),
            fault=next(requests.faults(spec, limits), ""),
        )


def requests_of(shape: Shape) -> tuple[PodSetRequest, ...]:
    """For `status.resourceRequests`."""
    return tuple(
        PodSetRequest(
            name=demand.name,
            resources={name: quantity_of(name, amount * demand.count) for name, amount in demand.pod.requests},
        )
        for demand in shape
    )
