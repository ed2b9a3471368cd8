"""SparkApplication, whose pods the Spark operator puts together from many fields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from trimtab.kube.model import Json, plain
from trimtab.queue.jobs.document import Document
from trimtab.queue.jobs.framework import Framework, Outcome, Role
from trimtab.queue.jobs.placement import Placement, restore

_JAVA_SIZE = re.compile(r"(\d+)([kmgtp])b?", re.IGNORECASE)
_RESOURCE_FIELDS = {
    "coreRequest": "requests.cpu",
    "coreLimit": "limits.cpu",
    "memory": "requests.memory",
    "memoryLimit": "limits.memory",
}
_PLACED_FIELDS = {
    "metadata.labels": "labels",
    "metadata.annotations": "annotations",
    "spec.nodeSelector": "nodeSelector",
    "spec.tolerations": "tolerations",
}
_GATES = "spec.schedulingGates"


def _main_container(role: str) -> Json:
    return {"name": f"spark-kubernetes-{role}"}


def _resources(source: Document) -> Json:
    resources = Document({})
    for field, path in _RESOURCE_FIELDS.items():
        amount = source.find(field)
        java = _JAVA_SIZE.fullmatch(str(amount)) if path.endswith("memory") else None
        resources.put(path, f"{java[1]}{java[2].upper()}i" if java else amount)
    if source.get("gpu.name", "") and source.get("gpu.quantity", 0) > 0:
        resources.merge("limits", {source.get("gpu.name", ""): source.get("gpu.quantity", 0)})
    return resources.data


class SparkApplication(Framework, api="sparkoperator.k8s.io/v1beta2"):
    can_be_prebuilt = False

    @property
    def _state(self) -> str:
        return self.get("status.applicationState.state", "")

    @property
    def _executors(self) -> int:
        return self.get("spec.executor.instances", 0)

    def roles(self) -> Iterator[Role]:
        for name, count in (("driver", 1), ("executor", self._executors)):
            yield Role(name, f"spec.{name}", count, template=self._pod(name).data)

    def _pod(self, role: str) -> Document:
        source, pod = Document(plain(self.mapping(f"spec.{role}")), f"spec.{role}"), Document({}, f"spec.{role}")
        for path in ("metadata.labels", "metadata.annotations"):
            pod.merge(path, source.mapping(f"template.{path}") | source.mapping(_PLACED_FIELDS[path]))
        pod.merge("spec.nodeSelector", self.mapping("spec.nodeSelector") | source.mapping("nodeSelector"))
        pod.put(_GATES, source.find(f"template.{_GATES}"))
        for field in ("initContainers", "priorityClassName", "affinity", "tolerations"):
            pod.put(f"spec.{field}", source.find(field))
        main = Document(_main_container(role) | {"resources": _resources(source)})
        volumes = {volume.get("name", ""): volume.data for volume in self.parts("spec.volumes")}
        for mount in source.parts("volumeMounts"):
            name = mount.get("name", "")
            if name in volumes and not name.startswith("spark-local-dir-"):
                pod.include("spec.volumes", volumes[name])
                main.include("volumeMounts", mount.data)
        pod.put("spec.containers", [main.data, *source.sequence("sidecars")])
        return pod

    def _store(self, role: Role, pod: Document) -> None:
        source = self.edit(role.path)
        for path, field in _PLACED_FIELDS.items():
            source.put(field, pod.find(path))
        if pod.find(_GATES) and not source.find("template"):
            source.put("template.spec.containers", [_main_container(role.name)])
        source.put(f"template.{_GATES}", pod.find(_GATES))

    def start(self, placements: Sequence[Placement]) -> None:
        super().start(placements)
        # The operator refuses a selector for the whole application beside those of the roles, which now include it.
        self.put("spec.nodeSelector", None)

    def place(self, role: Role, placement: Placement) -> None:
        pod = self._pod(role.name)
        placement.apply(pod)
        self._store(role, pod)

    def restore(self, role: Role, original: Document, count: int) -> None:
        if self.find("spec.nodeSelector") is None:  # otherwise it was never started
            pod = self._pod(role.name)
            restore(pod, original)
            self._store(role, pod)

    @property
    def active(self) -> bool:
        return self._state == "RUNNING"

    @property
    def ready(self) -> bool:
        states = self.mapping("status.executorState").values()
        return self.active and sum(state in ("RUNNING", "COMPLETED") for state in states) >= self._executors

    def outcome(self) -> Outcome | None:
        if self._state not in ("COMPLETED", "FAILED", "SUBMISSION_FAILED"):
            return None
        return Outcome(self._state == "COMPLETED", self.get("status.applicationState.errorMessage", ""))

    def faults(self) -> Iterator[str]:
        if self.find("spec.mode") != "cluster":
            yield "spec.mode must be cluster in a queued application"
        if self.get("spec.dynamicAllocation.enabled", False):
            yield "spec.dynamicAllocation.enabled would let the application outgrow its quota"
