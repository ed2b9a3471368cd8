from datetime import timedelta

import pytest

from trimtab import Launch, Quantity, Scope, now
from trimtab.kube.builtin.core import Event
from trimtab.kube.builtin.pods import Node, Pod
from trimtab.local import simulated_nodes
from trimtab.local.pod_life import EXIT_CODE, RUN_FOR
from trimtab.testing import consistently, eventually


@pytest.fixture
async def node(run_operator, client, namespace):
    await run_operator(simulated_nodes.operator(Launch()))
    manifest = simulated_nodes.simulated_node(namespace).manifest()
    extras = {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, "status": {"capacity": {"a.io/gpu": "4"}}}
    created = await client.create_from(Node, manifest | extras)
    yield created.name
    await client.delete(created)


@pytest.fixture
def start_pod(plane, namespace, node):
    """Creates a pod, and returns a function that reads it."""

    def start(annotations, restart="Never", on=node, **metadata):
        main, init, sidecar = ({"name": name, "image": "none"} for name in ("main", "init", "sidecar"))
        spec = {
            "nodeName": on,
            "restartPolicy": restart,
            "containers": [main],
            "initContainers": [init, sidecar | {"restartPolicy": "Always"}],
        }
        pods = f"/api/v1/namespaces/{namespace}/pods"
        plane.request("POST", pods, {"metadata": {"name": "a", "annotations": annotations, **metadata}, "spec": spec})
        return lambda: plane.request("GET", f"{pods}/a")

    return start


async def test_a_node_of_the_users_own_becomes_ready_and_keeps_what_it_was_given(client, node):
    async def taints():
        return [taint.key for taint in (await client.get(Node, node)).spec.taints]

    await eventually(taints, equals=["gpu"])
    ready = await client.get(Node, node)
    assert ready.ready
    assert ready.status.allocatable == simulated_nodes.CAPACITY | {"a.io/gpu": Quantity(4)}


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (7, "Failed")])
async def test_a_pod_ends_as_it_asks(start_pod, code, phase):
    read = start_pod({RUN_FOR: "0s", EXIT_CODE: str(code)})
    await eventually(lambda: read()["status"]["phase"], equals=phase)
    assert read()["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == code


async def test_a_failing_pod_is_restarted_if_its_policy_says_so(start_pod, client, namespace):
    read = start_pod({RUN_FOR: "1h", EXIT_CODE: "1"}, restart="OnFailure")
    await eventually(lambda: read()["status"]["phase"], equals="Running")
    earlier = {"status": {"startTime": now() - timedelta(minutes=150)}}
    await client.patch(Pod, "a", namespace, earlier, subresource="status")
    await eventually(lambda: read()["status"]["containerStatuses"][0]["restartCount"], equals=2)
    assert read()["status"]["phase"] == "Running"


async def test_a_deleted_pod_ends_and_goes_once_its_finalizers_allow(start_pod, client, namespace):
    read = start_pod({}, restart="Always", finalizers=["example.com/hold"])
    await eventually(lambda: read()["status"]["phase"], equals="Running")
    await client.delete(await client.get(Pod, "a", namespace))
    await eventually(lambda: read()["metadata"]["deletionGracePeriodSeconds"], equals=0)
    assert read()["status"]["phase"] == "Failed"
    await client.patch(Pod, "a", namespace, {"metadata": {"finalizers": None}})
    assert await client.find(Pod, "a", namespace) is None


async def test_a_pod_with_a_faulty_annotation_waits_until_that_is_corrected(start_pod, client, namespace):
    async def complaints():
        return [event for event in (await client.list(Event, Scope(namespace))).items if RUN_FOR in event.message]

    read = start_pod({RUN_FOR: "soon"})
    await eventually(complaints)
    assert read()["status"]["phase"] == "Pending"
    await client.patch(Pod, "a", namespace, {"metadata": {"annotations": {RUN_FOR: "forever"}}})
    await eventually(lambda: read()["status"]["phase"], equals="Running")


async def test_a_pod_on_another_node_is_left_alone(start_pod):
    read = start_pod({}, on="real")
    await consistently(lambda: read()["status"]["phase"], equals="Pending", seconds=0.5)
