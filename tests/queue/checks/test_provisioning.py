import itertools

import pytest

from tests.queue.multikueue.fleet import POD, Member, Tenant, condition, open_crd
from trimtab.testing import consistently, eventually

CRD = open_crd("autoscaling.x-k8s.io/v1", "ProvisioningRequest")
GPU_POD = POD | {
    "containers": [{"name": "main", "image": "example.invalid/work", "resources": {"limits": {"cpu": "2"}}}]
}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def member(start_module_plane, tmp_path_factory):
    member = Member(start_module_plane(), tmp_path_factory.mktemp("operator"), {})
    member.start()
    member.wait_for_webhooks()
    member.create("ResourceFlavor", "plain", spec={"nodeLabels": {"pool": "spot"}})
    yield member
    member.operator.stop()


def checked_tenant(member, **config):
    name = f"team-{next(_numbers)}"
    member.create("ProvisioningRequestConfig", name, spec={"provisioningClassName": "queued.example", **config})
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": name}
    spec = {"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}
    member.create("AdmissionCheck", name, spec=spec)
    return Tenant(member, name, 10, [name])


async def open_request(tenant, attempt=1):
    def name():
        names = [*tenant.names("provisioningrequests")]
        return len(names) == 1 and names[0].endswith(f"-{tenant.name}-{attempt}") and names[0]

    return await eventually(name)


def answer(tenant, request, *types, **status):
    conditions = [{"type": type, "status": "True", "reason": type, "message": f"It is {type}"} for type in types]
    tenant.patch("provisioningrequests", f"{request}/status", {"status": {"conditions": conditions, **status}})


async def nothing_is_left(tenant):
    await eventually(lambda: tenant.names("provisioningrequests") + tenant.names("podtemplates"), equals=[])


async def test_it_waits_quietly_for_its_crd(member):
    member.plane.kubectl("delete", "crd", CRD["metadata"]["name"], "--ignore-not-found")
    tenant = checked_tenant(member)

    def active():
        return condition(member.call("GET", "admissionchecks", tenant.name), "Active")

    await consistently(active, equals=None)
    assert '"error"' not in member.operator.output()
    member.plane.apply(CRD)
    await eventually(active, equals=("True", "Active"))
    member.call("DELETE", "provisioningrequestconfigs", tenant.name)
    await eventually(active, equals=("False", "BadParametersRef"))


async def test_a_job_starts_on_the_nodes_that_were_provisioned(member):
    member.plane.apply(CRD)
    updates = {"nodeSelector": [{"key": "example.com/booking", "valueFromProvisioningClassDetail": "Booking"}]}
    tenant = checked_tenant(member, parameters={"zone": "a", "hours": "1"}, podSetUpdates=updates)
    tenant.submit_job("train", {"provreq.kueue.x-k8s.io/hours": "2"}, parallelism=3, template={"spec": GPU_POD})
    request = await open_request(tenant)
    spec = tenant.get("provisioningrequests", request)["spec"]
    assert spec["parameters"] == {"zone": "a", "hours": "2"}
    assert spec["podSets"] == [{"podTemplateRef": {"name": f"ppt-{request}-main"}, "count": 3}]
    pod = tenant.get("podtemplates", f"ppt-{request}-main")["template"]["spec"]
    assert (pod["nodeSelector"], pod["containers"][0]["resources"]["requests"]) == ({"pool": "spot"}, {"cpu": "2"})
    assert tenant.get("jobs", "train")["spec"]["suspend"]

    answer(tenant, request, "Provisioned", provisioningClassDetails={"Booking": "b7"})
    await eventually(lambda: tenant.get("jobs", "train")["spec"]["suspend"], equals=False)
    template = tenant.get("jobs", "train")["spec"]["template"]
    assert template["spec"]["nodeSelector"] == {"pool": "spot", "example.com/booking": "b7"}
    assert template["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"] == request

    answer(tenant, request, "Provisioned", "BookingExpired")
    await consistently(lambda: tenant.check()["state"], equals="Ready", seconds=0.5)
    answer(tenant, request, "Provisioned", "BookingExpired", "CapacityRevoked")
    await eventually(lambda: tenant.workload()["spec"]["active"], equals=False)
    await nothing_is_left(tenant)


async def test_an_answer_may_have_null_for_what_is_empty(member):
    member.plane.apply(CRD)
    tenant = checked_tenant(member)
    tenant.submit_job("train")
    name = await open_request(tenant)
    status = {"conditions": [{"type": "Provisioned", "status": "True"}], "provisioningClassDetails": None}
    request = tenant.get("provisioningrequests", name) | {"status": status}
    member.call("PUT", "provisioningrequests", f"{name}/status", request, tenant.name)
    await eventually(lambda: tenant.check()["state"], equals="Ready")


async def test_a_request_goes_with_an_eviction_and_not_with_the_reservation(member):
    member.plane.apply(CRD)
    tenant = checked_tenant(member)
    tenant.create("Workload", "train", spec={"queueName": "main", "podSets": [{"template": {"spec": POD}}]})
    request = await open_request(tenant)
    tenant.set_quota(0)
    tenant.patch("workloads", "train/status", {"status": {"admission": None, "conditions": []}})
    await eventually(lambda: condition(tenant.workload(), "QuotaReserved"), equals=("False", "Pending"))
    await consistently(lambda: tenant.names("provisioningrequests"), equals=[request], seconds=0.5)
    tenant.set_active(False)
    await nothing_is_left(tenant)


async def test_without_its_config_an_open_request_is_withdrawn_and_an_answered_one_stays(member):
    member.plane.apply(CRD)
    tenant = checked_tenant(member)
    tenant.submit_job("running")
    answered = await open_request(tenant)
    answer(tenant, answered, "Provisioned")
    await eventually(lambda: tenant.check()["state"], equals="Ready")
    tenant.submit_job("waiting")
    await eventually(lambda: len(tenant.names("provisioningrequests")), equals=2)
    member.call("DELETE", "provisioningrequestconfigs", tenant.name)
    await eventually(lambda: tenant.names("provisioningrequests"), equals=[answered])
    await consistently(lambda: tenant.names("provisioningrequests"), equals=[answered], seconds=0.5)


async def test_failures_are_retried_up_to_the_limit(member):
    member.plane.apply(CRD)
    tenant = checked_tenant(member, retryStrategy={"backoffLimitCount": 2, "backoffBaseSeconds": 1})
    tenant.submit_job("train")
    for attempt, failure in enumerate(("Failed", "BookingExpired", "Failed"), 1):
        answer(tenant, await open_request(tenant, attempt), failure)
    await eventually(lambda: condition(tenant.workload(), "Evicted"), equals=("True", "DeactivatedDueToAdmissionCheck"))
    await nothing_is_left(tenant)


async def test_like_pod_sets_are_merged_and_unmanaged_ones_left_out(member):
    member.plane.apply(CRD)
    tenant = checked_tenant(member, managedResources=["cpu"], podSetMergePolicy="IdenticalPodTemplates")
    free = POD | {"containers": [{"name": "main", "image": "example.invalid/work"}]}
    sets = [
        {"name": name, "count": count, "template": {"spec": pod}}
        for name, count, pod in (("a", 1, POD), ("b", 2, POD), ("c", 1, GPU_POD), ("d", 5, free))
    ]
    tenant.create("Workload", "mixed", spec={"queueName": "main", "podSets": sets})
    request = await open_request(tenant)
    assert [each["count"] for each in tenant.get("provisioningrequests", request)["spec"]["podSets"]] == [3, 1]
    answer(tenant, request, "Provisioned")
    await eventually(lambda: [each["name"] for each in tenant.check()["podSetUpdates"]], equals=["a", "b", "c"])

    tenant.create("Workload", "free", spec={"queueName": "main", "podSets": sets[3:]})
    await eventually(lambda: condition(tenant.get("workloads", "free"), "Admitted"), equals=("True", "Admitted"))
    assert tenant.names("provisioningrequests") == [request]
