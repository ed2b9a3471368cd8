"""EventPolicy: who may send which events to a Broker."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from trimtab import Json, LabelSelector, Model, Opaque, Resource, Status, field, find_condition, holds
from trimtab.eventing.api.duck import Reference
from trimtab.eventing.api.kinds import CATEGORIES, GROUP, READINESS, Broker
from trimtab.eventing.routing.filters import FilterError, compile_filter

PARTLY_RESOLVED = "only the senders in status.from are allowed"


class KindSelector(LabelSelector):
    api_version: str = ""
    kind: str = ""


class PolicyTarget(Model):
    ref: Reference | None = None
    selector: KindSelector | None = None

    def includes(self, broker: Broker) -> bool:
        """One that cannot be understood includes every Broker, so that a mistake leaves none open."""
        if any(self.faults("")):
            return True
        if self.ref:
            return names_brokers(self.ref) and self.ref.name.lower() == broker.name
        selector = self.selector
        return selector is not None and names_brokers(selector) and selector.matches(broker.metadata.labels)

    def faults(self, path: str) -> Iterator[str]:
        if (self.ref is None) == (self.selector is None):
            yield f"{path}: needs either a ref or a selector"
        elif self.ref:
            yield from _missing(f"{path}.ref", self.ref, name=self.ref.name)
        elif self.selector:
            yield from _missing(f"{path}.selector", self.selector)
            yield from (f"{path}.selector: {fault}" for fault in self.selector.faults())


class PolicySender(Model):
    """An object whose status names its service accounts, or a token's subject, which may end in `*`."""

    ref: Reference | None = None
    sub: str | None = None

    def faults(self, path: str) -> Iterator[str]:
        if (self.ref is None) == (not self.sub):
            yield f"{path}: needs either a ref or a sub"
        elif self.ref:
            yield from _missing(f"{path}.ref", self.ref, name=self.ref.name)
        elif self.sub and "*" in self.sub[:-1]:
            yield f"{path}.sub: may have a * only at its end"


class EventPolicySpec(Model):
    to: tuple[PolicyTarget, ...] = ()
    senders: tuple[PolicySender, ...] = field(default=(), name="from")
    filters: tuple[Json, ...] = ()

    def faults(self) -> Iterator[str]:
        for number, target in enumerate(self.to):
            yield from target.faults(f"spec.to[{number}]")
        for number, sender in enumerate(self.senders):
            yield from sender.faults(f"spec.from[{number}]")
        try:
            compile_filter({}, self.filters)
        except FilterError as error:
            yield str(error)


class EventPolicyStatus(Status):
    subjects: tuple[str, ...] = field(default=(), name="from")


class EventPolicy(Resource, api=f"{GROUP}/v1alpha1", plural="eventpolicies", categories=CATEGORIES):
    """Says who may send which events to the Brokers of its namespace."""

    columns = READINESS

    spec: EventPolicySpec = field(default_factory=EventPolicySpec)
    status: Annotated[EventPolicyStatus | None, Opaque] = None

    def covers(self, broker: Broker) -> bool:
        return not self.spec.to or any(target.includes(broker) for target in self.spec.to)

    @property
    def judged(self) -> bool:
        """Whether the status speaks of the senders in the present spec."""
        status = self.status or EventPolicyStatus()
        current = status.observed_generation == self.metadata.generation
        return current and holds(status.conditions, "AuthenticationEnabled")

    @property
    def resolved_subjects(self) -> tuple[str, ...]:
        """Knative's controller, which may be the one that runs, leaves those of an earlier spec when it fails."""
        said = find_condition(self.status.conditions, "SubjectsResolved") if self.status and self.judged else None
        current = said and (said.status == "True" or said.message.endswith(PARTLY_RESOLVED))
        return self.status.subjects if self.status and current else ()

    @property
    def ready(self) -> bool:
        return self.status is not None and holds(self.status.conditions, "Ready")


def names_brokers(target: Reference | KindSelector) -> bool:
    return target.kind.lower() == "broker" and target.api_version.partition("/")[0].lower() == GROUP


def _missing(path: str, target: Reference | KindSelector, **more: str) -> Iterator[str]:
    given = {"apiVersion": target.api_version, "kind": target.kind, **more}
    return (f"{path}.{name}: is required" for name, value in given.items() if not value)
