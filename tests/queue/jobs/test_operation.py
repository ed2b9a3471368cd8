"""The job integrations as an administrator meets them: what is intercepted, outages, late CRDs and plug-ins."""

import json
from pathlib import Path

import pytest

from tests.conformance.queue.kinds import manifest, stub_crd, url
from tests.queue.jobs.samples import SAMPLES, SINCE, conditions, pod
from tests.queue.jobs.site import KUEUE, QUEUE, ZONE, Team, complaints, install_frameworks, queue_operator
from trimtab.kube.errors import KubeError
from trimtab.testing import consistently, eventually

PLUGINS = Path(__file__).parents[3] / "examples/plugins"
JOB = {"template": pod()}
MANAGED = {"kueue.openshift.io/managed": "true"}


@pytest.fixture(scope="module")
def plane(start_module_plane):
    return start_module_plane(audit=True)


@pytest.fixture
def team(plane, namespace, _webhooks_removed):
    return Team(plane, namespace)


def new_team(plane, labels=None):
    made = plane.request("POST", url("Namespace"), {"metadata": {"generateName": "team-", "labels": labels}})
    return Team(plane, made["metadata"]["name"])


def intercepted(plane):
    """The resources outside Kueue's own group that a webhook is registered for."""
    hooks = plane.request("GET", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")["items"]
    rules = [rule for each in hooks for hook in each["webhooks"] for rule in hook["rules"]]
    return {name for rule in rules if rule["apiGroups"] != ["kueue.x-k8s.io"] for name in rule["resources"]}


async def test_while_it_is_down_only_what_needs_a_review_is_refused(plane, team):
    defaulted = new_team(plane)
    with queue_operator(plane, ["batch/job", "pod"]):
        assert intercepted(plane) == {"jobs", "pods"}
        team.set_up().submit("Job", "running", JOB)
        team.submit("Job", "deleted", JOB)
        team.submit("Pod", "deleted", pod()["spec"])
        defaulted.set_up(local_queue="default")
        await eventually(team.stages, equals=["Admitted"] * 3)

    team.create("Job", "free", JOB)
    team.create("Pod", "free", pod()["spec"])
    team.patch("Job", "free", metadata={"labels": {"app": "edited"}})
    team.patch("Job", "running", spec={"activeDeadlineSeconds": 600})
    team.patch("Pod", "deleted", metadata={"annotations": {"example.com/address": "10.0.0.1"}})
    for labels in ({QUEUE: "other"}, {QUEUE: None}, {f"{KUEUE}priority-class": "high"}):
        with pytest.raises(KubeError, match="failed calling webhook"):
            team.patch("Pod", "deleted", metadata={"labels": labels})
    held = JOB | {"suspend": True}
    team.submit("Job", "held", held)
    with pytest.raises(KubeError, match="failed calling webhook"):
        team.patch("Job", "held", spec={"suspend": False})
    for spec, labels, annotations in (
        (held, {QUEUE: "misspelt"}, None),
        (held, {f"{KUEUE}priority-class": "high"}, None),
        (held, None, {f"{KUEUE}elastic-job": "true"}),
        (held | {"template": pod(priorityClassName="high")}, None, None),
        (held | {"template": pod() | {"metadata": {"annotations": {f"{KUEUE}podset-slice-size": "0"}}}}, None, None),
    ):
        with pytest.raises(KubeError, match="failed calling webhook"):
            team.submit("Job", "unchecked", spec, labels, annotations=annotations)
    for kind, spec in (("Job", JOB), ("Pod", pod()["spec"])):
        with pytest.raises(KubeError, match="failed calling webhook"):
            team.submit(kind, "queued", spec)
        with pytest.raises(KubeError, match="failed calling webhook"):
            defaulted.create(kind, "queued", spec)
        team.delete(kind, "deleted")

    with queue_operator(plane, ["batch/job", "pod"]):
        await eventually(team.stages, equals=["Admitted", "Admitted", "Finished", "Finished"])
        await eventually(lambda: not team.exists("Pod", "deleted"))


def test_nothing_that_is_applied_with_a_default_queue_misses_it(plane, team):
    teams = [new_team(plane) for _ in range(10)]
    specs = {"LocalQueue": {"clusterQueue": "any"}, "Job": JOB, "Pod": pod()["spec"]}
    objects = [
        manifest(kind, {"metadata": {"name": "default", "namespace": each.namespace}, "spec": spec})
        for each in teams
        for kind, spec in specs.items()
    ]
    with queue_operator(plane, ["batch/job", "pod"]):
        plane.kubectl("create", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    for each in teams:
        assert each.get("Job", "default")["spec"]["suspend"]
        assert each.get("Pod", "default")["spec"]["schedulingGates"]

    team.create("LocalQueue", "other", specs["LocalQueue"])
    with pytest.raises(KubeError, match="failed calling webhook"):
        team.create("LocalQueue", "default", specs["LocalQueue"])


async def test_misspelt_names_are_pointed_out_at_once_and_on_the_job(plane, team):
    def warnings(name, labels):
        job = manifest("Job", {"metadata": {"name": name, "labels": labels}, "spec": JOB})
        with pytest.raises(KubeError) as warned:
            plane.kubectl("create", "--warnings-as-errors", "-n", team.namespace, "-f-", stdin=json.dumps(job))
        return str(warned.value)

    with queue_operator(plane, ["batch/job"]):
        team.set_up().submit("Job", "fine", JOB)
        await team.workload("Admitted")
        assert "no LocalQueue qq" in warnings("lost", {QUEUE: "qq"})
        assert "there is q" in await eventually(lambda: team.events("lost")["LocalQueueNotFound"])
        assert "no WorkloadPriorityClass hihg" in warnings("vain", {QUEUE: "q", f"{KUEUE}priority-class": "hihg"})
        assert "hihg" in await eventually(lambda: team.events("vain")["PriorityClassNotFound"])
        plane.apply(manifest("WorkloadPriorityClass", {"metadata": {"name": "hihg"}, "value": 5}))
        await eventually(lambda: team.get("Job", "vain")["spec"]["suspend"], equals=False)


async def test_a_job_that_completes_as_it_is_evicted_is_left_as_it_ended(plane, team, proxy):
    with queue_operator(plane, ["batch/job"], env={"KUBECONFIG": str(proxy.kubeconfig)}) as process:
        team.set_up().submit("Job", "a", JOB)
        await eventually(lambda: team.get("Job", "a")["spec"]["suspend"], equals=False)
        with proxy.hold(method="PATCH", path=f"{team.namespace}/jobs") as held:
            team.stop_queue("HoldAndDrain")
            await eventually(lambda: held.hits)
            ended = team.report("Job", "a", SAMPLES["Job"].done)
        await team.workload("Finished")
        assert team.get("Job", "a") == ended
    assert complaints(process) == []


async def test_a_framework_starts_working_when_its_crd_is_installed(plane, team):
    with queue_operator(plane, ["batch/job", "jobset.x-k8s.io/jobset"]) as process:
        team.set_up().submit("Job", "before", JOB)
        await team.workload("Admitted")
        install_frameworks(plane, ["JobSet"])
        assert team.submit("JobSet", "a", SAMPLES["JobSet"].spec)["spec"]["suspend"]
        await eventually(lambda: team.get("JobSet", "a")["spec"]["suspend"], equals=False)
    assert complaints(process) == []


async def test_a_plug_in_file_and_an_entry_point_add_a_kind_and_a_check(plane, team, tmp_path):
    crd = json.dumps(stub_crd("JobSet")).replace("jobset.x-k8s.io", "studio.example").replace("v1alpha2", "v1")
    plane.apply(crd.replace("JobSet", "Render").replace("jobsets", "renders"))
    renders = f"/apis/studio.example/v1/namespaces/{team.namespace}/renders"
    installed = tmp_path / "approval-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: approval\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[trimtab.queue.plugins]\napproval = approval\n")

    with queue_operator(plane, ["batch/job"], PLUGINS / "render.py", env={"PYTHONPATH": f"{tmp_path}:{PLUGINS}"}):
        team.create("AdmissionCheck", team.namespace, {"controllerName": "studio.example/approval"})
        team.set_up(admissionChecksStrategy={"admissionChecks": [{"name": team.namespace}]})
        render = {
            "apiVersion": "studio.example/v1",
            "kind": "Render",
            "metadata": {"name": "a", "labels": {QUEUE: "q"}},
        }
        spec = {"coordinator": pod(), "worker": pod(), "workers": 3}
        assert plane.request("POST", renders, render | {"spec": spec})["spec"]["paused"]
        assert "approved=true" in await eventually(lambda: team.events("a")["UpdatedAdmissionCheck"])
        assert [each["count"] for each in (await team.workload("QuotaReserved"))["spec"]["podSets"]] == [1, 3]

        team.patch("Namespace", team.namespace, metadata={"labels": {"studio.example/approved": "true"}})
        await eventually(lambda: plane.request("GET", f"{renders}/a")["spec"]["paused"], equals=False)
        assert plane.request("GET", f"{renders}/a")["spec"]["worker"]["spec"]["nodeSelector"] == ZONE
        plane.request("PATCH", f"{renders}/a/status", {"status": conditions("Rendered")})
        await team.workload("Finished")


def production(**integrations):
    """The Configuration of a build service that queues Tekton's PipelineRuns."""
    return {
        "apiVersion": f"config.{KUEUE}v1beta1",
        "integrations": integrations,
        "clientConnection": {"qps": 50, "burst": 100},
        "fairSharing": {"enable": False},
        "managedJobsNamespaceSelector": {"matchLabels": MANAGED},
        "waitForPodsReady": {},
    }


async def test_what_is_outside_the_managed_namespaces_or_external_is_left_alone(plane, team):
    install_frameworks(plane, ["PipelineRun"])
    inside = new_team(plane, MANAGED)
    config = production(frameworks=["batch/job"], externalFrameworks=["pipelineruns.v1.tekton.dev"])
    with queue_operator(plane, None, **config):
        assert not team.set_up().submit("Job", "a", JOB)["spec"]["suspend"]
        assert "status" not in inside.set_up().submit("PipelineRun", "a", {})["spec"]
        inside.submit("Job", "a", JOB)
        await inside.workload("Admitted")
        await consistently(lambda: (team.stages(), inside.stages()), equals=([], ["Admitted"]), seconds=0.3)


async def test_an_hour_of_a_build_service(plane, team):
    """Seven namespaces, one ClusterQueue, one admission check, and 41 PipelineRuns of which ten fit at a time."""
    install_frameworks(plane, ["PipelineRun"])
    name, tenants = team.namespace, [new_team(plane, MANAGED) for _ in range(7)]
    config = production(frameworks=["batch/job", "tekton.dev/pipelinerun"])
    earlier_writes = len(list(plane.audited_writes()))

    def everything(kind):
        found = plane.request("GET", url(kind))["items"]
        return [each for each in found if each["metadata"]["namespace"] in {tenant.namespace for tenant in tenants}]

    def report(obj, status):
        Team(plane, obj["metadata"]["namespace"]).report(obj["kind"], obj["metadata"]["name"], status)

    def all_have_run():
        """One round of the check's controller and of Tekton's."""
        for workload in everything("Workload"):
            status = workload.get("status", {})
            if "admission" in status and status["admissionChecks"][0]["state"] == "Pending":
                report(workload, {"admissionChecks": [status["admissionChecks"][0] | {"state": "Ready"}]})
        runs = everything("PipelineRun")
        running = [run for run in runs if "status" not in run["spec"] and "status" not in run]
        if len(running) > 10:
            pytest.fail("the quota was exceeded")
        for run in running:
            report(run, {"startTime": SINCE} | conditions("Succeeded"))
        return all("status" in run for run in runs)

    with queue_operator(plane, None, **config) as process:
        team.create("AdmissionCheck", name, {"controllerName": "example.com/builds"})
        team.report("AdmissionCheck", name, conditions("Active"))
        team.set_up({"tekton.dev/pipelineruns": 10}, admissionChecksStrategy={"admissionChecks": [{"name": name}]})
        for tenant in tenants:
            tenant.create("LocalQueue", "q", {"clusterQueue": name})
        for number in range(41):
            tenants[number % 7].submit("PipelineRun", f"build-{number}", {"pipelineRef": {"name": "build"}})
        await eventually(all_have_run, timeout=120)
        await eventually(lambda: [stage for tenant in tenants for stage in tenant.stages()], equals=["Finished"] * 41)
        for number in range(41):
            tenants[number % 7].delete("PipelineRun", f"build-{number}")
        for workload in everything("Workload"):  # as the garbage collector would
            Team(plane, workload["metadata"]["namespace"]).delete("Workload", workload["metadata"]["name"])
        await eventually(lambda: everything("Workload"), equals=[])

    assert complaints(process) == []
    assert "conflict" not in process.output().lower()
    assert [event["message"] for event in warning_events(plane, tenants) if event["reason"] != "Pending"] == []
    created = [each for each in list(plane.audited_writes())[earlier_writes:] if each["verb"] == "create"]
    assert sum(each["objectRef"]["resource"] == "workloads" for each in created) == 41


def warning_events(plane, teams):
    paths = (f"/api/v1/namespaces/{team.namespace}/events?fieldSelector=type=Warning" for team in teams)
    return [event for path in paths for event in plane.request("GET", path)["items"]]
