"""What an admission adds to a pod template, and how the template is put back afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from trimtab.kube.model import Json, plain
from trimtab.kube.names import dns_label_fault
from trimtab.queue.api import PodSet, PodSetAssignment, ResourceFlavor, Workload, keys, states
from trimtab.queue.api.topology import TopologyRequest
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.document import Document

MAPS = ("metadata.labels", "metadata.annotations", "spec.nodeSelector")
ORIGIN_KEYS = (keys.WORKLOAD, keys.SLICE_NAME, keys.POD_SET, keys.LOCAL_QUEUE_NAME, keys.CLUSTER_QUEUE_NAME)
"""Overwritten, since a job that was copied from a running one has those of the original."""


class Contradiction(Exception):
    """Two sources want different values for one key, so the job can never start under this admission."""


@dataclass
class Placement:
    """How many pods of one set may run, and what steers them to the nodes that their quota stands for."""

    name: str
    count: int
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: list[Json] = field(default_factory=list)
    gates: list[Json] = field(default_factory=list)

    def apply(self, template: Document) -> None:
        """Adds all that to a pod or a pod template. Doing so twice changes nothing."""
        for path, entries in zip(MAPS, (self.labels, self.annotations, self.node_selector), strict=True):
            _refuse_contradictions(template.mapping(path), entries, template.path(path))
            template.merge(path, entries)
        for toleration in self.tolerations:
            if _equal_toleration(toleration, template.sequence("spec.tolerations")) is None:
                template.include("spec.tolerations", toleration)
        for gate in self.gates:
            template.include("spec.schedulingGates", gate)

    def as_template(self) -> Json:
        """The additions alone, for frameworks that take a patch."""
        template = Document({})
        self.apply(template)
        return template.data


def restore(template: Document, original: Document) -> None:
    """Puts back the fields that `Placement.apply` touches, and no others."""
    for path in MAPS:
        template.put(path, dict(original.mapping(path)) or None)
    # The job's own items are preferred, since the schema of a Workload may have pruned fields from its copies.
    present = template.sequence("spec.tolerations")
    kept = [_equal_toleration(wanted, present) or wanted for wanted in original.sequence("spec.tolerations")]
    template.put("spec.tolerations", kept or None)
    template.put("spec.schedulingGates", original.sequence("spec.schedulingGates") or None)
    if template.find("metadata") == {}:
        template.put("metadata", None)


def flavor_names(workload: Workload) -> set[str]:
    assignments = workload.status.admission.pod_set_assignments if workload.status.admission else ()
    return {name for assignment in assignments for name in assignment.flavors.values()}


def placements(workload: Workload, flavors: Mapping[str, ResourceFlavor], config: Configuration) -> list[Placement]:
    """One for each pod set of an admitted Workload, in their order."""
    admission = workload.status.admission
    assigned = {given.name: given for given in admission.pod_set_assignments} if admission else {}
    result = []
    for pod_set in workload.spec.pod_sets:
        if pod_set.name not in assigned:
            raise Contradiction(f"the admission has nothing for the pod set {pod_set.name}")
        placement = _of_assignment(pod_set, assigned[pod_set.name], flavors)
        if workload.status.cluster_name and states.is_elastic(workload):
            # Its next slice is made from the job, and must not ask a worker cluster for the nodes of this one.
            placement = Placement(placement.name, placement.count)
        _name_origin(placement, workload, config)
        _add_check_updates(placement, workload)
        result.append(placement)
    return result


def _of_assignment(pod_set: PodSet, given: PodSetAssignment, flavors: Mapping[str, ResourceFlavor]) -> Placement:
    placement = Placement(pod_set.name, pod_set.count if given.count is None else given.count)
    for name in sorted(set(given.flavors.values())):
        placement.node_selector |= flavors[name].spec.node_labels
        placement.tolerations += plain(flavors[name].spec.tolerations)
    if given.topology_assignment:
        placement.gates.append({"name": keys.TOPOLOGY_GATE})
        asked = pod_set.topology_request or TopologyRequest()
        if (asked.required, asked.preferred, asked.unconstrained) == (None, None, None):
            placement.annotations[keys.UNCONSTRAINED_TOPOLOGY] = "true"
    return placement


def _name_origin(placement: Placement, workload: Workload, config: Configuration) -> None:
    """Lets a pod be traced to its pod set, its Workload and its queues."""
    placement.labels[keys.POD_SET] = placement.name
    if config.enabled("TopologyAwareScheduling"):
        placement.annotations[keys.WORKLOAD] = workload.name
    if states.is_elastic(workload):
        placement.annotations[keys.SLICE_NAME] = workload.metadata.annotations.get(keys.SLICE_NAME, workload.name)
    if keys.MULTIKUEUE_ORIGIN in workload.metadata.labels:
        placement.labels[keys.MULTIKUEUE_WORKER_POD] = "true"
    if config.enabled("AssignQueueLabelsForPods") and workload.status.admission:
        placement.labels[keys.LOCAL_QUEUE_NAME] = workload.spec.queue_name
        if not dns_label_fault(workload.status.admission.cluster_queue):
            placement.labels[keys.CLUSTER_QUEUE_NAME] = workload.status.admission.cluster_queue


def _add_check_updates(placement: Placement, workload: Workload) -> None:
    for check in workload.status.admission_checks:
        for update in check.pod_set_updates:
            if update.name != placement.name:
                continue
            for entries, added in (
                (placement.labels, update.labels),
                (placement.annotations, update.annotations),
                (placement.node_selector, update.node_selector),
            ):
                _refuse_contradictions(entries, added, f"what is set before the admission check {check.name}")
                entries.update(added)
            placement.tolerations += plain(update.tolerations)


def _refuse_contradictions(present: Mapping[str, str], added: Mapping[str, str], where: str) -> None:
    for key, value in added.items():
        if present.get(key, value) != value and key not in ORIGIN_KEYS:
            raise Contradiction(f"the admission needs {key}={value}, but {where} has {key}={present[key]}")


def _equal_toleration(wanted: Json, among: Iterable[Json]) -> Json | None:
    def meaning(toleration: Json) -> tuple[object, ...]:
        texts = (toleration.get(name) or "" for name in ("key", "value", "effect"))
        return toleration.get("operator") or "Equal", *texts

    return next((other for other in among if meaning(other) == meaning(wanted)), None)
