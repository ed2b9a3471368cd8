"""What the controllers that do not run here would do: the garbage collector, and the owners of Workloads and pods."""

from contextlib import suppress

from tests.conformance.queue.conditions import holds, set_condition, timestamp
from tests.conformance.queue.kinds import url, url_of
from trimtab.kube.errors import ApiError

SLOW_TO_STOP = "example.com/slow-to-stop"


def finish(kind, status, failed):
    outcome = "Failed" if failed else "Succeeded"
    if kind == "Workload":
        set_condition(status, "Finished", True, outcome)
    elif kind == "Pod":
        status["phase"] = outcome
    else:
        status.update(startTime=status.get("startTime", timestamp()), active=0, ready=0)
        if not failed:
            status["completionTime"] = timestamp()
        for name in ("FailureTarget", "Failed") if failed else ("SuccessCriteriaMet", "Complete"):
            set_condition(status, name, True, outcome)


def release_quota(status):
    """What the owner of an evicted Workload reports once its pods are gone."""
    reason = holds({"status": status}, "Evicted")
    if reason and status.pop("admission", None):
        set_condition(status, "Requeued", reason in ("Preempted", "NodeFailures"), reason)
        set_condition(status, "QuotaReserved", False, "Pending")
        if holds({"status": status}, "Admitted"):
            set_condition(status, "Admitted", False, "NoReservation")


async def remove(cluster, kind, obj):
    with suppress(ApiError):
        await cluster.delete(url_of(kind, obj))
        if obj["metadata"].get("finalizers"):
            await cluster.call("PATCH", url_of(kind, obj), {"metadata": {"finalizers": None}})


async def sweep_workloads(cluster):
    """An earlier subject may have made one as its job went. With `blockAdmission` that would hold up all others."""
    for workload in (await cluster.call("GET", url("Workload")))["items"]:
        await remove(cluster, "Workload", workload)


async def tend_workloads(cluster, prefix, created):
    """Deletes orphans, and stops the evicted among those that the scenario `created` itself."""
    for workload in cluster.owned("Workload", prefix):
        metadata, path = workload["metadata"], url_of("Workload", workload)
        owners = metadata.get("ownerReferences", [])
        bare = metadata["uid"] in created and all(owner["kind"] == "PipelineRun" for owner in owners)
        orphaned = owners and all(owner["uid"] in cluster.deleted for owner in owners)
        stopped = holds(workload, "Evicted") and SLOW_TO_STOP not in metadata.get("labels", {})
        with suppress(ApiError):  # tried again at the next poll
            if orphaned and "deletionTimestamp" not in metadata:
                await cluster.delete(path)
            elif bare and stopped and "admission" in workload["status"]:
                await cluster.edit_status(path, release_quota)
