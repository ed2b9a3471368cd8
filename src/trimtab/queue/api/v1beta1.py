"""Kueue's v1beta1, for the kinds where it differs from v1beta2. A kind that is alike in both has `older_versions`."""

from __future__ import annotations

from trimtab.kube.conversion import Conversion
from trimtab.kube.model import Json, convert, plain
from trimtab.kube.reshaping import Reshaping

VERSION = "v1beta1"

_PRIORITY_SOURCES = {
    "kueue.x-k8s.io/workloadpriorityclass": {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass"},
    "scheduling.k8s.io/priorityclass": {"group": "scheduling.k8s.io", "kind": "PriorityClass"},
}
_STOP_SEARCH = {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}
_SLICE_LAYERS = "podsetSliceRequiredTopologyConstraints"
_PAST_TIME, _PAST_TIME_MISSPELT = "accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds"
_TEXT = {"type": "string"}
_ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def renamed(fields: Json, before: str, after: str) -> Json:
    return {after if name == before else name: value for name, value in fields.items()}


def schema_at(version: Json, path: str) -> Json:
    """The schema of a field in a CRD's version, or of the items if the field is a list."""
    schema: Json = version["schema"]["openAPIV3Schema"]
    for name in filter(None, path.split(".")):
        schema = schema["properties"][name]
        schema = schema.get("items", schema)
    return schema


def _reword_rules(schema: Json, mentioning: str, rule: str, message: str) -> None:
    others = [each for each in schema["x-kubernetes-validations"] if mentioning not in each["rule"]]
    schema["x-kubernetes-validations"] = [*others, {"rule": rule, "message": message}]


# Workload


def _workload_spec_up(spec: Json) -> Json:
    source, name = _PRIORITY_SOURCES.get(spec.get("priorityClassSource", "")), spec.get("priorityClassName")
    reference = {"priorityClassRef": source | {"name": name}} if source and name else {}
    return without(spec, "priorityClassName", "priorityClassSource") | reference


def _workload_spec_down(spec: Json) -> Json:
    reference = spec.get("priorityClassRef")
    older = without(spec, "priorityClassRef", "preemptionGates") | {"priorityClassSource": ""}
    if reference:
        source = next(name for name, kind in _PRIORITY_SOURCES.items() if kind["kind"] == reference["kind"])
        older |= {"priorityClassName": reference["name"], "priorityClassSource": source}
    if "podSets" in spec:
        older["podSets"] = [
            pods | {"topologyRequest": without(pods["topologyRequest"], _SLICE_LAYERS)}
            if "topologyRequest" in pods
            else pods
            for pods in spec["podSets"]
        ]
    return older


def _workload_status_up(status: Json) -> Json:
    return _with_assignments(renamed(status, _PAST_TIME_MISSPELT, _PAST_TIME))


def _workload_status_down(status: Json) -> Json:
    return _with_assignments(renamed(without(status, "preemptionGates"), _PAST_TIME, _PAST_TIME_MISSPELT))


def _with_assignments(status: Json) -> Json:
    """The status with each topology assignment in the other version's form."""
    given = status.get("admission", {}).get("podSetAssignments") or ()
    if not any("topologyAssignment" in pods for pods in given):
        return status
    swapped = [
        pods | {"topologyAssignment": _other_form(pods["topologyAssignment"])} if "topologyAssignment" in pods else pods
        for pods in given
    ]
    return status | {"admission": status["admission"] | {"podSetAssignments": swapped}}


def _other_form(assignment: Json) -> Json:
    # Imported here, since that module stands on the kinds that stand on this one.
    from trimtab.queue.api.topology import TopologyAssignment
    from trimtab.queue.topology.encoding import compress, expand

    levels = assignment["levels"]
    if "slices" in assignment:
        pods = expand(convert(assignment, TopologyAssignment))
        return {"levels": levels, "domains": [{"values": list(at), "count": count} for at, count in pods.items()]}
    pods = {tuple(domain["values"]): domain["count"] for domain in assignment.get("domains") or ()}
    return {"levels": levels, "slices": plain(compress(levels, pods).slices) if pods else []}


def _workload_schema(version: Json) -> None:
    spec, status = schema_at(version, "spec"), schema_at(version, "status")
    source = _TEXT | {"enum": [*_PRIORITY_SOURCES, ""], "default": ""}
    spec["properties"] = without(spec["properties"], "priorityClassRef", "preemptionGates")
    spec["properties"] |= {"priorityClassName": _TEXT | {"maxLength": 253}, "priorityClassSource": source}
    _reword_rules(
        spec,
        "priorityClassRef",
        "has(self.priority) || !has(self.priorityClassName)",
        "priorityClassName needs a priority",
    )
    _reword_rules(
        schema_at(version, ""),
        "priorityClassRef",
        "!has(oldSelf.status) || !has(oldSelf.status.admission)"
        " || (self.spec.priorityClassSource == oldSelf.spec.priorityClassSource"
        " && (self.spec.priorityClassSource.startsWith('kueue') || !has(self.spec.priorityClassName)"
        " || (has(oldSelf.spec.priorityClassName) && self.spec.priorityClassName == oldSelf.spec.priorityClassName)))",
        "while quota is reserved, the priority class can only go from one WorkloadPriorityClass to another",
    )
    del schema_at(version, "spec.podSets.topologyRequest")["properties"][_SLICE_LAYERS]
    status["properties"] = renamed(without(status["properties"], "preemptionGates"), _PAST_TIME, _PAST_TIME_MISSPELT)
    assigned = schema_at(version, "status.admission.podSetAssignments")["properties"]
    levels = assigned["topologyAssignment"]["properties"]["levels"]
    domain = {"values": levels, "count": {"type": "integer", "format": "int32", "minimum": 1}}
    domains = {"type": "array", "items": {"type": "object", "required": list(domain), "properties": domain}}
    fields = {"levels": levels, "domains": domains}
    assigned["topologyAssignment"] = {"type": "object", "required": list(fields), "properties": fields}


WORKLOAD = Conversion.lossless(
    VERSION,
    _workload_schema,
    spec=Reshaping(_workload_spec_up, _workload_spec_down),
    # An assignment can be compressed in many ways, which all say the same.
    status=Reshaping(_workload_status_up, _workload_status_down, equivalent=("admission",)),
)


# ClusterQueue


def _cluster_queue_spec_up(spec: Json) -> Json:
    newer = renamed(without(spec, "admissionChecks"), "cohort", "cohortName")
    if names := spec.get("admissionChecks"):
        newer["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in names]}
    elif not spec.get("admissionChecksStrategy", {}).get("admissionChecks"):
        newer.pop("admissionChecksStrategy", None)
    if "flavorFungibility" in spec:
        newer["flavorFungibility"] = {
            when: "MayStopSearch" if policy == _STOP_SEARCH.get(when) else policy
            for when, policy in spec["flavorFungibility"].items()
        }
    return newer


def _cluster_queue_schema(version: Json) -> None:
    spec = schema_at(version, "spec")
    names = {
        "type": "array",
        "maxItems": 64,
        "items": schema_at(version, "spec.admissionChecksStrategy.admissionChecks.name"),
    }
    spec["properties"] = _cluster_queue_spec_down(spec["properties"]) | {"admissionChecks": names}
    for when, older_name in _STOP_SEARCH.items():
        schema_at(version, f"spec.flavorFungibility.{when}")["enum"].append(older_name)
    for rule in spec["x-kubernetes-validations"]:
        rule |= {part: rule[part].replace("cohortName", "cohort") for part in ("rule", "message")}
    spec["x-kubernetes-validations"].append(
        {
            "rule": "!has(self.admissionChecksStrategy) || size(self.?admissionChecks.orValue([])) == 0",
            "message": "set admissionChecks or admissionChecksStrategy, not both",
        }
    )
    schema_at(version, "status")["properties"]["pendingWorkloadsStatus"] = _ANY_OBJECT
    for column in version["additionalPrinterColumns"]:
        column["jsonPath"] = column["jsonPath"].replace("cohortName", "cohort")


def _cluster_queue_spec_down(spec: Json) -> Json:
    return renamed(without(spec, "concurrentAdmissionPolicy"), "cohortName", "cohort")


CLUSTER_QUEUE = Conversion.lossless(
    VERSION,
    _cluster_queue_schema,
    spec=Reshaping(_cluster_queue_spec_up, _cluster_queue_spec_down),
    status=Reshaping(lambda status: without(status, "pendingWorkloadsStatus"), dict),
)


# The rest

# Alike in both versions, but upstream's CRD sends it to the conversion webhook all the same.
COHORT = Conversion.lossless(VERSION, lambda version: None)


def _local_queue_status_down(status: Json) -> Json:
    return renamed(status, "flavorsUsage", "flavorUsage")


def _local_queue_schema(version: Json) -> None:
    status = schema_at(version, "status")
    status["properties"] = _local_queue_status_down(status["properties"])
    status["properties"]["flavors"] = {"type": "array", "items": _ANY_OBJECT}


LOCAL_QUEUE = Conversion.lossless(
    VERSION,
    _local_queue_schema,
    status=Reshaping(
        lambda status: renamed(without(status, "flavors"), "flavorUsage", "flavorsUsage"), _local_queue_status_down
    ),
)


def _admission_check_schema(version: Json) -> None:
    schema_at(version, "spec")["properties"]["retryDelayMinutes"] = {"type": "integer", "format": "int64"}


ADMISSION_CHECK = Conversion.lossless(
    VERSION, _admission_check_schema, spec=Reshaping(lambda spec: without(spec, "retryDelayMinutes"), dict)
)


def _multikueue_cluster_spec_up(spec: Json) -> Json:
    # The older version requires a kubeConfig even beside a profile.
    return {"clusterSource": without(spec, "kubeConfig") if "clusterProfileRef" in spec else spec} if spec else spec


def _multikueue_cluster_schema(version: Json) -> None:
    sources = schema_at(version, "spec.clusterSource")["properties"]
    schema_at(version, "")["properties"]["spec"] = {"type": "object", "properties": sources}


MULTIKUEUE_CLUSTER = Conversion.lossless(
    VERSION,
    _multikueue_cluster_schema,
    spec=Reshaping(_multikueue_cluster_spec_up, lambda spec: spec.get("clusterSource", {})),
)


def _multikueue_config_schema(version: Json) -> None:
    del schema_at(version, "spec")["properties"]["quotaManagement"]


MULTIKUEUE_CONFIG = Conversion.lossless(
    VERSION, _multikueue_config_schema, spec=Reshaping(dict, lambda spec: without(spec, "quotaManagement"))
)
