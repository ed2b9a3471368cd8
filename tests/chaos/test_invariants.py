"""Each check passes a sound history, and fails the same history with one thing wrong."""

import json
from types import SimpleNamespace

import pytest

from benchmarks.queue import objects
from benchmarks.queue.objects import Queue
from tests.chaos import invariants
from tests.chaos.invariants import MIB, ROTATE, Freeze, Handover, Version
from tests.chaos.load.events import EventLoad
from tests.chaos.load.queue import QueueLoad
from tests.chaos.load.users import SCRAM, UserLoad
from tests.kafka_users.samples import binding, manifest, rule
from trimtab.testing.faults import Request

QUEUES = [Queue(name, nominal=2, cohort="shared", borrowing=1) for name in ("red", "blue")]


def history(*objs):
    """A tuple stands for the deletion of the object in it."""
    return [Version(n, *obj, True) if isinstance(obj, tuple) else Version(n, obj) for n, obj in enumerate(objs, 1)]


def workload(name, queue, cpus, *, reserved=True, **metadata):
    status = {"admission": {"clusterQueue": queue}} if reserved else {}
    return objects.workload(name, queue, cpus) | {"metadata": {"uid": name, **metadata}, "status": status}


def running_job(name, queue):
    job = objects.job(name, queue)
    return job | {"metadata": job["metadata"] | {"uid": name}, "spec": job["spec"] | {"suspend": False}}


def excesses(*objs):
    return list(invariants.exceeded_quotas(history(*objs), QUEUES))


def test_a_quota_that_is_exceeded_for_one_revision_is_found():
    first, second = workload("a", "red", 2), workload("b", "red", 2)
    assert excesses(first, (first,), second) == []
    assert excesses(first, second, (first,)) == ["revision 2: red uses 4 CPUs of 3"]


def test_borrowing_what_the_cohort_does_not_have_is_found():
    assert excesses(workload("a", "red", 3), workload("b", "blue", 1)) == []
    assert excesses(workload("a", "red", 3), workload("b", "blue", 2)) == ["revision 2: shared uses 5 CPUs of 4"]


def test_a_job_that_runs_on_without_its_quota_is_found():
    owned = {"ownerReferences": [{"uid": "job"}]}
    running = workload("a", "red", 1, **owned), running_job("job", "red")
    assert excesses(*running, workload("b", "red", 2)) == []
    released = workload("a", "red", 1, reserved=False, **owned)
    assert excesses(*running, released, workload("b", "red", 3)) == ["revision 4: red uses 4 CPUs of 3"]


def test_a_lost_event_is_found():
    owed = {"a": {"1", "2"}, "b": {"2"}}
    assert list(invariants.lost_events(owed, {"a": {"1", "2", "unacknowledged"}, "b": {"2"}})) == []
    [complaint] = invariants.lost_events(owed, {"a": {"1"}, "b": {"2"}})
    assert complaint == "the Trigger a never got 1 acknowledged events, such as ['2']"


def request(at, path, body, status=200):
    return Request("PATCH", path, {}, {}, json.dumps(body).encode(), at, status, at + 0.1)


def claim(at, holder, status=200):
    return request(at, "/leases/lamps", {"spec": {"holderIdentity": holder}}, status)


def write(at, version=1):
    return request(at, "/things/one", {"metadata": {"resourceVersion": str(version)}})


@pytest.mark.parametrize(
    ("more", "freezes", "holder"),
    [
        ([], [], None),
        ([write(9)], [], "b"),
        ([write(0)], [], "nobody"),
        ([claim(3, ""), write(4)], [], "nobody"),
        ([claim(8, "a", status=409), write(9)], [], "b"),
        ([claim(8, "a"), write(9)], [], None),
        ([write(9, version=7)], [Freeze(revision=7, thawed_at=8)], None),
        ([write(8.5, version="")], [Freeze(revision=7, thawed_at=8)], None),
        ([write(10, version="")], [Freeze(revision=7, thawed_at=8)], "b"),
        ([write(9, version=8)], [Freeze(revision=7, thawed_at=8)], "b"),
        ([write(9, version=7)], [Freeze(revision=7, thawed_at=4)], "b"),
    ],
)
def test_a_write_without_the_lease_is_found(more, freezes, holder):
    requests = {"a": [claim(1, "a"), write(2), *more], "b": [claim(5, "b"), write(6)]}
    found = invariants.writes_without_the_lease(requests, "lamps", "/things/", {"a": freezes, "b": []})
    assert list(found) == ([f"a sent PATCH /things/one while {holder} held the Lease"] if holder else [])


def test_a_credential_that_changes_or_goes_unasked_is_found():
    user = {"kind": "KafkaUser", "metadata": {"name": "app"}}

    def secret(password, annotations=()):
        return {"kind": "Secret", "metadata": {"name": "app", "annotations": annotations}, "data": {"p": password}}

    def changes(*objs):
        return list(invariants.unasked_credential_changes(history(user, secret("old"), *objs)))

    rotation = secret("old", {ROTATE: "true"}), secret("new")
    assert changes(*rotation, (user,), (secret("new"),)) == []
    assert changes(*rotation, secret("newer")) == [
        "revision 5: the credential of app was replaced, and nobody had asked for that"
    ]
    assert changes((secret("old"),), (user,)) == ["revision 3: the Secret of app was deleted"]


def test_a_leak_is_found_and_warming_up_is_none():
    warming, leaking = [min(60 + n, 90) * MIB for n in range(100)], [(60 + n // 2) * MIB for n in range(100)]
    assert list(invariants.growing_memory({"a": warming, "b": leaking}, 12)) == ["b grew from 78 to 103 MiB"]


def test_a_standby_that_waits_for_the_lease_to_run_out_is_found():
    [complaint] = invariants.slow_handovers([Handover("queue", 0.2, 15), Handover("eventing", 13.5, 15)])
    assert complaint.startswith("the standby of eventing acted 13.5 s after")


def test_a_traceback_in_a_log_is_found():
    logs = {"a": '{"level":"warn"}', "b": '{"stacktrace":"Traceback (most recent call last):"}'}
    assert list(invariants.crashes(logs)) == ["b logged 1 tracebacks"]


def cluster(**collections):
    async def call(method, path):
        return {"items": collections.get(path.rpartition("/")[2], [])}

    return SimpleNamespace(call=call)


def reporting(name, condition, generation=1, **status):
    conditions = [{"type": condition, "status": "True", "reason": "Ready"}]
    status |= {"conditions": conditions, "observedGeneration": 1}
    return {"metadata": {"name": name, "generation": generation}, "status": status}


async def test_a_queue_that_has_not_drained_is_found():
    assert await QueueLoad(cluster(clusterqueues=[reporting("red", "Active")]), 1).unsettled() == []
    stuck = cluster(jobs=[objects.job("a", "red")], clusterqueues=[reporting("red", "Active", admittedWorkloads=1)])
    assert await QueueLoad(stuck, 1).unsettled() == ["a", "the status of red"]


async def test_a_trigger_whose_status_is_behind_is_found():
    triggers = [reporting("current", "Ready"), reporting("behind", "Ready", generation=2)]
    assert await EventLoad(cluster(triggers=triggers), 1, []).unsettled() == ["behind"]


@pytest.mark.parametrize(
    ("password", "topic", "names", "differences"),
    [
        (b"new", "orders", {"app"}, 0),
        (b"old", "orders", {"app"}, 1),
        (b"new", "other", {"app"}, 2),
        (b"new", "orders", {"app", "deleted"}, 1),
    ],
)
async def test_a_kafka_that_differs_from_the_users_is_found(password, topic, names, differences):
    user = manifest("app", SCRAM, acls=[rule("orders", "Read")]) | reporting("app", "Ready")
    secret = {"metadata": {"name": "app", "ownerReferences": []}, "data": {"password": "bmV3"}}
    broker = SimpleNamespace(
        logs_in=lambda name, data: data["password"] == password,
        acls=lambda: {binding("app", "READ", topic)},
        passwords=lambda: names,
    )
    assert len(await UserLoad(cluster(kafkausers=[user], secrets=[secret]), 1, broker).unsettled()) == differences
