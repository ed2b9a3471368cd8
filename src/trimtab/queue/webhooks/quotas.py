"""What is wrong with a ResourceFlavor, a ClusterQueue or a Cohort, beyond what its schema can tell."""

from __future__ import annotations

from trimtab.queue.api import ClusterQueue, Cohort, ResourceFlavor
from trimtab.queue.api.queues import FairSharing, ResourceGroups, ResourceQuota
from trimtab.queue.webhooks.faults import Faults, label_faults, name_faults, repeated, sign_faults, toleration_faults

MAX_FLAVORS = 256
MAX_RESOURCES = 256
MAX_QUOTAS_PER_GROUP = 512

_GROUPS = "spec.resourceGroups"


def flavor_faults(flavor: ResourceFlavor, old: ResourceFlavor | None = None) -> Faults:
    spec = flavor.spec
    yield from label_faults("spec.nodeLabels", spec.node_labels)
    yield from toleration_faults("spec.tolerations", spec.tolerations)
    for index, taint in enumerate(spec.node_taints):
        yield from label_faults(f"spec.nodeTaints[{index}]", {taint.key: taint.value})
    for key, effect in repeated((taint.key, taint.effect) for taint in spec.node_taints):
        yield f"spec.nodeTaints: {key!r} has the effect {effect} more than once"


def cohort_faults(cohort: Cohort, old: Cohort | None = None) -> Faults:
    spec = cohort.spec
    yield from _group_faults(spec.resource_groups)
    yield from _weight_faults(spec.fair_sharing)
    for path, quota in _quotas(spec.resource_groups):
        yield from _quota_faults(path, quota, lacks="" if spec.parent_name else "parentName")


def cluster_queue_faults(queue: ClusterQueue, old: ClusterQueue | None = None) -> Faults:
    spec = queue.spec
    yield from _group_faults(spec.resource_groups)
    yield from _size_faults(spec.resource_groups)
    yield from _weight_faults(spec.fair_sharing)
    yield from _check_faults(queue, old)
    for path, quota in _quotas(spec.resource_groups):
        yield from _quota_faults(path, quota, lacks="" if spec.cohort_name else "cohortName")
        # A cohort may lend more than its own quota, since it also lends that of its members.
        if quota.lending_limit is not None and quota.lending_limit > quota.nominal_quota:
            yield f"{path}.lendingLimit: {quota.lending_limit} is more than the nominalQuota of {quota.nominal_quota}"
    if spec.namespace_selector:
        yield from (f"spec.namespaceSelector: {fault}" for fault in spec.namespace_selector.faults())
    if old and old.spec.concurrent_admission_policy != spec.concurrent_admission_policy:
        yield "spec.concurrentAdmissionPolicy: cannot change"


def _quotas(groups: ResourceGroups) -> list[tuple[str, ResourceQuota]]:
    return [
        (f"{_GROUPS}[{g}].flavors[{f}].resources[{r}]", quota)
        for g, group in enumerate(groups)
        for f, flavor in enumerate(group.flavors)
        for r, quota in enumerate(flavor.resources)
    ]


def _quota_faults(path: str, quota: ResourceQuota, lacks: str) -> Faults:
    yield from sign_faults(f"{path}.nominalQuota", quota.nominal_quota)
    for field, limit in (("borrowingLimit", quota.borrowing_limit), ("lendingLimit", quota.lending_limit)):
        if limit is not None:
            yield from sign_faults(f"{path}.{field}", limit)
            if lacks:
                yield f"{path}.{field}: there is nobody to share with unless spec.{lacks} is set"


def _group_faults(groups: ResourceGroups) -> Faults:
    for g, group in enumerate(groups):
        for resource in group.covered_resources:
            yield from name_faults(f"{_GROUPS}[{g}].coveredResources", resource)
        for f, flavor in enumerate(group.flavors):
            if tuple(quota.name for quota in flavor.resources) != group.covered_resources:
                yield f"{_GROUPS}[{g}].flavors[{f}].resources: must list the coveredResources, in their order"
    for resource in repeated(resource for group in groups for resource in group.covered_resources):
        yield f"{_GROUPS}: the resource {resource!r} is covered more than once"
    for name in repeated(flavor.name for group in groups for flavor in group.flavors):
        yield f"{_GROUPS}: the flavor {name} is in more than one group"


def _size_faults(groups: ResourceGroups) -> Faults:
    if sum(len(group.flavors) for group in groups) > MAX_FLAVORS:
        yield f"{_GROUPS}: may have {MAX_FLAVORS} flavors in all"
    if sum(len(group.covered_resources) for group in groups) > MAX_RESOURCES:
        yield f"{_GROUPS}: may cover {MAX_RESOURCES} resources in all"
    for g, group in enumerate(groups):
        if len(group.flavors) * len(group.covered_resources) > MAX_QUOTAS_PER_GROUP:
            yield f"{_GROUPS}[{g}]: may have {MAX_QUOTAS_PER_GROUP} pairs of a flavor and a resource"


def _weight_faults(sharing: FairSharing | None) -> Faults:
    # Any smaller amount is rounded up to one billionth, so that value cannot be told from a mistake.
    if sharing and sharing.weight and sharing.weight.nano <= 1:
        yield f"spec.fairSharing.weight: must be 0 or more than 1n, not {sharing.weight}"


def _check_faults(queue: ClusterQueue, old: ClusterQueue | None) -> Faults:
    flavors = queue.spec.flavor_names
    # A rule that was accepted before stays accepted until it or the flavors change.
    accepted = old.spec.check_rules if old and old.spec.flavor_names == flavors else ()
    for index, rule in enumerate(queue.spec.check_rules):
        if rule not in accepted and (strangers := sorted(set(rule.on_flavors) - flavors)):
            path = f"spec.admissionChecksStrategy.admissionChecks[{index}].onFlavors"
            yield f"{path}: this queue has no flavor {', '.join(strangers)}"
