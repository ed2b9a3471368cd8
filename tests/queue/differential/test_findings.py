"""What comparing random scenarios with Kueue brought up: rules to follow, and the defects under `defects/`."""

import pytest

from tests.queue.scheduler.world import FAIR, World, pod_set
from trimtab.queue.api import ClusterQueue, transitions
from trimtab.queue.scheduler.passes import DRAIN_SECONDS

STRICT = {"queueingStrategy": "StrictFIFO"}
LOWER = {"preemption": {"withinClusterQueue": "LowerPriority"}}
RECLAIM = {"preemption": {"reclaimWithinCohort": "Any"}}


def test_quota_kept_for_a_strict_head_is_open_while_a_newcomer_has_its_place():
    world = World()
    world.queue("strict", 4, cohortName="all", **STRICT)
    world.queue("guest", 0, cohortName="all")
    world.start("borrower", "guest", 2)
    world.submit("head", "strict", 4)
    world.submit("second", "guest", 1)
    world.settle()
    assert world.running == {"borrower"}
    world.start("newcomer", "strict", 1, priority=1)
    assert world.running == {"borrower", "newcomer", "second"}


@pytest.mark.parametrize(("when_can_borrow", "evictions"), [("MayStopSearch", ["low"]), ("TryNextFlavor", [])])
def test_a_flavor_that_is_kept_for_a_strict_head_is_passed_by_unless_it_was_the_best_of_all(when_can_borrow, evictions):
    world = World()
    world.queue("strict", {"f": {"cpu": 2}, "g": {"cpu": 0}}, cohortName="all", **STRICT)
    world.queue("q", {"f": {"cpu": 0}, "g": {"cpu": 1}}, cohortName="all", **LOWER)
    world.start("first", "q", 2, priority=2)
    world.start("low", "q", 1)
    world.finish("first")
    world.start("borrower", "q", 1, priority=2)
    world.edit(ClusterQueue, "q", flavorFungibility={"whenCanBorrow": when_can_borrow})
    world.submit("head", "strict", 2)
    world.submit("high", "q", 1, priority=1)
    world.settle()
    assert world.evictions == evictions


def test_a_preemptor_counts_as_skipped_while_another_queue_keeps_the_quota():
    world = World()
    world.queue("strict", 4, cohortName="all", **STRICT)
    world.queue("q", 3, cohortName="all", **LOWER)
    world.start("high", "q", 1, priority=2)
    world.start("low", "q", 4)
    world.submit("head", "strict", 4)
    world.submit("preemptor", "q", 3, priority=1)
    world.settle()
    assert [world.scheduler.preemption_skips(queue) for queue in ("strict", "q")] == [0, 1]
    world.finish("head")
    world.settle()
    assert (world.running, world.scheduler.preemption_skips("q")) == ({"high", "preemptor"}, 0)


class TestADrain:
    @pytest.fixture
    def world(self):
        world = World(grace=2)
        world.queue("drained", {"f": {"cpu": 1}, "g": {"cpu": 1}}, cohortName="all")
        world.queue("guest", {"f": {"cpu": 0}, "g": {"cpu": 0}}, cohortName="all")
        world.start("in-f", "drained", 1)
        world.start("in-g", "drained", 1)
        world.submit("waiter", "guest", 1)
        world.edit(ClusterQueue, "drained", stopPolicy="HoldAndDrain")
        for name in ("in-f", "in-g"):
            world.apply(name, lambda workload, at: transitions.evict(workload, "ClusterQueueStopped", "", at))
        world.step()
        world.release("in-g")
        world.step()
        return world

    def test_frees_its_quota_as_a_whole(self, world):
        world.release("in-f")
        world.step()
        assert world.assigned("waiter")[0].flavors == {"cpu": "f"}

    def test_holds_nobody_up_for_a_workload_that_is_slow_to_stop(self, world):
        assert world.scheduler.next_due == world.now + DRAIN_SECONDS
        world.now += DRAIN_SECONDS
        world.step()
        assert world.assigned("waiter")[0].flavors == {"cpu": "g"}


@pytest.mark.parametrize("owner", [{}, RECLAIM])
@pytest.mark.parametrize("guest", [{}, STRICT])
def test_freed_quota_goes_to_its_owner_whatever_waits_in_front_and_however_the_borrower_queues(owner, guest):
    world = World()
    world.queue("owner", 1, cohortName="all", **owner)
    world.queue("guest", 0, cohortName="all", **guest)
    world.start("first", "owner", 1)
    world.submit("too-large", "owner", 5, priority=1)
    world.submit("second", "owner", 1)
    world.submit("borrower", "guest", 1)
    world.settle()
    world.finish("first")
    world.settle()
    assert (world.admissions, world.evictions) == (["first", "second"], [])


def test_a_preemptor_that_could_grow_into_its_victims_quota_preempts_once():
    world = World()
    world.queue("owner", 1, cohortName="all", **RECLAIM)
    world.queue("guest", 1, cohortName="all")
    world.start("borrower", "guest", 2, priority=1)
    world.start("elastic", "owner", pod_set(1, count=2, min_count=1))
    assert (world.running, world.evictions) == ({"elastic"}, ["borrower"])


def test_a_truce_does_not_keep_a_workload_waiting_behind_a_lower_priority_of_its_own_queue():
    """`a` loses `low` to `b`, takes `g` back from `c` for it, and then loses `high` to `c`."""
    world = World(FAIR)
    for name, in_f, in_g in ("a", 0, 1), ("b", 1, 0), ("c", 2, 1):
        quotas = {"f": {"cpu": in_f}, "g": {"cpu": in_g}}
        world.queue(name, quotas, cohortName="all", preemption=RECLAIM["preemption"] | LOWER["preemption"])
    world.start("high", "a", 2, priority=9)
    world.start("low", "a", 1)
    world.start("moved", "c", 2)
    world.start("newcomer", "b", 1)
    assert world.running == {"high", "moved", "newcomer"}
