"""The commands, against a real API server and the queue operator."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conformance.queue.kinds import KUEUE, manifest, url
from tests.conformance.queue.scenario import expand
from tests.queue.scheduler.world import groups, pod_set
from trimtab import ObjectMeta
from trimtab.kube.builtin.core import ConfigMap
from trimtab.local.operators import is_working
from trimtab.local.ports import free_port
from trimtab.queue.api import KINDS, keys
from trimtab.queue.why.jobs import why_queued
from trimtab.queue.why.snapshot import Snapshot
from trimtab.runtime.crd import crd_for
from trimtab.testing import eventually

SCRIPTS = Path(sys.executable).parent
CONFIG = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "integrations": {"frameworks": ["batch/job"]},
    "leaderElection": {"leaderElect": False},
}


def named(kind, name, namespace="default", metadata=None, **fields):
    return manifest(kind, expand({"metadata": {"name": name, "namespace": namespace, **(metadata or {})}, **fields}))


def job(name, cpus, labels):
    return named("Job", name, metadata={"labels": labels}, spec={"template": {"spec": {"requests": {"cpu": cpus}}}})


@pytest.fixture(scope="module")
def plane(start_module_plane):
    return start_module_plane()


@pytest.fixture
def trimtab(plane):
    def run(*words, kubeconfig=None, program=("trimtab",), fails=False):
        path = os.pathsep.join([str(SCRIPTS), str(plane.binaries["kubectl"].parent), os.defpath])
        env = os.environ | {"KUBECONFIG": str(kubeconfig or plane.kubeconfig), "PATH": path}
        done = subprocess.run([*program, *words], env=env, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (int(fails), False), done.stderr
        return done.stderr if fails else done.stdout

    return run


async def test_a_day_with_a_queue(plane, trimtab, trimtab_run, tmp_path):
    def workloads():
        return plane.request("GET", f"/apis/{KUEUE}/workloads")["items"]

    def reservations():
        conditions = (each for workload in workloads() for each in workload["status"]["conditions"])
        return sorted(each["status"] for each in conditions if each["type"] == "QuotaReserved")

    (config := tmp_path / "config.yaml").write_text(json.dumps(CONFIG))
    port = free_port()
    trimtab_run("queue", "--config", config, f"--probe-address=127.0.0.1:{port}")
    queue = named("ClusterQueue", "main", spec={"namespaceSelector": {}, "resourceGroups": groups(4)})
    await eventually(lambda: is_working(port))
    plane.apply(queue, named("ResourceFlavor", "default"), named("LocalQueue", "q", spec={"clusterQueue": "main"}))
    plane.apply(job("first", 3, {keys.QUEUE_NAME: "q"}), job("plain", 1, {}))
    await eventually(reservations, equals=["True"])
    plane.apply(job("second", 3, {keys.QUEUE_NAME: "q"}))
    await eventually(reservations, equals=["False", "True"])

    answer = trimtab("why", "job/second")
    assert answer.startswith("Job default/second (Workload job-second-")
    assert "raise the nominalQuota for cpu in flavor default of ClusterQueue main from 4 to 6" in answer
    assert "Not seen" not in answer
    assert json.loads(trimtab("why", "jobs.batch", "plain", "-ojson"))["state"] == "NotQueued"
    assert "not found" in trimtab("why", "job/third", fails=True)
    header, first, second = (line.split()[:7] for line in trimtab("queue", "list").splitlines())
    assert header == ["NAME", "JOB", "LOCALQUEUE", "CLUSTERQUEUE", "STATE", "POSITION", "PRIORITY"]
    assert first[1:] == ["job/first", "q", "main", "Admitted", "-", "0"]
    assert second[1:] == ["job/second", "q", "main", "Pending", "1", "0"]

    plane.kubectl("create", "role", "reader", "--verb=get,list", "--resource=workloads")
    plane.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader")
    reader = plane.write_kubeconfig(tmp_path / "reader", {"token": plane.token(), "as": "reader"})
    narrow = trimtab("why", "job/second", kubeconfig=reader)
    assert narrow.splitlines()[:2] == answer.splitlines()[:2]
    assert "Your rights are too narrow" in narrow
    assert "cannot list" in trimtab("queue", "list", "-A", kubeconfig=reader, fails=True)

    assert trimtab("queue", "stop", "cq/main") == "ClusterQueue main stopped; what runs in it goes on\n"
    assert trimtab("queue", "list", "cq").split()[-6:] == ["main", "-", "Hold", "1", "1", "default/cpu=3/4"]
    trimtab("queue", "stop", "localqueue", "q", "--drain")
    await eventually(reservations, equals=["False", "False"])
    trimtab("queue", "stop", f"workload/{first[0]}")
    trimtab("queue", "resume", "lq/q")
    trimtab("trimtab", "queue", "resume", "cq/main", program=["kubectl"])
    await eventually(reservations, equals=["False", "True"])
    assert "LocalQueueStopped" in trimtab("why", "job/first")
    assert trimtab("__complete", "trimtab", "why", "job/s", program=["kubectl"]).split()[0] == "job/second"


async def test_a_job_is_traced_to_its_workload(plane, client, namespace):
    def owned_by(owner):
        reference = {name: owner.get(name) or owner["metadata"][name] for name in ("apiVersion", "kind", "name", "uid")}
        return {"ownerReferences": [reference | {"controller": True}]}

    def create(kind, name, metadata=None, **fields):
        return plane.request("POST", url(kind, namespace), named(kind, name, namespace, metadata, **fields))

    def workload(name, metadata=None):
        create("Workload", name, metadata, spec={"queueName": "q", "podSets": [pod_set(1)]})

    plane.apply(*map(crd_for, KINDS))
    labels, pod = {"app": "web", keys.MANAGED: "true"}, {"spec": {"requests": {}, "restartPolicy": "Always"}}
    template = {"metadata": {"labels": labels}, **pod}
    create("Deployment", "web", spec={"selector": {"matchLabels": labels}, "template": template})
    workload("of-replica", owned_by(create("Pod", "replica", {"labels": labels}, **pod)))
    render = {"apiVersion": "studio.example/v1", "kind": "Render", "name": "film", "uid": "1"}
    workload("of-render", owned_by(render))
    create("Pod", "frame", owned_by(render), **pod)
    create("Pod", "member", {"labels": {keys.POD_GROUP: "group"}}, **pod)
    workload("group")
    for kind, name, found in [
        ("deploy", "web", "of-replica"),
        ("render", "film", "of-render"),
        ("pod", "frame", "of-render"),
        ("po", "member", "group"),
    ]:
        explanation = await why_queued(client, kind, name, namespace)
        assert explanation.subject.endswith(f"{namespace}/{name} (Workload {found})")
        assert explanation.summary == "LocalQueue q does not exist"


async def test_the_configuration_comes_from_kueues_config_map(plane, client):
    def store(settings):
        data = {"controller_manager_config.yaml": json.dumps(CONFIG | settings)}
        plane.apply(ConfigMap(metadata=ObjectMeta(name="kueue-manager-config", namespace="kueue-system"), data=data))

    plane.apply(named("Namespace", "kueue-system"))
    store({"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}})
    assert (await Snapshot.take(client)).config.fair_sharing
    store({"misspelt": 1})
    assert "misspelt" in (await Snapshot.take(client)).caveats[0]
