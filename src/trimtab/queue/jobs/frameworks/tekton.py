"""Tekton's PipelineRun. Its pods are not known in advance, so it is counted, and charged what it declares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trimtab.kube.names import qualified_name_fault
from trimtab.queue.api import PodSet
from trimtab.queue.jobs.document import Unqueueable
from trimtab.queue.jobs.framework import Framework, Outcome, Role
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.podsets import quantity
from trimtab.queue.jobs.view import view_of

_REQUESTS = "kueue.konflux-ci.dev/requests-"


class PipelineRun(Framework, api="tekton.dev/v1"):
    suspend_field, suspend_value = "spec.status", "PipelineRunPending"
    managed_by_field, own_controller = "spec.managedBy", "tekton.dev/pipeline"
    spec_changed = "false"
    intermediaries = (view_of("tekton.dev/v1", "TaskRun"), view_of("tekton.dev/v1beta1", "CustomRun"))

    def roles(self) -> Iterator[Role]:
        requests = {"tekton.dev/pipelineruns": "1"}
        for key, amount in self.annotations.items():
            if key.startswith(_REQUESTS):
                name = key.removeprefix(_REQUESTS)
                if qualified_name_fault(name) or quantity(amount, key).nano < 0:
                    raise Unqueueable(f"{key} must end in the name of a resource, and ask for zero or more of it")
                requests[name] = amount
        # These names are tekton-kueue's, so that each can take over the other's Workloads.
        container = {"name": "dummy", "image": "dummy", "resources": {"requests": requests}}
        yield Role("pod-set-1", "", template={"spec": {"containers": [container]}})

    @property
    def active(self) -> bool:
        return self.find("status.startTime") is not None and not self.suspended

    def outcome(self) -> Outcome | None:
        for condition in self.parts("status.conditions"):
            if condition.find("type") == "Succeeded" and condition.find("status") in ("True", "False"):
                return Outcome(condition.find("status") == "True", condition.get("message", ""))
        return None

    def start(self, placements: Sequence[Placement]) -> None:
        if self.suspended:
            self.resume()

    def stop(self, pod_sets: Sequence[PodSet]) -> None:
        # A run cannot become pending again. This lets its running tasks and its `finally` tasks end.
        if not self.find("spec.status"):
            self.put("spec.status", "StoppedRunFinally")
