"""Admission checks: conditions besides quota, which other programs vouch for."""

from __future__ import annotations

from typing import Annotated

from trimtab.kube.model import Model
from trimtab.kube.resource import Resource
from trimtab.kube.schema import Immutable
from trimtab.kube.status import BareStatus
from trimtab.queue.api import v1beta1
from trimtab.queue.api.fields import API, DNS_LABEL, Conditions, ObjectName, length, matching
from trimtab.queue.api.queues import ClusterQueue
from trimtab.queue.api.workload import Admission


class CheckParameters(Model):
    api_group: Annotated[ObjectName, length(253, least=1)]
    kind: Annotated[str, length(63, least=1), matching("(?i)[a-z]([-a-z0-9]*[a-z0-9])?")]
    name: Annotated[str, length(63, least=1), matching(DNS_LABEL)]


class AdmissionCheckSpec(Model):
    controller_name: Annotated[str, length(253, least=1), Immutable]
    parameters: CheckParameters | None = None


class AdmissionCheckStatus(BareStatus):
    conditions: Conditions = ()


class AdmissionCheck(Resource, api=API, conversions=(v1beta1.ADMISSION_CHECK,), namespaced=False, short_names=("ac",)):
    """A check that a ClusterQueue can demand of a Workload between reserving quota and admitting it."""

    spec: AdmissionCheckSpec | None = None
    status: AdmissionCheckStatus = AdmissionCheckStatus()

    @property
    def controller_name(self) -> str:
        return self.spec.controller_name if self.spec else ""


def required_checks(queue: ClusterQueue, admission: Admission | None) -> frozenset[str]:
    """The checks for the flavors in `admission`. Before there is one, those that no choice of flavor avoids."""
    rules = queue.spec.check_rules
    if not rules:
        return frozenset()
    if admission is None:
        offered = queue.spec.flavor_names
        return frozenset(rule.name for rule in rules if not rule.on_flavors or offered <= set(rule.on_flavors))
    given = {flavor for assignment in admission.pod_set_assignments for flavor in assignment.flavors.values()}
    return frozenset(rule.name for rule in rules if not rule.on_flavors or not given.isdisjoint(rule.on_flavors))
