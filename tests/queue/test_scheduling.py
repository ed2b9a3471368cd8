"""The scheduler's controllers on a real API server, with faults between the two."""

import json

import pytest

from tests.queue.scheduler.world import groups, pod_set
from trimtab import Operator, Scope, Settings, find_condition
from trimtab.kube.builtin.core import Event
from trimtab.queue import controllers, metrics
from trimtab.queue.api import KINDS, ClusterQueue, LocalQueue, ResourceFlavor, Workload, keys, states
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import File, Metrics
from trimtab.queue.controllers import decisions
from trimtab.testing import consistently, eventually


def status_of(name):
    return {"method": "PATCH", "path": f"/workloads/{name}/status"}


class Team:
    """A namespace with a ClusterQueue of its own."""

    def __init__(self, client, namespace):
        self.client, self.name = client, namespace

    async def create(self, kind, name, spec):
        namespace = self.name if kind.api.namespaced else ""
        return await self.client.create_from(kind, {"metadata": {"name": name, "namespace": namespace}, "spec": spec})

    async def queue(self, cpus, **spec):
        await self.create(ResourceFlavor, self.name, {})
        quota = groups({self.name: {"cpu": cpus}})
        await self.create(ClusterQueue, self.name, {"namespaceSelector": {}, "resourceGroups": quota, **spec})
        await self.create(LocalQueue, "q", {"clusterQueue": self.name})

    async def submit(self, name, cpus, priority=0):
        await self.create(Workload, name, {"queueName": "q", "priority": priority, "podSets": [pod_set(cpus)]})

    async def admitted(self):
        return {each.name for each in await self.client.list(Workload, Scope(self.name)) if states.is_admitted(each)}

    async def message(self, name):
        workload = await self.client.get(Workload, name, self.name)
        return getattr(find_condition(workload.status.conditions, "QuotaReserved"), "message", "")

    async def counts(self):
        status = (await self.client.get(ClusterQueue, self.name)).status
        return status.pending_workloads, status.admitted_workloads

    async def events(self):
        return sorted(
            (each.involved_object.name, each.reason) for each in await self.client.list(Event, Scope(self.name))
        )


@pytest.fixture(scope="module")
def plane(start_module_plane):
    return start_module_plane()


@pytest.fixture
def start(run_operator, proxy):
    def start():
        config = Configuration(File(metrics=Metrics(enable_cluster_queue_resources=True)))
        history = metrics.History(config)
        parts = [*controllers.parts(config), metrics.reporting(config, history)]
        operator = Operator(*parts, name="queue", crds=KINDS, provide=[history], settings=Settings(election=None))
        return run_operator(operator, kubeconfig=proxy.kubeconfig)

    return start


@pytest.fixture
def team(client, namespace):
    return Team(client, namespace)


async def test_a_reservation_whose_reply_is_lost_is_counted_once(start, team, proxy):
    await start()
    await team.queue(2)
    proxy.drop_reply(**status_of("first"))
    await team.submit("first", 1, priority=2)
    await team.submit("second", 1, priority=1)
    await team.submit("third", 1)
    await eventually(team.counts, equals=(1, 2))
    assert await team.admitted() == {"first", "second"}


async def test_quota_stays_taken_while_the_outcome_of_a_write_is_in_doubt(start, team, proxy):
    await start()
    await team.queue(1)
    fault = proxy.answer(504, **status_of("first"))
    await team.submit("first", 1)
    await eventually(lambda: len(proxy.seen(**status_of("first"))) > 4)
    await team.submit("second", 1)
    await eventually(lambda: team.message("second"))
    assert await team.admitted() == set()
    fault.lift()
    await eventually(team.admitted, equals={"first"})


async def test_a_refused_reservation_frees_its_quota_and_is_tried_again(start, team, proxy, monkeypatch):
    monkeypatch.setattr(decisions, "REFUSAL_SECONDS", 0.5)
    await start()
    await team.queue(1)
    fault = proxy.answer(403, **status_of("refused"))
    await team.submit("refused", 1, priority=1)
    await team.submit("next", 1)
    await eventually(team.admitted, equals={"next"})
    fault.lift()
    await team.client.delete(await team.client.get(Workload, "next", team.name))
    await eventually(team.admitted, equals={"refused"})


async def test_a_refusal_after_a_lost_reply_frees_nothing(start, team, proxy):
    await start()
    await team.submit("first", 1, priority=1)
    await team.submit("second", 1)
    await eventually(lambda: team.message("first"))
    await eventually(lambda: team.message("second"))
    lag = proxy.delay_events(3, path="/workloads")
    proxy.drop_reply(**status_of("first"))
    refusal = proxy.answer(403, **status_of("first"))
    await team.queue(1)
    await eventually(lambda: refusal.hits)
    lag.lift()
    await eventually(team.counts, equals=(1, 1))
    assert await team.admitted() == {"first"}


async def test_a_reason_is_written_once_even_across_a_restart(start, team, proxy):
    running = await start()
    await team.queue(4)
    await team.submit("resident", 2, priority=1)
    await eventually(team.admitted)
    await team.submit("waiter", 3)
    await eventually(lambda: team.message("waiter"))
    assert f"flavor {team.name} has less than 3 cpu free" in await team.message("waiter")
    await team.submit("small", 1)
    await eventually(team.counts, equals=(1, 2))
    await running.stop()
    await start()
    await team.submit("last", 1)
    await eventually(team.counts, equals=(1, 3))
    await consistently(lambda: len(proxy.seen(**status_of("waiter"))) == 1)


async def test_a_preemption_is_told_in_events_on_both_workloads(start, team):
    await start()
    await team.queue(1, preemption={"withinClusterQueue": "LowerPriority"})
    await team.submit("low", 1)
    await eventually(team.admitted)
    await team.submit("high", 1, priority=1)
    told = [("high", "PreemptedWorkload")]
    told += [("low", reason) for reason in ("Admitted", "EvictedDueToPreempted", "Preempted", "QuotaReserved")]

    async def missing():
        return set(told) - set(await team.events())

    await eventually(missing, equals=set())


async def test_a_preemptor_that_must_leave_quota_to_another_queue_shows_in_the_metrics(start, team):
    operator, strict = await start(), f"{team.name}-strict"
    await team.queue(3, cohortName=team.name, preemption={"withinClusterQueue": "LowerPriority"})
    spec = {"namespaceSelector": {}, "cohortName": team.name, "queueingStrategy": "StrictFIFO"}
    await team.create(ClusterQueue, strict, spec | {"resourceGroups": groups({team.name: {"cpu": 4}})})
    await team.create(LocalQueue, "strict", {"clusterQueue": strict})
    await team.submit("high", 1, priority=2)
    await team.submit("low", 4)
    await eventually(team.admitted, equals={"high", "low"})
    await team.create(Workload, "head", {"queueName": "strict", "podSets": [pod_set(4)]})

    def skips():
        labels = {"cluster_queue": team.name, "replica_role": "leader"}
        return operator.cluster.metrics.get_sample_value("kueue_admission_cycle_preemption_skips", labels)

    await eventually(skips, equals=0)
    await team.submit("preemptor", 3, priority=1)
    await eventually(skips, equals=1)


async def test_the_metrics_count_waiters_as_the_scheduler_treats_them(start, team):
    operator = await start()

    def value(name, /, **labels):
        return operator.cluster.metrics.get_sample_value(f"kueue_{name}", labels | {"replica_role": "leader"})

    def pending(name, /, **labels):
        return [value(name, **labels, status=status) for status in ("active", "inadmissible")]

    await team.queue(1)
    await team.submit("large", 2)
    await team.submit("larger", "2500m")
    await eventually(lambda: pending("pending_workloads", cluster_queue=team.name), equals=[0, 2])
    assert value("cluster_queue_resource_pending", cluster_queue=team.name, resource="cpu") == 4.5
    await team.client.patch(ClusterQueue, team.name, "", {"spec": {"queueingStrategy": "StrictFIFO"}})
    await eventually(lambda: pending("local_queue_pending_workloads", name="q", namespace=team.name), equals=[2, 0])


async def test_being_gated_and_let_through_are_ordinary_events(start, team):
    await start()
    await team.queue(1)
    metadata = {"name": "w", "namespace": team.name, "annotations": {keys.ADMISSION_GATED_BY: "example.com/gate"}}
    await team.client.create_from(Workload, {"metadata": metadata, "spec": {"queueName": "q", "podSets": [pod_set(1)]}})
    await eventually(team.events, equals=[("w", "AdmissionGated")])
    await team.client.patch(Workload, "w", team.name, {"metadata": {"annotations": None}})
    told = ("AdmissionGateCleared", "AdmissionGated", "Admitted", "QuotaReserved")
    await eventually(team.events, equals=[("w", reason) for reason in told])
    assert {each.type for each in await team.client.list(Event, Scope(team.name))} == {"Normal"}


async def test_an_admitted_workload_that_cannot_be_decoded_keeps_its_quota_across_a_restart(start, team, plane):
    running = await start()
    await team.queue(4)
    await team.submit("odd", 3)
    await eventually(team.admitted)
    await running.stop()
    unreadable = {"status": {"resourceRequests": [{"name": "main", "resources": {"cpu": "1e5000"}}]}}
    patch = ["--subresource=status", "--type=merge", "--patch", json.dumps(unreadable)]
    plane.kubectl("patch", "workload", "odd", "--namespace", team.name, *patch)
    await team.submit("large", 2, priority=1)
    await team.submit("small", 1)
    await start()
    await eventually(team.counts, equals=(1, 2))
    assert await team.admitted() == {"small"}
