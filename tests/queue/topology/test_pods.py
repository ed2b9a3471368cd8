"""Which pod goes where, and when a node counts as lost."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, strategies as st

from tests.queue.topology.floor import HOST, node
from trimtab import ObjectMeta, replace
from trimtab.kube.builtin.pods import Node, Pod, Toleration
from trimtab.kube.model import convert
from trimtab.queue.api import PodSet, Workload, keys
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import File
from trimtab.queue.topology.encoding import compress
from trimtab.queue.topology.health import diagnose, strays
from trimtab.queue.topology.ranks import destinations

NOW = datetime(2030, 1, 1, tzinfo=UTC)
A, B = "b-r-a", "b-r-b"
PLACED = {keys.WORKLOAD: "w", keys.UNCONSTRAINED_TOPOLOGY: "true"}
TAINTED = {"taints": [{"key": "repair", "effect": "NoExecute"}]}


def workload(hosts, **status):
    pod_set = {"count": sum(hosts.values()), "template": {}, "topologyRequest": {"podIndexLabel": "index"}}
    assignment = compress((HOST,), {(host,): pods for host, pods in hosts.items()})
    status["admission"] = {"podSetAssignments": [{"topologyAssignment": assignment}]}
    status["conditions"] = [{"type": "Admitted", "status": "True"}]
    return convert({"spec": {"podSets": [pod_set]}, "status": status}, Workload)


def pod(name, index=None, pinned=None, bound="", phase="Pending", annotations=None):
    labels = {keys.POD_SET: "main"} | ({} if index is None else {"index": str(index)})
    spec = {"nodeSelector": {HOST: pinned}} if pinned else {"schedulingGates": [{"name": keys.TOPOLOGY_GATE}]}
    metadata = {"name": name, "labels": labels, "annotations": PLACED | (annotations or {})}
    return convert({"metadata": metadata, "spec": spec | {"nodeName": bound}, "status": {"phase": phase}}, Pod)


def sent(placed, pods):
    return {each.name: selector[HOST] for each, selector in destinations(placed, pods)}


@given(st.permutations(range(4)), st.integers(1, 4))
def test_a_rank_has_its_place_whichever_pods_come_first(order, arrived):
    found = sent(workload({B: 1, A: 3}), [pod(f"p{9 - rank}", rank) for rank in order[:arrived]])
    assert found == {f"p{9 - rank}": A if rank else B for rank in order[:arrived]}


def test_ranks_can_start_at_an_offset():
    pods = [pod("x", 2, annotations={keys.POD_INDEX_OFFSET: "1"})]
    assert sent(workload({A: 1, B: 1}), pods) == {"x": B}


indexes = st.none() | st.integers(-1, 5) | st.sampled_from(["one", "", "²", "9" * 5000])


@given(st.lists(st.tuples(indexes, st.sampled_from([None, None, A, B]), st.sampled_from(["Pending", "Failed"]))))
def test_whatever_the_labels_the_free_places_are_filled_and_no_others(drawn):
    room = Counter({A: 2, B: 2})
    pods = [pod(f"p{number}", index, pinned, phase=phase) for number, (index, pinned, phase) in enumerate(drawn)]
    live = Counter(pinned for _, pinned, phase in drawn if phase != "Failed")
    free, found = room - live, Counter(sent(workload(room), pods).values())
    assert found <= free
    assert found.total() == min(free.total(), live[None])


def test_a_pod_waits_while_its_node_is_being_replaced():
    assert sent(workload({A: 1, B: 1}, unhealthyNodes=[{"name": A}]), [pod("x", 0), pod("y", 1)]) == {"y": B}


def diagnosis(first, pods=(), tolerations=(), newly_tainted=(), **gates):
    nodes, config = {A: first, B: node(B, 1)}, Configuration(File(feature_gates=gates))
    tolerated = [Toleration(key="repair", operator="Exists", toleration_seconds=seconds) for seconds in tolerations]
    return diagnose(workload({A: 1, B: 1}), pods, nodes.get, lambda _: tolerated, set(newly_tainted), config, NOW)


RUNNING, FAILED = (pod("p", 0, A, A, phase) for phase in ("Running", "Failed"))


@pytest.mark.parametrize(
    ("lost", "first", "circumstances"),
    [
        (True, None, {"pods": [RUNNING]}),
        (False, node(A, 1, unschedulable=True), {}),
        (True, node(A, 1, ready=False), {"pods": [FAILED]}),
        (False, node(A, 1, ready=False), {"pods": [RUNNING]}),
        (True, node(A, 1, **TAINTED), {}),
        (False, node(A, 1, **TAINTED), {"pods": [RUNNING]}),
        (True, node(A, 1, **TAINTED), {"pods": [RUNNING], "TASReplaceNodeOnPodTermination": False}),
        (False, node(A, 1, **TAINTED), {"TASReplaceNodeOnNodeTaints": False}),
        (False, node(A, 1, **TAINTED), {"tolerations": [None], "newly_tainted": [A]}),
        (False, node(A, 1, **TAINTED), {"tolerations": [30]}),
        (True, node(A, 1, **TAINTED), {"tolerations": [30], "newly_tainted": [A]}),
        (True, node(A, 1, **TAINTED), {"tolerations": [30], "pods": [FAILED]}),
    ],
)
def test_when_a_node_is_lost(lost, first, circumstances):
    assert diagnosis(first, **circumstances).lost == ({A} if lost else set())


@pytest.mark.parametrize(("seconds", "lost", "due"), [(10, set(), NOW + timedelta(seconds=20)), (30, {A}, None)])
def test_where_pods_do_not_decide_an_unready_node_has_half_a_minute(seconds, lost, due):
    unready = {"type": "Ready", "status": "Unknown", "lastTransitionTime": NOW - timedelta(seconds=seconds)}
    first = convert({"metadata": {"name": A}, "status": {"conditions": [unready]}}, Node)
    found = diagnosis(first, [RUNNING], TASReplaceNodeOnPodTermination=False)
    assert (found.lost, found.due) == (lost, due)


def test_only_pods_that_can_never_start_are_stranded():
    pods = [pod("unready", 0, A), pod("fine", 1, B), pod("replaced", 0, "b-r-old"), pod("gated"), RUNNING]
    assert [each.name for each in diagnosis(node(A, 1, ready=False), pods).stranded] == ["unready", "replaced"]


@pytest.mark.parametrize(
    ("others", "stranded"), [((), 1), ((convert({"name": "unplaced", "template": {}}, PodSet),), 0)]
)
def test_a_pod_that_names_no_pod_set_is_stranded_only_if_all_are_placed_by_node(others, stranded):
    placed, late = workload({A: 1}), pod("late", pinned="b-r-old")
    placed = replace(placed, spec=replace(placed.spec, pod_sets=placed.spec.pod_sets + others))
    late = replace(late, metadata=replace(late.metadata, labels={}))
    found = diagnose(placed, [late], lambda _: node(A, 1), lambda _: (), set(), Configuration(File()), NOW)
    assert len(found.stranded) == stranded


@pytest.mark.parametrize(
    ("state", "reserved", "found"),
    [
        ("QuotaReserved", True, ["elsewhere"]),
        (None, False, ["placed", "elsewhere"]),
        ("Admitted", True, []),
        ("Evicted", False, []),
        ("Finished", False, []),
    ],
)
def test_a_waiting_workload_has_no_pods_on_their_way_to_other_nodes(state, reserved, found):
    admission = workload({A: 1}).status.admission if reserved else None
    status = {"conditions": [{"type": state, "status": "True"}] if state else []}
    waiting = convert({"metadata": {"name": "w"}, "status": status}, Workload)
    waiting = replace(waiting, status=replace(waiting.status, admission=admission))
    unplaced = convert({"name": "by its own selector", "annotations": {keys.WORKLOAD: "w"}}, ObjectMeta)
    pods = [
        pod("placed", pinned=A),
        pod("elsewhere", pinned=B),
        pod("gated"),
        pod("bound", pinned=B, bound=B),
        replace(pod("", pinned=B), metadata=unplaced),
        pod("of the running slice", pinned=B, annotations={keys.WORKLOAD: "earlier"}),
    ]
    assert [each.name for each in strays(waiting, pods)] == found


@pytest.mark.parametrize("first", [None, node(A, 1, ready=False), node(A, 1, **TAINTED)])
@pytest.mark.parametrize(("pods", "lost"), [([], {A}), ([pod("p")], {A}), ([pod("p", pinned=A)], set())])
def test_a_single_pod_can_be_given_another_node_until_it_is_pinned(first, pods, lost):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"}
    single = replace(workload({A: 1}), metadata=convert({"ownerReferences": [owner]}, ObjectMeta))
    assert diagnose(single, pods, lambda _: first, lambda _: (), set(), Configuration(File()), NOW).lost == lost
