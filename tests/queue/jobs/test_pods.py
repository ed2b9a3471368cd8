"""Pods, groups and the kinds that keep pods running, with Kubernetes' own controllers at work."""

import pytest

from tests.queue.jobs.samples import pod
from tests.queue.jobs.site import KUEUE, ZONE, Team, complaints, install_frameworks, queue_operator
from trimtab.kube.errors import KubeError
from trimtab.queue.jobs.pods.group import MOST_OWNERS
from trimtab.testing import consistently, eventually

LWS = "leaderworkerset.sigs.k8s.io/"
SERVED = {"selector": {"matchLabels": {"app": "mine"}}, "template": pod(restartPolicy="Always")}


@pytest.fixture(scope="module")
def plane(start_module_plane):
    plane = start_module_plane(controllers=["job", "deployment", "replicaset", "statefulset", "garbagecollector"])
    install_frameworks(plane, ["LeaderWorkerSet"])
    frameworks = ["batch/job", "pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"]
    with queue_operator(plane, frameworks) as process:
        yield plane
    assert complaints(process) == []


@pytest.fixture
def team(plane, namespace):
    return Team(plane, namespace)


def started(team):
    """The names of the pods that may be scheduled."""
    pods = [each for each in team.list("Pod") if "deletionTimestamp" not in each["metadata"]]
    return [each["metadata"]["name"] for each in pods if "schedulingGates" not in each["spec"]]


def join(team, name, size=2, marks=None):
    labels, annotations = {f"{KUEUE}pod-group-name": "group"}, {f"{KUEUE}pod-group-total-count": str(size)}
    return team.submit("Pod", name, pod()["spec"], labels, annotations=annotations | (marks or {}))


def run_on_a_node(team, name):
    binding = {"metadata": {"name": name}, "target": {"name": "node"}}
    team.plane.request("POST", f"/api/v1/namespaces/{team.namespace}/pods/{name}/binding", binding)
    team.report("Pod", name, {"phase": "Running"})


async def test_an_evicted_pod_is_told_why_and_deleted(team):
    team.set_up().submit("Pod", "a", pod()["spec"])
    await eventually(lambda: started(team), equals=["a"])
    run_on_a_node(team, "a")
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: "finalizers" not in team.get("Pod", "a")["metadata"])
    evicted = team.get("Pod", "a")
    assert "deletionTimestamp" in evicted["metadata"]
    reasons = {each["type"]: each.get("reason") for each in evicted["status"]["conditions"]}
    assert reasons["TerminationTarget"] == "WorkloadEvictedDueToClusterQueueStopped"


async def test_a_group_keeps_its_quota_until_its_pods_have_stopped_and_replacements_wait(team):
    team.set_up()
    for name in "ab":
        join(team, name)
    await eventually(lambda: started(team), equals=["a", "b"])
    run_on_a_node(team, "a")
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: started(team), equals=[])
    for name in "cd":
        join(team, name)
    team.stop_queue("None")
    await consistently(lambda: (team.stages(), started(team)), equals=(["Evicted"], []), seconds=0.5)
    team.report("Pod", "a", {"phase": "Failed"})
    await eventually(lambda: started(team), equals=["c", "d"])


async def start_group(team, names):
    team.set_up()
    for name in names:
        join(team, name, len(names))
    await eventually(lambda: started(team), equals=list(names))


async def test_evicted_members_that_nobody_replaces_do_not_stay_terminating(team):
    await start_group(team, "ab")
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: team.list("Pod") + team.list("Workload"), equals=[], timeout=90)


async def test_a_preempted_group_gets_no_quota_before_its_replacements_even_if_there_is_room(team):
    await start_group(team, "ab")
    present = team.get("Workload", "group")["status"]["conditions"]
    team.report(
        "Workload", "group", {"conditions": [*present, present[0] | {"type": "Evicted", "reason": "Preempted"}]}
    )
    await eventually(lambda: "admission" not in team.get("Workload", "group")["status"])
    await consistently(team.stages, equals=["Evicted"], seconds=0.5)
    for name in "cd":
        join(team, name)
    await eventually(lambda: started(team), equals=["c", "d"])


async def test_a_group_that_is_reactivated_is_pending_only_once_it_has_its_pods(team):
    def pending():
        return team.get("ClusterQueue", team.namespace)["status"].get("pendingWorkloads", 0)

    await start_group(team, "ab")
    team.patch("Workload", "group", spec={"active": False})
    await eventually(lambda: "admission" not in team.get("Workload", "group")["status"])
    team.submit("Pod", "fills-the-queue", pod(cpu="8")["spec"])
    await eventually(lambda: started(team), equals=["fills-the-queue"])
    team.patch("Workload", "group", spec={"active": True})
    await consistently(pending, equals=0, seconds=1)
    for name in "cd":
        join(team, name)
    await eventually(pending, equals=1)


async def test_a_group_that_is_deleted_whole_takes_its_workload_along_and_can_be_submitted_again(team):
    await start_group(team, "ab")
    for name in "ab":
        team.delete("Pod", name)
    await eventually(lambda: team.list("Pod"), equals=[])
    assert team.list("Workload") == []
    for name in "ab":
        join(team, name)
    await eventually(lambda: started(team), equals=["a", "b"])


async def test_a_member_that_has_succeeded_goes_when_deleted_and_still_counts(team):
    await start_group(team, "abc")
    for name in "ab":
        team.report("Pod", name, {"phase": "Succeeded"})
        team.delete("Pod", name)
        await eventually(lambda name=name: not team.exists("Pod", name))
    join(team, "surplus", 3)
    await eventually(lambda: not team.exists("Pod", "surplus"))
    status = (await team.workload("Admitted"))["status"]
    assert [each["count"] for each in status["reclaimablePods"]] == [2]
    assert "WaitingForReplacementPods" not in [each["type"] for each in status["conditions"]]
    team.report("Pod", "c", {"phase": "Succeeded"})
    finished = (await team.workload("Finished"))["status"]["conditions"]
    assert "3 of its 3 pods succeeded" in [each["message"] for each in finished]


async def test_an_evicted_member_that_exits_cleanly_is_kept_like_the_others(team):
    await start_group(team, "abc")
    run_on_a_node(team, "a")
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: started(team), equals=[])
    for name in "ab":
        team.report("Pod", name, {"phase": "Succeeded"})
    await eventually(lambda: team.get("Workload", "group")["status"]["reclaimablePods"][0]["count"], equals=2)
    assert [each["metadata"].get("finalizers") for each in team.list("Pod")] == [[f"{KUEUE}managed"]] * 3
    for name in "de":  # only the one that had a node can have done its work
        join(team, name, 3)
    team.stop_queue("None")
    await eventually(lambda: started(team), equals=["d", "e"])
    await eventually(lambda: team.events("group")["OwnerReferencesAdded"])


async def test_a_large_group_keeps_its_workload_when_the_pods_that_own_it_go(team):
    names = [f"p{number:03}" for number in range(MOST_OWNERS + 2)]
    team.set_up({"cpu": len(names)})
    for name in names:
        join(team, name, len(names))
    await eventually(lambda: started(team), equals=names, timeout=120)
    owners = [each["name"] for each in (await team.workload("Admitted"))["metadata"]["ownerReferences"]]
    assert len(owners) == MOST_OWNERS
    for name in owners:
        team.report("Pod", name, {"phase": "Succeeded"})
        team.delete("Pod", name)
    await eventually(lambda: len(team.list("Pod")), equals=2, timeout=120)
    for name in started(team):
        team.report("Pod", name, {"phase": "Succeeded"})
    await team.workload("Finished")


async def test_a_deleted_server_that_exits_cleanly_is_replaced(team):
    serving = {f"{KUEUE}pod-group-serving": "true"}
    team.set_up()
    for name in "ab":
        join(team, name, marks=serving)
    await eventually(lambda: started(team), equals=["a", "b"])
    run_on_a_node(team, "a")
    team.delete("Pod", "a")
    team.report("Pod", "a", {"phase": "Succeeded"})
    join(team, "c", marks=serving)
    await eventually(lambda: started(team), equals=["b", "c"])
    await eventually(lambda: "finalizers" not in team.get("Pod", "a")["metadata"])


async def test_a_member_of_an_incomplete_group_goes_at_once(team):
    join(team.set_up(), "a")
    assert "2 pods" in await eventually(lambda: team.events("a")["ErrWorkloadCompose"])
    team.delete("Pod", "a")
    await eventually(lambda: team.list("Pod"), equals=[])


async def test_a_group_does_not_take_over_a_workload_that_has_its_name(team):
    team.set_up().create("Workload", "group", {"queueName": "q", "podSets": [{"name": "main", "template": pod()}]})
    await team.workload("Admitted")
    join(team, "a", size=1)
    await eventually(lambda: "WorkloadNameConflict" in team.events("a"))
    assert started(team) == []
    team.delete("Workload", "group")
    await eventually(lambda: started(team), equals=["a"])


async def test_a_second_workload_for_one_job_is_deleted_with_an_event(team):
    team.set_up().submit("Job", "a", {"template": pod()})
    first = await team.workload("Admitted")
    first["spec"]["podSets"][0]["count"] = 9
    team.create("Workload", "second", first["spec"], ownerReferences=first["metadata"]["ownerReferences"])
    assert "second" in await eventually(lambda: team.events("a")["DeletedWorkload"])
    assert team.stages() == ["Admitted"]


def test_a_pod_cannot_leave_our_sight_with_our_finalizer(team):
    team.submit("Pod", "a", pod()["spec"])
    with pytest.raises(KubeError, match="finalizer"):
        team.patch("Pod", "a", metadata={"labels": {f"{KUEUE}managed": None}})


async def test_the_pods_of_a_queued_job_are_not_queued_again(team):
    team.set_up(local_queue="default")
    team.create("Job", "a", {"parallelism": 2, "template": pod()})
    await eventually(lambda: len(started(team)), equals=2)
    assert team.stages() == ["Admitted"]
    assert [each["spec"]["nodeSelector"] for each in team.list("Pod")] == [ZONE] * 2


async def test_each_pod_of_a_deployment_is_queued_by_itself(team):
    team.set_up({"cpu": 2}).submit("Deployment", "web", SERVED | {"replicas": 3})
    await eventually(team.stages, equals=["Admitted", "Admitted", "Pending"])
    before = await eventually(lambda: len(started(team)) == 2 and started(team))
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: not set(before) & {each["metadata"]["name"] for each in team.list("Pod")})
    team.stop_queue("None")
    await eventually(lambda: len(started(team)), equals=2)
    team.delete("Deployment", "web")
    await eventually(lambda: team.list("Pod") + team.list("Workload"), equals=[])


async def test_a_stateful_set_is_admitted_evicted_resized_and_cleaned_up(team):
    team.set_up().submit("StatefulSet", "db", SERVED | {"replicas": 2, "podManagementPolicy": "Parallel"})
    await eventually(lambda: started(team), equals=["db-0", "db-1"])
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: (started(team), len(team.list("Pod"))), equals=([], 2))
    team.stop_queue("None")
    await eventually(lambda: started(team), equals=["db-0", "db-1"])

    team.patch("StatefulSet", "db", spec={"replicas": 0})
    await team.workload("Pending")
    await eventually(lambda: team.get("StatefulSet", "db")["status"]["replicas"], equals=0)
    team.patch("StatefulSet", "db", spec={"replicas": 3})
    await eventually(lambda: started(team), equals=["db-0", "db-1", "db-2"])

    # The scale subresource is not seen by webhooks.
    team.plane.kubectl("scale", "-n", team.namespace, "statefulset/db", "--replicas=4")
    await eventually(lambda: f"{KUEUE}pod-group-name" in team.get("Pod", "db-3")["metadata"]["annotations"])
    await consistently(lambda: started(team), equals=["db-0", "db-1", "db-2"], seconds=0.3)
    team.delete("StatefulSet", "db")
    await eventually(lambda: team.list("Pod") + team.list("Workload"), equals=[])


async def test_the_groups_of_a_leader_worker_set_are_admitted_and_evicted_apart(team):
    served = pod(restartPolicy="Always")
    spec = {"replicas": 2, "leaderWorkerTemplate": {"size": 2, "leaderTemplate": served, "workerTemplate": served}}
    templates = team.set_up({"cpu": 3}).submit("LeaderWorkerSet", "llm", spec)["spec"]["leaderWorkerTemplate"]

    def create_pods(group):
        """As its controller would."""
        for role, marks in (("leader", {}), ("worker", {f"{LWS}leader-name": "leader"})):
            template = templates[f"{role}Template"]
            labels = template["metadata"]["labels"] | {f"{LWS}name": "llm", f"{LWS}group-index": group}
            annotations = template["metadata"]["annotations"] | marks
            team.create("Pod", f"{role}-{group}", template["spec"], labels=labels, annotations=annotations)

    await eventually(team.stages, equals=["Admitted", "Pending"])
    for group in "01":
        create_pods(group)
    leader, worker = await eventually(lambda: len(started(team)) == 2 and started(team))
    assert (leader, worker) == (f"leader-{leader[-1]}", f"worker-{leader[-1]}")
    team.stop_queue("HoldAndDrain")
    await eventually(lambda: len(team.list("Pod")), equals=2)
    create_pods(leader[-1])
    team.stop_queue("None")
    await eventually(lambda: len(started(team)), equals=2)
    team.patch("LeaderWorkerSet", "llm", spec={"replicas": 0})
    await eventually(lambda: (team.stages(), started(team)), equals=([], []))
