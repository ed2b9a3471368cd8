"""Starts the local cluster, gives it some work, and tells what happens. It can be run again at any time."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

from tour_events import route_event

from trimtab import KubeError, UsageError
from trimtab.local.cluster import LocalCluster

EXAMPLES = Path(__file__).resolve().parent
TRIMTAB = Path(sys.executable).with_name("trimtab")
PATIENCE_SECONDS = 120


def true_conditions(obj):
    return {each["type"] for each in obj.get("status", {}).get("conditions", []) if each["status"] == "True"}


def milestones(job, workload):
    """All that has happened to a Job so far."""
    status = workload.get("status", {})
    for condition in status.get("conditions", []):
        if (condition["type"], condition["status"]) == ("QuotaReserved", "False"):
            yield "waiting", condition["message"]
    if admission := status.get("admission"):
        [pods] = admission["podSetAssignments"]
        yield "admitted", f"{pods['resourceUsage']['cpu']} CPUs from the ClusterQueue {admission['clusterQueue']}"
    if ready := job["status"].get("ready"):
        yield "running", f"{ready} of {job['spec']['parallelism']} pods on simulated nodes"
    if "Complete" in true_conditions(job):
        yield "finished", "its quota is free again"


def news(plane, names):
    """Yields each milestone of those Jobs once, as it is reached, and None between looks."""
    told = set()
    while True:
        workloads = plane.request("GET", "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads")["items"]
        by_owner = {owner["uid"]: each for each in workloads for owner in each["metadata"].get("ownerReferences", [])}
        jobs = plane.request("GET", "/apis/batch/v1/namespaces/default/jobs")["items"]
        reached = [
            (job["metadata"]["name"], *milestone)
            for job in jobs
            if job["metadata"]["name"] in names
            for milestone in milestones(job, by_owner.get(job["metadata"]["uid"], {}))
        ]
        # A Job that finishes is the cause of what happens to the others.
        for name, state, detail in sorted(reached, key=lambda each: each[1] != "finished"):
            if (name, state) not in told:
                told.add((name, state))
                yield name, state, detail
        yield None


def queue_jobs(plane):
    print("\nThree Jobs ask for three CPUs each, and their queue has four (examples/queue):\n")
    jobs = EXAMPLES / "queue/jobs.yaml"
    plane.kubectl("delete", "--ignore-not-found", "--cascade=foreground", "--filename", jobs)
    plane.apply(EXAMPLES / "queue/queues.yaml")
    unfinished = {name.partition("/")[2] for name in plane.kubectl("create", "-oname", "--filename", jobs).split()}
    began = time.monotonic()
    for item in news(plane, set(unfinished)):
        elapsed = time.monotonic() - began
        if item:
            name, state, detail = item
            print(f"  {elapsed:4.1f} s  {name:9} {state:9} {detail}", flush=True)
            unfinished -= {name} if state == "finished" else set()
        elif not unfinished:
            return
        elif elapsed > PATIENCE_SECONDS:
            raise UsageError(f"{', '.join(sorted(unfinished))} did not finish; `trimtab status` names the logs")
        else:
            time.sleep(0.1)


def suggest():
    print(f"""
The cluster is still running. Try:

  source {shlex.quote(str(TRIMTAB.with_name("activate")))}
  eval "$(trimtab env)"
  kubectl get clusterqueues,workloads,jobs,pods
  kubectl replace --force -f examples/queue/jobs.yaml && kubectl get workloads --watch
  kubectl get brokers,triggers
  trimtab events send --type shop.order.paid -a total=5000 && trimtab events backlog
  trimtab status
  trimtab down""")


def main():
    if status := subprocess.run([TRIMTAB, "up"]).returncode:
        return status
    try:
        plane = LocalCluster().plane()
        queue_jobs(plane)
        route_event(plane)
    except (KubeError, UsageError) as error:
        return f"error: {error}"
    suggest()
    return 0


if __name__ == "__main__":
    sys.exit(main())
