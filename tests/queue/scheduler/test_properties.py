"""Random cohort trees and random histories. Each seed is one reproducible run."""

import os
import random
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.queue.scheduler.audit import Audit, held
from tests.queue.scheduler.world import FAIR, World, fair_sharing, pod_set
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, Workload, states
from trimtab.queue.scheduler import Reserve, books, intake, plans, reports, rounds
from trimtab.queue.scheduler.reach import Reaches
from trimtab.queue.scheduler.reasons import Behind

RUNS = int(os.environ.get("TRIMTAB_TEST_RUNS", "60"))
STEPS = 20
CONFIGS = [None, None, FAIR, FAIR, fair_sharing("LessThanInitialShare"), fair_sharing("LessThanOrEqualToFinalShare")]


class History:
    def __init__(self, seed, deferring=False):
        self.seed = seed
        self.random = choose = random.Random(seed)
        self.world = World(choose.choice(CONFIGS), deferring=deferring)
        self.flavors = ["a", "b"][: choose.randint(1, 2)]
        self.resources = ["cpu", "gpu"][: choose.choice([1, 1, 2])]
        self.cohorts = [f"c{index}" for index in range(choose.randint(1, 4))]
        self.queues = [f"q{index}" for index in range(choose.randint(1, 5))]
        for name in self.cohorts:
            self.define_cohort(name)
        for name in self.queues:
            self.define_queue(name)

    def quotas(self, has_parent, most):
        def quota():
            nominal, limited = self.random.randint(0, most), lambda: has_parent and self.random.random() < 0.25
            return nominal, *(self.random.randint(0, top) if limited() else None for top in (6, nominal))

        return {flavor: {resource: quota() for resource in self.resources} for flavor in self.flavors}

    def define_cohort(self, name):
        parent = self.random.choice(self.cohorts[: self.cohorts.index(name)] or [""])
        self.world.cohort(name, self.quotas(parent, 3), parentName=parent, fairSharing=self.weight())

    def weight(self):
        return {"weight": self.random.choice([1, 1, 1, 2, "500m", 0])}

    def define_queue(self, name):
        pick = self.random.choice
        cohort, reclaim = pick([*self.cohorts * 4, ""]), pick(["Never", "LowerPriority", "Any", "Any"])
        borrow = {"policy": pick(["Never", "LowerPriority"]), "maxPriorityThreshold": pick([None, 1])}
        self.world.queue(
            name,
            self.quotas(cohort, 8),
            cohortName=cohort,
            queueingStrategy=pick(["BestEffortFIFO"] * 3 + ["StrictFIFO"]),
            fairSharing=self.weight(),
            flavorFungibility={
                key: pick(["MayStopSearch", "TryNextFlavor"]) for key in ("whenCanBorrow", "whenCanPreempt")
            },
            preemption={
                "withinClusterQueue": pick(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
                "reclaimWithinCohort": reclaim,
                "borrowWithinCohort": {} if reclaim == "Never" else borrow,
            },
        )

    def submit(self):
        choose = self.random
        requests = {
            name: choose.randint(1, 5) for name in choose.sample(self.resources, choose.randint(1, len(self.resources)))
        }
        pods = pod_set(requests, 3, min_count=1) if choose.random() < 0.1 else pod_set(requests)
        more = [pod_set(1)] if choose.random() < 0.1 else []
        self.world.submit(
            f"w{self.world.now:.0f}", choose.choice(self.queues), pods, *more, priority=choose.randint(0, 3)
        )

    def happen(self):
        world, choose = self.world, self.random
        live = [each.name for each in world.all(Workload) if not states.is_finished(each)]
        luck = choose.random()
        if luck < 0.6 or not live:
            self.submit()
        elif luck < 0.8:
            world.finish(choose.choice(sorted(world.running) or live))
        elif luck < 0.86:
            world.delete(Workload, choose.choice(live))
        elif luck < 0.91:
            world.edit(Workload, choose.choice(live), priority=choose.randint(0, 3))
        elif luck < 0.95:
            self.redefined = True
            self.define_queue(choose.choice(self.queues))
        elif luck < 0.97:
            self.redefined = True
            self.define_cohort(choose.choice(self.cohorts))
        else:
            world.edit(ClusterQueue, choose.choice(self.queues), stopPolicy=choose.choice(["Hold", "None"]))

    def __iter__(self):
        """Yields after each handful of events."""
        for _ in range(STEPS):
            self.redefined = False
            for _ in range(self.random.choice([1, 1, 2, 5])):
                self.happen()
            yield self.world


def waiting(world):
    return [each for each in world.all(Workload) if states.is_queued(each)]


def write_within_limits(world, decision):
    before = Audit(world)
    world.write(decision)
    workload = world.objects.get((Workload, decision.ticket.key.name))
    if isinstance(decision, Reserve) and workload and states.holds_quota(workload):
        assert before.allows(held(workload)), f"{workload.name} exceeds a limit"


def snapshot(world):
    scheduler = world.scheduler
    nodes = scheduler.forest.queues | scheduler.forest.cohorts
    return {
        "accounts": {
            (name, slot): (each.quota, each.kept, each.potential, each.used, each.actual.used, each.by_priority)
            for name, node in nodes.items()
            for slot, each in node.accounts.items()
            if each.quota or each.used or each.actual.used or each.by_priority
        },
        "lanes": {
            (name, lane.key): [entry.ticket for entry in lane.members]
            for name, queue in scheduler.forest.queues.items()
            for lane in queue.lanes()
        },
        "queues": [without_times(reports.of_cluster_queue(each, scheduler)) for each in world.all(ClusterQueue)],
        "local": [without_times(reports.of_local_queue(each, scheduler)) for each in world.all(LocalQueue)],
        "cohorts": [reports.of_cohort(each, scheduler) for each in world.all(Cohort)],
    }


def without_times(status):
    return [
        [each.reason for each in status.conditions],
        *(getattr(status, name) for name in status.__struct_fields__[1:]),
    ]


def each_seed(check):
    def test():
        for seed in range(RUNS):
            try:
                check(History(seed))
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise

    return test


@each_seed
def test_no_limit_is_exceeded_however_writes_are_delayed_or_lost(history):
    choose, under_way = history.random, []
    for world in history:
        # A write that is under way while a quota is lowered counts as made before, which the audit cannot know.
        while under_way and history.redefined:
            world.scheduler.conclude(under_way.pop())
        under_way += world.decide(limit=choose.randint(0, 3))
        choose.shuffle(under_way)
        for _ in range(choose.randint(0, len(under_way))):
            if choose.random() < 0.2:
                world.scheduler.conclude(under_way.pop())
            else:
                write_within_limits(world, under_way.pop())
        for name in world.draining[: choose.randint(0, 2)]:
            world.release(name)
    for decision in under_way:
        world.scheduler.conclude(decision)
    world.settle()
    incremental = snapshot(world)
    world.restart()
    assert incremental == snapshot(world)


@each_seed
def test_nothing_waits_that_fits_and_whatever_waits_has_a_reason(history):
    for world in history:
        world.settle()
        assert_nothing_waits_that_fits(world)


def assert_nothing_waits_that_fits(world):
    audit = Audit(world)
    strict = [each.name for each in world.all(ClusterQueue) if each.spec.queueing_strategy == "StrictFIFO"]
    for workload in waiting(world):
        queue, reason = workload.spec.queue_name, world.reason(workload.name)
        assert reason and reason.message
        if audit.specs[queue].stop_policy == "None" and audit.could_run(workload, queue):
            assert isinstance(reason, Behind), f"{workload.name} fits, but: {reason}"
            ahead = world.objects[Workload, reason.ahead.name]
            assert ahead.spec.queue_name in strict and states.is_queued(ahead)


@contextmanager
def pausing_often():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rounds, "_STEPS", 1)
        patch.setattr(books, "_RETURNS_AT_ONCE", 1)
        patch.setattr(intake, "_AT_ONCE", 1)
        yield


@each_seed
def test_pauses_change_no_decision(history):
    def decisions(history):
        for world in history:
            world.settle()
        return history.world.admissions, history.world.evictions

    with pausing_often():
        paused = decisions(History(history.seed, deferring=True))
    assert paused == decisions(history)


@each_seed
def test_anything_may_happen_in_a_pause(history):
    choose = history.random
    with pausing_often():
        for step, world in enumerate(history):
            for _ in range(choose.randint(0, 8)):
                world.scheduler.advance(world.now)
            for decision in *world.scheduler.take_preemptions(), *world.scheduler.take_reservations(world.now):
                write_within_limits(world, decision)
            for name in world.draining[: choose.randint(0, 1)]:
                world.release(name)
            if step % 5 == 4:
                world.settle()
                assert_nothing_waits_that_fits(world)
    incremental = snapshot(world)
    world.restart()
    assert incremental == snapshot(world)


@each_seed
def test_the_state_equals_one_rebuilt_from_scratch_in_any_order(history):
    for step, world in enumerate(history):
        world.settle()
        if step % 7 == 6:
            incremental = snapshot(world)
            world.restart(lambda objects: history.random.sample(list(objects), len(objects)))
            assert incremental == snapshot(world)


@each_seed
def test_preemption_reaches_a_fixed_point(history):
    for world in history:
        world.evictions.clear()
        world.settle()
        assert max(Counter(world.evictions).values(), default=0) <= 3
        world.now += 3600
        assert world.decide() == []


@each_seed
def test_nothing_is_admitted_only_to_be_preempted(history):
    for world in history:
        world.admissions.clear()
        world.evictions.clear()
        world.step()
        assert not set(world.admissions) & set(world.evictions)
        world.settle()


@each_seed
def test_every_victim_is_needed(history):
    for world in history:
        decisions = world.decide()
        claims = {
            claim.entry.ticket.key: claim
            for q in world.scheduler.forest.queues.values()
            for claim in q.tree.claims.values()
        }
        for decision in decisions:
            world.write(decision)
        if len(claims) == 1:
            (claim,) = claims.values()
            needs = held_by_plan(claim.entry)
            victims = set(world.draining)
            assert Audit(world, without=victims).allows(needs)
            for spared in victims:
                audit = Audit(world, without=victims - {spared})
                assert not audit.fits(needs) or would_borrow(audit, needs), f"{spared} was not needed"
        world.settle()


def held_by_plan(entry):
    return Counter(
        {
            (entry.queue.name, tuple(a.slot)): n // (1000 if a.slot.resource == "cpu" else 1)
            for a, n in entry.usage.items()
        }
    )


def would_borrow(audit, needs):
    return any(audit.usage[key] + amount > audit.quota(*key).nominal_quota.units for key, amount in needs.items())


@each_seed
def test_the_bound_that_parks_a_waiter_hides_no_possible_preemption(history):
    for world in history:
        world.settle()
        for queue in world.scheduler.forest.queues.values():
            for lane in queue.lanes():
                if Reaches(queue).lacks(lane.menu, lane.head.priority) is not None:
                    with pytest.MonkeyPatch.context() as patch:
                        patch.setattr(Reaches, "lacks_for", lambda *_: None)
                        assert not getattr(plans.Chooser(lane.head).decide(lane.menu), "viable", False)
