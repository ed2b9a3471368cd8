import asyncio
import json
import time

import pytest

from tests.runtime.widgets import Widget, WidgetStatus, writes
from trimtab import AlreadyExists, Conflict, NotFound, ObjectMeta, Priority, Rate, Task, replace
from trimtab.testing import eventually


@pytest.fixture
def connect(start, proxy):
    """An operator that does nothing, and whose watch brings nothing, so that only replies reach its cache."""

    async def connect(**options):
        proxy.delay_events(600)
        running = await start(Task("idle", lambda _: asyncio.Event().wait(), watches=[Widget]), **options)
        return running.cluster

    return connect


def grown(widget):
    return replace(widget, spec=replace(widget.spec, size=widget.spec.size + 1))


async def test_only_the_difference_is_sent_so_unknown_fields_survive(connect, proxy, client, widgets):
    widget = await widgets.create(spec={"size": 1, "parts": ["x"], "unknown": "kept"})
    await (await connect()).writer.update(widget, grown)
    guard = {"resourceVersion": widget.metadata.resource_version}
    assert [request.json() for request in writes(proxy)] == [{"spec": {"size": 2}, "metadata": guard}]
    assert json.loads(await client.get_json(Widget, "a", widgets.namespace))["spec"]["unknown"] == "kept"


async def test_a_write_that_would_change_nothing_is_not_sent(connect, proxy, widgets):
    widget = await widgets.create(spec={"size": 1}, metadata={"finalizers": ["a.example/b"]})
    writer = (await connect()).writer
    await writer.update(widget, lambda current: replace(current, spec=replace(current.spec)))
    await writer.update(widget, lambda current: None)
    await writer.update_status(widget, lambda current: current.status)
    await writer.patch(widget, {"spec": {"size": 1, "parts": None}})
    await writer.add_finalizer(widget, "a.example/b")
    await writer.remove_finalizer(widget, "a.example/absent")
    assert writes(proxy) == []


async def test_every_reply_is_in_the_cache_before_the_call_returns(connect, namespace):
    cluster = await connect()
    widget = await cluster.writer.create(Widget(metadata=ObjectMeta(name="a", namespace=namespace)))
    assert cluster.cache.get(Widget, widget.key) == widget
    await cluster.writer.update(widget, grown)
    assert cluster.cache.get(Widget, widget.key).spec.size == 1
    await cluster.writer.delete(widget)
    assert cluster.cache.get(Widget, widget.key) is None


async def test_a_write_that_moves_an_object_out_of_the_selector_does_not_wait_for_it(connect, namespace):
    cluster = await connect(labels="!done")
    widget = await cluster.writer.create(Widget(metadata=ObjectMeta(name="a", namespace=namespace)))
    await cluster.writer.patch(widget, {"metadata": {"labels": {"done": "yes"}}})
    assert cluster.cache.get(Widget, widget.key) is None


async def test_concurrent_updates_of_one_object_take_turns(connect, proxy, widgets):
    widget = await widgets.create()
    writer = (await connect()).writer
    await asyncio.gather(*(writer.update(widget, grown) for _ in range(30)))
    assert (await widgets.get()).spec.size == 30
    assert {request.status for request in writes(proxy)} == {200}


async def test_after_a_conflict_the_edit_is_made_to_the_newer_object(connect, widgets, logs):
    cluster = await connect()
    widget = await widgets.create()
    await widgets.edit(spec={"size": 10})
    assert (await cluster.writer.update(widget, grown)).spec.size == 11
    assert not [line for line in logs if line["level"] in ("warn", "error")]


@pytest.mark.parametrize("patch", [{"spec": {"size": 1}}, [{"op": "add", "path": "/spec/size", "value": 1}]])
async def test_a_patch_is_for_one_version_only(connect, widgets, patch):
    cluster = await connect()
    widget = await widgets.create(spec={})
    newer = await widgets.edit(spec={"size": 10})
    with pytest.raises(Conflict):
        await cluster.writer.patch(widget, patch)
    assert cluster.cache.get(Widget, widget.key) == newer == await widgets.get()


async def test_no_write_reaches_a_successor_of_the_same_name(connect, widgets):
    cluster = await connect()
    widget = await widgets.create()
    await widgets.delete()
    successor = await widgets.create()
    await cluster.writer.delete(widget)
    with pytest.raises(NotFound):
        await cluster.writer.update_status(widget, lambda _: WidgetStatus(note="stale"))
    with pytest.raises(NotFound):
        await cluster.writer.update(widget, grown)
    assert await widgets.get() == successor


async def test_a_name_that_is_taken_brings_its_holder_into_the_cache(connect, widgets):
    cluster = await connect()
    holder = await widgets.create()
    with pytest.raises(AlreadyExists):
        await cluster.writer.create(Widget(metadata=ObjectMeta(name="a", namespace=widgets.namespace)))
    assert cluster.cache.get(Widget, holder.key) == holder


async def test_an_update_outlasts_a_server_error_and_a_lost_reply(connect, proxy, widgets):
    widget = await widgets.create()
    writer = (await connect()).writer
    proxy.answer(503, times=1, method="PATCH")
    proxy.drop_reply(method="PATCH")
    assert (await writer.update_status(widget, lambda _: WidgetStatus(note="once"))).status.note == "once"
    assert [request.status for request in writes(proxy)] == [503, 200, 409]


async def test_writes_are_bounded_and_the_urgent_go_first(connect, proxy, namespace):
    writer = (await connect(concurrent_writes=1)).writer
    order = {"first": Priority.LOW, "low": Priority.LOW, "normal": Priority.NORMAL, "urgent": Priority.URGENT}
    await asyncio.gather(
        *(
            writer.create(Widget(metadata=ObjectMeta(name=name, namespace=namespace)), priority=priority)
            for name, priority in order.items()
        )
    )
    assert [request.json()["metadata"]["name"] for request in writes(proxy)] == ["first", "urgent", "normal", "low"]


async def test_a_rate_limit_spreads_writes_out(connect, widgets):
    widget = await widgets.create()
    writer = (await connect(write_rate=Rate(20, burst=2))).writer
    started = time.monotonic()
    for _ in range(8):
        await writer.update(widget, grown)
    assert time.monotonic() - started >= 0.29


async def test_the_reply_to_a_cancelled_caller_still_reaches_the_cache(connect, proxy, widgets):
    widget = await widgets.create()
    cluster = await connect(concurrent_writes=1)
    with proxy.hold(method="PATCH") as held:
        caller = asyncio.create_task(cluster.writer.update(widget, grown))
        await eventually(lambda: held.hits)
        caller.cancel()
    await eventually(lambda: cluster.cache.get(Widget, widget.key).spec.size, equals=1)
    assert (await cluster.writer.update(widget, grown)).spec.size == 2
