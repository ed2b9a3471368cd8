"""The job that a Workload stands for, and the one worker that all Workloads of that job must share."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from typing import Any, NamedTuple

from trimtab import Cache, Context, Index, Key
from trimtab.queue.api import Workload, conditions, keys, reasons, states
from trimtab.queue.checks.verdicts import is_live
from trimtab.queue.jobs.document import whole_number
from trimtab.queue.jobs.frameworks.pod import Pod, group_name
from trimtab.queue.jobs.pods.group import BY_GROUP
from trimtab.queue.jobs.view import JobView

COPY_OF = "trimtab.dev/copy-of"
"""The UID of the original, and for a Workload its generation too. A copy that Kueue made has none."""


def is_copy_of(copy: JobView, original: JobView) -> bool:
    """The name does not tell, since a job may be deleted and submitted again while its copy is still there."""
    return copy.metadata.annotations.get(COPY_OF, original.uid) == original.uid


class Subject(NamedTuple):
    """A job, or a group of pods. It has the same name on the manager and on a worker."""

    api_version: str
    kind: str
    key: Key
    is_group: bool = False

    @classmethod
    def of(cls, workload: Workload) -> Subject | None:
        metadata, namespace = workload.metadata, workload.namespace
        if named := metadata.annotations.get(keys.OWNER_KIND):
            api_version, _, kind = named.partition(", Kind=")
            return cls(api_version, kind, Key(namespace, metadata.annotations.get(keys.OWNER_NAME, "")))
        owner = metadata.controller or next(iter(metadata.owner_references), None)
        if metadata.annotations.get(keys.IS_GROUP_WORKLOAD) or (
            owner and owner.is_a(Pod.view) and not owner.controller
        ):
            return cls("v1", "Pod", workload.key, is_group=True)
        return cls(owner.api_version, owner.kind, Key(namespace, owner.name)) if owner else None

    @classmethod
    def of_job(cls, job: JobView) -> Subject:
        group = group_name(job.metadata.labels, job.metadata.annotations) if isinstance(job, Pod.view) else ""
        return cls(job.api.api_version, job.api.kind, Key(job.namespace, group or job.name), bool(group))

    def members(self, view: type[JobView], source: Cache | Context[Any]) -> list[JobView]:
        if self.is_group:
            return list(source.lookup(BY_GROUP, self.key))
        found = source.get(view, self.key.name, self.key.namespace)
        return [found] if found else []


def _subject(workload: Workload) -> Iterable[Hashable]:
    return [Subject.of(workload)] if workload.status.admission_checks or workload.status.cluster_name else ()


BY_SUBJECT = Index(Workload, _subject)


def was_replaced(workload: Workload) -> bool:
    finished = states.condition_if(workload, conditions.FINISHED)
    return finished is not None and finished.reason == reasons.SLICE_REPLACED


def _component(workload: Workload) -> int:
    return whole_number(workload.metadata.annotations.get(keys.COMPONENT_INDEX)) or 0


def home_of(family: Collection[Workload]) -> str | None:
    """The only worker on which their job may exist. There are several Workloads if it is elastic or has groups."""
    placed = [each for each in family if each.status.cluster_name]
    if live := [each for each in placed if is_live(each)]:
        return min(live, key=_component).status.cluster_name
    # A job that grows runs on, from when its old slice is finished until the worker has admitted the new one.
    growing = any(
        keys.SLICE_REPLACEMENT_FOR in each.metadata.annotations and is_live(each) and not each.status.scheduling_stats
        for each in family
    )
    replaced = [each for each in placed if growing and was_replaced(each)]
    newest = max(replaced, key=lambda each: str(states.since(each, conditions.FINISHED)), default=None)
    return newest.status.cluster_name if newest else None


def chooses(workload: Workload, family: Collection[Workload]) -> bool:
    """Whether it picks the worker, which the other groups of its job then follow."""
    return all(_component(workload) <= _component(each) for each in family if each.spec.active)
