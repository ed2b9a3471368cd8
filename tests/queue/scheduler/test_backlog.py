"""What the metrics are told of a queue's waiters and of its share."""

import math

import pytest

from tests.queue.scheduler.world import FAIR, World, pod_set
from trimtab.queue.api import ClusterQueue, LocalQueue
from trimtab.queue.scheduler import reports
from trimtab.queue.scheduler.backlog import backlog_of


def counts(world):
    world.step()
    backlog = backlog_of(world.scheduler, "q")
    return backlog.active.total(), backlog.inadmissible.total()


def crowded(**spec):
    world = World()
    world.queue("q", 2, **spec)
    world.start("resident", "q", 2)
    world.submit("first", "q", 1)
    world.submit("second", "q", pod_set("500m", 3))
    return world


@pytest.mark.parametrize(("strategy", "expected"), [("BestEffortFIFO", (0, 2)), ("StrictFIFO", (2, 0))])
def test_only_those_that_are_passed_over_are_inadmissible(strategy, expected):
    assert counts(crowded(queueingStrategy=strategy)) == expected


def test_a_preemptor_is_active_while_its_victim_stops():
    world = crowded(preemption={"withinClusterQueue": "LowerPriority"})
    assert counts(world) == (0, 2)
    world.submit("high", "q", 2, priority=1)
    assert counts(world) == (1, 2)
    assert world.draining == ["resident"]


@pytest.mark.parametrize(
    ("kind", "change", "expected"),
    [
        (ClusterQueue, {"stopPolicy": "Hold"}, (0, 2)),
        (ClusterQueue, {"namespaceSelector": {"matchLabels": {"team": "other"}}}, (0, 2)),
        (LocalQueue, {"stopPolicy": "Hold"}, (0, 0)),
    ],
)
def test_nobody_is_active_in_a_queue_that_is_closed_to_them(kind, change, expected):
    world = crowded(queueingStrategy="StrictFIFO")
    world.edit(kind, "q", **change)
    assert counts(world) == expected


def test_requests_count_before_any_status_shows_them():
    assert backlog_of(crowded().scheduler, "q").requests == {"cpu": 2500}


@pytest.mark.parametrize(("weight", "share", "in_status"), [(3000, 0.25, 1), (0, math.inf, 2**63 - 1)])
def test_a_share_is_rounded_only_for_the_status(weight, share, in_status):
    world = World(FAIR)
    world.cohort("root", 4)
    world.cohort("branch", parentName="root", fairSharing={"weight": weight})
    world.queue("q", 0, cohortName="branch", fairSharing={"weight": weight})
    world.start("borrower", "q", 3)
    scheduler = world.scheduler
    assert reports.share_of_queue("q", scheduler) == reports.share_of_cohort("branch", scheduler) == share
    assert (
        reports.of_cluster_queue(world.objects[ClusterQueue, "q"], scheduler).fair_sharing.weighted_share == in_status
    )
