"""Placement against its definition, on clusters small enough to count by hand."""

from collections import Counter

from hypothesis import assume, given, settings, strategies as st

from tests.queue.topology.floor import HOST, LEVELS, RACK, add_flavor, datacenter_of, demand, needs, node, occupy, where
from trimtab.queue.api.topology import TopologyAssignment
from trimtab.queue.topology import Misfit, When
from trimtab.queue.topology.demands import layers_of
from trimtab.queue.topology.encoding import MAX_SLICES, compress, expand

names = st.builds("b{}-r{}-n{}".format, st.integers(1, 2), st.integers(1, 3), st.integers(1, 3))
clusters = st.dictionaries(names, st.integers(0, 9), min_size=4)


@st.composite
def demands(draw, name="main", group=None):
    top = draw(st.integers(0, 2))
    request = draw(st.sampled_from([{"required": LEVELS[top]}, {"preferred": LEVELS[top]}, {"unconstrained": True}]))
    layers, size = [], 1
    for level in sorted(draw(st.sets(st.integers(top, 2))), reverse=True):
        size *= draw(st.integers(1, 2))
        layers.insert(0, (LEVELS[level], size))
    count = size * draw(st.integers(1, 12 // size))
    return demand(count, name=name, cpus=draw(st.integers(1, 2)), layers=layers, group=group, **request)


def cpus_of(asked):
    return dict(asked.needs).get("cpu", 0) // 1000


def domain_of(name, level):
    return tuple(name.split("-")[: LEVELS.index(level) + 1])


def totals(pods, level):
    summed = Counter()
    for name, count in pods.items():
        summed[domain_of(name, level)] += count
    return summed


def room_by_domain(cpus, asked):
    """The pods that each domain of the required level, or else the cluster, takes in whole slices."""
    room = {domain_of(name, HOST): free // cpus_of(asked) for name, free in cpus.items()}
    sizes = {layer.topology: layer.size for layer in layers_of(asked.request)}
    for level in reversed(LEVELS):
        room = {path: pods - pods % sizes.get(level, 1) for path, pods in room.items()}
        if level == asked.request.required:
            return room
        parents = Counter()
        for path, pods in room.items():
            parents[path[:-1]] += pods
        room = parents
    return room


def assert_honoured(asked, pods):
    assert sum(pods.values()) == asked.count
    assert min(pods.values()) > 0
    assert list(pods) == sorted(pods)
    if asked.request.required:
        assert len(totals(pods, asked.request.required)) == 1
    for layer in layers_of(asked.request):
        assert not any(count % layer.size for count in totals(pods, layer.topology).values())


def assert_within(cpus, *placed):
    for name, free in cpus.items():
        assert sum(pods.get(name, 0) * cpus_of(asked) for asked, pods in placed) <= free


@settings(max_examples=400)
@given(clusters, demands(), st.booleans())
def test_a_pod_set_is_placed_as_asked_exactly_if_that_is_possible(cpus, asked, fill_gaps):
    placed, room = datacenter_of(cpus, fill_gaps=fill_gaps).place([asked]), room_by_domain(cpus, asked)
    if max(room.values()) < asked.count:
        assert placed.cause.available == max(room.values())
        return
    assert_honoured(asked, pods := where(placed))
    assert_within(cpus, (asked, pods))
    if asked.request.required:
        (chosen,) = totals(pods, asked.request.required)
        assert room[chosen] == min(free for free in room.values() if free >= asked.count)


@given(clusters, st.integers(1, 20))
def test_a_preference_is_met_at_the_narrowest_level_that_can_meet_it(cpus, count):
    pods = where(datacenter_of(cpus).place([demand(count, preferred=HOST)]))
    for level in LEVELS:
        if max(totals(cpus, level).values()) >= count:
            assert len(totals(pods, level)) == 1


@settings(max_examples=400)
@given(clusters, demands(group="g"), st.integers(0, 5))
def test_a_leader_group_is_placed_exactly_if_some_node_can_host_the_leader(cpus, workers, leader_cpus):
    leader, level = demand(1, name="leader", cpus=leader_cpus, group="g"), workers.request.required
    possible = any(
        room_by_domain(cpus | {name: free - leader_cpus}, workers)[domain_of(name, level) if level else ()]
        >= workers.count
        for name, free in cpus.items()
        if free >= leader_cpus
    )
    placed = datacenter_of(cpus).place([workers, leader])
    assert isinstance(placed, Misfit) != possible
    if possible:
        assert_honoured(workers, where(placed))
        assert_within(cpus, (workers, where(placed)), (leader, where(placed, "leader")))
        assert list(where(placed, "leader").values()) == [1]
        assert not level or totals(where(placed), level).keys() == totals(where(placed, "leader"), level).keys()


@given(clusters, demands("first"), demands("second"), st.sampled_from(When))
def test_pod_sets_do_not_get_the_same_room_and_placing_takes_none(cpus, first, second, when):
    datacenter = datacenter_of(cpus)
    placed = datacenter.place([first, second], when)
    assert datacenter.place([first, second], when) == placed
    if not isinstance(placed, Misfit):
        assert_within(cpus, (first, where(placed, "first")), (second, where(placed, "second")))


changes = st.one_of(
    st.tuples(st.just("node"), names, st.none() | st.tuples(st.integers(0, 9), st.sampled_from(["r1", "r2", "r3"]))),
    st.tuples(st.just("pod"), st.integers(0, 2), st.none() | st.tuples(names, st.just(needs(2)))),
    st.tuples(st.just("admit"), st.integers(0, 1), st.sampled_from(["f", "racks"])),
    st.tuples(st.just("finish"), st.none(), st.none()),
)


@settings(max_examples=150)
@given(clusters, st.lists(changes, min_size=8, max_size=25), demands(), demands(group="g"))
def test_after_any_changes_the_answers_are_those_of_a_fresh_start(cpus, history, plain, led):
    workloads = [[plain], [led, demand(1, name="leader", group="g")]]
    nodes, pods, admitted = {name: node(name, free) for name, free in cpus.items()}, {}, []
    by_rack = [demand(3, flavor="racks", required=RACK)]

    def fresh():
        datacenter = datacenter_of({})
        for placement in admitted:
            occupy(datacenter, placement)
        for key, bound in pods.items():
            datacenter.set_pod(key, bound)
        for name, each in nodes.items():
            datacenter.set_node(name, each)
        add_flavor(datacenter, "racks", LEVELS[:2])
        return datacenter

    kept = fresh()
    for kind, which, value in history:
        if kind == "node":
            nodes[which] = value and node(which, value[0], labels={RACK: value[1]})
            kept.set_node(which, nodes[which])
        elif kind == "pod":
            pods[which] = value
            kept.set_pod(which, value)
        elif kind == "finish" and admitted:
            occupy(kept, admitted.pop(0), -1)
        elif kind == "admit" and where(placed := kept.place(workloads[which] if value == "f" else by_rack)):
            occupy(kept, placed)
            admitted.append(placed)
        restarted = fresh()
        for workload in (*workloads, by_rack):
            assert kept.place(workload) == restarted.place(workload)
        assert kept.place(workloads[0], When.EVER) == restarted.place(workloads[0], When.EVER)


@settings(max_examples=300)
@given(clusters, demands(), st.integers(0, 9))
def test_a_replacement_moves_only_the_lost_pods_and_keeps_every_constraint(cpus, asked, which):
    datacenter = datacenter_of(cpus)
    before = where(placed := datacenter.place([asked]))
    assume(before)
    occupy(datacenter, placed)
    lost = list(before)[which % len(before)]
    after = where(datacenter.replace_host([asked], placed, lost))
    if after is None:
        twin = lost.replace("n", "twin")
        datacenter.set_node(twin, node(twin, cpus[lost]))
        cpus, after = cpus | {twin: cpus[lost]}, where(datacenter.replace_host([asked], placed, lost))
    assert_honoured(asked, after)
    assert_within(cpus | {lost: 0}, (asked, after))
    assert all(after[name] >= pods for name, pods in before.items() if name != lost)


values = st.text("ab-", max_size=5)


@given(st.dictionaries(st.tuples(values, values), st.integers(1, 2), max_size=40))
def test_compression_loses_neither_a_domain_nor_the_order(pods):
    assert list(expand(compress(("rack", "host"), pods)).items()) == list(pods.items())


def test_each_node_pool_gets_its_own_prefix():
    pods = {(f"gke-prod-{pool}-8f3a21c7-{index:04x}",): 8 for pool in ("a100", "h100") for index in range(500)}
    assignment = compress((HOST,), pods)
    prefixes = [part.values_per_level[0].individual.prefix for part in assignment.slices]
    assert prefixes == ["gke-prod-a100-8f3a21c7-0", "gke-prod-h100-8f3a21c7-0"]
    assert expand(assignment) == pods


def test_an_assignment_stays_within_the_limits_of_the_api():
    pods = {(f"pool{index // 3}-{index % 3}",): 1 for index in range(100_005)}
    assignment = compress((HOST,), pods)
    assert len(assignment.slices) <= MAX_SLICES
    assert max(part.domain_count for part in assignment.slices) <= 100_000
    assert expand(assignment) == pods
    assert compress((HOST,), {}) == TopologyAssignment(levels=(HOST,), slices=())
