"""AppWrapper: any objects, created together once their pods have quota."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from trimtab import Json
from trimtab.queue.api import PodSet
from trimtab.queue.jobs.document import Document, whole_number
from trimtab.queue.jobs.framework import Framework, Outcome, Role
from trimtab.queue.jobs.frameworks.batch import Job
from trimtab.queue.jobs.frameworks.jobset import JobSet
from trimtab.queue.jobs.frameworks.kubeflow import PyTorchJob
from trimtab.queue.jobs.placement import Placement

_HINT = "workload.codeflare.dev.appwrapper/tas-"
_ADAPTERS = {(each.view.api.api_version, each.view.api.kind): each for each in (Job, JobSet, PyTorchJob)}
_RAY_CLUSTERS = {("ray.io/v1", "RayCluster"): "spec", ("ray.io/v1", "RayJob"): "spec.rayClusterSpec"}
_POD_FIELDS = (
    *("nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints"),
    *("priorityClassName", "overhead", "securityContext"),
)
_POD_DEFAULTS = {
    "restartPolicy": "Always",
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
    "preemptionPolicy": "PreemptLowerPriority",
    "terminationGracePeriodSeconds": 30,
}
_CONTAINER_FIELDS = ("name", "image", "command", "args", "resources", "securityContext")
_CONTAINER_DEFAULTS = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}


def _picked(source: Document, fields: Iterable[str], defaults: Json) -> Json:
    return defaults | {field: source.data[field] for field in (*fields, *defaults) if source.find(field)}


def _summary(template: Document) -> Json:
    """The part of a template that AppWrapper reports. Kueue restarts a job whose Workload has any other."""
    spec = _picked(template.part("spec"), _POD_FIELDS, _POD_DEFAULTS)
    for field in ("initContainers", "containers"):
        for container in template.parts(f"spec.{field}"):
            name, _, digest = container.get("image", "").rpartition("/")[2].partition("@")
            floating = name.endswith(":latest") or not (":" in name or digest)
            defaults = _CONTAINER_DEFAULTS | {"imagePullPolicy": "Always" if floating else "IfNotPresent"}
            spec.setdefault(field, []).append(_picked(container, _CONTAINER_FIELDS, defaults))
    return {"metadata": template.mapping("metadata"), "spec": spec}


class AppWrapper(Framework, api="workload.codeflare.dev/v1beta2"):
    ready_condition = "PodsReady"
    managed_by_field, own_controller = "spec.managedBy", "workload.codeflare.dev/appwrapper-controller"

    def roles(self) -> Iterator[Role]:
        name = self.get("metadata.name", "") or self.get("metadata.generateName", "")
        roles = (role for component in self.parts("spec.components") for role in self._roles_in(component))
        for index, role in enumerate(roles):
            yield replace(role, name=f"{name}-{index}", template=_summary(self.part(role.path)))

    def _roles_in(self, component: Document) -> Iterator[Role]:
        """As declared, or else as AppWrapper infers them: it hands out the placements by the same order."""
        wrapped = component.part("template")
        kind = wrapped.get("apiVersion", ""), wrapped.get("kind", "")
        if declared := component.parts("podSets"):
            yield from (self._declared(component, pod_set) for pod_set in declared)
        elif kind in _ADAPTERS:
            for role in _ADAPTERS[kind](wrapped.data, self.config, self._read).roles():
                yield replace(role, path=wrapped.path(role.path), min_count=None)
        elif kind in _RAY_CLUSTERS:
            cluster = wrapped.part(_RAY_CLUSTERS[kind])
            for group in [cluster.part("headGroupSpec"), *cluster.parts("workerGroupSpecs")]:
                yield Role("", group.path("template"), group.get("replicas", 1))
        elif kind in (("apps/v1", "Deployment"), ("apps/v1", "StatefulSet")):
            yield Role("", wrapped.path("spec.template"), wrapped.get("spec.replicas", 1))
        elif kind == ("v1", "Pod"):
            yield Role("", wrapped.origin)

    @staticmethod
    def _declared(component: Document, pod_set: Document) -> Role:
        hints = pod_set.mapping("annotations")
        return Role(
            "",
            component.path(pod_set.get("path", "")),
            pod_set.get("replicas", 1),
            index_label=hints.get(f"{_HINT}pod-index-label"),
            subgroup_label=hints.get(f"{_HINT}sub-group-index-label"),
            subgroups=whole_number(hints.get(f"{_HINT}sub-group-count")),
        )

    def start(self, placements: Sequence[Placement]) -> None:
        remaining = iter(placements)
        for component in self.parts("spec.components"):
            count = len(list(self._roles_in(component)))
            additions = (placement.as_template() for placement in islice(remaining, count))
            component.put(
                "podSetInfos", [each.get("metadata", {}) | each.get("spec", {}) for each in additions] or None
            )
        self.resume()

    def stop(self, pod_sets: Sequence[PodSet]) -> None:
        self.suspend()
        for component in self.parts("spec.components"):
            component.put("podSetInfos", None)

    @property
    def active(self) -> bool:
        return self.condition("QuotaReserved") is not None

    def outcome(self) -> Outcome | None:
        phase = self.find("status.phase")
        if phase == "Succeeded" or (phase == "Failed" and not self.condition("ResourcesDeployed")):
            return Outcome(phase == "Succeeded", f"The AppWrapper has {phase.lower()}")
        return None
