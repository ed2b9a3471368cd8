"""Where preemption does better than to follow each rule step by step."""

import pytest

from tests.queue.scheduler.world import FAIR, NAMESPACE, World
from trimtab.kube.resource import Key
from trimtab.queue.scheduler.reasons import Behind, Preempting

LOWER = {"withinClusterQueue": "LowerPriority"}
RECLAIM = {"reclaimWithinCohort": "Any"}


@pytest.mark.parametrize("config", [None, FAIR])
def test_a_borrower_is_not_admitted_into_quota_that_a_waiter_would_reclaim(config):
    world = World(config)
    world.queue("owner", 4, cohortName="all", preemption=RECLAIM)
    world.queue("guest", 0, cohortName="all")
    for index in range(4):
        world.submit(f"guest{index}", "guest", 1, priority=9)
        world.submit(f"owner{index}", "owner", 1)
    world.settle()
    assert (world.admissions, world.evictions) == (["owner0", "owner1", "owner2", "owner3"], [])


def test_two_preemptors_share_a_victim_that_frees_enough_for_both():
    world = World()
    for name in ("one", "two"):
        world.queue(name, 3, cohortName="all", preemption=RECLAIM)
    world.queue("guest", 1, cohortName="all")
    world.start("own", "guest", 1, priority=1)
    world.start("borrowed", "guest", 6)
    world.submit("first", "one", 3)
    world.submit("second", "two", 3)
    world.settle()
    assert (world.running, world.evictions) == ({"own", "first", "second"}, ["borrowed"])


def test_quota_that_victims_release_one_by_one_is_kept_for_the_preemptor():
    world = World()
    world.queue("q", 4, cohortName="all", preemption=LOWER)
    world.queue("guest", 0, cohortName="all")
    world.start("a", "q", 2)
    world.start("b", "q", 2)
    world.submit("high", "q", 4, priority=1)
    world.submit("borrower", "guest", 2, priority=5)
    world.step()
    world.release("a")
    world.step()
    assert world.running == set()
    assert world.reason("high") == Preempting((Key(NAMESPACE, "b"),))
    world.release("b")
    world.step()
    assert world.running == {"high"}


def test_a_queue_waits_behind_its_preemptor():
    world = World()
    world.queue("q", 5, preemption=LOWER)
    world.start("low", "q", 4)
    world.submit("high", "q", 3, priority=1)
    world.submit("small", "q", 1)
    world.step()
    assert world.reason("small") == Behind(Key(NAMESPACE, "high"), "Preemptor")


def test_a_new_leader_counts_on_the_evictions_of_the_last():
    world = World()
    world.queue("q", 4, preemption=LOWER)
    world.start("older", "q", 2, priority=-1)
    world.start("newer", "q", 2, priority=-1)
    world.submit("high", "q", 2)
    world.step()
    world.restart()
    world.settle()
    assert (world.running, world.evictions) == ({"older", "high"}, ["newer"])


def test_nobody_is_preempted_to_leave_room_for_a_strict_head_that_may_not_preempt():
    world = World()
    world.queue("strict", 4, cohortName="all", queueingStrategy="StrictFIFO")
    world.queue("q", 2, cohortName="all", preemption=RECLAIM)
    world.queue("guest", 0, cohortName="all")
    world.start("borrower", "guest", 4)
    world.submit("head", "strict", 4)
    world.submit("later", "q", 2)
    world.settle()
    assert (world.running, world.evictions) == ({"borrower"}, [])


class TestAnEvictionThatIsNoLongerNeeded:
    @pytest.fixture
    def world(self):
        world = World()
        world.queue("q", 2, preemption=LOWER)
        world.start("peer", "q", 1, priority=1)
        world.start("low", "q", 1)
        world.submit("high", "q", 1, priority=1)
        return world

    @pytest.mark.parametrize(("ended", "left"), [("high", "peer"), ("peer", "high")])
    def test_is_not_written_late(self, world, ended, left):
        [delayed] = world.decide()
        world.finish(ended)
        world.step()
        world.write(delayed)
        world.settle()
        assert (world.running, world.evictions) == ({"low", left}, [])

    def test_is_not_decided_by_a_pass_that_began_before_quota_was_freed(self, world):
        world.scheduler.advance(world.now)
        world.finish("peer")
        world.scheduler.settle(world.now)
        assert world.scheduler.take_preemptions() == []


class TestGrace:
    def contested(self):
        world = World(grace=5)
        world.queue("q", 1, preemption=LOWER)
        world.start("young", "q", 1)
        world.submit("high", "q", 1, priority=1)
        world.settle()
        assert world.running == {"young"}
        return world

    def test_a_workload_that_ends_within_it_is_never_evicted(self):
        world = self.contested()
        world.finish("young")
        world.settle()
        assert (world.running, world.evictions) == ({"high"}, [])

    def test_one_that_outlasts_it_is(self):
        world = self.contested()
        world.now = world.scheduler.next_due
        world.settle()
        assert (world.running, world.evictions) == ({"high"}, ["young"])


def test_policies_that_contradict_each_other_come_to_rest():
    """`large` beats `small` by priority, `rival` beats `large` by share, and `small` beats `rival` by share."""
    world = World(FAIR)
    world.cohort("all", 6)
    world.queue("one", 0, cohortName="all", preemption=LOWER | RECLAIM)
    world.queue("two", 0, cohortName="all", preemption=RECLAIM)
    world.start("small", "one", 3)
    world.submit("large", "one", 5, priority=1)
    world.submit("rival", "two", 4)
    world.settle()
    assert len(world.running) == 1
    assert len(world.evictions) <= 1
    world.now += 3600
    assert world.decide() == []
