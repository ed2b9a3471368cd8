import asyncio

from tests.runtime.widgets import WidgetStatus, writes
from trimtab import Task
from trimtab.testing import consistently, eventually

IDLE = Task("idle", lambda _: asyncio.Event().wait())


async def test_repeats_are_counted_in_one_event_that_kubectl_shows(start, plane, widgets, events):
    recorder, widget = (await start(IDLE)).cluster.events, await widgets.create()
    for _ in range(3):
        recorder.emit(widget, "Polished", "it shines")
    recorder.emit(widget, "Scratched", "x" * 5000, warning=True)
    await eventually(events, equals=[("a", "Normal", "Polished", 3), ("a", "Warning", "Scratched", 1)])
    recorder.emit(widget, "Polished", "it shines")
    await eventually(events, equals=[("a", "Normal", "Polished", 4), ("a", "Warning", "Scratched", 1)])
    assert "it shines" in plane.kubectl("describe", "widgets.runtime.example", "a", "-n", widgets.namespace)


async def test_events_give_way_to_writes(start, proxy, widgets, events):
    cluster, widget = (await start(IDLE)).cluster, await widgets.create()
    with proxy.hold(method="PATCH") as held:
        writing = asyncio.create_task(cluster.writer.update_status(widget, lambda _: WidgetStatus(note="first")))
        await eventually(lambda: held.hits)
        cluster.events.emit(widget, "Polished", "it shines")
        await consistently(lambda: writes(proxy, "events"), equals=[], seconds=0.3)
    await writing
    await eventually(events)


async def test_an_event_outlasts_a_lost_reply_and_is_stored_once(start, proxy, widgets, events):
    recorder, widget = (await start(IDLE)).cluster.events, await widgets.create()
    proxy.drop_reply(path="events")
    recorder.emit(widget, "Polished", "it shines")
    await eventually(lambda: [request.status for request in writes(proxy, "events")], equals=[201, 409])
    assert await events() == [("a", "Normal", "Polished", 1)]


async def test_a_refused_event_holds_up_no_other(start, proxy, widgets, events):
    recorder, widget = (await start(IDLE)).cluster.events, await widgets.create()
    refusal = proxy.answer(403, times=1, path="events")
    recorder.emit(widget, "Refused", "")
    await eventually(lambda: refusal.hits)
    recorder.emit(widget, "Polished", "")
    await eventually(events, equals=[("a", "Normal", "Polished", 1)])


async def test_waiting_events_are_sent_on_the_way_out(start, widgets, events):
    running, widget = await start(IDLE), await widgets.create()
    running.cluster.events.emit(widget, "Last", "words")
    await running.stop()
    assert await events() == [("a", "Normal", "Last", 1)]
