"""The scheduler, the life-cycle controller, an owner, check controllers and a user act on a Workload in any order."""

from datetime import timedelta

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.queue.api import samples
from trimtab import replace
from trimtab.kube.model import convert
from trimtab.queue.api import ClusterQueue, LocalQueue, Workload, reasons, required_checks, states, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.lifecycle.course import Course, Queues, must_be_deactivated, only_waits
from trimtab.queue.webhooks.workloads import workload_faults

CONFIG = Configuration()
FOREIGN = {
    "conditions": [samples.condition("example.com/Billed")],
    "reclaimablePods": [{"name": "main", "count": 0}],
}


class Life(RuleBasedStateMachine):
    @initialize(
        checks=st.sampled_from([(), ("a",), ("a", "b")]), limit=st.sampled_from([None, 100]), shared=st.booleans()
    )
    def submit(self, checks, limit, shared):
        self.at = samples.START
        self.workload = convert(
            samples.workload(maximumExecutionTimeSeconds=limit) | {"status": FOREIGN if shared else {}}, Workload
        )
        self.submitted = self.workload
        spec = {"resourceGroups": [samples.group()]} | (samples.checks(*checks) if checks else {})
        self.cluster = convert({"metadata": {"name": "q"}, "spec": spec}, ClusterQueue)
        self.local = convert({"metadata": {"name": "q"}, "spec": {"clusterQueue": "q"}}, LocalQueue)
        self.running = False

    def write(self, status):
        before, self.workload = self.workload, self.workload.with_status(status)
        assert not list(workload_faults(self.workload, before))
        if states.is_admitted(self.workload) and not states.is_admitted(before):
            passed = {check.name for check in states.checks_in(self.workload, "Ready")}
            assert passed == required_checks(self.cluster, status.admission)

    def course(self):
        return Course(self.workload, Queues(self.local, self.cluster), CONFIG, self.at)

    @rule()
    def scheduler_reserves(self):
        admission = samples.admission()
        self.write(transitions.reserve(self.workload, admission, required_checks(self.cluster, admission), self.at))

    @rule()
    def scheduler_explains(self):
        self.write(transitions.wait(self.workload, reasons.PENDING, "no room", self.at))

    @rule()
    def scheduler_preempts(self):
        self.write(transitions.preempt(self.workload, reasons.IN_CLUSTER_QUEUE, "for another", self.at))

    @rule()
    def controller_writes_status(self):
        self.write(self.course().workload.status)

    @rule()
    def controller_writes_spec(self):
        if must_be_deactivated(self.workload):
            self.user_sets_active(False)

    @rule()
    def owner_acts(self):
        self.running = states.is_admitted(self.workload) and not states.is_evicted(self.workload)
        self.write(transitions.release_quota(self.workload, self.at))

    @rule(
        state=st.sampled_from(["Ready", "Ready", "Retry", "Rejected"]),
        delay=st.sampled_from([None, 30]),
        name=st.sampled_from("ab"),
    )
    def check_answers(self, state, delay, name):
        # A check decides on a Workload with quota, but its answer may land after the eviction.
        if states.is_reserved(self.workload) or (states.is_evicted(self.workload) and state != "Rejected"):
            answer = {"state": state, "requeue_after_seconds": delay, "last_transition_time": self.at}
            status = self.workload.status
            answered = (replace(check, **answer) if check.name == name else check for check in status.admission_checks)
            self.write(replace(status, admission_checks=tuple(answered)))

    @rule(active=st.booleans())
    def user_sets_active(self, active):
        self.workload = replace(self.workload, spec=replace(self.workload.spec, active=active))

    @rule(queue=st.sampled_from(["local", "cluster"]), policy=st.sampled_from(["None", "Hold", "HoldAndDrain"]))
    def user_stops(self, queue, policy):
        before = getattr(self, queue)
        setattr(self, queue, replace(before, spec=replace(before.spec, stop_policy=policy)))

    @rule(seconds=st.sampled_from([1, 60, 3600]))
    def time_passes(self, seconds):
        self.at += timedelta(seconds=seconds)

    @invariant()
    def running_pods_have_a_reservation(self):
        assert states.is_reserved(self.workload) or not (self.running or states.is_admitted(self.workload))
        assert states.is_reserved(self.workload) == (self.workload.status.admission is not None)

    @invariant()
    def what_others_wrote_is_kept(self):
        assert set(self.submitted.status.conditions) <= set(self.workload.status.conditions)
        assert self.workload.status.reclaimable_pods == self.submitted.status.reclaimable_pods

    @invariant()
    def the_shortcut_skips_nothing(self):
        if only_waits(self.workload, self.cluster):
            course = self.course()
            assert (course.workload, course.due, must_be_deactivated(self.workload)) == (self.workload, None, False)

    @invariant()
    def nothing_changes_before_it_is_due(self):
        queues, course = Queues(self.local, self.cluster), self.course()
        for _ in range(2):
            course = Course(course.workload, queues, CONFIG, self.at)
        almost = course.due - timedelta(seconds=1) if course.due else self.at + timedelta(days=1)
        assert Course(course.workload, queues, CONFIG, almost).workload == course.workload

    def teardown(self):
        """Whatever has happened, it runs again once nobody objects, unless a check has had the last word."""
        if not hasattr(self, "workload"):
            return
        for queue in ("local", "cluster"):
            self.user_stops(queue, "None")
        for _ in range(8):
            self.controller_writes_status()
            self.controller_writes_spec()
            self.controller_writes_status()
            self.owner_acts()
            self.user_sets_active(True)
            self.time_passes(3600)
            self.controller_writes_status()
            self.scheduler_reserves()
            for name in "ab":
                if states.is_reserved(self.workload):
                    self.check_answers("Ready", None, name)
            self.controller_writes_status()
            if states.is_admitted(self.workload) and not states.is_evicted(self.workload):
                return
        assert states.checks_in(self.workload, "Rejected"), self.workload.status


TestLife = Life.TestCase
TestLife.settings = settings(max_examples=200, stateful_step_count=40)
