"""How the pods of a Workload bear on its placement, on a real API server."""

import pytest

from tests.queue.multikueue.fleet import POD, Member, Tenant, condition
from trimtab.queue.api import keys
from trimtab.queue.api.topology import HOSTNAME
from trimtab.testing import consistently, eventually

TRAIN = {"queueName": "main", "podSets": [{"template": {"spec": POD}}]}


@pytest.fixture(scope="module")
def member(start_module_plane, tmp_path_factory):
    member = Member(start_module_plane(), tmp_path_factory.mktemp("operator"), {})
    member.start()
    member.wait_for_webhooks()
    topology = {"metadata": {"name": "hosts"}, "spec": {"levels": [{"nodeLabel": HOSTNAME}]}}
    member.plane.apply({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Topology", **topology})
    member.create("ResourceFlavor", "plain", spec={"topologyName": "hosts", "nodeLabels": {"pool": "gpu"}})
    yield member
    member.operator.stop()


async def test_pinned_pods_of_a_waiting_workload_are_failed_whichever_comes_first(member):
    tenant = Tenant(member, "waiting", 0)

    def pin(name):
        annotations = {keys.WORKLOAD: "train", keys.UNCONSTRAINED_TOPOLOGY: "true"}
        tenant.create("Pod", name, {"annotations": annotations}, spec=POD | {"nodeSelector": {HOSTNAME: "old"}})

    async def is_failed(name):
        await eventually(lambda: tenant.get("pods", name)["status"]["phase"], equals="Failed")
        assert condition(tenant.get("pods", name), "TerminatedByKueue") == ("True", "UnschedulableOnAssignedNode")

    pin("early")
    tenant.create("Workload", "train", spec=TRAIN)
    await is_failed("early")
    await eventually(lambda: condition(tenant.workload(), "QuotaReserved"))
    pin("late")
    await is_failed("late")


async def test_a_pod_without_a_topology_annotation_holds_its_node_until_it_ends(member):
    status = {"allocatable": {"cpu": "2", "pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
    node = {"metadata": {"name": "n1", "labels": {"pool": "gpu", HOSTNAME: "n1"}}, "status": status}
    member.plane.request("POST", "/api/v1/nodes", node)
    member.plane.request("PATCH", "/api/v1/nodes/n1", {"spec": {"taints": None}})
    tenant = Tenant(member, "running", 1)
    tenant.create("Pod", "worker", {"annotations": {keys.WORKLOAD: "train"}}, spec=POD | {"nodeName": "n1"})
    tenant.create("Workload", "train", spec=TRAIN)
    await eventually(lambda: condition(tenant.workload(), "Admitted"), equals=("True", "Admitted"))

    member.plane.request("PATCH", "/api/v1/nodes/n1", {"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}})
    await consistently(lambda: tenant.workload()["status"].get("unhealthyNodes"), equals=None)
    tenant.set_phase("Failed")
    await eventually(lambda: condition(tenant.workload(), "Evicted"), equals=("True", "NodeFailures"))
