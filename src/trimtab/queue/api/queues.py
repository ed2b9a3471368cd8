"""Where quota is defined and handed out: flavors, ClusterQueues, their cohorts, and LocalQueues.

The counters in a status default to `None`, so that a zero which was never written differs from one that was.
"""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from trimtab.kube.builtin.pods import Taint
from trimtab.kube.model import Model
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import Resource
from trimtab.kube.schema import Column, Immutable, ListMap, ListSet, Rule, Schema
from trimtab.kube.selectors import LabelSelector
from trimtab.kube.status import BareStatus
from trimtab.queue.api import v1beta1
from trimtab.queue.api.fields import (
    API,
    TAINT_EFFECTS,
    CheckName,
    Conditions,
    Int32,
    ObjectName,
    Resources,
    StopPolicy,
    Tolerations,
    cel_unchanged,
    items,
)

_ByName = ListMap("name")
_FilledIn = Schema({"default": {}})
_ZERO = Quantity(0)
_ONE = Quantity(1)


class ResourceFlavorSpec(Model):
    node_labels: Annotated[dict[str, str], Schema({"maxProperties": 8, "x-kubernetes-map-type": "atomic"})] = {}
    node_taints: Annotated[
        tuple[Taint, ...],
        items(8),
        Rule(
            f"self.all(taint, taint.effect in {TAINT_EFFECTS})",
            "the effect of a taint is NoSchedule, PreferNoSchedule or NoExecute",
        ),
    ] = ()
    tolerations: Tolerations = ()
    topology_name: ObjectName | None = None


def _frozen_by_topology(field: str) -> Rule:
    return Rule(
        f"!has(oldSelf.topologyName) || {cel_unchanged(field)}",
        f"{field} cannot change once the flavor has a topology",
    )


class ResourceFlavor(
    Resource, api=API, older_versions=(v1beta1.VERSION,), namespaced=False, short_names=("flavor", "flavors", "rf")
):
    """A variety of node, such as one model of GPU or spot machines."""

    spec: Annotated[
        ResourceFlavorSpec,
        Rule(
            "!has(self.topologyName) || (has(self.nodeLabels) && size(self.nodeLabels) > 0)",
            "a flavor with a topology needs a node label",
        ),
        _frozen_by_topology("nodeLabels"),
        _frozen_by_topology("tolerations"),
        _frozen_by_topology("topologyName"),
    ] = ResourceFlavorSpec()


class ResourceQuota(Model):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Model):
    name: ObjectName
    resources: Annotated[tuple[ResourceQuota, ...], _ByName, items(64, least=1)]


class ResourceGroup(Model):
    covered_resources: Annotated[tuple[str, ...], items(64, least=1)]
    flavors: Annotated[tuple[FlavorQuotas, ...], _ByName, items(64, least=1)]


_CheckedGroup = Annotated[
    ResourceGroup,
    Rule(
        "!self.flavors.exists(flavor, size(self.coveredResources) != size(flavor.resources))",
        "each flavor needs a quota for each of coveredResources",
    ),
]
ResourceGroups = Annotated[tuple[_CheckedGroup, ...], items(16)]


class FlavorFungibility(Model):
    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class BorrowWithinCohort(Model):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Int32 | None = None


class Preemption(Model):
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: Annotated[BorrowWithinCohort, _FilledIn] = BorrowWithinCohort()
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"


class AdmissionCheckRule(Model):
    """Without `on_flavors`, the check applies to every flavor."""

    name: CheckName
    on_flavors: Annotated[tuple[ObjectName, ...], ListSet, items(64)] = ()


class AdmissionChecksStrategy(Model):
    admission_checks: Annotated[tuple[AdmissionCheckRule, ...], _ByName, items(64, least=1)]


class FairSharing(Model):
    weight: Annotated[Quantity, Schema({"default": 1})] = _ONE


class AdmissionScope(Model):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]


class MigrationConstraints(Model):
    last_acceptable_flavor_name: ObjectName | None = None


class Migration(Model):
    mode: Literal["TryPreferredFlavors", "RetainFirstAdmission"]
    constraints: MigrationConstraints | None = None


class ConcurrentAdmissionPolicy(Model):
    migration: Migration


class ClusterQueueSpec(Model):
    resource_groups: ResourceGroups = ()
    cohort_name: ObjectName = ""
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: Annotated[
        FlavorFungibility,
        _FilledIn,
        Rule(
            "!has(self.preference) || [self.whenCanBorrow, self.whenCanPreempt] == ['TryNextFlavor', 'TryNextFlavor']",
            "a preference needs TryNextFlavor for both whenCanBorrow and whenCanPreempt",
        ),
    ] = FlavorFungibility()
    preemption: Annotated[
        Preemption,
        _FilledIn,
        Rule(
            "self.reclaimWithinCohort != 'Never' || self.?borrowWithinCohort.policy.orValue('Never') == 'Never'",
            "borrowWithinCohort needs a reclaimWithinCohort other than Never",
        ),
    ] = Preemption()
    admission_checks_strategy: AdmissionChecksStrategy | None = None
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing | None = None
    admission_scope: AdmissionScope | None = None
    concurrent_admission_policy: ConcurrentAdmissionPolicy | None = None

    @property
    def flavor_names(self) -> frozenset[str]:
        return frozenset(flavor.name for group in self.resource_groups for flavor in group.flavors)

    @property
    def check_rules(self) -> tuple[AdmissionCheckRule, ...]:
        return self.admission_checks_strategy.admission_checks if self.admission_checks_strategy else ()


class ResourceUsage(Model, omit_defaults=False):
    name: str
    total: Quantity = _ZERO
    borrowed: Quantity = _ZERO


class FlavorUsage(Model):
    name: ObjectName
    resources: Annotated[tuple[ResourceUsage, ...], _ByName, items(64)]


class FairSharingStatus(Model):
    weighted_share: int


class ClusterQueueStatus(BareStatus):
    conditions: Conditions = ()
    flavors_reservation: Annotated[tuple[FlavorUsage, ...], _ByName, items(64)] = ()
    flavors_usage: Annotated[tuple[FlavorUsage, ...], _ByName, items(64)] = ()
    pending_workloads: Int32 | None = None
    reserving_workloads: Int32 | None = None
    admitted_workloads: Int32 | None = None
    fair_sharing: FairSharingStatus | None = None


class ClusterQueue(Resource, api=API, conversions=(v1beta1.CLUSTER_QUEUE,), namespaced=False, short_names=("cq",)):
    """A pool of quota, and the rules for who gets it."""

    columns = (
        Column("Cohort", ".spec.cohortName", "string"),
        Column("Strategy", ".spec.queueingStrategy", "string", wide=True),
        Column("Pending Workloads", ".status.pendingWorkloads", "integer"),
        Column("Admitted Workloads", ".status.admittedWorkloads", "integer", wide=True),
    )

    spec: Annotated[
        ClusterQueueSpec,
        Rule(
            "has(self.cohortName) || !has(self.resourceGroups) || !self.resourceGroups.exists("
            "group, group.flavors.exists(flavor, flavor.resources.exists(quota, has(quota.borrowingLimit))))",
            "a borrowingLimit needs a cohortName",
        ),
    ] = ClusterQueueSpec()
    status: ClusterQueueStatus = ClusterQueueStatus()


class CohortSpec(Model):
    parent_name: ObjectName = ""
    resource_groups: ResourceGroups = ()
    fair_sharing: FairSharing | None = None


class CohortStatus(BareStatus):
    fair_sharing: FairSharingStatus | None = None


class Cohort(Resource, api=API, conversions=(v1beta1.COHORT,), namespaced=False, short_names=("co",)):
    """ClusterQueues and other cohorts that lend quota to each other."""

    spec: CohortSpec = CohortSpec()
    status: CohortStatus = CohortStatus()


class LocalQueueSpec(Model):
    cluster_queue: Annotated[ObjectName, Immutable] = ""
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing | None = None


class LocalResourceUsage(Model, omit_defaults=False):
    name: str
    total: Quantity = _ZERO


class LocalFlavorUsage(Model):
    name: ObjectName
    resources: Annotated[tuple[LocalResourceUsage, ...], _ByName, items(64)]


class AdmissionFairSharingStatus(Model):
    consumed_resources: Resources
    last_update: datetime


class LocalFairSharingStatus(Model):
    weighted_share: int
    admission_fair_sharing_status: AdmissionFairSharingStatus | None = None


class LocalQueueStatus(BareStatus):
    conditions: Conditions = ()
    pending_workloads: Int32 | None = None
    reserving_workloads: Int32 | None = None
    admitted_workloads: Int32 | None = None
    flavors_reservation: Annotated[tuple[LocalFlavorUsage, ...], _ByName, items(64)] = ()
    flavors_usage: Annotated[tuple[LocalFlavorUsage, ...], _ByName, items(64)] = ()
    fair_sharing: LocalFairSharingStatus | None = None


class LocalQueue(Resource, api=API, conversions=(v1beta1.LOCAL_QUEUE,), short_names=("queue", "queues", "lq")):
    """A namespace's way into a ClusterQueue."""

    columns = (
        Column("ClusterQueue", ".spec.clusterQueue", "string"),
        Column("Pending Workloads", ".status.pendingWorkloads", "integer"),
        Column("Admitted Workloads", ".status.admittedWorkloads", "integer"),
    )

    spec: LocalQueueSpec = LocalQueueSpec()
    status: LocalQueueStatus = LocalQueueStatus()
