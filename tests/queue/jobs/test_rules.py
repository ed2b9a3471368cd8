"""The pure parts: editing templates, counting, choosing, and what is refused."""

import copy
import types

import pytest
from hypothesis import given, strategies as st

from tests.queue.jobs.samples import RAY_CLUSTER, SAMPLES, pod
from trimtab import ObjectMeta, UsageError
from trimtab.kube.model import convert
from trimtab.queue.api import Workload, keys
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import File
from trimtab.queue.jobs import Document, Framework, Placement, Unqueueable, assembly, validation
from trimtab.queue.jobs.elastic import Slices
from trimtab.queue.jobs.frameworks.batch import Job, count_indexes
from trimtab.queue.jobs.frameworks.jobset import JobSet
from trimtab.queue.jobs.frameworks.pod import Pod
from trimtab.queue.jobs.frameworks.ray import RayCluster
from trimtab.queue.jobs.frameworks.spark import SparkApplication
from trimtab.queue.jobs.placement import Contradiction, restore
from trimtab.queue.jobs.pods.roster import Member, Roster
from trimtab.queue.jobs.pods.successes import NONE, Successes
from trimtab.queue.jobs.podsets import pod_sets
from trimtab.queue.jobs.workloads import workload_name

CONFIG = Configuration()


def adapted(framework, spec, status=None, **metadata):
    return framework(copy.deepcopy({"metadata": metadata, "spec": spec, "status": status}), CONFIG, None)


words = st.sampled_from("abcd")
maps = st.dictionaries(words, words, min_size=1)
tolerations = st.lists(st.fixed_dictionaries({"key": words}, optional={"future": st.integers()}), min_size=1)
gates = st.lists(st.fixed_dictionaries({"name": words}), min_size=1)
templates = st.fixed_dictionaries(
    {"spec": st.fixed_dictionaries({"future": maps}, optional={"nodeSelector": maps, "tolerations": tolerations})},
    optional={"metadata": st.fixed_dictionaries({"labels": maps}, optional={"annotations": maps, "future": maps})},
)


@given(templates, st.builds(Placement, st.just("main"), st.just(1), maps, maps, maps, tolerations, gates))
def test_a_placement_is_idempotent_and_can_be_undone(original, placement):
    template = Document(copy.deepcopy(original))
    try:
        placement.apply(template)
    except Contradiction:
        pairs = (("metadata.labels", placement.labels), ("metadata.annotations", placement.annotations))
        pairs += (("spec.nodeSelector", placement.node_selector),)
        assert any(
            added | Document(original).mapping(path) != Document(original).mapping(path) | added
            for path, added in pairs
        )
        return
    once = copy.deepcopy(template.data)
    placement.apply(template)
    assert template.data == once
    restore(template, Document(copy.deepcopy(original)))
    assert template.data == original


def test_restoring_keeps_what_the_workload_has_pruned():
    template = Document({"spec": {"tolerations": [{"key": "mine", "future": 1}, {"key": "added"}]}})
    restore(template, Document({"spec": {"tolerations": [{"key": "mine"}]}}))
    assert template.data == {"spec": {"tolerations": [{"key": "mine", "future": 1}]}}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30))), st.integers(0, 30))
def test_indexes_are_counted_once(spans, bound):
    text = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
    assert count_indexes(text, bound) == len({n for first, last in spans for n in range(first, last + 1) if n < bound})


def member(number, role, phase, gated, deleting, scheduled, deleted_in=2025):
    metadata = {
        "name": f"p{number}",
        "uid": f"u{number}",
        "finalizers": [keys.POD_FINALIZER],
        "annotations": {keys.ROLE_HASH: role},
        "creationTimestamp": "2025-01-01T00:00:00Z",
    }
    metadata |= {"deletionTimestamp": f"{deleted_in}-01-01T00:00:00Z"} if deleting else {}
    spec = {"schedulingGates": [{"name": keys.ADMISSION_GATE}]} if gated else {"nodeName": "n"} if scheduled else {}
    data = {"metadata": metadata, "spec": spec, "status": {"phase": "Pending" if gated else phase}}
    return Member(convert(data, Pod.view), CONFIG)


pods = st.tuples(
    words, st.sampled_from(["Running", "Failed", "Succeeded"]), st.booleans(), st.booleans(), st.booleans()
)


@given(st.lists(pods, max_size=14), st.dictionaries(words, st.integers(1, 3)))
def test_a_roster_accounts_for_every_pod_and_starts_none_beyond_the_quota(described, places):
    members = [member(number, *each) for number, each in enumerate(described)]
    roster = Roster.of(members, places)
    assert sorted(map(id, roster.kept + roster.surplus + roster.replaced + roster.strangers)) == sorted(
        map(id, members)
    )
    for role, count in places.items():
        using = sum(each.role == role and not each.gated and not each.lost for each in members)
        waiting = sum(each.role == role and each.gated and not each.lost for each in members)
        assert sum(each.role == role for each in roster.startable) == max(min(count - using, waiting), 0)


def test_a_replacement_relieves_the_member_that_has_been_terminating_for_longest():
    early, late = (member(year, "main", "Failed", False, True, True, year) for year in (2025, 2026))
    failed = member(2027, "main", "Failed", False, False, True)
    new = [member(number, "main", "Pending", True, False, False) for number in range(2)]
    assert Roster.of([early, late, failed, new[0]], {"main": 3}).replaced == [early]
    assert Roster.of([early, late, failed, *new], {"main": 3}).replaced == [late, early]


def test_a_success_that_is_recorded_but_not_yet_let_go_is_not_counted_again():
    def after(record, members):
        return Successes.of(convert(record.patch_adding(members), Workload))

    first, second, third = (member(number, "main", "Succeeded", False, True, True) for number in range(3))
    record = after(NONE, [first, second])
    assert [record.covers(each) for each in (first, second, third)] == [True, True, False]
    assert after(record, [third]).counts == {"main": 3}


def slice_of(name, replaces="", condition=None):
    status = {"conditions": [{"type": condition, "status": "True"}], "admission": {}} if condition else {}
    return convert(
        {"metadata": ObjectMeta(name=name, annotations={keys.SLICE_REPLACEMENT_FOR: replaces}), "status": status},
        Workload,
    )


def test_a_replacement_that_has_quota_wins_whatever_the_order_of_creation_times():
    old, new = slice_of("old", condition="QuotaReserved"), slice_of("new", "ns/old", "QuotaReserved")
    for order in ([old, new], [new, old]):
        assert Slices.of(order) == Slices(new, None, [(old, "WorkloadSliceReplaced")])


def test_only_the_newest_request_to_grow_is_kept():
    running, first, second = slice_of("a", condition="QuotaReserved"), slice_of("b", "ns/a"), slice_of("c", "ns/a")
    assert Slices.of([running, first, second]) == Slices(running, second, [(first, "OutOfSync")])


def test_names_and_hashes_are_those_that_kueue_gave():
    assert workload_name(adapted(Job, {}), "s0", "7d719b72-efe6-48db-a50f-a21bdb7654c8") == "job-s0-f5701"
    assert len(workload_name(adapted(Job, {}), "x" * 253, "uid")) == 253
    spec = {
        "initContainers": [{"name": "i", "image": "x", "resources": {}}],
        "containers": [
            {
                "name": "a",
                "image": "x",
                "ports": [{"name": "h", "containerPort": 80, "protocol": "TCP"}],
                "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "1Gi"}},
            }
        ],
        "nodeSelector": {"a": "2", "z": "1"},
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [{"matchExpressions": [{"key": "n", "operator": "Gt", "values": ["1"]}]}]
                }
            },
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [
                    {"labelSelector": {"matchLabels": {"b": "c"}}, "topologyKey": "zone"}
                ]
            },
        },
        "tolerations": [
            {"key": "k", "value": "v", "effect": "NoSchedule"},
            {
                "key": "node.kubernetes.io/not-ready",
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 300,
            },
            {
                "key": "node.kubernetes.io/unreachable",
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 300,
            },
        ],
        "priority": 0,
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "resources": {"requests": {"cpu": "2"}},
    }
    assert adapted(Pod, spec).role == "37c07bd5"


def annotated(**annotations):
    named = {f"kueue.x-k8s.io/podset-{key.replace('_', '-')}": value for key, value in annotations.items()}
    return pod() | {"metadata": {"annotations": named}}


def test_annotations_become_a_topology_request():
    template = annotated(required_topology="block", slice_required_topology="rack", slice_size="2")
    request = pod_sets(adapted(Job, {"parallelism": 4, "template": template}))[0].topology_request
    assert (request.required, request.pod_set_slice_required_topology, request.pod_set_slice_size) == (
        "block",
        "rack",
        2,
    )


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"parallelism": "many", "template": pod()}, "spec.parallelism must be a whole number"),
        ({"parallelism": -1, "template": pod()}, "cannot be -1 pods"),
        ({}, "spec.template.spec.containers must list a container"),
        ({"template": pod(cpu="lots")}, r"containers\[0\].resources.requests: 'lots' is not a quantity"),
        ({"template": pod(cpu={})}, r"containers\[0\].resources.requests"),
        ({"template": pod(nodeSelector=[])}, "spec.template is no pod template"),
        ({"template": annotated(required_topology="a", preferred_topology="b")}, "give only one"),
        ({"template": annotated(required_topology="not a label")}, "names a node label"),
        ({"template": annotated(unconstrained_topology="perhaps")}, "true or false"),
        ({"template": annotated(slice_size="2")}, "go together"),
        ({"template": annotated(group_name="pair")}, "needs a required or a preferred"),
        ({"template": annotated(slice_required_topology_constraints="[" * 9999)}, "must be a JSON list"),
        (
            {
                "template": annotated(
                    slice_required_topology_constraints='[{"topology":"a","size":4},{"topology":"b","size":3}]'
                )
            },
            "does not divide",
        ),
    ],
)
def test_a_job_that_cannot_be_described_is_told_which_field(spec, fault):
    with pytest.raises(Unqueueable, match=fault):
        pod_sets(adapted(Job, spec))


def test_pod_sets_that_cannot_go_together_are_refused():
    def faults(job):
        return "; ".join(validation.shape_faults(pod_sets(job), whole=True))

    def job_set(*templates):
        jobs = [{"name": f"j{index}", "template": {"spec": {"template": each}}} for index, each in enumerate(templates)]
        return adapted(JobSet, {"replicatedJobs": jobs})

    paired = annotated(required_topology="rack", group_name="pair")
    assert faults(job_set(paired, paired)) == ""
    assert "exactly two" in faults(job_set(paired, pod()))
    assert "same topology" in faults(job_set(paired, annotated(preferred_topology="rack", group_name="pair")))
    assert "too few for a slice" in faults(job_set(annotated(slice_required_topology="rack", slice_size="2")))
    assert "has 19" in faults(job_set(*[pod()] * 19))
    second_head = RAY_CLUSTER | {"workerGroupSpecs": [{"groupName": "head", "template": pod()}]}
    assert "the name 'head'" in faults(adapted(RayCluster, second_head))


def test_spark_is_charged_and_placed_by_the_selector_of_the_whole_application():
    spark = adapted(SparkApplication, SAMPLES["SparkApplication"].spec | {"nodeSelector": {"disk": "ssd"}})
    queued = pod_sets(spark)
    assert [each.pod.spec.node_selector for each in queued] == [{"disk": "ssd"}] * 2
    assert str(queued[0].pod.spec.containers[0].resources.requests["memory"]) == "512Mi"
    spark.start([Placement(each.name, each.count, node_selector={"zone": "east"}) for each in queued])
    assert spark.find("spec.executor.nodeSelector") == {"disk": "ssd", "zone": "east"}
    spark.stop(queued)
    assert pod_sets(spark) == queued


@pytest.mark.parametrize(
    ("integrations", "fault"),
    [
        ({"frameworks": ["batch/jobs"]}, "did you mean batch/job"),
        ({"frameworks": ["batch/job"], "externalFrameworks": ["Workflow"]}, "Kind.version.group"),
        ({"frameworks": ["tekton.dev/pipelinerun"], "externalFrameworks": ["PipelineRun.v1.tekton.dev"]}, "both"),
    ],
)
def test_mistaken_integrations_are_refused_at_start(integrations, fault):
    with pytest.raises(UsageError, match=fault):
        assembly.parts(Configuration(convert({"integrations": integrations}, File)))


def test_a_plug_in_that_brings_nothing_usable_is_refused_at_start():
    module = types.ModuleType("mine")
    module.Job = Job
    with pytest.raises(UsageError, match="mine defines no"):
        assembly.parts(CONFIG, [module])

    class Vague(Framework, api="example.com/v1"):
        pass

    module.Vague = Vague
    with pytest.raises(UsageError, match=r"example\.com/vague does not define roles"):
        assembly.parts(CONFIG, [module])
