"""The life-cycle controller and the metrics on a real API server. The tests play the scheduler and the owner."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from tests.queue.api import samples
from trimtab import Conflict, Scope, now
from trimtab.kube.builtin.core import Event
from trimtab.kube.diff import merge_patch
from trimtab.queue.api import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    Workload,
    WorkloadPriorityClass,
    keys,
    required_checks,
    states,
    transitions,
)
from trimtab.testing import consistently, eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Team:
    """A namespace with a LocalQueue, and a ClusterQueue that has the namespace's name."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    async def open(self, **spec):
        manifest = {"metadata": {"name": self.name}, "spec": {"resourceGroups": [samples.group()], **spec}}
        await self.client.create_from(ClusterQueue, manifest)
        local = {"metadata": {"name": "q", "namespace": self.name}, "spec": {"clusterQueue": self.name}}
        await self.client.create_from(LocalQueue, local)

    async def change_queue(self, **spec):
        await self.client.patch(ClusterQueue, self.name, "", {"spec": spec})

    async def submit(self, name="w", metadata=None, **spec):
        manifest = samples.workload(name, {"namespace": self.name, **(metadata or {})}, **spec)
        await self.client.create_from(Workload, manifest)

    async def get(self, name="w"):
        return await self.client.find(Workload, name, self.name)

    async def write(self, transition, *arguments, name="w", at=None):
        while True:
            workload = await self.get(name)
            patch = {
                "metadata": {"resourceVersion": workload.metadata.resource_version},
                "status": merge_patch(workload.status, transition(workload, *arguments, at or now())),
            }
            try:
                return await self.client.patch(Workload, name, self.name, patch, subresource="status")
            except Conflict:
                continue

    async def reserve(self, name="w"):
        admission, queue = samples.admission(self.name), await self.client.get(ClusterQueue, self.name)
        await self.write(transitions.reserve, admission, required_checks(queue, admission), name=name)

    async def apply_status(self, manager, **status):
        manifest = {"metadata": {"name": "w", "namespace": self.name}, "status": status}
        await self.client.apply_from(Workload, manifest, subresource="status", field_manager=manager)

    def reason(self, type, name="w"):
        async def probe():
            found = states.condition_if(await self.get(name), type)
            return found and found.reason

        return probe

    async def checks(self):
        return {check.name: check.state for check in (await self.get()).status.admission_checks}

    async def events(self):
        return {event.reason for event in (await self.client.list(Event, Scope(self.name))).items}


@pytest.fixture
def team(client, manager, namespace):
    team = Team(client, namespace)

    async def open_and_wait(**spec):
        await team.open(**spec)
        cache = manager.cluster.cache
        await eventually(lambda: cache.get(LocalQueue, "q", namespace) and cache.get(ClusterQueue, namespace))
        return team

    return open_and_wait


async def test_an_owner_that_releases_quota_by_server_side_apply_can_be_given_another_flavor(team):
    team = await team()
    await team.submit()
    await team.reserve()
    evicted = await team.write(transitions.preempt, "InClusterQueue", "for another")
    released = transitions.release_quota(evicted, now())

    await team.apply_status("kueue-admission", conditions=released.conditions)

    async def admission_is_gone():
        return (await team.get()).status.admission is None

    await eventually(admission_is_gone)
    again = await team.write(transitions.reserve, samples.admission(team.name, "other"), set())
    assert states.is_admitted(again)
    assert again.status.admission.pod_set_assignments[0].flavors == {"cpu": "other"}


async def test_checks_follow_the_queue_and_nothing_that_their_controllers_write_is_lost(team):
    team = await team()
    await team.submit()
    names = [f"check-{number}" for number in range(6)]
    await team.change_queue(**samples.checks(*names))
    await eventually(team.checks, equals=dict.fromkeys(names, "Pending"))
    await team.reserve()

    def answer(name):
        toleration = {"key": name, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}
        update = {"name": "main", "labels": {"by": name}, "tolerations": [toleration]}
        state = samples.check_state(name, "Ready", podSetUpdates=[update], retryCount=0)
        return team.apply_status(name, admissionChecks=[state], conditions=[samples.condition(f"example.com/{name}")])

    await asyncio.gather(*map(answer, names), team.change_queue(**samples.checks(*names, "late")))
    await eventually(team.checks, equals=dict.fromkeys(names, "Ready") | {"late": "Pending"})
    await team.change_queue(**samples.checks(*names))
    await eventually(team.reason("Admitted"))

    status = (await team.get()).status
    assert {condition.type for condition in status.conditions} >= {f"example.com/{name}" for name in names}
    for check in status.admission_checks:
        [update] = check.pod_set_updates
        assert (check.retry_count, update.labels, update.tolerations[0].toleration_seconds) == (
            0,
            {"by": check.name},
            0,
        )


async def test_a_rejection_deactivates_and_says_so(team):
    team = await team(**samples.checks("check"))
    await team.submit()
    await team.reserve()
    await team.apply_status("check", admissionChecks=[samples.check_state(state="Rejected")])
    await eventually(team.reason("Evicted"), equals="DeactivatedDueToAdmissionCheck")
    assert not (await team.get()).spec.active
    await eventually(team.events, equals={"AdmissionCheckRejected", "EvictedDueToDeactivatedDueToAdmissionCheck"})


async def test_a_drained_workload_comes_back_with_its_queue(team):
    team = await team()
    await team.submit()
    await team.reserve()
    await team.change_queue(stopPolicy="HoldAndDrain")
    await eventually(team.reason("Evicted"), equals="ClusterQueueStopped")
    await team.write(transitions.release_quota)
    await team.change_queue(stopPolicy="None")
    await eventually(team.reason("Requeued"), equals="ClusterQueueRestarted")


async def test_time_alone_ends_a_workload(team):
    team = await team()
    await team.submit(maximumExecutionTimeSeconds=2)
    await team.reserve()
    await eventually(team.reason("Evicted"), equals="DeactivatedDueToMaximumExecutionTimeExceeded")


async def test_only_workloads_past_their_retention_are_deleted(team):
    team = await team()
    for name, year in (("recent", now().year + 1), ("old", 2020)):
        await team.submit(name, {"finalizers": [keys.IN_USE]})
        await team.write(transitions.finish, "Succeeded", "", name=name, at=samples.START.replace(year=year))
    await eventually(lambda: team.get("old"), equals=None)
    assert not (await team.get("recent")).deleting


async def test_a_workload_that_loses_its_job_is_finished_and_can_be_deleted(team, client):
    team = await team()
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1"}
    await team.submit("w", {"labels": {keys.JOB_UID: "1"}, "finalizers": [keys.IN_USE], "ownerReferences": [owner]})
    await client.patch(Workload, "w", team.name, {"metadata": {"ownerReferences": None}})
    await eventually(team.reason("Finished"), equals="OwnerNotFound")
    await client.delete(await team.get())
    await eventually(team.get, equals=None)


async def test_a_check_is_kept_while_a_queue_requires_it(team, client):
    team = await team(**samples.checks("budget"))
    await client.create_from(AdmissionCheck, {"metadata": {"name": "budget"}, "spec": {"controllerName": "a"}})

    async def finalizers():
        check = await client.find(AdmissionCheck, "budget")
        return check and check.metadata.finalizers

    await eventually(finalizers, equals=(keys.IN_USE,))
    await client.delete(await client.get(AdmissionCheck, "budget"))
    await consistently(finalizers, seconds=0.3)
    await team.change_queue(admissionChecksStrategy=None)
    await eventually(finalizers, equals=None)


async def test_a_new_value_of_a_priority_class_reaches_its_workloads_only(team, client):
    team = await team()
    await client.create_from(WorkloadPriorityClass, {"metadata": {"name": "high"}, "value": 1})
    for name, group, kind in (
        ("pods", "scheduling.k8s.io", "PriorityClass"),
        ("w", "kueue.x-k8s.io", "WorkloadPriorityClass"),
    ):
        await team.submit(name, priority=1, priorityClassRef={"group": group, "kind": kind, "name": "high"})
    await team.reserve()
    await client.patch(WorkloadPriorityClass, "high", "", {"value": 0})

    async def priorities():
        return [(await team.get(name)).spec.priority for name in ("pods", "w")]

    await eventually(priorities, equals=[1, 0])


async def test_plain_waiting_workloads_get_no_pass(team, manager):
    def passes():
        labels = {"name": "workload", "controller": "workload"}
        return REGISTRY.get_sample_value("workqueue_adds_total", labels)

    team = await team()
    before = passes()
    for number in range(20):
        await team.submit(f"w{number}")
        await team.write(transitions.wait, "Pending", "no room", name=f"w{number}")
    await team.change_queue(stopPolicy="Hold")
    await eventually(lambda: manager.cluster.cache.get(ClusterQueue, team.name).spec.stop_policy, equals="Hold")
    assert passes() - before < 10  # earlier tests may have left a few timers


async def test_metrics_follow_a_workload_and_go_with_its_queue(team, client, manager):
    def value(name, /, **labels):
        return manager.cluster.metrics.get_sample_value(f"kueue_{name}", labels | {"replica_role": "leader"})

    leaf = {"parentName": "root", "resourceGroups": [samples.group(nominalQuota=10, lendingLimit=12)]}
    await client.create_from(Cohort, {"metadata": {"name": "leaf"}, "spec": leaf})
    team = await team(cohortName="leaf", resourceGroups=[samples.group(lendingLimit=3)])
    queue, local = {"cluster_queue": team.name}, {"name": "q", "namespace": team.name}
    await eventually(lambda: value("cluster_queue_info", **queue, parent_cohort="leaf", root_cohort="root"), equals=1)
    for name in ("w", "new"):
        await team.submit(name)
    await team.reserve()

    await eventually(lambda: value("admitted_active_workloads", **queue), equals=1)
    assert value("local_queue_reserving_active_workloads", **local) == 1
    assert value("admitted_workloads_total", **queue, priority_class="") == 1
    assert value("local_queue_admission_wait_time_seconds_count", **local, priority_class="") == 1
    assert value("cohort_subtree_admitted_workloads_total", cohort="root", priority_class="") == 1
    cpu = {"flavor": "f", "resource": "cpu"}
    assert [value("cohort_subtree_quota", cohort=name, **cpu) for name in ("leaf", "root")] == [13, 12]
    assert value("cluster_queue_borrowing_limit", **queue, cohort="leaf", **cpu) == float("inf")

    for _ in range(2):
        await team.reserve()
        await team.write(transitions.preempt, "InClusterQueue", "")
        await team.write(transitions.release_quota)
    await eventually(lambda: value("workload_eviction_latency_seconds_count", **queue, reason="Preempted"), equals=2)
    cause = {"reason": "Preempted", "underlying_cause": "", "priority_class": ""}
    assert [value(f"evicted_workloads{once}_total", **queue, **cause) for once in ("", "_once")] == [2, 1]

    await team.write(transitions.finish, "Succeeded", "", name="new")
    await eventually(lambda: value("local_queue_finished_workloads_total", **local, priority_class=""), equals=1)

    await client.patch(LocalQueue, "q", team.name, {"metadata": {"labels": {"unreported": ""}}})
    await eventually(lambda: value("local_queue_finished_workloads_total", **local, priority_class=""), equals=None)

    def admitted_below():
        return [value("cohort_subtree_admitted_workloads_total", cohort=name, priority_class="") for name in cohorts]

    cohorts = ("leaf", "root")
    await client.delete(await client.get(Cohort, "leaf"))
    await eventually(admitted_below, equals=[2, None])
    await client.patch(ClusterQueue, team.name, "", {"metadata": {"finalizers": None}})
    await client.delete(await client.get(ClusterQueue, team.name))
    await eventually(lambda: value("admitted_workloads_total", **queue, priority_class=""), equals=None)
    assert admitted_below() == [None, None]
