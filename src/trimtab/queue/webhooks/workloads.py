"""What is wrong with a Workload, or with a change to it, and which writes could be wrong at all."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from trimtab.kube.builtin.pods import PodSpec, ResourceRequirements
from trimtab.kube.model import plain
from trimtab.kube.quantity import Quantity
from trimtab.kube.status import holds
from trimtab.queue.api import Admission, PodSet, Workload, conditions, keys, states
from trimtab.queue.api.workload import cel_holds
from trimtab.queue.config.settings import FIELD_MANAGER
from trimtab.queue.webhooks.faults import (
    Faults,
    annotation_faults,
    gate_faults,
    label_faults,
    sign_faults,
    toleration_faults,
)


def _changed(path: str) -> str:
    return f"object.?{path} != oldObject.?{path}"


# Errs on the side of calling: where this says no, `_admission_faults` decides.
_SOUND_ADMISSION = """object.status.admission.podSetAssignments.all(given,
  object.spec.podSets.exists(asked, asked.name == given.name) &&
  (given.?count.orValue(0) <= 1 || given.?resourceUsage.orValue({}).all(name,
    [string(given.resourceUsage[name])].all(used, name == 'cpu'
      ? (used.matches('^[0-9]{1,15}m?$') &&
         (used.endsWith('m') ? int(used.replace('m', '')) : int(used) * 1000) % given.count == 0)
      : (isQuantity(used) && quantity(used).isInteger() && quantity(used).asInteger() % given.count == 0)))))"""

# The API server has checked the template of a batch Job. Anybody can claim our field manager, so what bears on quota
# is checked here all the same.
_SOUND_COPY_OF_A_JOB = f"""(request.?options.?fieldManager.orValue('') == '{FIELD_MANAGER}' &&
  object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1') &&
  object.spec.podSets.all(pods, !has(pods.minCount) && !pods.?topologyRequest.?podSetSliceSize.hasValue() &&
    !has(pods.template.spec.resources) &&
    (pods.template.spec.containers + pods.template.spec.?initContainers.orValue([])).all(container,
      [container.?resources.?requests.orValue({{}}), container.?resources.?limits.orValue({{}})].all(amounts,
        amounts.all(name, name != 'pods' && string(amounts[name]).matches('^[0-9]'))))))"""

COULD_BE_FAULTY = f"oldObject == null ? !{_SOUND_COPY_OF_A_JOB} : " + " || ".join(
    [
        _changed("metadata.generation"),
        *(_changed(f"metadata.?annotations[?'{key}']") for key in (keys.ADMISSION_GATED_BY, keys.ELASTIC_JOB)),
        _changed("status.?reclaimablePods"),
        _changed("status.?clusterName"),
        "(object.?status.?admissionChecks.orValue([]).exists(check, has(check.podSetUpdates))"
        " || oldObject.?status.?admissionChecks.orValue([]).exists(check, has(check.podSetUpdates)))"
        f" && {_changed('status.?admissionChecks')}",
        f"(!object.?status.?admission.hasValue() ? {cel_holds('object', conditions.QUOTA_RESERVED)}"
        f" : oldObject.?status.?admission.hasValue() ? {_changed('status.?admission')}"
        f" : !has(object.status.admission.podSetAssignments) || !{_SOUND_ADMISSION})",
    ]
)
"""CEL for the writes that can bring a fault. Admissions, conditions and finalizers pass without a call."""


def workload_faults(workload: Workload, old: Workload | None = None, *, may_shrink: bool = True) -> Faults:
    yield from gate_faults(workload.metadata.annotations, old.metadata.annotations if old else None)
    # A Workload whose template is already faulty must still be able to end.
    if not old or old.spec.pod_sets != workload.spec.pod_sets:
        for index, pod_set in enumerate(workload.spec.pod_sets):
            yield from _pod_set_faults(f"spec.podSets[{index}]", pod_set)
    flexible = sum(pod_set.min_count is not None for pod_set in workload.spec.pod_sets)
    if flexible > 1:
        yield "spec.podSets: only one may have a minCount"
    if flexible and states.is_elastic(workload):
        yield "spec.podSets: an elastic Workload cannot have a minCount"
    yield from _admission_faults(workload, old)
    yield from _reclaimable_faults(workload, old)
    yield from _check_faults(workload, old)
    if old:
        yield from _change_faults(workload, old, may_shrink)


def _pod_set_faults(path: str, pod_set: PodSet) -> Faults:
    if request := pod_set.topology_request:
        size = request.pod_set_slice_size
        if (request.pod_set_slice_required_topology is None) != (size is None):
            yield f"{path}.topologyRequest: podSetSliceRequiredTopology and podSetSliceSize go together"
        elif size is not None and size < 1:
            yield f"{path}.topologyRequest.podSetSliceSize: must be at least 1"
    try:
        template = pod_set.pod
    except msgspec.ValidationError as error:
        yield f"{path}.template: {error}"
        return
    if template.metadata:
        yield from label_faults(f"{path}.template.metadata.labels", template.metadata.labels)
        yield from annotation_faults(f"{path}.template.metadata.annotations", template.metadata.annotations)
    for place, resources in _resources(template.spec).items():
        for field, amounts in (("requests", resources.requests), ("limits", resources.limits)):
            for name, amount in amounts.items():
                at = f"{path}.template.spec.{place}.{field}[{name}]"
                yield from sign_faults(at, amount)
                if name == "pods":
                    yield f"{at}: pods are counted, and cannot be asked for"


def _resources(pod: PodSpec) -> dict[str, ResourceRequirements]:
    return {
        f"{field}[{index}].resources": container.resources
        for field, containers in (("initContainers", pod.init_containers), ("containers", pod.containers or ()))
        for index, container in enumerate(containers)
    } | ({"resources": pod.resources} if pod.resources else {})


def _counts(workload: Workload) -> dict[str, int]:
    return {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}


def _claims_quota(workload: Workload) -> bool:
    return holds(workload.status.conditions, conditions.QUOTA_RESERVED)


def _admission_faults(workload: Workload, old: Workload | None) -> Faults:
    admission = workload.status.admission
    if not _claims_quota(workload):
        return
    if admission is None:
        if not (old and _claims_quota(old) and old.status.admission is None):
            yield "status.admission: is required while QuotaReserved is true"
        return
    for index, given in enumerate(admission.pod_set_assignments):
        path = f"status.admission.podSetAssignments[{index}]"
        if given.name not in _counts(workload):
            yield f"{path}.name: there is no pod set {given.name}"
        for name, used in given.resource_usage.items():
            if given.count and (used.milli if name == "cpu" else used.units) % given.count:
                yield f"{path}.resourceUsage[{name}]: {used} cannot be divided among {given.count} pods"


def _reclaimable_faults(workload: Workload, old: Workload | None) -> Faults:
    counts, elastic = _counts(workload), states.is_elastic(workload)
    before = {entry.name: entry.count for entry in old.status.reclaimable_pods} if old else {}
    after = {entry.name: entry.count for entry in workload.status.reclaimable_pods}
    for name, count in after.items():
        if name not in counts:
            yield f"status.reclaimablePods: there is no pod set {name}"
        elif count > counts[name] and not (elastic and before.get(name) == count):
            yield f"status.reclaimablePods[{name}]: {count} is more than the {counts[name]} pods of the set"
    admission = workload.status.admission
    if admission and old and states.is_reserved(old) and states.is_reserved(workload):
        shrunk = {each.name for each in admission.pod_set_assignments if (each.count or 0) > counts.get(each.name, 0)}
        for name, count in before.items():
            if after.get(name, -1) < count and not (elastic and name in shrunk):
                yield f"status.reclaimablePods[{name}]: cannot fall below {count} while quota is reserved"


def _check_faults(workload: Workload, old: Workload | None) -> Faults:
    final = {check.name: check.pod_set_updates for check in states.checks_in(old, "Ready")} if old else {}
    for check in workload.status.admission_checks:
        path = f"status.admissionChecks[{check.name}].podSetUpdates"
        if check.state == "Ready" and final.get(check.name, check.pod_set_updates) != check.pod_set_updates:
            yield f"{path}: cannot change while the check is Ready"
        for index, update in enumerate(check.pod_set_updates):
            if update.name not in _counts(workload):
                yield f"{path}[{index}].name: there is no pod set {update.name}"
            yield from label_faults(f"{path}[{index}].labels", update.labels)
            yield from label_faults(f"{path}[{index}].nodeSelector", update.node_selector)
            yield from annotation_faults(f"{path}[{index}].annotations", update.annotations)
            yield from toleration_faults(f"{path}[{index}].tolerations", update.tolerations)


def _change_faults(workload: Workload, old: Workload, may_shrink: bool) -> Faults:
    after, before = workload.status, old.status
    if states.is_reserved(old) and not _at_most_shrunk(workload.spec.pod_sets, old.spec.pod_sets):
        yield "spec.podSets: while quota is reserved, the only possible change is a lower count"
    elif states.is_reserved(old) and not may_shrink and _counts(workload) != _counts(old):
        yield "spec.podSets: while quota is reserved, a lower count needs the gate ElasticJobsViaWorkloadSlices"
    if after.admission and before.admission and _unplaced(after.admission) != _unplaced(before.admission):
        yield "status.admission: can be set and cleared, but only its topology can change"
    if (
        before.cluster_name is None
        and after.cluster_name not in (None, *before.nominated_cluster_names)
        and keys.SLICE_REPLACEMENT_FOR not in workload.metadata.annotations
    ):
        yield "status.clusterName: must be one of nominatedClusterNames"


def _unplaced(admission: Admission) -> Admission:
    assignments = admission.pod_set_assignments
    bare = (replace(given, topology_assignment=None, delayed_topology_request=None) for given in assignments)
    return replace(admission, pod_set_assignments=tuple(bare))


def _at_most_shrunk(after: tuple[PodSet, ...], before: tuple[PodSet, ...]) -> bool:
    return len(after) == len(before) and all(
        new.count <= was.count and _meaning(plain(replace(new, count=was.count))) == _meaning(plain(was))
        for new, was in zip(after, before, strict=True)
    )


def _meaning(value: Any, field: str = "") -> Any:
    """A value without the spelling that a client in Go changes by reading it and writing it back."""
    if isinstance(value, list):
        return [_meaning(item) for item in value]
    if not isinstance(value, dict):
        return value
    if field in ("requests", "limits", "overhead"):
        with suppress(ValueError):
            return {name: Quantity(amount) for name, amount in value.items()}
    meant = ((key, _meaning(item, key)) for key, item in value.items())
    return {key: item for key, item in meant if item not in (None, {}, [])}
