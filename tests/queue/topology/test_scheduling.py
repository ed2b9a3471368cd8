"""The whole scheduler on random histories, with its decisions written back as the controllers would."""

import math
from collections import Counter
from datetime import UTC, datetime

import pytest
from hypothesis import example, given, settings, strategies as st

from tests.queue.topology.floor import HOST, LEVELS, RACK, node
from trimtab.kube.model import convert
from trimtab.queue.api import ClusterQueue, LocalQueue, ResourceFlavor, Topology, Workload, states, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler import Intake, Scheduler
from trimtab.queue.topology.encoding import expand

AT = datetime(2030, 1, 1, tzinfo=UTC)
QUEUES = {"a": "shared", "b": "shared", "apart": ""}


def made(kind, name, namespace="", **spec):
    return convert({"metadata": {"name": name, "namespace": namespace, "uid": name}, "spec": spec}, kind)


class World:
    """Three queues, of which two share quota and all share nodes."""

    def __init__(self, cpus, quota=100, preempts=True):
        self.scheduler = Scheduler(config := Configuration())
        self.intake, self.workloads, self.cpus = Intake(config, self.scheduler), {}, {}
        self.now = 0
        for name, amount in cpus.items():
            self.add_node(name, amount)
        self.intake.observe(None, made(Topology, "t", levels=[{"nodeLabel": level} for level in LEVELS]))
        self.intake.observe(None, made(ResourceFlavor, "f", topologyName="t"))
        flavors = [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": quota}]}]
        policies = dict.fromkeys(("withinClusterQueue", "reclaimWithinCohort"), "LowerPriority") if preempts else {}
        for name, cohort in QUEUES.items():
            groups = [{"coveredResources": ["cpu"], "flavors": flavors}]
            spec = {"cohortName": cohort, "namespaceSelector": {}, "resourceGroups": groups, "preemption": policies}
            self.intake.observe(None, made(ClusterQueue, name, **spec))
            self.intake.observe(None, made(LocalQueue, name, "ns", clusterQueue=name))

    def add_node(self, name, cpus):
        self.cpus[name] = max(cpus, self.cpus.get(name, 0))
        self.intake.observe(None, node(name, self.cpus[name]))

    def submit(self, queue, count, priority=0, request=None):
        template = {"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}}
        pod_set = {"count": count, "template": template, "topologyRequest": request or {"required": RACK}}
        name = f"w{len(self.workloads)}"
        self.put(made(Workload, name, "ns", queueName=queue, priority=priority, podSets=[pod_set]))
        return self.workloads[name].key

    def put(self, workload):
        self.intake.observe(self.workloads.get(workload.name), workload)
        self.workloads[workload.name] = workload

    def change(self, key, transition, *arguments):
        workload = self.workloads[key.name]
        self.put(workload.with_status(transition(workload, *arguments, AT)))

    def run(self):
        for _ in range(1000):
            if self.scheduler.advance(self.now):
                continue
            preemptions, reservations = self.scheduler.take_preemptions(), self.scheduler.take_reservations(self.now)
            for each in preemptions:
                self.change(each.ticket.key, transitions.preempt, each.reason, "")
                self.scheduler.conclude(each)
            for each in reservations:
                self.change(each.ticket.key, transitions.reserve, each.admission, set())
                self.scheduler.conclude(each)
            assert min(self.free().values()) >= 0
            if not (preemptions or reservations or self.scheduler.advance(self.now)):
                return
        raise AssertionError("the scheduler does not come to rest")

    def run_until_idle(self):
        """Also lets the time pass for which young victims are spared."""
        self.run()
        while self.scheduler.next_due < math.inf:
            self.now = max(self.now, self.scheduler.next_due)
            self.run()

    def holding(self):
        return [workload for workload in self.workloads.values() if states.holds_quota(workload)]

    def release_victims(self):
        victims = [workload for workload in self.holding() if states.is_evicted(workload)]
        for victim in victims:
            self.change(victim.key, transitions.release_quota)
        return victims

    def free(self):
        free = Counter(self.cpus)
        for workload in self.holding():
            (given,) = workload.status.admission.pod_set_assignments
            free.subtract({host: pods for (host,), pods in expand(given.topology_assignment).items()})
        return free


names = st.builds("b1-r{}-n{}".format, st.integers(1, 3), st.integers(1, 2))
requests = st.sampled_from([{"required": RACK}, {"required": HOST}, {"preferred": RACK}])
submissions = st.tuples(st.just("submit"), st.sampled_from([*QUEUES]), st.integers(1, 6), st.integers(0, 3), requests)
events = st.one_of(
    submissions,
    submissions,
    st.tuples(st.just("add_node"), names, st.integers(1, 5)),
    st.sampled_from([("release_victims",), ("finish",), ("run_until_idle",)]),
)


@settings(max_examples=120)
@example(  # the free place is kept for a preemptor whose victim is still too young to be evicted
    {"b1-r1-n1": 1, "b1-r1-n2": 1},
    5,
    [*[(("submit", "a", 1), True)] * 4, (("submit", "a", 2, 1), False), (("add_node", "b1-r1-n1", 2), False)],
)
@given(
    st.dictionaries(names, st.integers(1, 4), min_size=2),
    st.sampled_from([5, 100]),
    st.lists(st.tuples(events, st.booleans()), min_size=10, max_size=30),
)
def test_no_node_is_overbooked_and_nothing_that_fits_is_left_waiting(cpus, quota, history):
    world = World(cpus, quota)
    for (event, *arguments), then_run in history:
        if event != "finish":
            getattr(world, event)(*arguments)
        elif holding := world.holding():
            world.change(holding[0].key, transitions.finish, "Succeeded", "")
        if then_run:
            world.run()
    for _ in range(100):
        world.run_until_idle()
        if not world.release_victims():
            break
    else:
        raise AssertionError("preemption does not end")

    used = Counter()
    for workload in world.holding():
        used[QUEUES[workload.spec.queue_name]] += workload.spec.pod_sets[0].count
    for workload in filter(states.is_queued, world.workloads.values()):
        (pod_set,), cohort, room = workload.spec.pod_sets, QUEUES[workload.spec.queue_name], Counter()
        for host, free in world.free().items():
            room[{RACK: host[:5], HOST: host, None: ""}[pod_set.topology_request.required]] += free
        assert pod_set.count > min(max(room.values()), quota * (2 if cohort else 1) - used[cohort])
        assert world.scheduler.reason(workload.key)


def test_a_waiter_is_told_whether_waiting_can_help():
    world = World({"b1-r1-n1": 4}, preempts=False)
    world.submit("a", 3)
    world.run()
    later, never = world.submit("apart", 2), world.submit("apart", 5)
    world.run()
    assert world.scheduler.reason(later).message == (
        "Waits for nodes: pod set main cannot be placed in flavor f: no rack has room for its 2 pods, "
        "and the ClusterQueue does not preempt"
    )
    assert world.scheduler.reason(later).misfit.cause.available == 1
    assert world.scheduler.reason(never).message == (
        "Would not fit even if no other Workload were running: pod set main cannot be placed in flavor f: "
        "no rack has room for more than 4 of its 5 pods"
    )


@pytest.mark.parametrize("urgent", ["a", "apart"])
def test_freed_nodes_go_to_the_higher_priority_also_across_cohorts(urgent):
    world = World({"b1-r1-n1": 4}, preempts=False)
    running = world.submit("a", 4)
    world.run()
    for queue in ("a", "apart"):
        world.submit(queue, 3, priority=int(queue == urgent))
    world.run()
    world.change(running, transitions.finish, "Succeeded", "")
    world.run()
    assert [workload.spec.queue_name for workload in world.holding()] == [urgent]


def test_a_plan_whose_node_has_gone_is_made_anew():
    world = World({"b1-r1-n1": 2, "b1-r2-n1": 3})
    world.submit("a", 2)
    world.scheduler.settle(0)
    world.intake.observe(node("b1-r1-n1", 2), None)
    world.run()
    assert world.free() == {"b1-r1-n1": 2, "b1-r2-n1": 1}


def test_the_room_for_a_replacement_is_taken_while_it_is_written_and_no_longer():
    world = World({"b1-r1-n1": 2, "b1-r1-n2": 3})
    key, scheduler = world.submit("a", 2), world.scheduler
    world.run()
    world.intake.observe(node("b1-r1-n1", 2), None)
    demands = world.intake.node_demands(world.workloads[key.name])
    with scheduler.relocating(key, scheduler.datacenter.replace_host(demands, scheduler.placement(key), "b1-r1-n1")):
        world.submit("apart", 2)
        world.run()
        assert len(world.holding()) == 1
    world.run()
    assert len(world.holding()) == 2
