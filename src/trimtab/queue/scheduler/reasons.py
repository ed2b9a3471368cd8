"""Why a Workload waits.

A reason holds the figures of the moment, but its message names only what is lasting. So a message that differs from
the one on the Workload means that the reason has really changed, and is worth a write.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from trimtab.kube.resource import Key
from trimtab.queue.api import reasons
from trimtab.queue.scheduler.amounts import Slot, quantity_of
from trimtab.queue.topology import Misfit


@dataclass(frozen=True, slots=True)
class Reason(ABC):
    code: ClassVar[str] = reasons.PENDING
    """The reason of the condition QuotaReserved."""

    @property
    @abstractmethod
    def message(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Gated(Reason):
    code = reasons.ADMISSION_GATED
    controllers: str

    @property
    def message(self) -> str:
        return f"Kept out of the queue by {self.controllers}"


@dataclass(frozen=True, slots=True)
class HeldBack(Reason):
    """The Workload's other conditions tell the story, so this is never written."""

    @property
    def message(self) -> str:
        return "It has not been put back in the queue since its eviction"


@dataclass(frozen=True, slots=True)
class QueueUnusable(Reason):
    code = reasons.INADMISSIBLE
    kind: Literal["LocalQueue", "ClusterQueue"]
    name: str
    trouble: str
    intended: bool = True
    """False where the queue only lacks a flavor or a check."""

    @property
    def message(self) -> str:
        return f"{self.kind} {self.name} {self.trouble}" if self.name else f"No {self.kind} is named"


@dataclass(frozen=True, slots=True)
class CohortCycle(Reason):
    cohorts: tuple[str, ...]

    @property
    def message(self) -> str:
        return f"Cohorts form a cycle, so nothing below them is admitted: {' > '.join(self.cohorts + self.cohorts[:1])}"


@dataclass(frozen=True, slots=True)
class NamespaceNotSelected(Reason):
    namespace: str
    queue: str

    @property
    def message(self) -> str:
        return f"The namespaceSelector of ClusterQueue {self.queue} does not select namespace {self.namespace}"


@dataclass(frozen=True, slots=True)
class WriteRefused(Reason):
    error: str

    @property
    def message(self) -> str:
        return f"The API server refused its reservation, which will be tried again: {self.error}"


@dataclass(frozen=True, slots=True)
class InvalidPods(Reason):
    pod_set: str
    fault: str

    @property
    def message(self) -> str:
        return f"Pod set {self.pod_set} cannot run: {self.fault}"


@dataclass(frozen=True, slots=True)
class InvalidDevices(InvalidPods):
    code = reasons.INADMISSIBLE


@dataclass(frozen=True, slots=True)
class Uncovered(Reason):
    pod_set: str
    resource: str
    queue: str

    @property
    def message(self) -> str:
        return f"Pod set {self.pod_set} needs {self.resource}, for which ClusterQueue {self.queue} has no quota"


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A flavor that the pods cannot use."""

    flavor: str
    why: str

    def __str__(self) -> str:
        return f"flavor {self.flavor} {self.why}"


@dataclass(frozen=True, slots=True)
class Shortfall:
    slot: Slot
    needed: int
    """Includes what the Workload's earlier pod sets take of the same slot."""
    free: int
    most: int
    """What the queue could have if nothing ran in its cohort."""
    limited_by: str
    """The ClusterQueue or cohort whose quota or borrowing limit is the tightest."""

    @property
    def missing(self) -> int:
        return self.needed - self.free

    def __str__(self) -> str:
        flavor, resource = self.slot
        needed = quantity_of(resource, self.needed)
        if self.needed > self.most:
            return f"flavor {flavor} can never give {needed} {resource}, only {quantity_of(resource, self.most)}"
        return f"flavor {flavor} has less than {needed} {resource} free"


NoPreemption = Literal["Disabled", "WouldBorrow", "NoVictims", "NotYet", "Exhausted"]
_NO_PREEMPTION: dict[NoPreemption, str] = {
    "Disabled": "the ClusterQueue does not preempt",
    "WouldBorrow": "the ClusterQueue does not preempt for a Workload that needs more than its nominal quota",
    "NoVictims": "the Workloads that it may preempt would not make enough room",
    "NotYet": "it may preempt Workloads that were admitted since it was tried, and will when quota is next freed",
    "Exhausted": "quota has been going back and forth, so preemption is limited until something changes",
}


@dataclass(frozen=True, slots=True)
class NoRoom(Reason):
    pod_sets: tuple[str, ...]
    mismatches: tuple[Mismatch, ...]
    shortfalls: tuple[Shortfall, ...]
    no_preemption: NoPreemption | None
    """None where no amount of preemption could help."""

    @property
    def message(self) -> str:
        causes = [*map(str, self.shortfalls), *map(str, self.mismatches)]
        if self.no_preemption:
            causes.append(_NO_PREEMPTION[self.no_preemption])
        return f"No room for pod set {' and '.join(self.pod_sets)}: {'; '.join(causes)}"


@dataclass(frozen=True, slots=True)
class NoNodes(Reason):
    misfit: Misfit
    no_preemption: NoPreemption | None = None
    """None where it would not fit even if no other Workload were running."""

    @property
    def message(self) -> str:
        if self.no_preemption:
            return f"Waits for nodes: {self.misfit.summary}, and {_NO_PREEMPTION[self.no_preemption]}"
        return f"Would not fit even if no other Workload were running: {self.misfit}"


@dataclass(frozen=True, slots=True)
class Behind(Reason):
    """It is not this Workload's turn, although there may be room for it."""

    ahead: Key
    rule: Literal["StrictFIFO", "Preemptor", "Reservation"]

    @property
    def message(self) -> str:
        return {
            "StrictFIFO": "Waits for its turn in a StrictFIFO queue",
            "Preemptor": "Waits behind a Workload for which others are being preempted",
            "Reservation": "The quota that is free is being kept for a Workload ahead of it",
        }[self.rule]


@dataclass(frozen=True, slots=True)
class Preempting(Reason):
    victims: tuple[Key, ...]

    @property
    def message(self) -> str:
        return "Waits for preempted Workloads to release their quota"


@dataclass(frozen=True, slots=True)
class PodsNotReady(Reason):
    @property
    def message(self) -> str:
        return "Waits until the pods of every admitted Workload are ready"


@dataclass(frozen=True, slots=True)
class NextOncePodsReady(PodsNotReady):
    code = reasons.WAITING
