"""Each framework from submission to its end, on stubs or on the published CRDs (see `install_frameworks`)."""

import pytest

from tests.conformance.queue.kinds import KINDS
from tests.queue.jobs.samples import RAY_CLUSTER, SAMPLES, SINCE, TRAINING_RUNTIME, conditions, pod
from tests.queue.jobs.site import KUEUE, SPOT, ZONE, Team, complaints, install_frameworks, queue_operator, stage
from trimtab.kube.errors import KubeError
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.frameworks import BUILT_IN
from trimtab.testing import consistently, eventually

FRAMEWORKS = {framework.view.api.kind: framework for framework in BUILT_IN}
ELASTIC = {f"{KUEUE}elastic-job": "true"}


@pytest.fixture(scope="module")
def plane(start_module_plane):
    plane = start_module_plane()
    install_frameworks(plane)
    with queue_operator(plane, [framework.name for framework in BUILT_IN]) as process:
        yield plane
    assert complaints(process) == []


@pytest.fixture
def team(plane, namespace):
    return Team(plane, namespace)


def found_in(node, field):
    """Every value of that field, at any depth."""
    if isinstance(node, dict):
        yield from [node[field]] if field in node else []
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from found_in(child, field)


def is_suspended(job):
    return FRAMEWORKS[job["kind"]](job, Configuration(), None).suspended


def test_every_framework_is_known_to_these_tests():
    assert FRAMEWORKS.keys() <= KINDS.keys()
    assert FRAMEWORKS.keys() - SAMPLES.keys() == {"PipelineRun", "Pod", "Deployment", "StatefulSet", "LeaderWorkerSet"}


@pytest.mark.parametrize("kind", SAMPLES)
async def test_queue_admit_evict_restore_finish(team, kind):
    sample = SAMPLES[kind]
    team.set_up(stopPolicy="Hold")
    for needed in sample.needs:
        team.create(*needed)
    submitted = team.submit(kind, "a", sample.spec | {"fromTheFuture": {"kept": [1, 2]}})
    assert is_suspended(submitted)
    workload = await team.workload("Pending")
    assert {each["name"]: each["count"] for each in workload["spec"]["podSets"]} == sample.pod_sets

    async def runs():
        team.stop_queue("None")
        await eventually(lambda: not is_suspended(team.get(kind, "a")))
        spec = team.get(kind, "a")["spec"]
        assert list(found_in(spec, "nodeSelector")) == [ZONE] * len(sample.pod_sets)
        assert [SPOT in each for each in found_in(spec, "tolerations")].count(True) == len(sample.pod_sets)

    await runs()
    team.report(kind, "a", sample.busy)
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: is_suspended(team.get(kind, "a")))
    await consistently(lambda: "admission" in team.list("Workload")[0]["status"], seconds=0.2)
    team.report(kind, "a", sample.idle)
    await eventually(lambda: "admission" not in team.list("Workload")[0]["status"])
    assert team.get(kind, "a")["spec"] == submitted["spec"]

    await runs()
    if sample.done:
        team.report(kind, "a", sample.done)
    else:
        team.delete(kind, "a")
    finished = await team.workload("Finished")
    assert finished["metadata"]["uid"] == workload["metadata"]["uid"]
    await eventually(lambda: "finalizers" not in team.list("Workload")[0]["metadata"])


async def test_a_pipeline_run_is_counted_charged_and_stopped(team):
    team.set_up({"tekton.dev/pipelineruns": 1, "cpu": 4}, stopPolicy="Hold")
    asks = {"kueue.konflux-ci.dev/requests-cpu": "1500m"}
    run = team.submit("PipelineRun", "a", {"pipelineRef": {"name": "build"}}, annotations=asks)
    assert run["spec"]["status"] == "PipelineRunPending"
    team.stop_queue("None")
    (given,) = (await team.workload("Admitted"))["status"]["admission"]["podSetAssignments"]
    assert (given["name"], given["resourceUsage"]) == ("pod-set-1", {"tekton.dev/pipelineruns": "1", "cpu": "1500m"})
    await eventually(lambda: team.get("PipelineRun", "a")["spec"], equals={"pipelineRef": {"name": "build"}})

    team.report("PipelineRun", "a", {"startTime": SINCE})
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: team.get("PipelineRun", "a")["spec"]["status"], equals="StoppedRunFinally")
    assert "admission" in team.list("Workload")[0]["status"]
    team.report("PipelineRun", "a", conditions("Succeeded", "False"))
    finished = await team.workload("Finished")
    assert "Failed" in found_in(finished["status"]["conditions"], "reason")


@pytest.mark.parametrize("amount", ["lots", "-1"])
def test_a_pipeline_run_that_asks_for_no_amount_is_refused(team, amount):
    with pytest.raises(KubeError, match="requests-cpu"):
        team.submit("PipelineRun", "a", {}, annotations={"kueue.konflux-ci.dev/requests-cpu": amount})


async def test_a_train_job_waits_for_its_runtime_and_can_be_evicted_without_it(team):
    team.set_up().submit("TrainJob", "a", SAMPLES["TrainJob"].spec)
    assert "torch" in await eventually(lambda: team.events("a")["RuntimeNotFound"])
    team.create("TrainingRuntime", "torch", TRAINING_RUNTIME)
    await eventually(lambda: not is_suspended(team.get("TrainJob", "a")))
    team.delete("TrainingRuntime", "torch")
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: "admission" not in team.list("Workload")[0]["status"])
    assert is_suspended(team.get("TrainJob", "a"))


async def test_a_child_is_suspended_when_its_parent_loses_its_quota(team):
    parent = team.set_up().submit("JobSet", "a", SAMPLES["JobSet"].spec)
    await team.workload("Admitted")
    owner = {"apiVersion": parent["apiVersion"], "kind": "JobSet", "name": "a", "uid": parent["metadata"]["uid"]}
    team.create("Job", "child", {"template": pod()}, ownerReferences=[owner | {"controller": True}])
    await consistently(lambda: team.get("Job", "child")["spec"]["suspend"], equals=False, seconds=0.3)
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: team.get("Job", "child")["spec"]["suspend"])


async def test_an_autoscaled_ray_job_follows_its_cluster(team):
    cluster = RAY_CLUSTER | {"enableInTreeAutoscaling": True}
    spec = {"shutdownAfterJobFinishes": True, "submissionMode": "HTTPMode", "rayClusterSpec": cluster}
    job = team.set_up().submit("RayJob", "a", spec, annotations=ELASTIC)
    await team.workload("Admitted")
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"name": "a", "uid": job["metadata"]["uid"]}
    grown = cluster | {"workerGroupSpecs": [cluster["workerGroupSpecs"][0] | {"replicas": 5}]}
    child = team.submit("RayCluster", "a-1", grown, annotations=ELASTIC, ownerReferences=[owner | {"controller": True}])
    assert list(found_in(child["spec"], "schedulingGates")) == [[{"name": f"{KUEUE}elastic-job"}]] * 2
    team.report("RayJob", "a", {"rayClusterName": "a-1"})
    await eventually(team.stages, equals=["Admitted", "Finished"])
    (current,) = (each for each in team.list("Workload") if stage(each) == "Admitted")
    assert [each["count"] for each in current["spec"]["podSets"]] == [1, 5]
    assert not is_suspended(team.get("RayCluster", "a-1"))


async def test_the_pods_of_an_elastic_job_are_let_go_as_far_as_it_has_quota(team):
    team.set_up({"cpu": 3}).submit("Job", "a", {"parallelism": 2, "template": pod()}, annotations=ELASTIC)
    await eventually(lambda: not is_suspended(team.get("Job", "a")))
    job = team.patch("Job", "a", spec={"parallelism": 4})
    template = job["spec"]["template"]
    for index in range(4):
        team.create("Pod", f"a-{index}", template["spec"], **template["metadata"])

    def gated():
        return sum("schedulingGates" in each["spec"] for each in team.list("Pod"))

    await eventually(team.stages, equals=["Admitted", "Pending"])
    await eventually(gated, equals=2)
    await consistently(gated, equals=2, seconds=0.3)
    team.patch("Job", "a", spec={"parallelism": 3})
    await eventually(gated, equals=1)
    await eventually(team.stages, equals=["Admitted", "Finished"])


async def test_a_job_that_its_user_unsuspends_is_stopped_again(team):
    team.set_up(stopPolicy="Hold").submit("Job", "a", {"template": pod()})
    await team.workload("Pending")
    team.patch("Job", "a", spec={"suspend": False})
    await eventually(lambda: "Stopped" in team.events("a"))
    assert is_suspended(team.get("Job", "a"))


async def test_a_job_that_has_run_before_can_be_queued(team):
    team.set_up().create("Job", "a", {"template": pod()})
    team.report("Job", "a", {"startTime": SINCE})
    team.patch("Job", "a", spec={"suspend": True}, metadata={"labels": {f"{KUEUE}queue-name": "q"}})
    await eventually(lambda: team.get("Job", "a")["spec"]["template"]["spec"]["nodeSelector"], equals=ZONE)


async def test_a_running_elastic_job_cannot_drop_its_gate(team):
    team.set_up().submit("RayCluster", "a", RAY_CLUSTER, annotations=ELASTIC)
    await eventually(lambda: not is_suspended(team.get("RayCluster", "a")))
    with pytest.raises(KubeError, match="needs the scheduling gate"):
        team.patch("RayCluster", "a", spec={"workerGroupSpecs": RAY_CLUSTER["workerGroupSpecs"]})


async def test_a_waiting_job_that_leaves_the_queue_takes_its_workload_along(team):
    team.set_up(stopPolicy="Hold").submit("Job", "a", {"template": pod()})
    await team.workload("Pending")
    team.patch("Job", "a", metadata={"labels": {f"{KUEUE}queue-name": None}})
    await eventually(team.stages, equals=[])


async def test_a_successor_with_the_same_name_does_not_inherit_the_admission(team):
    team.set_up().submit("Job", "a", {"template": pod()})
    await team.workload("Admitted")
    team.delete("Job", "a")
    team.submit("Job", "a", {"template": pod(cpu="9")})
    await eventually(team.stages, equals=["Finished", "Pending"])
    assert is_suspended(team.get("Job", "a"))


async def test_a_bare_fraction_is_quoted_before_a_schema_can_refuse_it(team):
    replicas = {"Worker": {"template": pod("pytorch", cpu=0.5)}}
    submitted = team.set_up().submit("PyTorchJob", "a", {"pytorchReplicaSpecs": replicas})
    assert list(found_in(submitted["spec"], "cpu")) == ["500m"]
    await team.workload("Admitted")


async def test_a_template_that_a_workload_could_not_hold_is_made_to_fit(team):
    template = pod()
    template["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]
    team.set_up().submit("Job", "a", {"template": template})
    workload = await team.workload("Admitted")
    assert list(found_in(workload["spec"], "env")) == [[{"name": "A", "value": "2"}]]
