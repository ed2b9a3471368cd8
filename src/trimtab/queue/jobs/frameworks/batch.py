"""Kubernetes' own Job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from trimtab.queue.api import PodSet, keys
from trimtab.queue.api.workload import MAIN_POD_SET
from trimtab.queue.jobs import topology
from trimtab.queue.jobs.cel import asks_nothing
from trimtab.queue.jobs.document import Document, truth, whole_number
from trimtab.queue.jobs.framework import Framework, Role
from trimtab.queue.jobs.placement import Placement

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

_NAME_LABEL = "batch.kubernetes.io/job-name"
GENERATED_LABELS = (_NAME_LABEL, "job-name", "controller-uid", "batch.kubernetes.io/controller-uid")
_TOPOLOGY_CHANGED = (
    f"{list(topology.ANNOTATIONS)}.exists(key,"
    " object.spec.template.?metadata.?annotations[?key] != oldObject.spec.template.?metadata.?annotations[?key])"
)
_STARTED_UNPLACED = (
    "oldObject.spec.?suspend.orValue(false) && !object.spec.?suspend.orValue(false)"
    f" && !object.spec.template.?metadata.?labels[?'{keys.POD_SET}'].hasValue()"
)
"""Somebody starts it by hand. The reconciler undoes that, so it must not get through while there is none."""


def pods_at_once(spec: Document) -> int:
    """How many pods a Job with this spec runs."""
    parallelism = spec.get("parallelism", 1)
    return min(parallelism, spec.get("completions", parallelism))


def count_indexes(ranges: str, below: int) -> int:
    """How many distinct numbers under a bound are in a list such as `1,3-5,4`."""
    spans = []
    for span in ranges.split(","):
        first, _, last = span.partition("-")
        if first.isdecimal() and (last or first).isdecimal():
            spans.append((int(first), min(int(last or first) + 1, below)))
    count = covered = 0
    for start, end in sorted(spans):
        count += max(0, end - max(start, covered))
        covered = max(covered, end)
    return count


class Job(Framework, api="batch/v1"):
    succeeded_condition = "Complete"
    managed_by_field, own_controller = "spec.managedBy", "kubernetes.io/job-controller"
    can_be_elastic = True
    submitted_in_order = (
        "object.spec.?suspend.orValue(false) && !object.spec.?template.?spec.?priorityClassName.hasValue()"
        f" && {asks_nothing('object.spec.?template.?metadata.?annotations')}"
    )
    spec_changed = (
        "object.spec.?parallelism != oldObject.spec.?parallelism"
        f" || object.spec.?completions != oldObject.spec.?completions || {_TOPOLOGY_CHANGED} || {_STARTED_UNPLACED}"
    )

    def roles(self) -> Iterator[Role]:
        source = self.part("spec.template")
        labels = {key: value for key, value in source.labels.items() if key not in GENERATED_LABELS[1:]}
        template = {"metadata": {"labels": labels, "annotations": source.annotations}, "spec": source.find("spec")}
        yield Role(MAIN_POD_SET, "spec.template", self._count, self._min_count, template, COMPLETION_INDEX)

    @property
    def _count(self) -> int:
        return pods_at_once(self.part("spec"))

    @property
    def _min_count(self) -> int | None:
        return whole_number(self.annotations.get(keys.MIN_PARALLELISM))

    @property
    def _completions_follow(self) -> bool:
        return bool(truth(self.annotations.get(keys.COMPLETIONS_EQUAL_PARALLELISM)))

    @property
    def suspended(self) -> bool:
        return super().suspended and self.annotations.get(keys.STOPPING) != "true"

    @property
    def active(self) -> bool:
        return self.get("status.active", 0) > 0

    @property
    def ready(self) -> bool:
        succeeded = self.get("status.succeeded", 0) + len(self.sequence("status.uncountedTerminatedPods.succeeded"))
        return self.get("status.ready", 0) + succeeded >= self._count

    def reclaimable(self) -> Mapping[str, int]:
        parallelism = self.get("spec.parallelism", 1)
        completions = self.get("spec.completions", parallelism)
        ended = self.get("status.succeeded", 0)
        if self.find("spec.completionMode") == "Indexed":
            ranges = self.get("status.completedIndexes", ""), self.get("status.failedIndexes", "")
            ended = count_indexes(",".join(ranges), below=completions)
        if parallelism <= 1 or not ended:
            return {}
        return {MAIN_POD_SET: self._count - min(self._count, max(completions - ended, 0))}

    def start(self, placements: Sequence[Placement]) -> None:
        # It ran before it was queued, and its template stays frozen for as long as it has a start time.
        if self.find("status.startTime") and keys.POD_SET not in self.part("spec.template").labels:
            self.put("status.startTime", None)
        else:
            super().start(placements)

    def stop(self, pod_sets: Sequence[PodSet]) -> None:
        # The API server lets the template change only once the Job is suspended and has no start time.
        if not super().suspended:
            self.suspend()
            self.merge("metadata.annotations", {keys.STOPPING: "true"})
        elif self.find("status.startTime"):
            self.put("status.startTime", None)
        else:
            super().stop(pod_sets)
            self.annotations.pop(keys.STOPPING, None)

    def place(self, role: Role, placement: Placement) -> None:
        super().place(role, placement)
        self._resize(placement.count)

    def restore(self, role: Role, original: Document, count: int) -> None:
        labels = self.part(role.path).labels
        original.merge("metadata.labels", {key: labels[key] for key in GENERATED_LABELS if key in labels})
        super().restore(role, original, count)
        self._resize(count)

    def _resize(self, count: int) -> None:
        if self._min_count is not None:
            self.put("spec.parallelism", count)
            if self._completions_follow:
                self.put("spec.completions", count)

    def faults(self) -> Iterator[str]:
        if keys.COMPLETIONS_EQUAL_PARALLELISM in self.annotations:
            yield from (f"{keys.COMPLETIONS_EQUAL_PARALLELISM} {fault}" for fault in self._completions_faults())
        if self.elastic and keys.MIN_PARALLELISM in self.annotations:
            yield f"{keys.MIN_PARALLELISM} cannot be combined with {keys.ELASTIC_JOB}"
        asked = self.part("spec.template").annotations
        if self.elastic and (keys.REQUIRED_TOPOLOGY in asked or keys.PREFERRED_TOPOLOGY in asked):
            yield f"{keys.ELASTIC_JOB} cannot be combined with a required or a preferred topology"

    def _completions_faults(self) -> Iterator[str]:
        if truth(self.annotations[keys.COMPLETIONS_EQUAL_PARALLELISM]) is None:
            yield "must be true or false"
        if self._completions_follow and self.find("spec.completionMode") != "Indexed":
            yield "needs spec.completionMode: Indexed"
        if self._completions_follow and self.get("spec.parallelism", 1) != self.get("spec.completions", 1):
            yield "needs spec.completions to equal spec.parallelism"

    def change_faults(self, old: Self | None) -> Iterator[str]:
        # A partly admitted Job may be down to its minimum, so the minimum is checked only when it is set.
        minimum = self.annotations.get(keys.MIN_PARALLELISM)
        changed = old is None or minimum != old.annotations.get(keys.MIN_PARALLELISM)
        if minimum is not None and changed and not 0 < (self._min_count or 0) < self._count:
            yield f"{keys.MIN_PARALLELISM} must be a number from 1 up, and below the Job's {self._count} pods"
        if old is None or old.get("spec.suspend", False):
            return
        if keys.MIN_PARALLELISM in old.annotations and self.find("spec.parallelism") != old.find("spec.parallelism"):
            yield f"spec.parallelism cannot change while a Job with {keys.MIN_PARALLELISM} runs"
        if not self.suspended and self._completions_follow != old._completions_follow:
            yield f"{keys.COMPLETIONS_EQUAL_PARALLELISM} cannot change while the Job runs"
