"""Whether a Broker takes an event from a sender. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trimtab import Key
from trimtab.eventing.api.names import subject_of
from trimtab.eventing.api.policies import EventPolicy
from trimtab.eventing.config.maps import AuthorizationMode
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.routing.filters import Filter, compile_filter


@dataclass(frozen=True, slots=True)
class Grant:
    """What one EventPolicy, or the default mode, allows."""

    subjects: frozenset[str] = frozenset()
    prefixes: tuple[str, ...] = ()
    filter: Filter | None = None
    unsettled: bool = False
    """It refers to senders whose subjects have yet to be looked up."""

    @classmethod
    def of(cls, policy: EventPolicy) -> Grant:
        """The spec counts from the moment that it is seen, and the status only while it speaks of that spec."""
        spec = policy.spec
        if any(spec.faults()):
            return cls()
        subjects = {sender.sub for sender in spec.senders if sender.sub}.union(policy.resolved_subjects)
        return cls(
            frozenset(spelling for each in subjects if not each.endswith("*") for spelling in (each, each.lower())),
            tuple(each[:-1] for each in subjects if each.endswith("*")),
            compile_filter({}, spec.filters) if spec.filters else None,
            unsettled=not policy.judged and any(sender.ref for sender in spec.senders),
        )

    def allows(self, subject: str, attributes: Mapping[str, str]) -> bool:
        named = subject in self.subjects or subject.startswith(self.prefixes)
        return named and (self.filter is None or self.filter.matches(attributes))


@dataclass(frozen=True, slots=True)
class Senders:
    grants: Sequence[Grant]
    objection: str

    @classmethod
    def of(cls, grants: Sequence[Grant], mode: AuthorizationMode, namespace: str) -> Senders:
        """`grants` are those of all policies that apply. One that is not Ready still displaces the default mode."""
        if grants:
            return cls(grants, "no EventPolicy of this Broker allows that")
        prefixes = {"allow-all": ("",), "allow-same-namespace": (subject_of(Key(namespace, "")),), "deny-all": ()}
        return cls([Grant(prefixes=prefixes[mode])], f"this Broker has no EventPolicy, and the default is {mode}")

    def require(self, subject: str | None, attributes: Mapping[str, str]) -> None:
        """Raises Refused."""
        if subject is None:
            raise Refused(401, "a bearer token is needed")
        for grant in self.grants:
            if grant.allows(subject, attributes):
                return
        if any(grant.unsettled for grant in self.grants):  # senders retry a 503, but not a 403
            raise Refused(503, "an EventPolicy of this Broker is still being resolved")
        raise Refused(403, f"{subject} may not send this event: {self.objection}")
