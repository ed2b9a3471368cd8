"""Hands running and waiting jobs from another program to trimtab, and back.

By default the other program is trimtab itself. For Kueue, set TAKEOVER_COMMAND to its launcher, in which {config}
stands for the Configuration file, TAKEOVER_CRDS to its CRDs, and TAKEOVER_JOBS to a number such as 200.
"""

import asyncio
import json
import os
import shlex
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from trimtab import ApiError, Client, holds, load_credentials
from trimtab.kube.model import convert
from trimtab.local.process import Process
from trimtab.queue.api import Workload
from trimtab.queue.config.settings import FIELD_MANAGER
from trimtab.queue.handback import hand_back
from trimtab.runtime.crd import crd_for
from trimtab.testing import consistently, eventually
from trimtab.testing.driver import Driver

TRIMTAB = f"{shlex.quote(sys.executable)} -m trimtab run queue --config {{config}}"
OTHER = os.environ.get("TAKEOVER_COMMAND", TRIMTAB)
COUNT = int(os.environ.get("TAKEOVER_JOBS", 20))

KUEUE = "kueue.x-k8s.io/v1beta2"
JOBS, PODS = "/apis/batch/v1/namespaces/default/jobs", "/api/v1/namespaces/default/pods"
WORKLOADS = f"/apis/{KUEUE}/namespaces/default/workloads"
QUEUED = {"kueue.x-k8s.io/queue-name": "q"}
CONFIG = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "integrations": {"frameworks": ["batch/job", "pod"]},
}


@pytest.fixture
def plane(start_plane):
    plane = start_plane()
    if crds := os.environ.get("TAKEOVER_CRDS"):
        plane.apply(Path(crds))
    return plane


def pod_spec(cpu, **more):
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}
    return {"restartPolicy": "Never", "containers": [container], **more}


def submissions(name, number):
    """One job of two CPUs: a pod group of two shapes, a lone pod or a Job."""
    if number % 5 == 0:
        labels = QUEUED | {"kueue.x-k8s.io/pod-group-name": name}
        metadata = {"labels": labels, "annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"}}
        tolerant = pod_spec("1", tolerations=[{"key": "example.com/spot", "operator": "Exists"}])
        for member, spec in enumerate([tolerant, pod_spec("500m"), pod_spec("500m")]):
            yield PODS, {"metadata": metadata | {"name": f"{name}-{member}"}, "spec": spec}
    elif number % 5 == 1:
        yield PODS, {"metadata": {"name": name, "labels": QUEUED}, "spec": pod_spec("2")}
    else:
        spec = {"parallelism": 2, "completions": 2, "template": {"spec": pod_spec("1")}}
        yield JOBS, {"metadata": {"name": name, "labels": QUEUED}, "spec": spec}


class Scene:
    def __init__(self, plane, driver):
        self.plane, self.driver = plane, driver
        self.objects = {path: {} for path in (JOBS, PODS, WORKLOADS)}
        self.history = []
        for path in self.objects:
            driver.follow(path, dict, lambda obj, gone, path=path: self._observe(path, obj, gone))

    def _observe(self, path, obj, gone):
        """Notes every change that would disturb a job. A message, a counter or a field manager is none."""
        known, name = self.objects[path], obj["metadata"]["name"]
        before, after = essence(known.get(name)), None if gone else essence(obj)
        known[name] = obj
        if before != after:
            self.history.append((name, before, after))

    def workloads(self, admitted):
        all_of_them = (convert(obj, Workload) for obj in self.objects[WORKLOADS].values())
        return [each for each in all_of_them if holds(each.status.conditions, "Admitted") == admitted]

    def tally(self):
        """The admitted Workloads, the waiting ones, and the pods that may run."""
        pods = sum(not pod["spec"].get("schedulingGates") for pod in self.objects[PODS].values())
        pods += sum(not job["spec"].get("suspend") for job in self.objects[JOBS].values())
        return len(self.workloads(True)), len(self.workloads(False)), pods

    async def settled(self, admitted, waiting):
        def expected():
            running = self.workloads(True)
            pods = sum(3 if len(each.spec.pod_sets) > 1 else 1 for each in running)
            return self.tally() == (admitted, waiting, pods)

        await eventually(expected, timeout=120)
        await consistently(expected, seconds=1.5)

    async def set_quota(self, jobs):
        flavors = [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": 2 * jobs}]}]
        spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}
        await asyncio.to_thread(self.plane.apply, kueue("ClusterQueue", "q", spec))

    async def submit(self, prefix, count):
        for number in range(count):
            for path, body in submissions(f"{prefix}-{number}", number):
                await self.driver.call("POST", path, body)

    async def take_back_quota(self, workloads):
        for workload in workloads:
            await self.driver.call("PATCH", f"{WORKLOADS}/{workload.name}", {"spec": {"active": False}})
        await eventually(lambda: not any("admission" in self.objects[WORKLOADS][w.name]["status"] for w in workloads))

    @asynccontextmanager
    async def led_by(self, command):
        config = self.plane.directory / "config.yaml"
        config.write_text(json.dumps(CONFIG))
        process = Process(f"leader-{len(self.history)}", self.plane.directory)
        words = [word.replace("{config}", str(config)) for word in shlex.split(command)]
        process.start(words, env={"KUBECONFIG": str(self.plane.subject_kubeconfig)}, cwd=Path.cwd())
        try:
            await eventually(self._webhooks_answer)
            yield
        finally:
            await asyncio.to_thread(process.stop)
            for kind in ("mutating", "validating"):
                await self.driver.call("DELETE", f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")

    async def _webhooks_answer(self):
        path, job = next(submissions("probe", 2))
        with suppress(ApiError):
            return (await self.driver.call("POST", f"{path}?dryRun=All", job))["spec"]["suspend"]


def essence(obj):
    if obj is None:
        return None
    status, metadata = obj.get("status", {}), obj["metadata"]
    decisive = ("QuotaReserved", "Admitted", "Evicted", "Finished")
    holding = [c for c in status.get("conditions", ()) if c["type"] in decisive and c["status"] == "True"]
    since = sorted((c["type"], c["lastTransitionTime"]) for c in holding)
    return metadata["uid"], metadata.get("deletionTimestamp"), obj["spec"], status.get("admission"), since


def kueue(kind, name, spec):
    return {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec}


def of_jobs(workloads):
    return [each for each in workloads if each.name.startswith("job-")]


async def test_no_job_is_disturbed_in_either_direction(plane):
    half, quarter = COUNT // 2, COUNT // 4
    async with Driver(plane) as driver:
        scene = Scene(plane, driver)
        async with scene.led_by(OTHER):
            flavor = kueue("ResourceFlavor", "f", {"nodeLabels": {"example.com/zone": "east"}})
            plane.apply(flavor, kueue("LocalQueue", "q", {"clusterQueue": "q"}))
            await scene.set_quota(half)
            await scene.submit("theirs", COUNT)
            await scene.settled(half, half)
        theirs, seen = scene.workloads(True), len(scene.history)

        async with scene.led_by(TRIMTAB):
            await consistently(lambda: scene.history[seen:], equals=[], seconds=3)
            await scene.set_quota(COUNT + quarter)
            await scene.submit("ours", half)
            await scene.take_back_quota(of_jobs(theirs)[:1])
            await scene.settled(COUNT + quarter, half - quarter)
        ours = [each for each in scene.workloads(True) if each.uid not in {known.uid for known in theirs}]
        seen = len(scene.history)

        async with Client(load_credentials(plane.kubeconfig)) as client:
            assert await hand_back(client) >= len(ours)
            assert await hand_back(client) == 0
        for workload in ours:
            entries = (await driver.call("GET", f"{WORKLOADS}/{workload.name}"))["metadata"]["managedFields"]
            owners = [entry["manager"] for entry in entries if "f:admission" in entry["fieldsV1"].get("f:status", {})]
            assert owners == ["kueue-admission"]

        async with scene.led_by(OTHER):
            await consistently(lambda: scene.history[seen:], equals=[], seconds=3)
            await scene.take_back_quota(of_jobs(ours)[:2])
            await scene.settled(COUNT + quarter, half - quarter)


async def test_a_workload_that_cannot_be_decoded_is_handed_back_too(plane):
    plane.apply(crd_for(Workload))
    pods = {"name": "main", "count": 1, "template": {"spec": pod_spec("1")}}
    plane.request("POST", WORKLOADS, kueue("Workload", "odd", {"podSets": [pods]}))
    unreadable = {"status": {"resourceRequests": [{"name": "main", "resources": {"cpu": "1e5000"}}]}}
    plane.request("PATCH", f"{WORKLOADS}/odd/status?fieldManager={FIELD_MANAGER}", unreadable)
    async with Client(load_credentials(plane.kubeconfig)) as client:
        assert [await hand_back(client), await hand_back(client)] == [1, 0]
