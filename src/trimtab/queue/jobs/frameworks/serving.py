"""Kinds that keep pods running for good. They cannot be suspended, so their pods are marked to be held back."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

from trimtab.kube.builtin.apps import ReplicaSet
from trimtab.kube.model import plain
from trimtab.queue.api import keys
from trimtab.queue.api.workload import MAIN_POD_SET
from trimtab.queue.jobs.document import Document
from trimtab.queue.jobs.framework import Framework, Role
from trimtab.queue.jobs.frameworks.pod import Pod, shape

_LWS = "leaderworkerset.sigs.k8s.io"
_STATEFUL_INDEX = "apps.kubernetes.io/pod-index"


class Serving(Framework):
    passed_labels: ClassVar[tuple[str, ...]] = (keys.QUEUE_NAME, keys.PRIORITY_CLASS)

    can_be_prebuilt = False
    prepares_updates = True

    @property
    def replicas(self) -> int:
        return self.get("spec.replicas", 1)

    @property
    def suspended(self) -> bool:
        return self.get("status.readyReplicas", 0) == 0

    def prepare(self) -> None:
        for role in self.roles():
            self.mark(role, self.part(role.path))

    def mark(self, role: Role, template: Document) -> None:
        template.merge("metadata.annotations", {keys.SUSPENDING_PARENT: self.name})
        template.merge("metadata.labels", {key: self.labels[key] for key in self.passed_labels if self.labels.get(key)})

    def change_faults(self, old: Self | None) -> Iterator[str]:
        if old and old.queue and not self.queue:
            yield f"{keys.QUEUE_NAME} can be changed, but not removed"


class Deployment(Serving, api="apps/v1", name="deployment"):
    """Each of its pods is queued by itself."""

    is_whole = False
    intermediaries = (ReplicaSet,)

    def roles(self) -> Iterator[Role]:
        yield Role(MAIN_POD_SET, "spec.template", self.replicas)

    def mark(self, role: Role, template: Document) -> None:
        super().mark(role, template)
        template.merge("metadata.labels", {keys.MANAGED: "true"})


class Grouped(Serving):
    """Its pods form groups, and the Workload of each group is made ahead of them. `roles` describes one group."""

    @property
    def identity(self) -> str:
        """The UID in the names of its Workloads. A copy in another cluster goes by that of the original."""
        copied = keys.MULTIKUEUE_ORIGIN in self.labels and self.annotations.get(keys.MULTIKUEUE_ORIGIN_UID)
        return copied or self.get("metadata.uid", "")

    @abstractmethod
    def groups(self) -> dict[str, dict[str, str]]:
        """The name of each group, with the annotations that are particular to its Workload."""

    @staticmethod
    @abstractmethod
    def parent_of(pod: Pod) -> str:
        """The name of the object of this kind that a pod belongs to."""

    @abstractmethod
    def membership(self, pod: Pod) -> tuple[str, dict[str, str]] | None:
        """The group of one of its pods, once that can be told, and the annotations that make the pod a member."""

    def change_faults(self, old: Self | None) -> Iterator[str]:
        yield from super().change_faults(old)
        if old and self._shapes() != old._shapes():
            yield "the requests, ports and scheduling constraints of its pods cannot change while it is queued"

    def _shapes(self) -> list[object]:
        return [shape(self.part(f"{role.path}.spec")) for role in self.roles()]


class StatefulSet(Grouped, api="apps/v1", name="statefulset"):
    passed_labels = ()  # changing the template would restart the pods
    is_whole = False

    @property
    def exempt(self) -> bool:
        """A LeaderWorkerSet runs its pods through StatefulSets."""
        return self.part("spec.template").annotations.get(keys.SUSPENDING_PARENT, self.name) != self.name

    @property
    def on_hold(self) -> bool:
        return self.replicas == 0

    def roles(self) -> Iterator[Role]:
        yield Role(MAIN_POD_SET, "spec.template", self.replicas, index_label=_STATEFUL_INDEX, spec_only=True)

    def groups(self) -> dict[str, dict[str, str]]:
        return {self.get("metadata.name", ""): {}}

    @staticmethod
    def parent_of(pod: Pod) -> str:
        owners = pod.parts("metadata.ownerReferences")
        return next((owner.get("name", "") for owner in owners if owner.find("kind") == "StatefulSet"), "")

    def membership(self, pod: Pod) -> tuple[str, dict[str, str]]:
        return self.get("metadata.name", ""), {
            keys.ROLE_HASH: MAIN_POD_SET,
            keys.GROUP_TOTAL: str(max(self.replicas, 1)),
            keys.GROUP_FAST_ADMISSION: "true",
            keys.POD_INDEX_SOURCE: _STATEFUL_INDEX,
        }

    def change_faults(self, old: Self | None) -> Iterator[str]:
        yield from super().change_faults(old)
        if old is None or self.replicas in (0, old.replicas):
            return
        if old.replicas:
            yield "spec.replicas of a queued StatefulSet can only go to zero, and from zero to any number"
        elif self.get("status.replicas", 0):
            yield "spec.replicas cannot rise until the pods from before are gone"


class LeaderWorkerSet(Grouped, api="leaderworkerset.x-k8s.io/v1"):
    MOST_GROUPS = 1_000_000

    @property
    def _size(self) -> int:
        return self.get("spec.leaderWorkerTemplate.size", 1)

    @property
    def _has_leader(self) -> bool:
        return self.find("spec.leaderWorkerTemplate.leaderTemplate") is not None

    def roles(self) -> Iterator[Role]:
        if self._has_leader:
            yield self._role("leader", "leaderTemplate", 1, None)
        name = "worker" if self._has_leader else MAIN_POD_SET
        yield self._role(name, "workerTemplate", self._size - self._has_leader, f"{_LWS}/worker-index")

    def _role(self, name: str, field: str, count: int, index_label: str | None) -> Role:
        path = f"spec.leaderWorkerTemplate.{field}"
        template = Document(plain(self.mapping(path)))
        for entries in (template.labels, template.annotations):
            for key in [key for key in entries if key.startswith(_LWS) and key != f"{_LWS}/name"]:
                del entries[key]
        return Role(name, path, count, template=template.data, index_label=index_label)

    def mark(self, role: Role, template: Document) -> None:
        super().mark(role, template)
        template.merge("metadata.annotations", {keys.GROUP_SERVING: "true"})
        if role.name == "worker" and keys.POD_SET_GROUP not in template.annotations:
            template.merge("metadata.annotations", {keys.POD_INDEX_OFFSET: "1"})

    def groups(self) -> dict[str, dict[str, str]]:
        surges = self.find("spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge") not in (None, 0, "0%")
        rolling = surges and self.get("status.updatedReplicas", 0) < self.replicas
        count = min(max(self.replicas, self.get("status.replicas", 0) if rolling else 0), self.MOST_GROUPS)
        name = self.get("metadata.name", "")
        return {f"{name}-{index}": {keys.COMPONENT_INDEX: str(index)} for index in range(count)}

    @staticmethod
    def parent_of(pod: Pod) -> str:
        return pod.labels.get(f"{_LWS}/name", "")

    def membership(self, pod: Pod) -> tuple[str, dict[str, str]] | None:
        if (index := pod.labels.get(f"{_LWS}/group-index")) is None:
            return None
        role = "worker" if f"{_LWS}/leader-name" in pod.annotations else "leader"
        annotations = {keys.ROLE_HASH: role if self._has_leader else MAIN_POD_SET, keys.GROUP_TOTAL: str(self._size)}
        return f"{self.get('metadata.name', '')}-{index}", annotations

    def faults(self) -> Iterator[str]:
        if not 0 <= self.replicas <= self.MOST_GROUPS:
            yield f"spec.replicas must be from 0 to {self.MOST_GROUPS}"

    def change_faults(self, old: Self | None) -> Iterator[str]:
        yield from super().change_faults(old)
        if old and self._size != old._size:
            yield "spec.leaderWorkerTemplate.size cannot change while it is queued"
