import pytest

from tests.queue.scheduler.world import NAMESPACE, World, pod_set
from trimtab.kube.builtin.core import Namespace
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, transitions
from trimtab.queue.why.listing import workload_rows
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.workloads import explain_workload

CPU = "cpu in flavor default"


def snapshot_of(world):
    return Snapshot.of(world.config, world.objects.values())


def why(world, name, denied=()):
    snapshot = snapshot_of(world)
    for kind in denied:
        snapshot.objects[kind].clear()
        snapshot.denied.add(kind)
    return explain_workload(snapshot, world.objects[Workload, name], world.now)


def lines(explanation, title):
    return [line for section in explanation.sections if section.title.startswith(title) for line in section.lines]


def advice(world, name):
    return lines(why(world, name), "It would get quota")


@pytest.fixture
def full():
    world = World()
    world.queue("q", 4)
    world.start("runs", "q", 3)
    world.submit("waits", "q", pod_set(1, 3), priority=5)
    world.settle()
    return world


def test_a_full_queue(full):
    assert why(full, "waits").text().splitlines() == [
        "Workload team/waits: Pending",
        full.reason("waits").message,
        "",
        "Queue:",
        "  LocalQueue q > ClusterQueue q",
        "  position 1 of 1 (BestEffortFIFO), priority 5",
        "",
        "Short:",
        f"  {CPU}: needs 3, 1 free, 2 short (ClusterQueue q uses 3 with a quota of 4)",
        "",
        "Held by:",
        f"  team/runs (ClusterQueue q, priority 0): 3 {CPU}; safe under withinClusterQueue: Never",
        "",
        "Borrowing:",
        "  ClusterQueue q is in no cohort, so it cannot borrow",
        "",
        "Preemption:",
        "  withinClusterQueue: Never",
        "",
        "It would get quota with any one of these:",
        f"  raise the nominalQuota for {CPU} of ClusterQueue q from 4 to 6",
        "  lower the number of pods in pod set main from 3 to 1",
        "  change preemption.withinClusterQueue of ClusterQueue q from Never to LowerPriority (preempts team/runs)",
    ]


def test_limits_on_borrowing_and_lending_are_named():
    world = World()
    world.queue("q", (2, 1), cohortName="all")
    world.queue("lender", (8, None, 5), cohortName="all")
    world.submit("waits", "q", 5)
    explanation = why(world, "waits")
    assert lines(explanation, "Borrowing") == [
        f"{CPU}: cohort all has 7 unused in all, and the borrowingLimit of ClusterQueue q is 1",
        f"{CPU}: the lendingLimit of ClusterQueue lender withholds 3 that it does not use",
    ]
    assert advice(world, "waits")[0] == f"raise the borrowingLimit for {CPU} of ClusterQueue q from 1 to 3"


def test_the_least_priority_that_is_enough():
    world = World()
    world.queue("q", 3, preemption={"withinClusterQueue": "LowerPriority"})
    for priority in (10, 20, 30):
        world.start(f"p{priority}", "q", 1, priority=priority)
    world.submit("waits", "q", 2)
    assert advice(world, "waits")[-1] == "raise its priority from 0 to 21 (preempts team/p10, team/p20)"


def test_more_quota_has_to_serve_those_ahead_but_not_those_behind():
    world = World()
    world.queue("q", 0)
    for name, cpus in (("ahead", 1), ("waits", 2), ("behind", 1)):
        world.submit(name, "q", cpus)
    assert advice(world, "waits") == [f"raise the nominalQuota for {CPU} of ClusterQueue q from 0 to 3"]


def test_far_back_in_a_long_queue_it_has_to_overtake():
    world = World()
    world.queue("q", 0)
    for number in range(200):
        world.submit(f"w{number}", "q", 1)
    assert advice(world, "w199") == [
        f"raise its priority from 0 to 1, then raise the nominalQuota for {CPU} of ClusterQueue q from 0 to 1"
    ]


def test_behind_the_head_of_a_strict_queue(full):
    full.edit(ClusterQueue, "q", queueingStrategy="StrictFIFO")
    full.submit("small", "q", 1)
    assert lines(why(full, "small"), "Behind") == [f"team/waits: {full.reason('waits').message}"]
    assert advice(full, "small") == [
        f"raise the nominalQuota for {CPU} of ClusterQueue q from 4 to 7",
        "raise its priority from 0 to 6",
        "change queueingStrategy of ClusterQueue q from StrictFIFO to BestEffortFIFO",
    ]


def test_one_obstacle_after_another():
    world = World()
    world.queue("research", 4, stopPolicy="Hold", namespaceSelector={"matchLabels": {"team": "a"}})
    world.delete(ResourceFlavor, "default")
    world.submit("waits", "reserach", {"cpu": 1, "example.com/gpu": 2}, active=False)
    assert advice(world, "waits")[0].split(", then ") == [
        "resume Workload waits",
        "change queueName of Workload waits from reserach to research",
        "change stopPolicy of ClusterQueue research from Hold to None",
        "create ResourceFlavor default",
        "label Namespace team with team=a",
        "add example.com/gpu to the first resource group of ClusterQueue research",
        "raise the nominalQuota for example.com/gpu in flavor default of ClusterQueue research from 0 to 2",
    ]


@pytest.mark.parametrize(
    "message",
    ["Preempted for Workload team/waits (UID {}) of", "... a workload (UID: {}, JobUID: UNKNOWN) due to"],
    ids=["trimtab", "kueue"],
)
def test_an_eviction_names_the_preemptor(full, message):
    full.edit(ClusterQueue, "q", preemption={"withinClusterQueue": "LowerPriority"})
    full.apply("runs", transitions.preempt, "InClusterQueue", message.format(full.objects[Workload, "waits"].uid))
    evicted = why(full, "runs")
    assert evicted.state == "Evicted"
    assert lines(evicted, "Last eviction")[0].startswith("Preempted (InClusterQueue) at 1970-01-12")
    assert lines(evicted, "Last eviction")[2:] == ["by Workload team/waits, now Pending", "so far: 1 x Preempted"]
    assert lines(why(full, "waits"), "Preempting") == ["team/runs"]
    assert advice(full, "waits") == ["no change: wait until the evicted Workloads have stopped"]


def test_a_reservation_names_the_check_that_it_waits_for():
    world = World()
    world.queue("q", 1)
    world.submit("waits", "q", 1)
    world.apply("waits", transitions.reserve, world.decide()[0].admission, {"budget"})
    explanation = why(world, "waits")
    assert explanation.summary == "It has quota in ClusterQueue q, and waits for admission check budget"
    assert lines(explanation, "Admission checks") == ["budget: Pending"]


@pytest.mark.parametrize("kind", [ClusterQueue, LocalQueue, ResourceFlavor])
def test_what_the_user_may_not_read_is_not_taken_for_missing(full, kind):
    full.apply("waits", transitions.wait, "Pending", "as recorded")
    explanation = why(full, "waits", denied=[kind])
    assert (explanation.summary, lines(explanation, "It would")) == ("as recorded", [])
    assert kind.api.resource in explanation.caveats[0]


def test_kinds_that_make_no_difference_need_not_be_readable(full):
    assert why(full, "waits", denied=[Cohort, Namespace]).sections == why(full, "waits").sections


def test_messages_stay_text(full):
    full.apply("waits", transitions.wait, "Pending", "\x1b[2J\nQueue:")
    assert "  \\x1b[2J\\nQueue:" in why(full, "waits").text().splitlines()


def test_rows_come_in_the_order_of_the_queue(full):
    full.submit("urgent", "q", 2, priority=9)
    full.submit("lost", "nowhere", 1)
    rows = workload_rows(snapshot_of(full), full.now, NAMESPACE)
    assert [(row.name, row.state, row.position) for row in rows] == [
        ("lost", "Pending", None),
        ("runs", "Admitted", None),
        ("urgent", "Pending", 1),
        ("waits", "Pending", 2),
    ]
    assert rows[0].reason == "LocalQueue nowhere does not exist"
    assert workload_rows(snapshot_of(full), full.now, "elsewhere") == []
