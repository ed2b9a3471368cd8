"""What wakes a pass, how it may end, and what the runtime writes for it."""

import asyncio
from datetime import timedelta

import pytest

from tests.runtime.widgets import Copier, Objects, Widget, WidgetStatus, writes
from trimtab import Controller, Key, LabelSelector, Resource, Scope, Stalled, Waiting, Watch
from trimtab.kube.builtin.core import ConfigMap
from trimtab.runtime.crd import crd_for
from trimtab.testing import consistently, eventually

QUIET = 0.3


async def test_a_change_costs_one_pass_and_one_write_and_a_restart_no_write(start, proxy, widgets):
    copier = Copier(ready=[])
    first = await start(copier)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    await widgets.edit(spec={"size": 2})
    await eventually(widgets.size, equals=2)
    await consistently(lambda: (copier.count(), len(writes(proxy))), equals=(2, 2), seconds=QUIET)
    assert (await widgets.get()).status.observed_generation == 2
    await first.stop()
    await start(copier)
    await eventually(copier.count, equals=3)
    await consistently(lambda: len(writes(proxy)), equals=2, seconds=QUIET)


async def test_conditions_tell_how_far_a_pass_got(start, widgets, events):
    async def steps(widget, ctx):
        with ctx.condition("First"):
            if widget.spec.size == 1:
                raise Waiting("TooSmall", "it must grow")
        with ctx.condition("Second", reason="Done"):
            if widget.spec.size == 2:
                raise Stalled("Unlucky", "choose another size")

    copier = Copier(steps, ready=["First", "Second"])
    await start(copier)
    await widgets.create(spec={"size": 1})
    waiting = ("False", "TooSmall")
    await eventually(
        widgets.conditions, equals={"First": waiting, "Second": ("Unknown", "NotReached"), "Ready": waiting}
    )
    assert await widgets.size() == 1, "the status is written even though the pass raised"
    await widgets.edit(spec={"size": 2})
    stalled = ("False", "Unlucky")
    await eventually(widgets.conditions, equals={"First": ("True", "First"), "Second": stalled, "Ready": stalled})
    await eventually(events, equals=[("a", "Warning", "Unlucky", 1)])
    await consistently(copier.count, equals=2, seconds=QUIET)
    await widgets.edit(spec={"size": 3})
    await eventually(widgets.ready, equals=("True", "Ready"))
    assert (await widgets.conditions())["Second"] == ("True", "Done")


async def test_somebody_elses_condition_is_kept(start, widgets):
    await start(Copier(ready=[]))
    await widgets.create()
    await eventually(widgets.ready)
    await widgets.edit(status={"conditions": [{"type": "Audited", "status": "True", "reason": "Seen"}]})
    await eventually(widgets.conditions, equals={"Audited": ("True", "Seen"), "Ready": ("True", "Ready")})


async def test_a_failing_pass_is_retried_ever_more_slowly_and_holds_up_no_other(start, widgets, logs):
    times = []

    async def fail(widget, ctx):
        if widget.name == "a" and len(times) < 7:
            times.append(asyncio.get_running_loop().time())
            raise RuntimeError("out of order")

    await start(Copier(fail, ready=[], workers=1))
    await widgets.create("a")
    await widgets.create("b")
    for name in "ba":
        await eventually(lambda name=name: widgets.ready(name), equals=("True", "Ready"))
    assert times[-1] - times[-2] >= 0.15
    assert sum(line["level"] == "error" for line in logs) == 7


async def test_a_pass_that_meets_a_cancelled_task_has_merely_failed(start, widgets):
    async def stumble(widget, ctx):
        if copier.count() == 1:
            cancelled = asyncio.get_running_loop().create_future()
            cancelled.cancel()
            await cancelled

    copier = Copier(stumble, ready=[], workers=1)
    await start(copier)
    await widgets.create()
    await eventually(widgets.ready, equals=("True", "Ready"))


@pytest.mark.parametrize("way", ["requeue", "retry_after", "resync"])
async def test_time_can_bring_another_pass(start, widgets, way):
    soon = timedelta(seconds=0.05)

    async def ask(widget, ctx):
        if way == "requeue":
            ctx.requeue(after=timedelta(hours=1))
            ctx.requeue(after=soon)
        if way == "retry_after":
            raise Waiting("Later", "not yet", retry_after=soon)

    copier = Copier(ask, resync=soon if way == "resync" else None)
    await start(copier)
    await widgets.create()
    await eventually(lambda: copier.count() >= 3)


async def test_changes_during_a_pass_bring_exactly_one_more_and_never_a_second_at_once(start, widgets):
    gate = asyncio.Event()
    copier = Copier(lambda *_: gate.wait())
    cache = (await start(copier)).cluster.cache
    await widgets.create(spec={"size": 1})
    await eventually(copier.count)
    for size in 2, 3, 4:
        await widgets.edit(spec={"size": size})
    await eventually(lambda: cache.get(Widget, "a", widgets.namespace).spec.size, equals=4)
    assert copier.count() == 1
    gate.set()
    await eventually(widgets.size, equals=4)
    await consistently(lambda: [widget.spec.size for widget in copier.passes], equals=[1, 4], seconds=QUIET)


async def test_a_fresh_change_overtakes_what_was_found_at_the_start(start, widgets):
    for name in "abcde":
        await widgets.create(name)
    gate = asyncio.Event()
    copier = Copier(lambda *_: gate.wait(), workers=1)
    cache = (await start(copier)).cluster.cache
    await eventually(lambda: copier.passes)
    await widgets.create("fresh")
    await eventually(lambda: cache.get(Widget, "fresh", widgets.namespace))
    gate.set()
    await eventually(lambda: len(copier.passes), equals=6)
    assert [widget.name for widget in copier.passes].index("fresh") < 5


async def test_a_status_never_lands_on_a_successor_of_the_same_name(start, proxy, widgets):
    async def note_uid(widget, ctx):
        ctx.status.note = widget.uid

    await start(Copier(note_uid))
    with proxy.hold(method="PATCH") as held:
        await widgets.create()
        await eventually(lambda: held.hits)
        await widgets.delete()
        successor = await widgets.create()
    await eventually(widgets.note, equals=successor.uid)
    assert held.hits[0].status == 409


async def test_a_read_is_a_subscription_until_a_pass_no_longer_reads(start, widgets, config_maps):
    async def read(widget, ctx):
        for name in widget.spec.parts:
            ctx.status.note = ctx.require(ConfigMap, name).data["note"]

    copier = Copier(read, watches=[ConfigMap], ready=[])
    cache = (await start(copier)).cluster.cache
    await widgets.create(spec={"parts": ["x"]})
    await eventually(widgets.ready, equals=("False", "ConfigMapNotFound"))
    await config_maps.create("x", data={"note": "one"})
    await eventually(widgets.note, equals="one")
    await config_maps.edit("x", data={"note": "two"})
    await eventually(widgets.note, equals="two")
    await widgets.edit(spec={"parts": None, "size": 1})
    await eventually(widgets.size, equals=1)
    before = copier.count()
    await config_maps.delete("x")
    await config_maps.create("unrelated")
    await eventually(lambda: cache.get(ConfigMap, "unrelated", widgets.namespace))
    await consistently(copier.count, equals=before, seconds=QUIET)


async def test_a_list_subscribes_to_what_enters_and_leaves_it(start, widgets, config_maps):
    async def read(widget, ctx):
        chosen = ctx.list(ConfigMap, labels=LabelSelector(match_labels={"for": widget.name}))
        ctx.status.note = "".join(sorted(each.name for each in chosen))

    await start(Copier(read, watches=[ConfigMap]))
    await widgets.create()
    for name in "xy":
        await config_maps.create(name, metadata={"labels": {"for": "a"}})
    await eventually(widgets.note, equals="xy")
    await config_maps.edit("x", metadata={"labels": {"for": "b"}})
    await eventually(widgets.note, equals="y")


@pytest.mark.parametrize(("shared", "watches"), [(False, 2), (True, 1)])
async def test_following_watches_only_what_is_asked_for(start, proxy, widgets, config_maps, shared, watches):
    async def read(widget, ctx):
        within = Scope(widget.namespace) if shared else None
        found = [await ctx.follow(ConfigMap, name, within=within) for name in widget.spec.parts]
        ctx.status.note = ",".join(each.data["note"] if each else "absent" for each in found)

    await start(Copier(read))
    await widgets.create(spec={"parts": ["x", "y"]})
    await eventually(widgets.note, equals="absent,absent")
    await config_maps.create("y", data={"note": "here"})
    await eventually(widgets.note, equals="absent,here")
    await eventually(lambda: len(proxy.seen(path="configmaps", watch=True)), equals=watches)
    await widgets.delete()
    await eventually(lambda: not any("configmaps" in task.get_name() for task in asyncio.all_tasks()))


async def test_what_cannot_be_followed_fails_the_pass_until_it_can(start, proxy, widgets):
    async def read(widget, ctx):
        await ctx.follow(ConfigMap, "x")

    await start(Copier(read, ready=[]))
    with proxy.answer(403, path="configmaps"):
        await widgets.create()
        await eventually(widgets.ready, equals=("False", "Failed"))
    await eventually(widgets.ready, equals=("True", "Ready"))


async def test_changes_can_be_sifted_and_mapped(start, widgets, config_maps):
    copier = Copier(
        wake_if=lambda old, new, cache: old is None,
        watches=[Watch(ConfigMap, lambda old, new, cache: [Key(new.namespace, new.data["wakes"])])],
    )
    await start(copier)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    await widgets.edit(spec={"size": 2})
    await consistently(widgets.size, equals=1, seconds=QUIET)
    await config_maps.create("breaks-the-mapping")
    await config_maps.create("x", data={"wakes": "a"})
    await eventually(widgets.size, equals=2)


async def test_a_service_is_open_for_as_long_as_the_operator_runs(start, widgets):
    class Notes:
        state = "new"

        async def __aenter__(self):
            Notes.state = "open"

        async def __aexit__(self, *_):
            Notes.state = "closed"

    async def use(widget, ctx):
        ctx.status.note = ctx.use(Notes).state

    running = await start(Copier(use), provide=[Notes])
    await widgets.create()
    await eventually(widgets.note, equals="open")
    await running.stop()
    assert Notes.state == "closed"


async def test_an_edit_during_a_pass_is_not_taken_for_a_status_write_that_the_server_ignored(
    start, plane, client, namespace
):
    class Narrow(Resource, api="runtime.example/v1"):
        status: WidgetStatus | None = None

    class WiderStatus(WidgetStatus):
        pruned: str = ""

    class Wider(Narrow):
        status: WiderStatus | None = None

    plane.apply(crd_for(Narrow))
    objects, labels = Objects(client, Wider, namespace), []
    await objects.create()
    await objects.edit(status={"observedGeneration": 1})
    controller = Controller(Wider)

    @controller.reconcile
    async def reconcile(obj, ctx):
        labels.append(obj.metadata.labels)
        ctx.status.pruned = "lost"
        if len(labels) == 1:
            await objects.edit(metadata={"labels": {"edited": "yes"}})

    await start(controller)
    await eventually(lambda: labels, equals=[{}, {"edited": "yes"}])
