import json
from datetime import datetime

import pytest

from tests.queue.jobs.samples import RAY_CLUSTER, SAMPLES, SINCE, conditions
from tests.queue.multikueue.fleet import CONFIGURATION, LOST_SECONDS, POD, condition, flattened
from trimtab import now
from trimtab.queue.jobs import Document
from trimtab.queue.jobs.frameworks import BUILT_IN
from trimtab.testing import consistently, eventually

MULTIKUEUE = "kueue.x-k8s.io/multikueue"
TEMPLATE = {"metadata": {"labels": {"app": "any"}}, "spec": POD}

FRAMEWORKS = {each.view.api.kind: each for each in BUILT_IN}
DISPATCHED = [kind for kind in SAMPLES if kind != "Job" and FRAMEWORKS[kind].managed_by_field]


async def runs_on(manager, worker):
    def where():
        workload = manager.workload()
        return workload["status"]["clusterName"], condition(workload, "Admitted")

    await eventually(where, equals=(worker, ("True", "Admitted")))


async def is_empty(*workers, kind="jobs"):
    await eventually(
        lambda: [each.names(plural) for each in workers for plural in (kind, "workloads")] == [[], []] * len(workers)
    )


async def running_east_with_room_west(tenants):
    manager, east, west = tenants(east=1, west=0)
    manager.submit_job("train")
    await eventually(lambda: manager.get("jobs", "train")["status"]["active"], equals=1)
    west.set_quota(1)
    east.set_quota(0)
    return manager, east, west


async def test_a_job_runs_where_there_is_room_and_its_end_comes_back(fleet, tenants):
    manager, east, west = tenants(east=0, west=1)
    assert manager.submit_job("train", ttlSecondsAfterFinished=0)["spec"]["managedBy"] == MULTIKUEUE
    await runs_on(manager, "west")
    await eventually(lambda: manager.get("jobs", "train")["status"]["active"], equals=1)
    assert [pod["spec"]["nodeSelector"] for pod in west.all("pods")] == [{"site": "west"}]
    await is_empty(east)
    labels = f'cluster="west",cluster_queue="{manager.name}",replica_role="standalone"'
    for counted in ("dispatched", "admitted"):
        assert f"multikueue_workloads_{counted}_total{{{labels}}} 1.0" in fleet.manager.metrics()

    west.set_phase("Succeeded")
    await eventually(lambda: condition(manager.get("jobs", "train"), "Complete"), equals=("True", "CompletionsReached"))
    await eventually(lambda: condition(manager.all("workloads")[0], "Finished"), equals=("True", "Succeeded"))
    await is_empty(west)


async def test_a_job_that_cannot_be_stopped_is_not_started_elsewhere(fleet, tenants):
    manager, east, west = await running_east_with_room_west(tenants)
    with fleet.proxies["east"].hold(method="PATCH") as held:
        manager.set_active(False)
        await eventually(lambda: held.hits)
        manager.set_active(True)
        await consistently(lambda: (east.running(), west.names("jobs")), equals=(["train"], []))
        assert "admission" in manager.workload()["status"]
    await eventually(west.running, equals=["train"])
    assert east.running() == []
    await runs_on(manager, "west")


async def test_a_job_evicted_while_its_worker_is_cut_off_waits_for_it(fleet, tenants):
    manager, east, west = await running_east_with_room_west(tenants)

    def connection():
        return fleet.manager.call("GET", "multikueueclusters", "east")["status"]["conditions"][0]

    since = now()
    with fleet.proxies["east"].answer(503):
        await eventually(lambda: connection()["status"], equals="False")
        manager.set_active(False)
        await eventually(lambda: condition(manager.workload(), "Evicted"))
        manager.set_active(True)
        await eventually(west.running, equals=["train"])
        made = datetime.fromisoformat(west.get("jobs", "train")["metadata"]["creationTimestamp"])
        assert (made - since).total_seconds() >= LOST_SECONDS
    await is_empty(east)


async def test_eviction_on_the_worker_sends_the_job_elsewhere_with_its_failures_counted(tenants):
    manager, east, west = tenants(east=1, west=0)
    manager.submit_job("train")
    await eventually(east.running, equals=["train"])
    east.set_phase("Failed")
    await eventually(lambda: manager.get("jobs", "train")["status"]["failed"], equals=1)
    west.set_quota(1)
    east.set_quota(0)
    east.set_active(False)
    await eventually(west.running, equals=["train"])
    await is_empty(east)
    await eventually(lambda: manager.get("jobs", "train")["status"]["active"], equals=1)


async def test_deleting_the_workload_or_the_copy_starts_the_job_again(tenants):
    manager, east, _ = tenants(east=1, west=0)
    manager.submit_job("train")
    for remove in (
        lambda: east.delete("jobs", "train"),
        lambda: manager.delete("workloads", manager.workload()["metadata"]["name"]),
    ):
        await eventually(lambda: manager.get("jobs", "train")["status"]["active"], equals=1)
        await eventually(east.running, equals=["train"])
        before = east.get("jobs", "train")["metadata"]["uid"]
        remove()
        await eventually(lambda before=before: east.get("jobs", "train")["metadata"]["uid"] != before)
        await runs_on(manager, "east")
    manager.delete("jobs", "train")
    await is_empty(east)


async def test_only_what_this_manager_made_is_collected(tenants):
    manager, east, _ = tenants(east=0, west=0)
    spec = {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": {"spec": POD}}]}
    for name, origin in (("ours", "multikueue"), ("theirs", "another")):
        east.create("Workload", name, {"labels": {"kueue.x-k8s.io/multikueue-origin": origin}}, spec=spec)
    await eventually(lambda: east.names("workloads"), equals=["theirs"])

    stranger = east.create("Job", "train", spec={"suspend": True, "template": {"spec": POD}})
    manager.submit_job("train")
    east.set_quota(2)
    await eventually(lambda: "this manager did not make" in manager.check()["message"])
    manager.delete("jobs", "train")
    await eventually(lambda: east.names("workloads"), equals=["theirs"])
    assert east.get("jobs", "train")["metadata"]["uid"] == stranger["metadata"]["uid"]


async def test_a_job_that_another_controller_runs_is_rejected(tenants):
    manager, east, _ = tenants(east=1, west=0)
    manager.submit_job("train", managedBy="example.com/other")
    await eventually(
        lambda: condition(manager.workload(), "Evicted"), equals=("True", "DeactivatedDueToAdmissionCheck")
    )
    assert east.names("workloads") == []


async def test_an_elastic_job_is_resized_where_it_runs(tenants):
    manager, east, west = tenants(east=3, west=0)
    manager.submit_job("train", {"kueue.x-k8s.io/elastic-job": "true"}, parallelism=2, completions=9)
    await eventually(lambda: len(east.running()), equals=2)
    west.set_quota(9)
    first = east.get("jobs", "train")["metadata"]["uid"]
    for size in (1, 3):
        manager.patch("jobs", "train", {"spec": {"parallelism": size}})
        await eventually(lambda: manager.get("jobs", "train")["status"]["active"], equals=size)
    await eventually(lambda: len(east.names("workloads")), equals=1)
    assert east.get("jobs", "train")["metadata"]["uid"] == first
    assert west.names("jobs") == []


@pytest.mark.parametrize("size", [0, 2], ids=["alone", "group"])
async def test_pods_run_on_the_worker_and_stay_gated_here(tenants, size):
    manager, east, _ = tenants(east=2, west=0)
    group = ({"kueue.x-k8s.io/pod-group-name": "gang"}, {"kueue.x-k8s.io/pod-group-total-count": str(size)})
    names = [f"pod-{number}" for number in range(size or 1)]
    for name in names:
        manager.submit("Pod", name, POD, *(group if size else ()))
    await eventually(lambda: [pod["spec"].get("schedulingGates") for pod in east.all("pods")] == [None] * len(names))
    await runs_on(manager, "east")
    east.set_phase("Running")
    await eventually(lambda: {pod["status"]["phase"] for pod in manager.all("pods")}, equals={"Running"})
    assert all({"name": "kueue.x-k8s.io/admission"} in pod["spec"]["schedulingGates"] for pod in manager.all("pods"))
    east.set_phase("Succeeded")
    await eventually(lambda: {pod["status"]["phase"] for pod in manager.all("pods")}, equals={"Succeeded"})
    await is_empty(east, kind="pods")


@pytest.mark.parametrize("kind", DISPATCHED)
async def test_each_framework_is_dispatched_taken_back_and_finished(tenants, kind):
    sample, framework, plural = SAMPLES[kind], FRAMEWORKS[kind], f"{kind.lower()}s"
    manager, east, west = everywhere = tenants(east=8, west=0)
    for tenant in everywhere:
        for needed, name, spec in sample.needs:
            tenant.create(needed, name, spec=spec)

    def field(tenant, path):
        return Document(tenant.get(plural, "a")).find(path)

    async def starts_on(worker, name):
        await eventually(lambda: field(worker, framework.suspend_field), equals=False)
        await runs_on(manager, name)
        assert field(worker, framework.managed_by_field) in (None, framework.own_controller)
        assert json.dumps({"site": name}) in json.dumps(field(worker, "spec"))
        assert '"manager"}' not in json.dumps(field(worker, "spec"))
        assert [each["kind"] for each in worker.workload()["metadata"]["ownerReferences"]] == [kind]
        await reports(worker, sample.busy)

    async def reports(worker, status):
        stored = worker.patch(plural, "a/status", {"status": status})["status"]
        await eventually(lambda: field(manager, "status"), equals=stored)

    assert Document(manager.submit(kind, "a", sample.spec)).find(framework.managed_by_field) == MULTIKUEUE
    await starts_on(east, "east")

    east.set_quota(0)
    manager.set_active(False)
    await eventually(lambda: field(east, framework.suspend_field), equals=True)
    manager.set_active(True)
    east.patch(plural, "a/status", {"status": sample.idle})
    await eventually(lambda: field(manager, "status") is None)
    west.set_quota(8)
    await starts_on(west, "west")

    if sample.done:
        await reports(west, sample.done)
        await eventually(lambda: condition(manager.all("workloads")[0], "Finished"), equals=("True", "Succeeded"))
    else:
        manager.delete(plural, "a")
    await is_empty(east, west, kind=plural)


async def test_changes_to_ray_follow_it_to_the_worker(tenants):
    manager, east, _ = tenants(east=8, west=0)
    manager.submit("RayService", "serve", {"rayClusterConfig": RAY_CLUSTER, "serveConfigV2": "old"})
    manager.submit("RayCluster", "ray", RAY_CLUSTER, annotations={"kueue.x-k8s.io/elastic-job": "true"})
    await eventually(lambda: east.get("rayservices", "serve")["spec"]["rayClusterConfig"]["suspend"], equals=False)
    manager.patch("rayservices", "serve", {"spec": {"serveConfigV2": "new"}})
    await eventually(lambda: east.get("rayservices", "serve")["spec"]["serveConfigV2"], equals="new")

    await eventually(lambda: manager.get("rayclusters", "ray")["spec"]["suspend"], equals=False)
    first = east.get("rayclusters", "ray")["metadata"]["uid"]
    for size in (4, 1):
        groups = manager.get("rayclusters", "ray")["spec"]["workerGroupSpecs"]
        manager.patch("rayclusters", "ray", {"spec": {"workerGroupSpecs": [groups[0] | {"replicas": size}]}})
        await eventually(lambda: east.get("rayclusters", "ray")["spec"]["workerGroupSpecs"][0]["replicas"], equals=size)
    await eventually(lambda: len(east.names("workloads")), equals=2)
    copy = east.get("rayclusters", "ray")
    assert (copy["metadata"]["uid"], copy["spec"]["suspend"]) == (first, False)


async def test_each_pod_of_a_deployment_goes_where_there_is_room(tenants):
    manager, east, west = tenants(east=1, west=1)
    template = TEMPLATE | {"spec": POD | {"restartPolicy": "Always"}}
    manager.submit(
        "Deployment", "web", {"replicas": 2, "selector": {"matchLabels": {"app": "any"}}, "template": template}
    )
    for worker in (east, west):
        await eventually(lambda w=worker: [pod["spec"].get("schedulingGates") for pod in w.all("pods")], equals=[None])
        worker.patch(
            "pods", f"{worker.names('pods')[0]}/status", {"status": {"phase": "Running", **conditions("Ready")}}
        )
    await eventually(lambda: manager.get("deployments", "web")["status"]["readyReplicas"], equals=2)
    manager.patch("deployments", "web", {"spec": {"replicas": 0}})
    await is_empty(east, west, kind="pods")
    await eventually(lambda: manager.names("pods"), equals=[])


async def test_a_statefulset_finds_its_workload_on_the_worker(tenants):
    manager, east, _ = tenants(east=2, west=0)
    template = TEMPLATE | {"spec": POD | {"restartPolicy": "Always"}}
    manager.submit(
        "StatefulSet", "db", {"replicas": 2, "selector": {"matchLabels": {"app": "any"}}, "template": template}
    )
    await runs_on(manager, "east")
    copy = east.get("statefulsets", "db")["metadata"]["uid"]
    await eventually(lambda: [each["uid"] for each in east.workload()["metadata"]["ownerReferences"]], equals=[copy])
    manager.patch("statefulsets", "db", {"spec": {"replicas": 0}})
    await is_empty(east, kind="statefulsets")


async def test_the_groups_of_a_leaderworkerset_share_one_worker(tenants):
    manager, east, west = tenants(east=0, west=1)
    manager.submit("LeaderWorkerSet", "serve", {"replicas": 2, "leaderWorkerTemplate": {"workerTemplate": TEMPLATE}})
    await eventually(lambda: west.names("leaderworkersets"), equals=["serve"])
    east.set_quota(2)
    await eventually(lambda: (len(west.names("workloads")), east.names("workloads")), equals=(2, []))
    west.set_quota(2)
    await eventually(lambda: [each["status"]["clusterName"] for each in manager.all("workloads")] == ["west"] * 2)


async def test_a_custom_kind_from_the_configuration_is_dispatched(tenants):
    manager, east, _ = tenants(east=1, west=0)
    uid = manager.create("Render", "film", spec={"managedBy": MULTIKUEUE, "frames": 24})["metadata"]["uid"]
    owner = {"apiVersion": "studio.example/v1", "kind": "Render", "name": "film", "uid": uid, "controller": True}
    spec = {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": {"spec": POD}}]}
    manager.create("Workload", "film", {"ownerReferences": [owner]}, spec=spec)
    await eventually(lambda: east.get("renders", "film")["spec"], equals={"frames": 24})
    east.patch("renders", "film/status", {"status": {"done": 7}})
    await eventually(lambda: manager.get("renders", "film")["status"], equals={"done": 7})
    manager.patch("workloads", "film", {"spec": {"priority": 5}})
    await eventually(lambda: east.get("workloads", "film")["spec"]["priority"], equals=5)
    # Nothing on the worker owns such a job, so nothing will say that it has stopped.
    manager.delete("workloads", "film")
    await is_empty(east, kind="renders")


async def test_a_kubeconfig_is_refused_until_it_is_safe(fleet, tmp_path):
    def active(plural):
        return condition(fleet.manager.call("GET", plural, "north"), "Active")

    trace = tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(trace)]}
    fleet.manager.add_worker(
        "north", fleet.west.plane.write_kubeconfig(tmp_path / "exec", {"exec": plugin}).read_bytes()
    )
    fleet.manager.add_check("north", ["north"])
    await eventually(lambda: active("multikueueclusters"), equals=("False", "InsecureKubeConfig"))
    await eventually(lambda: active("admissionchecks"), equals=("False", "NoUsableClusters"))
    assert not trace.exists()

    own = tmp_path / "own"
    own.write_bytes(flattened(fleet.manager.plane, fleet.manager.plane.kubeconfig))
    source = {"kubeConfig": {"locationType": "Path", "location": str(own)}}
    fleet.manager.call("PATCH", "multikueueclusters", "north", {"spec": {"clusterSource": source}})
    await eventually(lambda: active("admissionchecks"), equals=("True", "Active"))
    older = fleet.manager.plane.request("GET", "/apis/kueue.x-k8s.io/v1beta1/multikueueclusters/north")
    assert older["spec"] == source
    fleet.manager.call("DELETE", "multikueueclusters", "north")


async def test_incremental_dispatch_asks_the_next_worker_once_a_round_is_over(fleet, tenants):
    def restart(**settings):
        fleet.manager.operator.stop()
        fleet.manager.configure(CONFIGURATION | {"multiKueue": CONFIGURATION["multiKueue"] | settings})
        fleet.manager.start()
        fleet.manager.wait_for_webhooks()

    restart(dispatcherName=f"{MULTIKUEUE}-dispatcher-incremental", incrementalDispatcherConfig={"stepSize": 1})
    try:
        manager, east, west = tenants(east=0, west=1)
        manager.submit_job("train")
        await eventually(lambda: manager.workload()["status"]["nominatedClusterNames"], equals=["east"])
        await consistently(lambda: (len(east.names("workloads")), west.names("workloads")), equals=(1, []), seconds=1)
        # Rounds are counted from the reservation.
        workload = manager.workload()
        aged = [each | {"lastTransitionTime": SINCE} for each in workload["status"]["conditions"]]
        manager.patch("workloads", f"{workload['metadata']['name']}/status", {"status": {"conditions": aged}})
        await eventually(west.running, equals=["train"])
        await is_empty(east)
    finally:
        restart()


# Last, since the worker takes a while to recover.
async def test_each_job_is_in_one_place_after_a_worker_was_lost(fleet, tenants):
    manager, east, west = tenants(east=3, west=3)
    jobs = [f"job-{number}" for number in range(6)]
    for name in jobs:
        manager.submit_job(name)

    def places():
        return sorted(each["status"].get("clusterName", "") for each in manager.all("workloads"))

    def active():
        return [each["status"].get("active") for each in manager.all("jobs")]

    await eventually(lambda: sorted(east.running() + west.running()), equals=jobs)
    await eventually(active, equals=[1] * 6)
    undisturbed = set(west.names("pods"))
    west.set_quota(6)

    fleet.east.plane.processes["kube-apiserver"].kill()
    try:
        await eventually(places, equals=["west"] * 6)
        assert condition(fleet.manager.call("GET", "admissionchecks", "fleet"), "Active")[1] == "SomeActiveClusters"
        # What the lost worker ran must be found by a manager that never saw it.
        fleet.manager.operator.kill()
        fleet.manager.start()
    finally:
        fleet.east.plane.start()

    await is_empty(east)
    await eventually(lambda: (east.running(), west.running()), equals=([], jobs), timeout=120)
    await eventually(active, equals=[1] * 6)
    assert undisturbed < set(west.names("pods"))
    fleet.manager.wait_for_webhooks()
