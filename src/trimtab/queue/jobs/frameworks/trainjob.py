"""Kubeflow's TrainJob: a runtime's JobSet, changed by the job's own fields and patches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trimtab.queue.api import PodSet
from trimtab.queue.jobs.document import Document, Unqueueable
from trimtab.queue.jobs.framework import Missing
from trimtab.queue.jobs.frameworks.jobset import POD_TEMPLATE, ReplicatedJobs
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.view import view_of

_API = "trainer.kubeflow.org/v1alpha1"
_RUNTIMES = {
    "TrainingRuntime": view_of(_API, "TrainingRuntime"),
    "ClusterTrainingRuntime": view_of(_API, "ClusterTrainingRuntime", namespaced=False),
}
_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
OUR_MANAGER = "kueue.x-k8s.io/manager"
_PATCHED_JOBS = "trainingRuntimeSpec.template.spec.replicatedJobs"
_NODE = "node"
_MERGE_KEYS = {"volumeMounts": "mountPath"} | dict.fromkeys(
    ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "schedulingGates"), "name"
)


def _patched(base: Any, patch: Any, merge_key: str | None = None) -> Any:
    """A strategic merge, for the fields that a runtime patch can hold."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _patched(base.get(key), value, _MERGE_KEYS.get(key)) for key, value in patch.items()}
    if merge_key and isinstance(base, list) and isinstance(patch, list):
        old, new = ({item.get(merge_key): item for item in items} for items in (base, patch))
        return list((old | {name: _patched(old.get(name), item) for name, item in new.items()}).values())
    return patch


class TrainJob(ReplicatedJobs, api=_API):
    succeeded_condition = "Complete"
    statuses_field = "status.jobsStatus"
    managed_by_field, own_controller = "spec.managedBy", "trainer.kubeflow.org/trainjob-controller"
    reads = tuple(_RUNTIMES.values())

    def _runtime(self) -> Document:
        kind, name = self.get("spec.runtimeRef.kind", "ClusterTrainingRuntime"), self.get("spec.runtimeRef.name", "")
        if kind not in _RUNTIMES:
            raise Unqueueable(f"spec.runtimeRef.kind must be {' or '.join(_RUNTIMES)}")
        if (runtime := self.related(_RUNTIMES[kind], name)) is None:
            raise Missing("RuntimeNotFound", f"spec.runtimeRef names the {kind} {name}, which does not exist")
        return runtime

    def replicated_jobs(self) -> list[Document]:
        runtime = self._runtime()
        jobs = runtime.parts("spec.template.spec.replicatedJobs")
        patches = [job for patch in self.parts("spec.runtimePatches") for job in patch.parts(_PATCHED_JOBS)]
        for job in jobs:
            for patch in patches:
                if patch.find("name") == job.find("name"):
                    job.put("template", _patched(job.mapping("template"), patch.mapping("template")))
            self._configure(job, runtime.part("spec.mlPolicy"))
        return jobs

    def _configure(self, job: Document, policy: Document) -> None:
        """Applies `spec.trainer` as far as it bears on the number and the cost of the pods."""
        step, trainer = job.part("template").labels.get(_STEP_LABEL), self.part("spec.trainer")
        mpi, launcher_works = policy.find("mpi") is not None, policy.get("mpi.runLauncherAsNode", False)
        trains, is_node = step == "trainer", job.find("name") == _NODE
        count = job.get("template.spec.parallelism", 1)
        if trains and policy.data:
            count = policy.get("numNodes", 1)
        if "numNodes" in trainer.data and (is_node if mpi else trains):
            count = max(trainer.get("numNodes", 1) - launcher_works, 1)
        job.merge("template.spec", {"parallelism": count, "completions": count})
        if step:
            job.put("replicas", 1)
        for container in job.parts(f"{POD_TEMPLATE}.spec.containers"):
            if container.find("name") != _NODE:
                continue
            if trains:
                container.data |= {
                    key: trainer.data[key] for key in ("image", "command", "args") if key in trainer.data
                }
            if trains or (is_node and launcher_works):
                container.put("resources", trainer.mapping("resourcesPerNode") or container.find("resources"))
                container.put("env", container.sequence("env") + trainer.sequence("env") or None)

    def _our_patch(self) -> Document:
        for patch in self.parts("spec.runtimePatches"):
            if patch.find("manager") == OUR_MANAGER:
                return patch
        self.include("spec.runtimePatches", {"manager": OUR_MANAGER, "trainingRuntimeSpec": {"template": {"spec": {}}}})
        return self.parts("spec.runtimePatches")[-1]

    def prepare(self) -> None:
        super().prepare()
        self._our_patch()

    def start(self, placements: Sequence[Placement]) -> None:
        # Trainer accepts a change of patches only in a job that is suspended both before and after.
        jobs = []
        for role, placement in zip(self.roles(), placements, strict=True):
            placed = self.template(role)
            placement.apply(placed)
            patch = Document(placement.as_template())
            if placement.tolerations:  # a patch replaces this list
                patch.put("spec.tolerations", placed.sequence("spec.tolerations"))
            jobs.append({"name": role.name, "template": {"spec": {"template": patch.data}}})
        if self._our_patch().find(_PATCHED_JOBS) != jobs:
            self._our_patch().put(_PATCHED_JOBS, jobs)
        else:
            self.resume()

    def stop(self, pod_sets: Sequence[PodSet]) -> None:
        if not self.suspended:
            self.suspend()
        elif not self.active:
            self._our_patch().put(_PATCHED_JOBS, None)
