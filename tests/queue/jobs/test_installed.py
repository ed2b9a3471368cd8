"""Every integration at once, with only the rights that `trimtab manifests queue` gives, and the jobs that are odd."""

import json
import subprocess
import sys

import pytest

from tests.conformance.queue.kinds import stub_crd, url
from tests.queue.jobs.samples import RAY_CLUSTER, pod
from tests.queue.jobs.site import KUEUE, QUEUE, ZONE, Team, install_frameworks, queue_operator, write_config
from trimtab.queue.jobs.frameworks import BUILT_IN
from trimtab.testing import consistently, eventually

JOB = {"template": pod()}
GROUP, SIZE = f"{KUEUE}pod-group-name", f"{KUEUE}pod-group-total-count"
UNMANAGED = "example.com/unmanaged"
FRAMEWORKS = [each.name for each in BUILT_IN]
SELECTOR = {
    "matchExpressions": [
        {"key": UNMANAGED, "operator": "DoesNotExist"},
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "kueue-system"]},
    ]
}


@pytest.fixture(scope="module")
def plane(start_module_plane):
    plane = start_module_plane(apiserver_flags=["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"])
    file = write_config(plane, FRAMEWORKS, managedJobsNamespaceSelector=SELECTOR)
    command = [sys.executable, "-m", "trimtab", "manifests", "queue", f"--config={file}", "--crds=all"]
    plane.apply(subprocess.check_output(command, text=True))
    install_frameworks(plane, ["PipelineRun", "RayCluster"])
    task_runs = json.dumps(stub_crd("PipelineRun")).replace("PipelineRun", "TaskRun")
    plane.apply(task_runs.replace("pipelineruns", "taskruns"))
    return plane


@pytest.fixture(scope="module", autouse=True)
def _operator(plane):
    token = plane.kubectl("create", "token", "trimtab-queue", "-n", "kueue-system").strip()
    env = {"KUBECONFIG": str(plane.write_kubeconfig(plane.directory / "account", {"token": token}))}
    with queue_operator(plane, FRAMEWORKS, env=env, managedJobsNamespaceSelector=SELECTOR) as process:
        yield
    assert "forbidden" not in process.output().lower()


@pytest.fixture
def team(plane, namespace):
    return Team(plane, namespace).set_up()


@pytest.fixture
def outsider(plane):
    """A team whose namespace is not managed."""
    made = plane.request("POST", url("Namespace"), {"metadata": {"generateName": "out-", "labels": {UNMANAGED: "1"}}})
    return Team(plane, made["metadata"]["name"])


def owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]


def ungated(team):
    return [each["metadata"]["name"] for each in team.list("Pod") if "schedulingGates" not in each["spec"]]


async def test_a_job_is_admitted_evicted_and_cleaned_up(team):
    team.submit("Job", "a", JOB)
    await eventually(lambda: team.get("Job", "a")["spec"]["suspend"], equals=False)
    team.report("Job", "a", {"startTime": "2025-01-01T00:00:00Z"})
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: "nodeSelector" not in team.get("Job", "a")["spec"]["template"]["spec"])
    team.stop_queue("None")
    await eventually(lambda: team.get("Job", "a")["spec"]["suspend"], equals=False)
    team.delete("Job", "a")
    await team.workload("Finished")


async def test_a_group_is_admitted_evicted_replaced_and_finished(team):
    for name in "ab":
        team.submit("Pod", name, pod()["spec"], {GROUP: "group"}, annotations={SIZE: "2"})
    await eventually(lambda: ungated(team), equals=["a", "b"])
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: all("deletionTimestamp" in each["metadata"] for each in team.list("Pod")))
    team.stop_queue("None")
    for name in "cd":
        team.submit("Pod", name, pod()["spec"], {GROUP: "group"}, annotations={SIZE: "2"})
    await eventually(lambda: ungated(team), equals=["c", "d"])
    for name in "cd":
        team.report("Pod", name, {"phase": "Succeeded"})
    await team.workload("Finished")


async def test_the_pods_of_a_pipeline_run_are_not_queued_again(plane, team):
    run = team.submit("PipelineRun", "a", {"pipelineRef": {"name": "build"}})
    metadata = {"name": "a", "labels": {QUEUE: "q"}, "ownerReferences": owned_by(run)}
    task = {"apiVersion": "tekton.dev/v1", "kind": "TaskRun", "metadata": metadata}
    task = plane.request("POST", f"/apis/tekton.dev/v1/namespaces/{team.namespace}/taskruns", task)
    assert "schedulingGates" not in team.submit("Pod", "a", pod()["spec"], ownerReferences=owned_by(task))["spec"]


async def test_a_pod_that_joins_a_group_is_queued_once(team):
    team.stop_queue("Hold")
    team.submit("Pod", "a", pod(cpu="100")["spec"])
    await team.workload("Pending")
    team.patch("Pod", "a", metadata={"labels": {GROUP: "group"}, "annotations": {SIZE: "1"}})
    await eventually(lambda: [each["metadata"]["name"] for each in team.list("Workload")], equals=["group"], timeout=30)


async def test_pods_with_our_label_are_left_alone_outside_the_managed_namespaces(outsider, team):
    """The template of a Deployment that was once queued has that label."""
    managed = {f"{KUEUE}managed": "true"}
    outsider.submit("Pod", "alone", pod()["spec"], managed)
    outsider.submit("Pod", "member", pod()["spec"], managed | {GROUP: "group"}, annotations={SIZE: "1"})
    team.submit("Pod", "later", pod()["spec"])
    await team.workload("Admitted")
    await consistently(lambda: ungated(outsider), equals=["alone", "member"], seconds=0.5)


async def test_edits_to_a_waiting_job_survive_an_eviction(team):
    def template():
        return team.get("Job", "a")["spec"]["template"]

    team.patch("ClusterQueue", team.namespace, spec={"namespaceSelector": None})
    await eventually(
        lambda: team.get("ClusterQueue", team.namespace)["status"]["conditions"][0]["observedGeneration"], equals=2
    )
    team.submit("Job", "a", JOB)
    await team.workload("Pending")
    edited = team.patch("Job", "a", spec={"template": {"spec": {"nodeSelector": {"disk": "fast"}}}})["spec"]["template"]
    await eventually(lambda: "UpdatedWorkload" in team.events("a"), timeout=30)
    team.patch("ClusterQueue", team.namespace, spec={"namespaceSelector": {}})
    await eventually(lambda: template()["spec"]["nodeSelector"], equals={"disk": "fast"} | ZONE)
    team.stop_queue("HoldAndDrain")
    await eventually(template, equals=edited)


@pytest.mark.parametrize(
    ("kind", "spec", "labels", "fault"),
    [
        ("Job", JOB, {f"{KUEUE}max-exec-time-seconds": "soon"}, "max-exec-time-seconds"),
        ("RayCluster", RAY_CLUSTER | {"enableInTreeAutoscaling": True}, {}, "enableInTreeAutoscaling"),
    ],
)
async def test_a_faulty_job_that_no_webhook_saw_is_stopped_and_told_why(outsider, kind, spec, labels, fault):
    outsider.set_up().submit(kind, "a", spec, labels)
    outsider.patch("Namespace", outsider.namespace, metadata={"labels": {UNMANAGED: None}})
    await eventually(lambda: outsider.get(kind, "a")["spec"].get("suspend"), timeout=30)
    assert fault in await eventually(lambda: outsider.events("a")["ErrWorkloadCompose"])
    assert outsider.stages() == []


async def test_a_ray_cluster_keeps_its_quota_to_clean_up_redis_but_holds_up_no_deletion(team):
    marks = {"annotations": {"ray.io/ft-enabled": "true"}, "finalizers": ["ray.io/gcs-ft-redis-cleanup-finalizer"]}
    cluster = team.submit("RayCluster", "a", RAY_CLUSTER, **marks)
    workload = await team.workload("Admitted")
    team.delete("RayCluster", "a")
    team.submit("Job", "cleanup", JOB, ownerReferences=owned_by(cluster))
    await consistently(
        lambda: (team.stages(), team.get("Job", "cleanup")["spec"]["suspend"]), equals=(["Admitted"], False), seconds=1
    )
    team.delete("Workload", workload["metadata"]["name"])  # as a deletion in the foreground does
    await eventually(team.stages, equals=[])
