"""In random cohort trees after random histories, the advice is followed on a scheduler that knows nothing of it."""

import copy
import os

import pytest

from tests.queue.scheduler.test_properties import History, waiting
from trimtab.queue.why.remedies import remedies
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.trial import Trial


def after(world, changes):
    changed = copy.copy(world)
    changed.objects = world.objects | {(type(each.result), each.result.name): each.result for each in changes}
    changed.admissions, changed.evictions = [], []
    changed.restart()
    changed.settle()
    return changed


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRIMTAB_TEST_RUNS", "30"))))
def test_every_waiting_workload_has_a_remedy_and_each_remedy_admits_it(seed):
    history = History(seed)
    for world in history:
        world.settle()
    world = after(history.world, [])
    snapshot = Snapshot.of(world.config, world.objects.values())
    for workload in waiting(world):
        trial = Trial(snapshot, workload.key, world.now)
        assert trial.reason, workload.name
        found = remedies(trial)
        assert found, workload.name
        for remedy in found:
            running = after(world, remedy.draft.changes).running
            assert workload.name in running, f"{workload.name}: {remedy.draft}"
