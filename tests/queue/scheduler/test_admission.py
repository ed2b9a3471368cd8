"""Who is admitted and why the rest wait, in the cases that the recorded scenarios do not reach."""

import pytest

from tests.queue.scheduler.world import NAMESPACE, World, pod_set
from trimtab.kube.builtin.pods import LimitRange
from trimtab.kube.listing import Malformed
from trimtab.kube.model import encode, plain
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import Key
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, Workload, keys, transitions
from trimtab.queue.config.sections import AdmissionFairSharing, Duration, File, WaitForPodsReady
from trimtab.queue.scheduler import plans, reports
from trimtab.queue.scheduler.reasons import (
    Behind,
    CohortCycle,
    InvalidPods,
    NextOncePodsReady,
    PodsNotReady,
    Shortfall,
)
from trimtab.queue.webhooks.workloads import workload_faults

BACKFILL = {"annotations": {keys.BACKFILL: "true"}}


@pytest.fixture
def world():
    return World()


def test_pod_sets_that_fit_no_combination_of_flavors_hold_nobody_up(world):
    world.queue("q", {"a": {"cpu": 4}, "b": {"cpu": 4}})
    world.submit("awkward", "q", 3, 3, 2)
    world.submit("small", "q", 1)
    world.settle()
    assert world.running == {"small"}


def test_quota_freed_in_a_stopped_local_queue_goes_to_the_others(world):
    world.queue("q", 2)
    world.add(LocalQueue, "other", spec={"clusterQueue": "q"})
    world.start("first", "q", 2)
    world.submit("second", "other", 2)
    world.edit(LocalQueue, "q", stopPolicy="Hold")
    world.settle()
    world.finish("first")
    world.settle()
    assert world.running == {"second"}


def test_a_limit_stands_for_a_missing_request_before_a_limit_range_does(world):
    world.queue("q", 4)
    world.add(LimitRange, "defaults", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "500m"}}]})
    world.start("limited", "q", pod_set({}, containers=[{"resources": {"limits": {"cpu": 3}}}]))
    assert world.assigned("limited")[0].resource_usage == {"cpu": Quantity(3)}


def test_a_template_that_cannot_be_read_is_explained_and_blocks_nothing(world):
    world.queue("q", 4)
    world.submit("broken", "q", "plenty")
    world.start("sound", "q", 1)
    assert isinstance(world.reason("broken"), InvalidPods)
    assert "'plenty' is not a quantity" in world.reason("broken").message


def test_a_reason_has_the_figures_but_its_message_only_what_lasts(world):
    world.cohort("all")
    world.queue("q", {"a": {"cpu": (4, 2)}}, cohortName="all")
    world.queue("lender", {"a": {"cpu": 10}}, cohortName="all")
    world.start("first", "q", 2)
    world.submit("waiter", "q", 5)
    world.settle()
    before = world.reason("waiter")
    world.start("second", "q", 1)
    after = world.reason("waiter")
    assert after.shortfalls == (Shortfall(("a", "cpu"), needed=5000, free=3000, most=6000, limited_by="q"),)
    assert (before.shortfalls[0].missing, after.shortfalls[0].missing) == (1000, 2000)
    assert before.message == after.message


def test_freed_quota_wakes_only_a_waiter_that_it_can_help(world, monkeypatch):
    world.queue("q", 300)
    world.start("resident", "q", 290)
    world.start("leaving", "q", 10)
    for size in range(300, 9, -1):
        world.submit(f"w{size}", "q", size)
    world.settle()
    world.scheduler.unexplained.clear()
    tried, decide = [], plans.Chooser.decide
    monkeypatch.setattr(plans.Chooser, "decide", lambda self, menu: tried.append(menu) or decide(self, menu))
    world.finish("leaving")
    world.settle()
    assert world.running == {"resident", "w10"}
    assert len(tried) == 1
    assert not world.scheduler.unexplained


def test_a_newcomer_overturns_plans_that_have_not_been_written(world):
    world.queue("q", 3)
    for name in "abc":
        world.submit(name, "q", 1)
    world.write(*world.decide(limit=1))
    world.submit("urgent", "q", 2, priority=1)
    world.settle()
    assert world.running == {"a", "urgent"}


def test_a_cycle_of_cohorts_is_reported_and_admits_nothing_until_it_is_broken(world):
    world.cohort("one", parentName="two")
    world.cohort("two", parentName="one")
    world.queue("q", 1, cohortName="two")
    world.queue("apart", 1)
    world.submit("caught", "q", 1)
    world.start("free", "apart", 1)
    assert world.reason("caught") == CohortCycle(("one", "two"))
    status = reports.of_cluster_queue(world.objects[ClusterQueue, "q"], world.scheduler)
    assert status.conditions[-1].type == "CohortCycle"
    world.edit(Cohort, "one", parentName="")
    world.settle()
    assert world.running == {"caught", "free"}


def test_blocking_admission_lets_one_go_at_a_time():
    world = World(File(wait_for_pods_ready=WaitForPodsReady(block_admission=True)))
    world.queue("q", 9)
    for name in "abc":
        world.submit(name, "q", 1)
    world.settle()
    assert (world.running, world.reason("b"), world.reason("c")) == ({"a"}, NextOncePodsReady(), PodsNotReady())
    world.apply("a", transitions.set_condition, "PodsReady", True, "Started", "")
    world.settle()
    assert world.running == {"a", "b"}


def test_a_workload_that_has_outlived_its_queue_blocks_no_admission():
    world = World(File(wait_for_pods_ready=WaitForPodsReady(block_admission=True)))
    world.queue("gone", 1)
    world.queue("q", 1)
    world.start("leftover", "gone", 1)
    world.delete(ClusterQueue, "gone")
    world.start("next", "q", 1)


def test_a_local_queue_holds_no_quota_of_a_cluster_queue_that_is_gone(world):
    def counts():
        status = reports.of_local_queue(world.objects[LocalQueue, "q"], world.scheduler)
        return status.pending_workloads, status.reserving_workloads, status.admitted_workloads

    world.queue("q", 1)
    world.start("resident", "q", 1)
    world.submit("waiter", "q", 1)
    world.delete(ClusterQueue, "q")
    assert counts() == (1, 0, 0)
    world.queue("q", 1)
    assert counts() == (1, 1, 1)


def test_local_queues_take_turns_by_usage_within_one_pass():
    world = World(File(admission_fair_sharing=AdmissionFairSharing(usage_half_life_time=Duration(minutes=10))))
    world.queue("q", 4, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    world.add(LocalQueue, "late", spec={"clusterQueue": "q"})
    for queue in ("q", "late"):
        for index in range(4):
            world.submit(f"{queue}{index}", queue, 1)
    world.settle()
    assert world.running == {"q0", "q1", "late0", "late1"}


@pytest.mark.parametrize(("ending", "lasting"), [("admitted", 1), ("finished", 0), ("deleted", 0), ("moved", 0)])
def test_a_local_queue_pays_once_for_a_workload_and_for_good_only_if_it_is_admitted(ending, lasting):
    sharing = AdmissionFairSharing(usage_half_life_time=Duration(hours=1), usage_sampling_interval=Duration(hours=1))
    world = World(File(admission_fair_sharing=sharing))
    world.queue("q", 2, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    world.submit("w", "q", 2)
    consumption = world.scheduler.consumption[Key(NAMESPACE, "q")]
    (refused,) = world.decide()
    world.scheduler.conclude(refused)
    assert consumption.score == 0
    for _ in range(3):
        (decision,) = world.decide()
        world.apply("w", transitions.reserve, decision.admission, {"budget"})
        world.scheduler.conclude(decision)
        world.apply("w", transitions.evict, "AdmissionCheck", "")
        world.release("w")
        assert (consumption.score, consumption.average) == (1, {})
    {
        "admitted": world.settle,
        "finished": lambda: world.finish("w"),
        "deleted": lambda: world.delete(Workload, "w"),
        "moved": lambda: world.edit(Workload, "w", queueName="other"),
    }[ending]()
    assert consumption.score == consumption.average.get("cpu", 0) == lasting


def test_a_small_usage_survives_a_restart_under_a_long_half_life():
    sharing = AdmissionFairSharing(usage_half_life_time=Duration(days=7), usage_sampling_interval=Duration(minutes=5))
    world, key = World(File(admission_fair_sharing=sharing)), Key(NAMESPACE, "q")
    world.queue("q", 1, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    world.start("w", "q", 1)
    world.scheduler.sample("q", key, world.now)
    world.edit(
        LocalQueue, "q", "status", **plain(reports.of_local_queue(world.objects[LocalQueue, "q"], world.scheduler))
    )
    world.restart()
    assert world.scheduler.consumption[key].score == pytest.approx(0.000344, rel=0.01)


def test_an_idle_local_queue_reports_none_of_each_resource():
    sharing = AdmissionFairSharing(usage_half_life_time=Duration(hours=1), usage_sampling_interval=Duration(minutes=1))
    world = World(File(admission_fair_sharing=sharing))
    world.queue("q", {"default": {"cpu": 4, "memory": 4}})
    world.scheduler.sample("q", Key(NAMESPACE, "q"), world.now)
    history = reports.of_local_queue(world.objects[LocalQueue, "q"], world.scheduler).fair_sharing
    assert history.admission_fair_sharing_status.consumed_resources == {"cpu": Quantity(0), "memory": Quantity(0)}


@pytest.mark.parametrize(("enabled", "running"), [(True, {"first", "second"}), (False, {"first"})])
@pytest.mark.parametrize("shrunk", ["first", "second"])
def test_reclaimable_pods_cost_nothing_unless_their_gate_is_off(enabled, running, shrunk):
    world = World(File(feature_gates={"ReclaimablePods": enabled}))
    world.queue("q", 3)
    world.start("first", "q", pod_set(1, 2))
    world.submit("second", "q", pod_set(1, 2))
    world.edit(Workload, shrunk, "status", reclaimablePods=[{"name": "main", "count": 1}])
    world.settle()
    assert world.running == running


@pytest.mark.parametrize("enabled", [True, False])
def test_a_min_count_needs_its_gate(enabled):
    world = World(File(feature_gates={"PartialAdmission": enabled}))
    world.queue("q", 2)
    world.submit("w", "q", pod_set(1, 3, min_count=1))
    world.settle()
    assert bool(world.running) == enabled


@pytest.mark.parametrize("enabled", [True, False])
def test_growing_and_shrinking_need_their_gate(enabled):
    world = World(File(feature_gates={"ElasticJobsViaWorkloadSlices": enabled}))
    world.queue("q", 4)
    world.start("old", "q", pod_set(1, 3))
    world.submit("new", "q", pod_set(1, 4), metadata={"annotations": {keys.SLICE_REPLACEMENT_FOR: f"{NAMESPACE}/old"}})
    world.settle()
    assert ("new" in world.running) == enabled
    before, after = world.objects[Workload, "old"], world.edit(Workload, "old", podSets=[pod_set(1, 2)])
    assert bool(list(workload_faults(after, before, may_shrink=enabled))) != enabled


def test_what_a_slice_holds_passes_to_one_successor_only(world):
    world.queue("q", 5)
    world.start("old", "q", pod_set(1, 3))
    replaces = {"annotations": {keys.SLICE_REPLACEMENT_FOR: f"{NAMESPACE}/old"}}
    world.submit("new", "q", pod_set(1, 4), metadata=replaces)
    world.submit("twin", "q", pod_set(1, 4), metadata=replaces)
    world.settle()
    world.finish("old")
    world.settle()
    assert world.running == {"new"}
    assert world.scheduler.tally.of("q").reserved == {("default", "cpu"): 4000}


@pytest.mark.parametrize("seen_before", [True, False])
def test_an_admitted_workload_that_cannot_be_decoded_keeps_its_quota(world, seen_before):
    world.queue("q", 4, preemption={"withinClusterQueue": "LowerPriority"})
    world.start("odd", "q", 3)
    workload = world.objects.pop((Workload, "odd"))
    if not seen_before:
        world.restart()
    stored = plain(workload) | {"spec": {"queueName": "q", "priority": "high"}}
    world.intake.unreadable(Workload, workload.key, Malformed(metadata=workload.metadata, json=encode(stored)))
    world.submit("large", "q", 2, priority=9)
    world.submit("small", "q", 1)
    world.settle()
    assert (world.running, world.evictions) == ({"small"}, [])
    world.intake.unreadable(Workload, workload.key, None)
    world.settle()
    assert world.running == {"small", "large"}


def test_a_cluster_queue_that_cannot_be_decoded_admits_nothing_and_still_counts_in_its_cohort(world):
    world.queue("odd", 2, cohortName="all")
    world.queue("other", 2, cohortName="all")
    world.start("borrower", "odd", 3)
    world.intake.unreadable(ClusterQueue, Key("", "odd"), Malformed(error="no such strategy"))
    world.submit("more", "odd", 1)
    world.submit("large", "other", 2)
    world.settle()
    assert world.running == {"borrower"}
    assert "no such strategy" in world.reason("more").message


class TestBackfill:
    def busy(self, metadata=BACKFILL):
        world = World()
        world.queue("q", 10, metadata)
        world.start("running", "q", 6, maximumExecutionTimeSeconds=100)
        world.submit("large", "q", 8)
        return world

    def test_without_the_annotation_anything_that_fits_goes_ahead(self):
        self.busy(metadata=None).start("endless", "q", 4)

    def test_a_workload_that_would_delay_the_first_waits(self):
        world = self.busy()
        world.submit("long", "q", 4, maximumExecutionTimeSeconds=200)
        world.settle()
        assert world.reason("long") == Behind(Key(NAMESPACE, "large"), "Reservation")
        world.finish("running")
        world.settle()
        assert world.running == {"large"}

    def test_one_that_ends_in_time_goes_ahead(self):
        self.busy().start("short", "q", 4, maximumExecutionTimeSeconds=50)

    def test_what_the_first_will_leave_over_is_given_out_once(self):
        world = self.busy()
        for name in "abc":
            world.submit(name, "q", 1)
        world.settle()
        assert world.running == {"running", "a", "b"}

    def test_a_workload_that_can_never_fit_reserves_nothing(self, world):
        world.queue("q", 10, BACKFILL)
        world.submit("impossible", "q", 11)
        world.start("small", "q", 10)

    def test_the_reservation_holds_against_borrowers(self, world):
        world.queue("q", 10, BACKFILL, cohortName="all")
        world.queue("neighbour", 0, cohortName="all")
        world.start("running", "q", 6)
        world.submit("large", "q", 8)
        world.submit("borrower", "neighbour", 4)
        world.settle()
        assert world.running == {"running"}

    @pytest.mark.parametrize("limit", [None, 30])
    def test_a_stream_of_small_workloads_does_not_starve_a_large_one(self, world, limit):
        world.queue("q", 10, BACKFILL)
        for index in range(10):
            world.start(f"s{index:02}", "q", 1, maximumExecutionTimeSeconds=limit)
        world.submit("large", "q", 8)
        for index in range(10, 40):
            world.submit(f"s{index}", "q", 1, maximumExecutionTimeSeconds=limit)
            world.finish(min(world.running - {"large"}))
            world.settle()
        assert "large" in world.running
