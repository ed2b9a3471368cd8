"""A plain Pod, alone or as a member of a group."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Self

from trimtab import Json
from trimtab.kube.names import dns_subdomain_fault
from trimtab.queue.api import keys
from trimtab.queue.api.workload import MAIN_POD_SET
from trimtab.queue.jobs.document import Document, whole_number
from trimtab.queue.jobs.framework import Framework, Outcome, Role
from trimtab.queue.jobs.placement import Placement

TERMINATION_TARGET = "TerminationTarget"
"""The condition of a pod that we have stopped."""

_GATES = "spec.schedulingGates"
_ADMISSION, _TOPOLOGY = {"name": keys.ADMISSION_GATE}, {"name": keys.TOPOLOGY_GATE}
_SHAPE_FIELDS = (
    *("affinity", "nodeSelector", "overhead", "priority"),
    *("resourceClaims", "runtimeClassName", "tolerations", "topologySpreadConstraints"),
)
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def shape(spec: Document) -> Json:
    """What decides where a pod can run. Pods of one shape are interchangeable in a group."""
    result = {field: spec.find(field) for field in _SHAPE_FIELDS}
    for field in ("containers", "initContainers"):
        result[field] = [
            {"ports": container.find("ports"), "resources": {"requests": container.find("resources.requests")}}
            for container in spec.parts(field)
        ] or None
    if spec.find("resources") is not None:
        result["resources"] = spec.find("resources.requests")
    return dict(sorted(result.items()))


def shape_hash(spec: Document) -> str:
    """Kueue's hash, which is of JSON as Go writes it. So the fields must be in the order that the server sent."""
    text = json.dumps({"spec": shape(spec)}, separators=(",", ":"), ensure_ascii=False).translate(_GO_ESCAPES)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def group_name(labels: dict[str, str], annotations: dict[str, str]) -> str:
    return annotations.get(keys.POD_GROUP) or labels.get(keys.POD_GROUP, "")


class Pod(Framework, api="v1", name="pod"):
    ready_condition = "Ready"
    is_whole = False

    def roles(self) -> Iterator[Role]:
        yield Role(MAIN_POD_SET, "", index_label=keys.POD_INDEX, spec_only=True)

    @property
    def group(self) -> str:
        return group_name(self.labels, self.annotations)

    @property
    def group_size(self) -> int:
        return whole_number(self.annotations.get(keys.GROUP_TOTAL)) or 0

    @property
    def role(self) -> str:
        """The name of its pod set in a group."""
        return (self.annotations.get(keys.ROLE_HASH) or shape_hash(self.part("spec"))).lower()

    @property
    def retriable(self) -> bool:
        return self.annotations.get(keys.GROUP_RETRIABLE) != "false"

    @property
    def phase(self) -> str:
        return self.get("status.phase", "")

    @property
    def gated(self) -> bool:
        return _ADMISSION in self.sequence(_GATES)

    @property
    def suspended(self) -> bool:
        return self.gated or self.outcome() is not None

    def outcome(self) -> Outcome | None:
        ended = self.phase in ("Succeeded", "Failed")
        return Outcome(self.phase == "Succeeded", self.get("status.message", "")) if ended else None

    def prepare(self) -> None:
        self.merge("metadata.labels", {keys.MANAGED: "true"})
        self.merge("metadata.annotations", {keys.ROLE_HASH: self.annotations.get(keys.ROLE_HASH) or self.role})
        if keys.SUSPENDING_PARENT not in self.annotations:  # a parent replaces its pods, and must be free to
            self.include("metadata.finalizers", keys.POD_FINALIZER)
        self.include(_GATES, _ADMISSION)
        if self.config.enabled("TopologyAwareScheduling"):
            # A gate cannot be added later, when it is known whether the admission has a topology.
            self.include(_GATES, _TOPOLOGY)
            if source := self.annotations.get(keys.POD_INDEX_SOURCE):
                self.merge("metadata.labels", {keys.POD_INDEX: self.labels.get(source, "")})

    def start(self, placements: Sequence[Placement]) -> None:
        if self.gated:
            (placement,) = placements
            placement.apply(self)
            self.exclude(_GATES, _ADMISSION)
            if _TOPOLOGY not in placement.gates:
                self.exclude(_GATES, _TOPOLOGY)

    def faults(self) -> Iterator[str]:
        if self.labels.get(keys.MANAGED, "true") != "true":
            yield f"{keys.MANAGED} can only be true"
        if bool(self.group) != (keys.GROUP_TOTAL in self.annotations):
            yield f"{keys.POD_GROUP} and {keys.GROUP_TOTAL} go together"
        elif self.group and self.group_size < 1:
            yield f"{keys.GROUP_TOTAL} must be a number from 1 up"
        if self.group and (fault := dns_subdomain_fault(self.group)):
            yield f"{keys.POD_GROUP} {fault}"
        if self.group and self.prebuilt_workload not in ("", self.group):
            yield f"{keys.PREBUILT_WORKLOAD} must equal {keys.POD_GROUP}"

    def change_faults(self, old: Self | None) -> Iterator[str]:
        if old is None:
            return
        if old.group and self.group != old.group:
            yield f"{keys.POD_GROUP} cannot change"
        if self.group and self.retriable and not old.retriable:
            yield f"{keys.GROUP_RETRIABLE} cannot be taken back"
        held = keys.POD_FINALIZER in self.sequence("metadata.finalizers")
        if held and keys.MANAGED in old.labels and keys.MANAGED not in self.labels:
            yield f"{keys.MANAGED} cannot be removed while the pod has our finalizer, which would then stay for ever"
