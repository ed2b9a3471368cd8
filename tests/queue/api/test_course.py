from datetime import timedelta

import msgspec
import pytest

from tests.queue.api import samples
from tests.queue.api.samples import START
from trimtab import find_condition, replace
from trimtab.kube.model import convert
from trimtab.queue.api import ClusterQueue, LocalQueue, Workload, required_checks, states, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import Duration, File, RequeuingStrategy, WaitForPodsReady
from trimtab.queue.lifecycle.course import Course, Queues


class Story:
    """One Workload, on a clock that moves only when told to."""

    def __init__(self, queue=None, pods_ready=None, **spec):
        self.config = Configuration(File(wait_for_pods_ready=pods_ready or WaitForPodsReady()))
        self.workload, self.at = convert(samples.workload(**spec), Workload), START
        groups = [samples.group("f"), samples.group("g", "memory")]
        self.cluster = convert(
            {"metadata": {"name": "q"}, "spec": {"resourceGroups": groups} | (queue or {})}, ClusterQueue
        )
        self.local = convert({"metadata": {"name": "q"}, "spec": {"clusterQueue": "q"}}, LocalQueue)

    def after(self, seconds=0):
        self.at += timedelta(seconds=seconds)
        course = Course(self.workload, Queues(self.local, self.cluster), self.config, self.at)
        self.workload = course.workload
        return course

    def do(self, transition, *arguments):
        self.workload = self.workload.with_status(transition(self.workload, *arguments, self.at))

    def reserve(self, flavor="f"):
        admission = samples.admission(flavor=flavor)
        self.do(transitions.reserve, admission, required_checks(self.cluster, admission))

    def answer(self, state, **fields):
        [check] = self.workload.status.admission_checks
        answered = replace(check, state=state, last_transition_time=self.at, **fields)
        self.workload = self.workload.with_status(replace(self.workload.status, admission_checks=(answered,)))

    def set_active(self, active):
        self.workload = replace(self.workload, spec=replace(self.workload.spec, active=active))
        self.after()

    def reason(self, type):
        found = states.condition_if(self.workload, type)
        return found and found.reason

    @property
    def checks(self):
        return {check.name: check.state for check in self.workload.status.admission_checks}


def test_a_retry_with_a_delay_evicts_now_and_requeues_later():
    story = Story(samples.checks("check"))
    story.reserve()
    story.answer("Ready")
    story.after()
    story.answer("Retry", requeue_after_seconds=90)

    assert [notice.reason for notice in story.after().notices] == ["EvictedDueToAdmissionCheck"]
    assert story.checks == {"check": "Pending"}
    assert story.workload.status.admission_checks[0].retry_count == 1
    story.do(transitions.release_quota)
    assert story.after(89).due == START + timedelta(seconds=90)
    assert states.is_held_back(story.workload)
    story.after(1)
    assert story.reason("Requeued") == "BackoffFinished"
    assert not states.is_held_back(story.workload)


def test_a_retry_that_lands_after_the_eviction_does_not_strand_the_workload():
    story = Story(samples.checks("check"))
    story.reserve()
    story.do(transitions.preempt, "InClusterQueue", "")
    story.do(transitions.release_quota)
    story.answer("Retry")
    story.after()
    assert story.checks == {"check": "Pending"}

    story.answer("Retry")
    assert story.after().due == START + timedelta(seconds=1), "a check that insists must not cause a busy loop"


def test_a_retry_stands_while_the_workload_is_inactive():
    story = Story(samples.checks("check"))
    story.after()
    story.set_active(False)
    story.answer("Retry")
    story.after(60)
    assert story.checks == {"check": "Retry"}
    story.set_active(True)
    assert story.checks == {"check": "Pending"}


def test_a_check_for_one_flavor_is_listed_only_while_that_flavor_is_held():
    story = Story(samples.checks("check", onFlavors=["g"]))
    story.after()
    assert story.checks == {}
    story.reserve("g")
    assert story.checks == {"check": "Pending"}
    assert not states.is_admitted(story.workload)
    story.do(transitions.preempt, "InClusterQueue", "")
    story.do(transitions.release_quota)
    story.after()
    story.reserve("f")
    assert story.checks == {}
    assert states.is_admitted(story.workload)


def test_a_rejected_workload_runs_again_when_reactivated():
    story = Story(samples.checks("check"))
    story.reserve()
    story.answer("Rejected", message="over budget")
    story.after()
    story.set_active(False)
    assert story.reason("Evicted") == "DeactivatedDueToAdmissionCheck"
    assert "over budget" in find_condition(story.workload.status.conditions, "Evicted").message
    story.do(transitions.release_quota)
    story.set_active(True)
    assert story.reason("Requeued") == "Reactivated"


def test_execution_time_adds_up_over_admissions_and_starts_afresh_after_it_ran_out():
    story = Story(maximumExecutionTimeSeconds=100)
    story.reserve()
    story.after(70)
    story.do(transitions.preempt, "InClusterQueue", "")
    story.do(transitions.release_quota)
    story.after(500)
    story.reserve()
    assert story.after(29).due == story.at + timedelta(seconds=1)
    story.after(1)
    assert story.reason("DeactivationTarget") == "MaximumExecutionTimeExceeded"

    story.set_active(False)
    story.do(transitions.release_quota)
    story.set_active(True)
    story.reserve()
    assert story.after().due == story.at + timedelta(seconds=100)


def test_pods_that_are_never_ready_back_off_for_longer_each_time_until_the_limit():
    strategy = RequeuingStrategy(backoff_limit_count=4, backoff_base_seconds=10, backoff_max_seconds=50)
    story = Story(pods_ready=WaitForPodsReady(timeout=Duration(seconds=5), requeuing_strategy=strategy))
    for pause in (10, 20, 40, 50):
        story.reserve()
        story.after(5)
        assert story.reason("Evicted") == "PodsReadyTimeout"
        story.do(transitions.release_quota)
        assert story.after().due == story.at + timedelta(seconds=pause)
        story.after(pause)
    story.reserve()
    story.after(5)
    story.set_active(False)
    assert story.reason("Evicted") == "DeactivatedDueToRequeuingLimitExceeded"
    assert story.workload.status.requeue_state is None
    assert [msgspec.structs.astuple(each) for each in story.workload.status.scheduling_stats.evictions] == [
        ("PodsReadyTimeout", "WaitForStart", 4),
        ("Deactivated", "RequeuingLimitExceeded", 1),
    ]


def test_a_back_off_ends_even_if_the_owner_announced_it_before_releasing_the_quota():
    story = Story(pods_ready=WaitForPodsReady(timeout=Duration(seconds=5)))
    story.reserve()
    story.after(5)
    story.do(transitions.set_condition, "Requeued", False, "PodsReadyTimeout", "")
    assert story.after().due == story.at + timedelta(seconds=60)
    story.after(60)
    assert (story.reason("Requeued"), story.workload.status.requeue_state.requeue_at) == ("BackoffFinished", None)
    assert states.is_reserved(story.workload)


def test_another_programs_reservation_without_checks_is_admitted_even_if_its_queues_are_missing():
    story = Story()
    story.local = story.cluster = None
    story.do(transitions.set_condition, "QuotaReserved", True, "QuotaReserved", "")
    story.workload = story.workload.with_status(replace(story.workload.status, admission=samples.admission()))
    story.after()
    assert states.is_admitted(story.workload)


def test_checks_that_pass_admit_nothing_into_a_queue_that_is_gone():
    story = Story(samples.checks("check"))
    story.reserve()
    story.answer("Ready")
    story.local = None
    story.after()
    assert not states.is_admitted(story.workload)
    assert not states.is_reserved(story.workload)


@pytest.mark.parametrize(("recovery", "due"), [(None, 160), (Duration(seconds=7), 107), (Duration(), None)])
def test_the_time_to_recover_counts_from_the_failure(recovery, due):
    story = Story(pods_ready=WaitForPodsReady(timeout=Duration(seconds=60), recovery_timeout=recovery))
    story.reserve()
    story.do(transitions.set_condition, "PodsReady", True, "Started", "")
    assert story.after(100).due is None
    story.do(transitions.set_condition, "PodsReady", False, "WaitForRecovery", "")
    assert story.after().due == (due and START + timedelta(seconds=due))


def test_a_drain_reaches_a_workload_whose_local_queue_is_gone():
    story = Story()
    story.reserve()
    story.local, story.cluster = (
        None,
        replace(story.cluster, spec=replace(story.cluster.spec, stop_policy="HoldAndDrain")),
    )
    story.after()
    assert story.reason("Evicted") == "ClusterQueueStopped"


def test_a_drained_workload_competes_for_quota_before_its_requeueing_is_written():
    story = Story()
    story.reserve()
    story.do(transitions.evict, "ClusterQueueStopped", "")
    story.do(transitions.release_quota)
    story.reserve()
    assert (story.reason("Admitted"), story.reason("Requeued")) == ("Admitted", "ClusterQueueRestarted")
