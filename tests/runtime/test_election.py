import asyncio
import time

import pytest

from tests.runtime.widgets import Copier, Objects, Widget, writes
from trimtab import Client, Election, NotLeading, Task, UsageError
from trimtab.kube.builtin.cluster import Lease
from trimtab.kube.credentials import load_credentials
from trimtab.kube.transport import write_fence
from trimtab.runtime import manager
from trimtab.testing import consistently, eventually

BRIEF = {"duration": 1, "renew_deadline": 0.8, "retry_period": 0.1}
LASTING = {"duration": 600, "renew_deadline": 300, "retry_period": 0.1}


@pytest.fixture
def leases(client, namespace):
    return Objects(client, Lease, namespace)


@pytest.fixture
def stand(start, namespace):
    def stand(identity, timings, *parts, **options):
        return start(*parts, election=Election("a", namespace, identity=identity, **timings), **options)

    return stand


class Duty:
    """A task that says whether it is running."""

    def __init__(self, **options):
        self.running = False
        self.task = Task("duty", self._run, **options)

    async def _run(self, _):
        self.running = True
        try:
            await asyncio.Future()
        finally:
            self.running = False


async def holder(leases):
    return (await leases.get()).spec.holder_identity


def record(duration, year):
    return {"holderIdentity": "other", "leaseDurationSeconds": duration, "renewTime": f"{year}-01-01T00:00:00.000000Z"}


async def test_a_standby_is_ready_but_idle_and_takes_over_on_a_clean_stop(stand, widgets, leases):
    leader, standby, everywhere = Copier(), Copier(), Duty(leader=False)
    first = await stand("first", LASTING, leader)
    await eventually(lambda: holder(leases), equals="first")
    second = await stand("second", LASTING, standby, everywhere.task)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    assert (standby.passes, everywhere.running, second.cluster.health.not_ready()) == ([], True, [])
    await first.stop()
    await widgets.edit(spec={"size": 2})
    await eventually(widgets.size, equals=2)
    assert (await holder(leases), (await leases.get()).spec.lease_transitions) == ("second", 1)


async def test_a_standby_learns_of_a_release_from_its_watch(stand, proxy, leases):
    await leases.create(spec=record(600, 2001))
    await stand("ours", LASTING | {"retry_period": 200}, Duty().task)
    await eventually(lambda: proxy.seen(path="leases", watch=True))
    await leases.edit(spec={"holderIdentity": ""})
    await eventually(lambda: holder(leases), equals="ours")


async def test_a_new_leader_starts_from_all_that_the_last_one_wrote(stand, plane, proxy, widgets, leases):
    standby = Copier()
    first = await stand("first", LASTING, Copier(), kubeconfig=plane.subject_kubeconfig)
    await eventually(lambda: holder(leases), equals="first")
    await stand("second", LASTING, standby)
    proxy.delay_events(600, path="widgets")
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    await first.stop()
    assert (await eventually(lambda: standby.passes))[0].status.size == 1


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
async def test_the_lease_is_released_only_after_the_last_write_has_landed(
    stand, proxy, widgets, leases, method, monkeypatch
):
    async def delete(widget, ctx):
        await ctx.writer.delete(widget)

    monkeypatch.setattr(manager, "FINISH_WRITES_SECONDS", 600)
    running = await stand("first", LASTING, Copier(delete if method == "DELETE" else None))
    with proxy.hold(method=method, path="widgets") as held:
        await widgets.create(spec={"size": 1})
        await eventually(lambda: held.hits)
        stopping = asyncio.create_task(running.stop())
        await consistently(lambda: holder(leases), equals="first", seconds=0.3)
    await stopping
    assert (await holder(leases), held.hits[0].status) == ("", 200)


async def test_the_lease_is_released_though_it_changes_meanwhile(stand, proxy, leases):
    duty = Duty()
    running = await stand("first", LASTING | {"retry_period": 200}, duty.task)
    await eventually(lambda: duty.running)  # the server shows the holder before the holder knows
    proxy.answer(409, times=1, method="PATCH", path="leases")
    await running.stop()
    assert await holder(leases) == ""


async def test_a_leader_replaces_dead_connections_and_keeps_its_lease(stand, proxy, widgets, logs):
    await stand("ours", LASTING, Copier(), watch_seconds=600)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    proxy.swallow()
    await widgets.edit(spec={"size": 2})
    await eventually(widgets.size, equals=2)
    assert not [line for line in logs if "the Lease is lost" in line["msg"]]


async def test_a_server_that_is_only_slow_costs_no_connection(stand, proxy):
    await stand("ours", LASTING, Copier(), watch_seconds=600)
    await eventually(lambda: proxy.seen(method="PATCH", path="leases") and proxy.seen(path="widgets", watch=True))
    with proxy.hold(path="leases") as held:
        await eventually(lambda: held.hits)
        watches = proxy.seen(path="widgets", watch=True)
        await consistently(lambda: proxy.seen(path="widgets", watch=True), equals=watches, seconds=2)


async def test_a_standby_watches_again_as_soon_as_a_hang_ends(stand, proxy, widgets, leases):
    await leases.create(spec=record(600, 2001))
    standby = await stand("ours", BRIEF, Copier(), watch_seconds=600)
    with proxy.hang():
        await eventually(standby.cluster.health.not_ready)
        widget = await widgets.create()
    await eventually(lambda: standby.cluster.cache.get(Widget, widget.key))


async def test_a_holder_whose_clock_is_far_behind_keeps_its_lease(stand, leases):
    await leases.create(spec=record(600, 2001))
    await stand("ours", BRIEF, Duty().task)
    await consistently(lambda: holder(leases), equals="other", seconds=1.5)


async def test_a_holder_whose_clock_is_far_ahead_loses_it_after_its_own_duration(stand, leases):
    await leases.create(spec=record(1, 2999))
    started = time.monotonic()
    await stand("ours", LASTING, Duty().task)
    await eventually(lambda: holder(leases), equals="ours")
    assert time.monotonic() - started > 1


async def test_work_stops_while_the_lease_cannot_be_renewed(stand, proxy):
    duty = Duty()
    await stand("ours", BRIEF, duty.task)
    await eventually(lambda: duty.running)
    with proxy.hold(path="leases"):
        await eventually(lambda: not duty.running)
    await eventually(lambda: duty.running)


async def test_work_stops_when_another_has_taken_the_lease(stand, leases):
    duty = Duty()
    await stand("ours", LASTING, duty.task)
    await eventually(lambda: duty.running)
    await leases.edit(spec=record(600, 2001))
    await eventually(lambda: not duty.running)
    assert await holder(leases) == "other"


async def test_a_leader_that_was_blocked_past_its_deadline_cannot_write(stand, proxy, widgets):
    widget, refusals = await widgets.create(), []

    async def block_then_write(cluster):
        if not refusals:
            time.sleep(BRIEF["renew_deadline"])  # noqa: ASYNC251
            with pytest.raises(NotLeading) as refusal:
                await cluster.client.delete(widget)
            refusals.append(refusal)

    await stand("ours", BRIEF, Task("blocker", block_then_write))
    await eventually(lambda: refusals)
    assert writes(proxy, "widgets") == []


async def test_a_term_that_ends_while_a_write_is_connecting_stops_that_write(proxy, widgets):
    widget, connecting = await widgets.create(), []

    def fence():
        if connecting:
            raise NotLeading("too late")

    async with Client(load_credentials(proxy.kubeconfig)) as client:
        open_socket = client.transport.sockets.open
        client.transport.sockets.open = lambda address: connecting.append(address) or open_socket(address)
        write_fence.set(fence)
        with pytest.raises(NotLeading):
            await client.delete(widget)
    assert writes(proxy, "widgets") == []


@pytest.mark.parametrize("timings", [(10, 10, 2), (15, 10, 9), (15, 10, 0)])
def test_timings_that_could_give_two_leaders_are_refused(timings):
    with pytest.raises(UsageError, match="renew deadline"):
        Election("a", "b", *timings)
