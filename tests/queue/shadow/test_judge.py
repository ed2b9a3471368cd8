import pytest

from tests.queue.simulation.world import FLAVOR, jobs, queue
from trimtab import Quantity, now, replace
from trimtab.queue.api import Admission, PodSetAssignment, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler import KINDS
from trimtab.queue.shadow.judge import Judge
from trimtab.queue.shadow.watching import Chronicle
from trimtab.queue.simulation.setting import Setting

HISTORY = jobs("low,q,0,1,2,0", "mid,q,1,1,2,5", "high,q,2,1,2,9")


class Kueue:
    """Decides whatever the test says."""

    def __init__(self, cluster_queue):
        self.judge, self._setting = (
            Judge(Configuration(), 10),
            Setting(Configuration(), [FLAVOR, cluster_queue], HISTORY),
        )
        self._workloads = {}
        for kind in KINDS:
            for obj in self._setting.snapshot.all(kind):
                self.judge.observe(None, obj, 0)

    def submit(self, name, at):
        number = [job.name for job in HISTORY].index(name)
        workload = self._setting.workload(HISTORY[number], number)
        self._store(name, replace(workload, metadata=replace(workload.metadata, name=name)), at)

    def admit(self, name, at, flavor="standard"):
        given = PodSetAssignment(flavors={"cpu": flavor}, resource_usage={"cpu": Quantity(2)}, count=1)
        admission = Admission(cluster_queue="q", pod_set_assignments=(given,))
        return self.change(name, at, transitions.reserve, admission, set())

    def preempt(self, name, at):
        return self.change(name, at, transitions.preempt, "InClusterQueue", "")

    def change(self, name, at, transition, *arguments):
        workload = self._workloads[name]
        return self._store(name, workload.with_status(transition(workload, *arguments, now())), at)

    def _store(self, name, workload, at):
        old, self._workloads[name] = self._workloads.get(name), workload
        return self.judge.observe(old, workload, at)


@pytest.fixture
def full():
    kueue = Kueue(queue("q", 4, preemption={"withinClusterQueue": "LowerPriority"}))
    for name in "low", "mid":
        kueue.submit(name, 0)
        assert kueue.admit(name, 0).outcome == "same"
    kueue.submit("high", 10)
    return kueue


def test_the_same_victim_and_admission_are_no_difference(full):
    assert full.preempt("low", 11).outcome == "same"
    assert full.judge.omissions(100) == []
    full.change("low", 101, transitions.release_quota)
    assert full.admit("high", 102).outcome == "same"
    assert full.judge.omissions(1000) == []


def test_another_victim_is_one_difference(full):
    verdict = full.preempt("mid", 11)
    assert verdict.outcome == "only_kueue"
    assert verdict.detail.endswith("would preempt default/low")
    assert full.judge.omissions(100) == []


def test_what_kueue_leaves_undone_is_reported_once_and_not_early(full):
    assert full.judge.omissions(19) == []
    [verdict] = full.judge.omissions(21)
    assert (verdict.decision.action, verdict.decision.workload.name) == ("preempt", "low")
    assert full.judge.omissions(50) == []


@pytest.mark.parametrize(("at", "outcome"), [(5.5, "same"), (9, "only_kueue")])
def test_a_decision_that_was_right_a_moment_ago_is_right(at, outcome):
    kueue = Kueue(queue("q", 2))
    kueue.submit("low", 4)
    kueue.submit("high", 5)
    assert kueue.admit("low", at).outcome == outcome


def test_another_flavor_is_a_difference():
    kueue = Kueue(queue("q", 2))
    kueue.submit("low", 0)
    verdict = kueue.admit("low", 1, flavor="spot")
    assert verdict.outcome == "other_terms"
    assert "on spot), and trimtab would to ClusterQueue q (1 x main on standard)" in verdict.detail


def test_changes_to_different_kinds_are_put_back_in_order():
    chronicle, raised = Chronicle(), queue("q", 2)
    for obj, version, at in (FLAVOR, "8", 0), (raised, "7", 0.25):
        chronicle.add(None, replace(obj, metadata=replace(obj.metadata, resource_version=version)), at)
    assert list(chronicle.take(0.6)) == []
    assert [change.new.name for change in chronicle.take(1)] == ["q", "standard"]
