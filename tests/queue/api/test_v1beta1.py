from copy import deepcopy

import pytest
from hypothesis import given, strategies as st

from trimtab import Client, Invalid, UsageError, load_credentials
from trimtab.kube.conversion import converted
from trimtab.queue.api import AdmissionCheck, ClusterQueue, LocalQueue, Workload
from trimtab.queue.handback import hand_back
from trimtab.testing import eventually

OLD, NEW = "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1beta2"
POD = {"spec": {"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]}}

names = st.sampled_from(["a", "b", "c"])


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def at(kind, version, obj):
    return converted(kind.api, deepcopy(obj), version.partition("/")[2])


def of_version(version, **parts):
    return st.fixed_dictionaries({"apiVersion": st.just(version), "metadata": st.just({"name": "x"}), **parts})


older_queues = of_version(
    OLD,
    spec=some(
        cohort=names,
        admissionChecks=st.lists(names, unique=True),
        flavorFungibility=some(
            whenCanBorrow=st.sampled_from(["Borrow", "MayStopSearch", "TryNextFlavor"]),
            whenCanPreempt=st.sampled_from(["Preempt", "MayStopSearch", "TryNextFlavor"]),
        ),
    ),
    status=some(pendingWorkloads=st.integers(0, 9), pendingWorkloadsStatus=st.just({"lastChangeTime": "then"})),
)
domains = st.dictionaries(st.tuples(names, st.sampled_from(["n-1", "n-2", "m-10"])), st.integers(1, 3), min_size=1)
assignments = domains.map(
    lambda pods: {"levels": ["rack", "host"], "domains": [{"values": list(at), "count": n} for at, n in pods.items()]}
)
older_workloads = of_version(
    OLD,
    spec=st.fixed_dictionaries(
        {"priorityClassSource": st.sampled_from(["", "scheduling.k8s.io/priorityclass"]), "priorityClassName": names}
    ),
    status=some(
        accumulatedPastExexcutionTimeSeconds=st.integers(0, 9),
        admission=assignments.map(lambda given: {"podSetAssignments": [{"name": "main", "topologyAssignment": given}]}),
    ),
)
layered = some(required=names, podsetSliceRequiredTopologyConstraints=st.just([{"topology": "rack", "size": 2}]))
newer_workloads = of_version(
    NEW,
    spec=some(
        priorityClassRef=st.just({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "gold"}),
        preemptionGates=st.just([{"name": "gate"}]),
        podSets=st.lists(some(name=names, topologyRequest=layered), max_size=2),
    ),
    status=some(accumulatedPastExecutionTimeSeconds=st.integers(0, 9), preemptionGates=st.just([{"name": "gate"}])),
)
objects = st.one_of(
    st.tuples(st.just(ClusterQueue), older_queues),
    st.tuples(st.just(ClusterQueue), of_version(NEW, spec=some(cohortName=names, concurrentAdmissionPolicy=some()))),
    st.tuples(st.just(Workload), older_workloads | newer_workloads),
    st.tuples(st.just(LocalQueue), of_version(OLD, status=some(flavorUsage=st.just([]), flavors=st.just([{}])))),
    st.tuples(st.just(AdmissionCheck), of_version(OLD, spec=some(retryDelayMinutes=st.integers(0, 99)))),
)


@given(objects)
def test_a_round_trip_loses_nothing(case):
    kind, obj = case
    other = NEW if obj["apiVersion"] == OLD else OLD
    assert at(kind, obj["apiVersion"], at(kind, other, obj)) == obj


def test_an_edit_in_the_other_version_wins_over_what_was_kept():
    newer = at(ClusterQueue, NEW, {"apiVersion": OLD, "metadata": {}, "spec": {"admissionChecks": ["a"]}})
    assert newer["spec"] == {"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]}}
    newer["spec"]["admissionChecksStrategy"]["admissionChecks"] = [{"name": "b"}]
    assert at(ClusterQueue, OLD, newer)["spec"] == newer["spec"]


@pytest.mark.parametrize("kept", ["not json", '{"spec": {"cohort": "other"}}', '{"spec": {"flavorFungibility": 1}}'])
def test_a_forged_annotation_changes_nothing(kept):
    metadata = {"annotations": {"trimtab.dev/v1beta1-fields": kept}}
    older = at(ClusterQueue, OLD, {"apiVersion": NEW, "metadata": metadata, "spec": {"cohortName": "ours"}})
    assert older == {"apiVersion": OLD, "metadata": {}, "spec": {"cohort": "ours"}}


@pytest.fixture
def plane(start_plane):
    return start_plane()


async def test_v1beta1_yaml_is_admitted_and_reads_back_as_it_was_written(plane, trimtab_run):
    process = trimtab_run("queue")
    await eventually(lambda: '"msg":"ready"' in process.output())
    flavors = [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": 2, "borrowingLimit": 1}]}]
    queue = {
        "cohort": "shared",
        "namespaceSelector": {},
        "flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
    }
    priority = {"priority": 5, "priorityClassName": "gold", "priorityClassSource": "scheduling.k8s.io/priorityclass"}
    specs = {
        "ResourceFlavor/f": {},
        "ClusterQueue/q": queue,
        "LocalQueue/q": {"clusterQueue": "q"},
        "Workload/w": {"queueName": "q", "podSets": [{"name": "main", "template": POD}], **priority},
    }
    for reference, spec in [*specs.items(), *specs.items()]:
        kind, name = reference.split("/")
        plane.apply({"apiVersion": OLD, "kind": kind, "metadata": {"name": name}, "spec": spec})

    def read(version, path):
        return plane.request("GET", f"/apis/{version}/{path}")

    assert queue.items() <= read(OLD, "clusterqueues/q")["spec"].items()
    assert read(NEW, "clusterqueues/q")["spec"]["cohortName"] == "shared"
    assert read(NEW, "namespaces/default/workloads/w")["spec"]["priorityClassRef"]["kind"] == "PriorityClass"
    usage = [{"name": "f", "resources": [{"name": "cpu", "total": "1"}]}]
    await eventually(lambda: read(OLD, "namespaces/default/localqueues/q")["status"]["flavorUsage"], equals=usage)
    with pytest.raises(Invalid, match="while quota is reserved"):
        plane.request("PATCH", f"/apis/{OLD}/namespaces/default/workloads/w", {"spec": {"priorityClassName": "other"}})

    process.stop()
    async with Client(load_credentials(plane.kubeconfig)) as client:
        with pytest.raises(UsageError, match="needs the conversion webhook"):
            await hand_back(client)
    managers = read(NEW, "namespaces/default/workloads/w")["metadata"]["managedFields"]
    assert {entry["apiVersion"] for entry in managers} == {OLD, NEW}
