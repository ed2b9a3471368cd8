"""What is compared of each object."""

import json
import re

from tests.conformance.queue.conditions import condition, holds
from tests.conformance.queue.kinds import JOBS
from tests.conformance.queue.stand_ins import SLOW_TO_STOP
from trimtab.kube.quantity import Quantity


def amount(quantity):
    """One spelling per value."""
    nano = Quantity(quantity).nano
    for unit in ("Gi", "Mi"):
        count, rest = divmod(nano, Quantity(f"1{unit}").nano)
        if count and not rest:
            return f"{count}{unit}"
    return nano / 10**9 if nano % 10**9 else nano // 10**9


def compact(**view):
    """Drops what is absent, empty or zero; False is kept."""
    return {key: value for key, value in view.items() if value or value is False}


def domains(assignment):
    """Pods per topology domain, whichever compression the assignment uses."""

    def value(level, index):
        if "universal" in level:
            return level["universal"]
        each = level["individual"]
        return each.get("prefix", "") + each["roots"][index] + each.get("suffix", "")

    pods = {}
    for part in assignment.get("slices", []):
        for index in range(part["domainCount"]):
            domain = "/".join(value(level, index) for level in part["valuesPerLevel"])
            pods[domain] = part["podCounts"].get("universal") or part["podCounts"]["individual"][index]
    return dict(sorted(pods.items()))


def view_pod_set(pod_set, status):
    def entry(entries):
        return next((each for each in entries if each["name"] == pod_set["name"]), {})

    assigned = entry(status.get("admission", {}).get("podSetAssignments", []))
    return compact(
        name=None if re.fullmatch("main|[0-9a-f]{8}", pod_set["name"]) else pod_set["name"],
        wants=pod_set["count"] if pod_set["count"] != assigned.get("count") else None,
        count=assigned.get("count"),
        reclaimable=entry(status.get("reclaimablePods", [])).get("count"),
        flavors=assigned.get("flavors"),
        usage={resource: amount(used) for resource, used in assigned.get("resourceUsage", {}).items()},
        topology=domains(assigned.get("topologyAssignment", {})),
    )


def view_workload(obj):
    spec, status = obj["spec"], obj.get("status", {})
    if reason := holds(obj, "Finished"):
        return {"state": "finished", "reason": reason}
    states = {"Evicted": "evicted", "Admitted": "admitted", "QuotaReserved": "reserved"}
    state = next((name for kind, name in states.items() if holds(obj, kind)), "pending")
    waiting = condition(obj, "QuotaReserved").get("reason") if state == "pending" else None
    pod_sets = (view_pod_set(pod_set, status) for pod_set in spec["podSets"])
    evictions = status.get("schedulingStats", {}).get("evictions", [])
    return compact(
        state=state,
        reason=holds(obj, "Evicted") or (waiting if waiting != "Pending" else None),
        preempted=holds(obj, "Preempted"),
        requeued=holds(obj, "Requeued"),
        podsReady=holds(obj, "PodsReady"),
        active=None if spec.get("active", True) else False,
        priority=spec.get("priority"),
        queue=status.get("admission", {}).get("clusterQueue"),
        podSets=sorted(pod_sets, key=lambda pod_set: json.dumps(pod_set, sort_keys=True)),
        checks=dict(sorted((check["name"], check["state"]) for check in status.get("admissionChecks", []))),
        evictedFor=sorted({"/".join(filter(None, [e["reason"], e.get("underlyingCause")])) for e in evictions}),
        backoffs=status.get("requeueState", {}).get("count"),
        labels=marks(obj, "labels"),
        unhealthyNodes=[node["name"] for node in status.get("unhealthyNodes", [])],
    )


def view_queue(obj):
    status = obj.get("status", {})

    def table(field, column):
        def amounts(flavor):
            return compact(**{row["name"]: amount(row.get(column, 0)) for row in flavor["resources"]})

        return compact(**{flavor["name"]: amounts(flavor) for flavor in status.get(field, [])})

    admitted, reserved = table("flavorsUsage", "total"), table("flavorsReservation", "total")
    return compact(
        active=condition(obj, "Active").get("reason"),
        pending=status.get("pendingWorkloads"),
        reserving=status.get("reservingWorkloads"),
        admitted=status.get("admittedWorkloads"),
        usage=admitted,
        reserved=reserved if reserved != admitted else None,
        borrowed=table("flavorsReservation", "borrowed"),
        share=status.get("fairSharing", {}).get("weightedShare"),
    )


def marks(obj, field):
    """The scenario's own labels or annotations, and Kueue's labels unless they hold a hash or a UID."""
    prefixes = ("example.com/", "kueue.x-k8s.io/") if field == "labels" else "example.com/"
    return {
        key: value
        for key, value in obj.get("metadata", {}).get(field, {}).items()
        if key.startswith(prefixes) and key != SLOW_TO_STOP and not re.fullmatch("[0-9a-f-]{8,}", value)
    }


def view_template(template):
    spec = template["spec"]
    return compact(
        nodeSelector=spec.get("nodeSelector"),
        tolerations=sorted(t["key"] for t in spec.get("tolerations", []) if "kubernetes.io" not in t["key"]),
        gates=sorted(gate["name"] for gate in spec.get("schedulingGates", [])),
        labels=marks(template, "labels"),
        annotations=marks(template, "annotations"),
    )


def templates(node):
    if isinstance(node, dict) and "containers" in node.get("spec", {}):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from templates(child)


def view(kind, obj):
    spec = obj.get("spec", {})
    if kind == "Workload":
        found = view_workload(obj)
    elif kind == "Pod":
        found = view_template(obj) | compact(finalizers=obj["metadata"].get("finalizers"))
    elif kind in JOBS:
        found = compact(
            suspend=bool(spec.get("runPolicy", spec).get("suspend")),
            parallelism=spec.get("parallelism"),
            completions=spec.get("completions"),
            queue=marks(obj, "labels").get("kueue.x-k8s.io/queue-name"),
            pods=list(filter(None, map(view_template, templates(spec)))),
        )
    else:
        found = view_queue(obj)
    return found | ({"deleting": True} if "deletionTimestamp" in obj["metadata"] else {})


def dependable(state):
    """Without what Kueue may leave out of date for good: a LocalQueue's pending count, and why a Workload waits."""

    def is_dependable(key, found, field):
        if key.startswith("LocalQueue/"):
            return field != "pending"
        return (field, found.get("state")) != ("reason", "pending")

    return {
        key: {field: value for field, value in found.items() if is_dependable(key, found, field)}
        for key, found in state.items()
    }


def differences(expected, actual):
    for key in sorted(expected.keys() | actual.keys()):
        want, got = expected.get(key), actual.get(key)
        if want != got:
            if want is not None and got is not None:
                fields = [field for field in want | got if want.get(field) != got.get(field)]
                want, got = ({field: side.get(field) for field in fields} for side in (want, got))
            yield f"{key} expected {json.dumps(want)} actual {json.dumps(got)}"
