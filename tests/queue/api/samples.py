"""Manifests of Kueue's kinds, each as small as it can be."""

from datetime import UTC, datetime

from trimtab.queue.api import Admission, PodSetAssignment

START = datetime(2030, 1, 1, tzinfo=UTC)
STAMP = "2030-01-01T00:00:00Z"


def pod_set(name="main", count=1, requests=None, **fields):
    container = {"name": "main", "image": "none", "resources": {"requests": requests or {"cpu": "1"}}}
    return {"name": name, "count": count, "template": {"spec": {"containers": [container]}}, **fields}


def workload(name="w", metadata=None, **spec):
    return {"metadata": {"name": name, **(metadata or {})}, "spec": {"queueName": "q", "podSets": [pod_set()], **spec}}


def group(flavor="f", resource="cpu", **quota):
    resources = [{"name": resource, "nominalQuota": 4, **quota}]
    return {"coveredResources": [resource], "flavors": [{"name": flavor, "resources": resources}]}


def checks(*names, **rule):
    return {"admissionChecksStrategy": {"admissionChecks": [{"name": name, **rule} for name in names]}}


def condition(type, status="True", reason="Reason"):
    return {"type": type, "status": status, "reason": reason, "message": "", "lastTransitionTime": STAMP}


def check_state(name="check", state="Pending", **fields):
    return {"name": name, "state": state, "message": "", "lastTransitionTime": STAMP, **fields}


def admission(queue="q", flavor="f"):
    return Admission(cluster_queue=queue, pod_set_assignments=(PodSetAssignment(flavors={"cpu": flavor}, count=1),))
