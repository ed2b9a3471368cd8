"""What the CRDs and the webhooks refuse, on a real API server. A webhook's refusal also proves that it was called."""

import re
from contextlib import nullcontext

import pytest
from prometheus_client import REGISTRY

from tests.queue.api import samples
from tests.queue.api.samples import check_state, checks, condition, group, pod_set
from trimtab import ApiError, Client, Invalid
from trimtab.kube.model import plain
from trimtab.queue.api import ClusterQueue, Cohort, ResourceFlavor, Topology, Workload, keys
from trimtab.queue.config.settings import FIELD_MANAGER

pytestmark = pytest.mark.asyncio(loop_scope="module")

CLASS = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
POD_CLASS = {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"}
TAINT = {"key": "a", "effect": "NoSchedule"}
TWO_RESOURCES = [{"name": name, "nominalQuota": 1} for name in ("memory", "cpu")]


def refused(cause):
    return pytest.raises(ApiError, match=re.escape(cause))


def levels(*labels):
    return {"levels": [{"nodeLabel": label} for label in labels]}


def reservation(name="main", count=2, **usage):
    given = {"name": name, "count": count, "resourceUsage": usage or {"cpu": "2"}}
    admission = {"clusterQueue": "q", "podSetAssignments": [given]}
    return {"conditions": [condition("QuotaReserved"), condition("Admitted")], "admission": admission}


def webhook_calls():
    labels = {"webhook": "/validate-kueue-x-k8s-io-v1beta2-workload", "code": "200"}
    return REGISTRY.get_sample_value("controller_runtime_webhook_requests_total", labels)


@pytest.fixture
def submit(client, namespace):
    """Creates a Workload of two pods, and returns the function that patches it."""

    async def create(metadata=None, **spec):
        spec = {"podSets": [pod_set(count=2)], **spec}
        await client.create_from(Workload, samples.workload("w", {"namespace": namespace, **(metadata or {})}, **spec))
        return lambda **patch: client.patch(Workload, "w", namespace, patch, subresource="status" * ("status" in patch))

    return create


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        (ClusterQueue, {"resourceGroups": [group(nominalQuota="-1")]}, "nominalQuota: -1 is negative"),
        (ClusterQueue, {"resourceGroups": [group(borrowingLimit=1)]}, "a borrowingLimit needs a cohortName"),
        (ClusterQueue, {"resourceGroups": [group(lendingLimit=1)]}, "unless spec.cohortName is set"),
        (ClusterQueue, {"cohortName": "c", "resourceGroups": [group(lendingLimit=5)]}, "more than the nominalQuota"),
        (ClusterQueue, {"resourceGroups": [group("f"), group("g")]}, "'cpu' is covered more than once"),
        (ClusterQueue, {"resourceGroups": [group(), group(resource="memory")]}, "f is in more than one group"),
        (ClusterQueue, {"resourceGroups": [group() | {"coveredResources": ["cpu", "a"]}]}, "a quota for each"),
        (
            ClusterQueue,
            {
                "resourceGroups": [
                    {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "f", "resources": TWO_RESOURCES}]}
                ]
            },
            "in their order",
        ),
        (ClusterQueue, {"resourceGroups": [group()], **checks("c", onFlavors=["g"])}, "has no flavor g"),
        (ClusterQueue, {"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "needs values"),
        (ClusterQueue, {"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}}, "other than Never"),
        (ClusterQueue, {"flavorFungibility": {"preference": "BorrowingOverPreemption"}}, "a preference needs"),
        (ClusterQueue, {"fairSharing": {"weight": "1n"}}, "more than 1n"),
        (Cohort, {"fairSharing": {"weight": -1}}, "must be 0 or more"),
        (Cohort, {"resourceGroups": [group(borrowingLimit=1)]}, "unless spec.parentName is set"),
        (ResourceFlavor, {"nodeLabels": {"a b": "c"}}, "spec.nodeLabels: 'a b'"),
        (ResourceFlavor, {"nodeTaints": [TAINT, TAINT]}, "more than once"),
        (ResourceFlavor, {"nodeTaints": [TAINT | {"effect": "Never"}]}, "the effect of a taint"),
        (ResourceFlavor, {"tolerations": [{"value": "a"}]}, "without a key"),
        (ResourceFlavor, {"topologyName": "racks"}, "needs a node label"),
        (Topology, levels("rack", "rack"), "one level only"),
        (Topology, levels("kubernetes.io/hostname", "rack"), "the last level"),
    ],
)
async def test_faulty_cluster_objects_are_refused(client, kind, spec, cause):
    with refused(cause):
        await client.create_from(kind, {"metadata": {"name": "faulty"}, "spec": spec})


@pytest.mark.parametrize(
    ("kind", "spec"), [(ClusterQueue, {"queueingStrategy": "Random"}), (ResourceFlavor, {"nodeTaints": [{}]})]
)
async def test_what_breaks_the_schema_is_invalid_rather_than_forbidden(client, kind, spec):
    with pytest.raises(Invalid):
        await client.create_from(kind, {"metadata": {"name": "faulty"}, "spec": spec})


async def test_a_cluster_queue_gets_defaults_and_a_finalizer_and_stays_checked(client):
    queue = await client.create_from(ClusterQueue, {"metadata": {"name": "plain"}, "spec": {"fairSharing": {}}})
    assert queue.metadata.finalizers == (keys.IN_USE,)
    assert b'"borrowWithinCohort":{"policy":"Never"}' in await client.get_json(ClusterQueue, "plain")
    with refused("is negative"):
        await client.patch(ClusterQueue, "plain", "", {"spec": {"resourceGroups": [group(nominalQuota=-1)]}})


async def test_a_flavor_with_a_topology_keeps_its_labels(client):
    spec = {"topologyName": "racks", "nodeLabels": {"a": "b"}}
    await client.create_from(ResourceFlavor, {"metadata": {"name": "racked"}, "spec": spec})
    await client.patch(ResourceFlavor, "racked", "", {"spec": {"nodeTaints": [TAINT]}})
    with refused("nodeLabels cannot change"):
        await client.patch(ResourceFlavor, "racked", "", {"spec": {"nodeLabels": {"a": "c"}}})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"podSets": [pod_set(requests={"cpu": "-1"})]}, "requests[cpu]: -1 is negative"),
        ({"podSets": [pod_set(requests={"cpu": "many"})]}, "'many' is not a quantity"),
        ({"podSets": [pod_set(requests={"pods": 1})]}, "cannot be asked for"),
        ({"podSets": [pod_set(topologyRequest={"podSetSliceSize": 1})]}, "go together"),
        ({"podSets": [{"template": {"metadata": {"labels": {"a": "b c"}}}}]}, "the value of 'a'"),
        ({"priorityClassRef": CLASS}, "needs a priority"),
        ({"priority": 1, "priorityClassRef": CLASS | {"kind": "PriorityClass"}}, "is in the group"),
        ({"metadata": {"annotations": {keys.ADMISSION_GATED_BY: "gate"}}}, "not a name like example.com/gate"),
    ],
)
async def test_faulty_workloads_are_refused(submit, fields, cause):
    with refused(cause):
        await submit(**fields)


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ({"status": {"conditions": [condition("QuotaReserved")]}}, "status.admission: is required"),
        ({"status": {"conditions": [condition("Custom", reason="two words")]}}, "reason"),
        ({"status": reservation("other")}, "there is no pod set other"),
        ({"status": reservation(cpu="1001m")}, "cannot be divided among 2 pods"),
        ({"status": reservation(count=3, cpu=1)}, "cannot be divided among 3 pods"),
        ({"status": reservation(count=3, memory="1Gi")}, "cannot be divided among 3 pods"),
        ({"status": reservation() | {"admission": {"podSetAssignments": []}}}, "one entry in podSetAssignments"),
        ({"status": {"reclaimablePods": [{"name": "main", "count": 3}]}}, "more than the 2 pods"),
        ({"status": {"admissionChecks": [check_state(podSetUpdates=[{"name": "x"}])]}}, "there is no pod set x"),
        ({"spec": {"podSets": [pod_set(minCount=2)]}}, "minCount cannot be above count"),
        ({"spec": {"podSets": [pod_set(name, minCount=1) for name in "ab"]}}, "only one may have a minCount"),
        ({"status": {"clusterName": "east"}}, "one of nominatedClusterNames"),
        ({"metadata": {"annotations": {keys.ADMISSION_GATED_BY: "example.com/a"}}}, "can only be removed"),
    ],
)
async def test_faulty_changes_to_a_waiting_workload_are_refused(submit, patch, cause):
    change = await submit()
    with refused(cause):
        await change(**patch)


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ({"spec": {"podSets": [pod_set(count=3)]}}, "a lower count"),
        ({"spec": {"podSets": [pod_set(count=2, requests={"cpu": "2"})]}}, "a lower count"),
        ({"spec": {"queueName": "other"}}, "queueName cannot change"),
        ({"spec": {"queueName": None}}, "queueName cannot change"),
        ({"spec": {"maximumExecutionTimeSeconds": 5}}, "maximumExecutionTimeSeconds cannot change"),
        ({"spec": {"priorityClassRef": POD_CLASS}}, "priorityClassRef can only go"),
        ({"spec": {"priorityClassRef": None}}, "priorityClassRef can only go"),
        ({"status": {"admission": {"clusterQueue": "other"}}}, "only its topology can change"),
        ({"status": {"reclaimablePods": None}}, "cannot fall below 1"),
        ({"status": {"admissionChecks": [check_state(state="Ready")]}}, "cannot change while the check is Ready"),
    ],
)
async def test_faulty_changes_to_an_admitted_workload_are_refused(submit, patch, cause):
    change = await submit(priority=1, priorityClassRef=CLASS)
    passed = check_state(state="Ready", podSetUpdates=[{"name": "main", "labels": {"a": "b"}}])
    await change(
        status=reservation() | {"reclaimablePods": [{"name": "main", "count": 1}], "admissionChecks": [passed]}
    )
    with refused(cause):
        await change(**patch)


async def test_an_admitted_workload_may_shrink_change_class_and_be_written_back_by_go(submit):
    change = await submit(priority=1, priorityClassRef=CLASS)
    await change(status=reservation())
    respelt = pod_set(count=1, requests={"cpu": "1000m"})
    respelt["template"]["metadata"] = {"creationTimestamp": None}
    changed = await change(spec={"podSets": [respelt], "priorityClassRef": {"name": "low"}})
    assert (changed.spec.pod_sets[0].count, changed.priority_class) == (1, "low")


@pytest.mark.parametrize("usage", [{"cpu": "1", "memory": "3Gi", "example.com/gpu": 4}, {"cpu": "500m"}])
async def test_the_writes_of_an_ordinary_life_call_no_webhook(submit, usage):
    change = await submit({"finalizers": [keys.IN_USE]})
    before = webhook_calls()
    await change(status={"conditions": [condition("QuotaReserved", "False")], "admissionChecks": [check_state()]})
    await change(status=reservation(**usage))
    await change(status={"admissionChecks": [check_state(state="Ready")]})
    await change(status={"conditions": [condition("Evicted")], "admission": None})
    await change(status=reservation(**usage))
    await change(status={"conditions": [*reservation()["conditions"], condition("Finished")]})
    await change(metadata={"finalizers": None})
    assert webhook_calls() == before > 0


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ({"requests": {"cpu": "1"}, "limits": {"memory": 5}}, None),
        ({"requests": {"cpu": "-1"}}, "is negative"),
        ({"limits": {"cpu": -1}}, "is negative"),
        ({"requests": {"pods": "1"}}, "pods are counted"),
    ],
)
async def test_our_copy_of_a_job_needs_no_call_and_an_impostor_gains_nothing(client, namespace, resources, cause):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u"}
    template = {"spec": {"containers": [{"name": "a"}], "initContainers": [{"name": "b", "resources": resources}]}}
    manifest = {
        "metadata": {"name": "w", "namespace": namespace, "ownerReferences": [owner]},
        "spec": {"podSets": [{"template": template, "topologyRequest": {"podIndexLabel": "index"}}]},
    }
    before = webhook_calls()
    async with Client(client.credentials, field_manager=FIELD_MANAGER) as ours:
        with refused(cause) if cause else nullcontext():
            await ours.create_from(Workload, manifest, dry_run=True)
    assert (webhook_calls() == before) == (cause is None)


async def test_without_partial_admission_a_new_workload_loses_its_minimum(submit):
    change = await submit(podSets=[pod_set(count=2, minCount=1)])
    assert (await change(spec={"priority": 1})).spec.pod_sets[0].min_count is None


async def test_nothing_of_a_pod_template_is_pruned(submit):
    unusual = pod_set()
    unusual["template"]["spec"]["aFieldOfNextYear"] = {"volumes": [{"emptyDir": {}}]}
    change = await submit(podSets=[unusual])
    assert plain((await change(spec={"priority": 1})).spec.pod_sets[0].template) == unusual["template"]
