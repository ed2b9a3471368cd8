import pytest

from tests.queue.topology.floor import BLOCK, HOST, RACK, add_flavor, datacenter_of, demand, needs, node, occupy, where
from trimtab.queue.topology import When, request_fault

NODES = {"b1-r1-n1": 4, "b1-r1-n2": 1, "b1-r2-n1": 3, "b2-r1-n1": 2, "b2-r1-n2": 2, "b2-r1-n3": 3}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (demand(3, required=RACK), {"b1-r2-n1": 3}),
        (demand(4, required=RACK), {"b1-r1-n1": 4}),
        (demand(5, required=BLOCK), {"b2-r1-n1": 2, "b2-r1-n3": 3}),
        (demand(8, required=RACK), None),
        (demand(8, preferred=RACK), {"b1-r1-n1": 4, "b1-r1-n2": 1, "b1-r2-n1": 3}),
        (demand(9, preferred=HOST), {"b1-r2-n1": 3, "b2-r1-n1": 2, "b2-r1-n2": 1, "b2-r1-n3": 3}),
        (demand(2, unconstrained=True), {"b2-r1-n1": 2}),
        (demand(5), {"b1-r1-n2": 1, "b2-r1-n1": 2, "b2-r1-n2": 2}),
        (demand(6, required=RACK, layers=[(HOST, 2)]), {"b2-r1-n1": 2, "b2-r1-n2": 2, "b2-r1-n3": 2}),
        (demand(8, layers=[(RACK, 4), (HOST, 2)]), {"b1-r1-n1": 4, "b2-r1-n1": 2, "b2-r1-n2": 2}),
    ],
)
def test_policy(asked, expected):
    assert where(datacenter_of(NODES).place([asked])) == expected


def test_unconstrained_pods_take_few_nodes_if_gaps_are_not_to_be_filled():
    assert where(datacenter_of(NODES, fill_gaps=False).place([demand(5)])) == {"b1-r1-n1": 4, "b1-r1-n2": 1}


def test_a_leader_joins_its_workers():
    group = {"group": "g", "required": RACK}
    placed = datacenter_of(NODES).place([demand(1, name="leader", cpus=3, **group), demand(4, **group)])
    assert where(placed, "leader") == {"b2-r1-n3": 1}
    assert where(placed) == {"b2-r1-n1": 2, "b2-r1-n2": 2}


def test_a_leader_keeps_to_the_nodes_that_it_selects():
    group = {"group": "g", "required": RACK}
    leader = demand(1, name="leader", pod={"nodeSelector": {HOST: "b2-r1-n2"}}, **group)
    assert where(datacenter_of(NODES).place([leader, demand(2, **group)]), "leader") == {"b2-r1-n2": 1}


def test_a_topology_without_hosts_pools_its_nodes():
    assert where(datacenter_of(NODES, (BLOCK, RACK)).place([demand(1, cpus=5, required=RACK)])) == {"b1/r1": 1}


def test_a_misfit_counts_what_rules_nodes_out():
    datacenter = datacenter_of({"b1-r1-n1": 0, "b1-r1-n2": 2})
    datacenter.set_node("b1-r1-n3", node("b1-r1-n3", 9, taints=[{"key": "gpu", "effect": "NoSchedule"}]))
    datacenter.set_node("b1-r1-n4", node("b1-r1-n4", 9, labels={"disk": "slow"}))
    datacenter.set_node("b1-r1-n5", node("b1-r1-n5", 9, ready=False))
    datacenter.set_node("b1-r1-n6", node("b1-r1-n6", 9, unschedulable=True))
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "DoesNotExist"}]}]}
    pod = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}
    assert str(datacenter.place([demand(3, required=RACK, pod=pod)])) == (
        "pod set main cannot be placed in flavor f: no rack has room for more than 2 of its 3 pods (of 4 nodes, "
        "a lack of cpu rules out 1, the node affinity rules out 1, the taint gpu:NoSchedule rules out 1)"
    )


def test_a_flavor_lends_its_tolerations():
    datacenter = datacenter_of({})
    datacenter.set_node("b1-r1-n1", node("b1-r1-n1", 1, taints=[{"key": "gpu", "effect": "NoSchedule"}]))
    add_flavor(datacenter, "tolerant", tolerations=[{"key": "gpu", "operator": "Exists"}])
    assert where(datacenter.place([demand(1)])) is None
    assert where(datacenter.place([demand(1, flavor="tolerant")])) == {"b1-r1-n1": 1}


def test_flavors_share_the_nodes_that_they_both_select():
    datacenter = datacenter_of({"b1-r1-n1": 3})
    add_flavor(datacenter, "other", (HOST,))
    assert where(datacenter.place([demand(2), demand(2, name="second", flavor="other")])) is None
    occupy(datacenter, datacenter.place([demand(2, flavor="other")]))
    assert where(datacenter.place([demand(2)])) is None
    assert where(datacenter.place([demand(3)], When.EVER)) == {"b1-r1-n1": 3}


def test_other_pods_take_room_that_no_preemption_frees():
    datacenter = datacenter_of({"b1-r1-n1": 3})
    assert not datacenter.set_pod("daemon", ("b1-r1-n1", needs(1.5)))
    assert where(datacenter.place([demand(2)], When.EVER)) is None
    assert datacenter.set_pod("daemon", None)
    assert where(datacenter.place([demand(3)])) == {"b1-r1-n1": 3}


def test_every_pod_takes_one_of_a_nodes_places():
    datacenter = datacenter_of({})
    datacenter.set_node("b1-r1-n1", node("b1-r1-n1", 8, pods=3))
    datacenter.set_pod("daemon", ("b1-r1-n1", needs(0)))
    assert datacenter.place([demand(3, cpus=0)]).cause.available == 2


def test_a_heartbeat_wakes_nobody():
    assert not datacenter_of(NODES).set_node("b1-r1-n1", node("b1-r1-n1", 4))


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        (demand(2, required="zone"), "no level zone"),
        (demand(2, required=HOST, layers=[(RACK, 2)]), "wider than"),
        (demand(4, layers=[(HOST, 4), (RACK, 2)]), "cannot lie within"),
        (demand(4, layers=[(RACK, 4), (HOST, 3)]), "do not divide"),
        (demand(4, pod_set_slice_required_topology=RACK), "needs a size"),
        (demand(4, unconstrained=False), "names no level"),
    ],
)
def test_a_senseless_request_is_explained(asked, complaint):
    datacenter = datacenter_of(NODES)
    assert complaint in str(datacenter.place([asked]))
    assert complaint in request_fault(asked.request, (BLOCK, RACK, HOST))


def test_the_room_of_a_victim_is_for_its_preemptor_and_only_once_it_has_gone():
    datacenter = datacenter_of({"b1-r1-n1": 5})
    occupy(datacenter, victim := datacenter.place([demand(3)]))
    datacenter.charge(victim, -1)
    assert where(datacenter.place([demand(4)])) is None
    preemptor = datacenter.place([demand(4)], When.SOON)
    assert datacenter.has_room(preemptor, When.SOON)
    assert not datacenter.has_room(preemptor)
    datacenter.charge(preemptor, 1)
    assert datacenter.place([demand(2)]).cause.available == 1


def test_a_placement_is_borne_until_its_node_shrinks_or_goes():
    datacenter = datacenter_of({"b1-r1-n1": 3})
    occupy(datacenter, placed := datacenter.place([demand(3)]))
    assert datacenter.bears(placed)
    for changed in (node("b1-r1-n1", 2), None):
        datacenter.set_node("b1-r1-n1", changed)
        assert not datacenter.bears(placed)


def test_a_leader_on_a_failed_node_stays_in_the_rack_of_its_workers():
    datacenter = datacenter_of({"b1-r1-n1": 2, "b1-r1-n2": 1})
    group = {"group": "g", "required": RACK}
    demands = [demand(1, name="leader", pod={"nodeSelector": {BLOCK: "b1"}}, cpus=2, **group), demand(1, **group)]
    demands.reverse()
    placed = datacenter.place(demands)
    occupy(datacenter, placed)
    for name, cpus in {"b1-r2-n1": 2, "b1-r1-n3": 5}.items():
        datacenter.set_node(name, node(name, cpus))
    assert where(datacenter.replace_host(demands, placed, "b1-r1-n1"), "leader") == {"b1-r1-n3": 1}


def test_a_pod_is_not_sent_to_a_rack_that_its_own_selector_contradicts():
    """The API server would refuse to change that entry, and the pod would stay gated."""
    datacenter = datacenter_of({"b1-r1-n1": 1, "b1-r2-n1": 4}, levels=(BLOCK, RACK))
    assert where(datacenter.place([demand(1, required=RACK, pod={"nodeSelector": {RACK: "r2"}})])) == {"b1/r2": 1}
    assert where(datacenter.place([demand(1, required=RACK, pod={"nodeSelector": {RACK: "r3"}})])) is None
