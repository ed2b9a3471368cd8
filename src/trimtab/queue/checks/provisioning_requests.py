"""The ProvisioningRequests of a Workload: what they ask for, and what their answers mean. Nothing here does I/O."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from trimtab import Condition, Json, Model, Resource, find_condition
from trimtab.kube.builtin.pods import Container
from trimtab.kube.model import plain
from trimtab.queue.api import PodSet, ResourceFlavor, Workload, keys, states
from trimtab.queue.api.provisioning import ProvisioningRequestConfigSpec
from trimtab.queue.api.workload import AdmissionCheckState, PodSetUpdate
from trimtab.queue.checks.verdicts import Verdict
from trimtab.queue.jobs import Document, Placement

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS_NAME = "autoscaling.x-k8s.io/provisioning-class-name"
_LONGEST_PLAIN_NAME = 247
_SCHEDULING_FIELDS = ("resources", "nodeSelector", "tolerations", "affinity", "resourceClaims")


class TemplateName(Model):
    name: str = ""


class RequestedPods(Model):
    pod_template_ref: TemplateName
    count: int


class RequestSpec(Model):
    provisioning_class_name: str = ""
    parameters: dict[str, str] | None = None
    pod_sets: tuple[RequestedPods, ...] = ()


class RequestStatus(Model):
    conditions: tuple[Condition, ...] | None = None
    provisioning_class_details: dict[str, str] | None = None


class ProvisioningRequest(Resource, api="autoscaling.x-k8s.io/v1", older_versions=("v1beta1",), external=True):
    spec: RequestSpec = RequestSpec()
    status: RequestStatus = RequestStatus()

    def says(self, type: str) -> Condition | None:
        found = find_condition(self.status.conditions or (), type)
        return found if found and found.status == "True" else None


class PodTemplate(Resource, api="v1", external=True):
    template: Json = {}


def _bounded(name: str) -> str:
    """As Kueue shortens it, so that either program finds what the other has made."""
    if len(name) <= _LONGEST_PLAIN_NAME:
        return name
    return f"{name[:_LONGEST_PLAIN_NAME]}-{hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:5]}"


def _containers(pod_set: PodSet) -> tuple[Container, ...]:
    return (*pod_set.pod.spec.init_containers, *(pod_set.pod.spec.containers or ()))


@dataclass(frozen=True)
class Order:
    """What one check has to get provisioned for a Workload that holds quota."""

    workload: Workload
    check: AdmissionCheckState
    config: ProvisioningRequestConfigSpec

    @property
    def retries(self) -> int:
        return self.check.retry_count or 0

    def name(self, attempt: int) -> str:
        return _bounded(f"{self.workload.name}-{self.check.name}-{attempt}")

    def attempt_of(self, request: ProvisioningRequest) -> int:
        """Zero if the request is another check's. A shortened name does not end in its number."""
        ending = request.name.rpartition("-")[2]
        likely = (self.retries + 1, self.retries, int(ending) if ending.isdecimal() else 0)
        return next((attempt for attempt in likely if self.name(attempt) == request.name), 0)

    @property
    def parameters(self) -> dict[str, str]:
        prefix, annotations = keys.PROVISIONING_PREFIX, self.workload.metadata.annotations
        own = {key.removeprefix(prefix): value for key, value in annotations.items() if key.startswith(prefix)}
        return self.config.parameters | own

    def matches(self, request: ProvisioningRequest) -> bool:
        same_class = request.spec.provisioning_class_name == self.config.provisioning_class_name
        return same_class and self.parameters.items() <= (request.spec.parameters or {}).items()

    def needed(self) -> Iterator[tuple[PodSet, int, list[str]]]:
        """The pod sets that use a managed resource, each with the count and the flavors that it was given."""
        assert self.workload.status.admission
        given = {each.name: each for each in self.workload.status.admission.pod_set_assignments}
        for pod_set in self.workload.spec.pod_sets:
            assignment, resources = given[pod_set.name], [each.resources for each in _containers(pod_set)]
            count = pod_set.count if assignment.count is None else assignment.count
            used = {name for each in resources for name in (*each.requests, *each.limits)}
            if count and (not self.config.managed_resources or used.intersection(self.config.managed_resources)):
                yield pod_set, count, sorted(set(assignment.flavors.values()))

    def templates(self, request: str, flavors: Mapping[str, ResourceFlavor]) -> list[tuple[str, Json, int]]:
        """The name, content and count of each PodTemplate. Raises `Contradiction`."""
        merged: list[tuple[object, str, Json, int]] = []
        for pod_set, count, names in self.needed():
            template = _as_scheduled(pod_set, [flavors[name] for name in names])
            likeness = self._likeness(pod_set, template)
            for index, (other, name, content, total) in enumerate(merged):
                if other == likeness:
                    merged[index] = other, name, content, total + count
                    break
            else:
                merged.append((likeness, _bounded(f"ppt-{request}-{pod_set.name}"), template.data, count))
        return [entry[1:] for entry in merged]

    def _likeness(self, pod_set: PodSet, template: Document) -> object:
        """Pod sets for which this is equal are asked for as one."""
        match self.config.pod_set_merge_policy:
            case "IdenticalPodTemplates":
                return template.data
            case "IdenticalWorkloadSchedulingRequirements":
                requests = [each.resources.limits | each.resources.requests for each in _containers(pod_set)]
                fields = [template.find(f"spec.{field}") for field in _SCHEDULING_FIELDS]
                return len(pod_set.pod.spec.init_containers), requests, fields
            case None:
                return pod_set.name

    def failure(self, request: ProvisioningRequest) -> Condition | None:
        """A booking that expires after admission has served its purpose."""
        return request.says("Failed") or (None if states.is_admitted(self.workload) else request.says("BookingExpired"))

    def verdict(self, request: ProvisioningRequest) -> Verdict:
        strategy = self.config.retry_strategy
        if not request.says("Failed") and (revoked := request.says("CapacityRevoked")):
            return Verdict("Rejected", f"Its capacity was taken away: {revoked.message}")
        if failure := self.failure(request):
            attempt = self.attempt_of(request)
            if attempt > strategy.backoff_limit_count:
                return Verdict("Rejected", f"Attempt {attempt}, the last, has failed: {failure.message}")
            seconds = min(strategy.backoff_base_seconds * 2 ** min(self.retries, 31), strategy.backoff_max_seconds)
            return Verdict(
                "Retry", f"Attempt {attempt} has failed: {failure.message}", timedelta(seconds=max(seconds, 0))
            )
        if provisioned := request.says("Provisioned"):
            return Verdict("Ready", provisioned.message, pod_set_updates=self._updates(request))
        progress = find_condition(request.status.conditions or (), "Provisioned")
        return Verdict("Pending", (progress and progress.message) or f"The ProvisioningRequest {request.name} is open")

    def _updates(self, request: ProvisioningRequest) -> tuple[PodSetUpdate, ...]:
        details, wanted = request.status.provisioning_class_details or {}, self.config.pod_set_updates
        selector = {
            each.key: details[each.value_from_provisioning_class_detail]
            for each in (wanted.node_selector if wanted else ())
            if each.value_from_provisioning_class_detail in details
        }
        annotations = {CONSUMES: request.name, CLASS_NAME: request.spec.provisioning_class_name}
        return tuple(
            PodSetUpdate(name=pod_set.name, annotations=annotations, node_selector=selector)
            for pod_set, _, _ in self.needed()
        )


def _as_scheduled(pod_set: PodSet, flavors: list[ResourceFlavor]) -> Document:
    template, placement = Document(plain(pod_set.template)), Placement(pod_set.name, pod_set.count)
    for flavor in flavors:
        placement.node_selector |= flavor.spec.node_labels
        placement.tolerations += plain(flavor.spec.tolerations)
    placement.apply(template)
    # The API server does this for a pod, but not for a template.
    for container in (*template.parts("spec.initContainers"), *template.parts("spec.containers")):
        container.merge(
            "resources.requests", container.mapping("resources.limits") | container.mapping("resources.requests")
        )
    return template
