"""The adapter that makes a kind queueable. This is public API."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import msgspec

from trimtab import Json, Resource, Stalled
from trimtab.kube.model import plain
from trimtab.queue.api import PodSet, keys
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.document import Document, whole_number
from trimtab.queue.jobs.placement import Placement, restore
from trimtab.queue.jobs.view import JobView, view_of

Reader = Callable[[type[Resource], str, str], Resource | None]
"""Finds an object by kind, name and namespace."""


class Missing(Stalled):
    """The job refers to something that does not exist. It is looked at again when that appears."""


@dataclass(frozen=True)
class Role:
    """Pods of one shape in a job. Each role becomes a pod set of the Workload."""

    name: str
    path: str
    """Where the job keeps the pod template."""
    count: int = 1
    min_count: int | None = None
    """The fewest pods that are of use, if that is less than `count`."""
    template: Json | None = None
    """What the pods will really be, if that is not simply the template at `path`."""
    index_label: str | None = None
    """The label that numbers the pods, by which neighbours are placed near each other."""
    subgroup_label: str | None = None
    subgroups: int | None = None
    spec_only: bool = False
    """The Workload leaves out the template's labels and annotations."""


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    message: str = ""


class Framework(Document, ABC):
    """One job, as its framework understands it: `class Render(Framework, api="studio.example/v1")`.

    A subclass must give `roles`. The class attributes cover the usual shape of the rest, and each method can be
    overridden for another. Methods edit a private copy and do no I/O, and only the difference is written.
    """

    name: ClassVar[str]
    """What `integrations.frameworks` calls it: by default the group, a slash and the kind in lower case."""
    view: ClassVar[type[JobView]]

    suspend_field: ClassVar[str] = "spec.suspend"
    suspend_value: ClassVar[bool | str] = True
    succeeded_condition: ClassVar[str] = "Succeeded"
    failed_condition: ClassVar[str] = "Failed"
    ready_condition: ClassVar[str | None] = None
    """Without one, a job counts as ready once it is started."""
    priority_class_field: ClassVar[str | None] = None
    """Names a PriorityClass that outranks those in the pod templates."""
    managed_by_field: ClassVar[str | None] = None
    """The field that hands a job to MultiKueue, and the value that means the framework's own controller."""
    own_controller: ClassVar[str] = ""
    can_be_elastic: ClassVar[bool] = False
    can_be_prebuilt: ClassVar[bool] = True
    is_whole: ClassVar[bool] = True
    """False if other objects bring further pods to the same Workload."""
    prepares_updates: ClassVar[bool] = False
    """Whether `prepare` is called for an update too."""
    reads: ClassVar[tuple[type[JobView], ...]] = ()
    """The kinds that `related` is asked for."""
    intermediaries: ClassVar[tuple[type[Resource], ...]] = ()
    """Kinds that it owns and that own its pods, which are thereby known to be its own."""
    spec_changed: ClassVar[str] = "object.?spec != oldObject.?spec"
    """CEL for an update that `faults` or `change_faults` could object to. Labels and annotations are always watched."""

    submitted_in_order: ClassVar[str | None] = None
    """CEL for a new job that is suspended, and whose spec holds nothing to check. It then needs no webhook call."""

    def __init_subclass__(cls, api: str = "", kind: str = "", name: str = "", **names: Any) -> None:
        if api:
            cls.view = view_of(api, kind or cls.__name__, **names)
            cls.name = name or f"{cls.view.api.group}/{cls.view.api.kind}".lower()

    def __init__(self, data: Json, config: Configuration, read: Reader) -> None:
        super().__init__(data)
        self.config = config
        self._read = read

    @abstractmethod
    def roles(self) -> Iterable[Role]:
        """Its sets of pods, always in the same order."""

    @property
    def exempt(self) -> bool:
        """Whether it runs on something else's quota, and is left alone."""
        return False

    @property
    def suspended(self) -> bool:
        return bool(self.find(self.suspend_field) == self.suspend_value)

    @property
    def active(self) -> bool:
        """Whether any pod is still there. After an eviction, the quota is held until this is false."""
        return False

    @property
    def ready(self) -> bool:
        """Whether all pods are ready or have succeeded."""
        return self.condition(self.ready_condition) is not None if self.ready_condition else not self.suspended

    @property
    def on_hold(self) -> bool:
        """Whether it has no use for quota at present."""
        return False

    @property
    def outlives_deletion(self) -> bool:
        """Whether it still needs its quota while it is being deleted."""
        return False

    def outcome(self) -> Outcome | None:
        """How it ended, if it has."""
        for type, succeeded in ((self.succeeded_condition, True), (self.failed_condition, False)):
            if condition := self.condition(type):
                return Outcome(succeeded, condition.get("message", ""))
        return None

    def reclaimable(self) -> Mapping[str, int]:
        """By role, the number of pods that have ended and will not be replaced."""
        return {}

    def suspend(self) -> None:
        self.put(self.suspend_field, self.suspend_value)

    def resume(self) -> None:
        self.put(self.suspend_field, False if self.suspend_value is True else None)

    def prepare(self) -> None:
        """Edits a job that is being submitted to a queue."""
        self.suspend()

    def gate_pods(self) -> None:
        """Makes the pods of an elastic job wait for quota one by one, since the job goes on running as it grows."""
        for role in self.roles():
            self.part(role.path).include("spec.schedulingGates", {"name": keys.ELASTIC_GATE})

    def start(self, placements: Sequence[Placement]) -> None:
        """Lets it run. If that takes several writes, make the next edit: this is called until it changes nothing."""
        for role, placement in zip(self.roles(), placements, strict=True):
            self.place(role, placement)
        self.resume()

    def stop(self, pod_sets: Sequence[PodSet]) -> None:
        """Undoes `start`, given the pod sets as they were queued. This too is called until it changes nothing."""
        self.suspend()
        roles = list(self.roles())
        if len(roles) == len(pod_sets):
            for role, pod_set in zip(roles, pod_sets, strict=True):
                self.restore(role, Document(msgspec.json.decode(pod_set.template)), pod_set.count)

    def place(self, role: Role, placement: Placement) -> None:
        if self.find(role.path) is None:
            self.put(role.path, role.template)
        placement.apply(self.edit(role.path))

    def restore(self, role: Role, original: Document, count: int) -> None:
        restore(self.part(role.path), original)

    def faults(self) -> Iterable[str]:
        """Reasons to refuse it, besides those that hold for every framework. Each starts with the field."""
        return ()

    def change_faults(self, old: Self | None) -> Iterable[str]:
        """Reasons to refuse the step from `old`, which is None for a new job."""
        return ()

    def related(self, kind: type[JobView], name: str) -> Document | None:
        """Another object of a kind in `reads`, in the same namespace. Its changes have this job looked at again."""
        found = self._read(kind, name, self.get("metadata.namespace", "") if kind.api.namespaced else "")
        return Document(plain(found)) if found else None

    def template(self, role: Role) -> Document:
        return self.part(role.path) if role.template is None else Document(role.template, role.path)

    @property
    def queue(self) -> str:
        return self.labels.get(keys.QUEUE_NAME, "")

    @property
    def priority_class(self) -> str:
        """The name of its WorkloadPriorityClass."""
        return self.labels.get(keys.PRIORITY_CLASS, "")

    @property
    def prebuilt_workload(self) -> str:
        return self.annotations.get(keys.PREBUILT_WORKLOAD) or self.labels.get(keys.PREBUILT_WORKLOAD, "")

    @property
    def max_seconds(self) -> int | None:
        seconds = whole_number(self.labels.get(keys.MAX_EXECUTION_SECONDS))
        return seconds if seconds and seconds > 0 else None

    @property
    def elastic(self) -> bool:
        return self.annotations.get(keys.ELASTIC_JOB) == "true" and self.config.enabled("ElasticJobsViaWorkloadSlices")

    @property
    def size_version(self) -> str:
        """Changes whenever an elastic job may have been resized. It tells the names of its Workloads apart."""
        return str(self.get("metadata.generation", 0))
