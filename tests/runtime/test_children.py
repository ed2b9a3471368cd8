"""Children that a pass declares with `ctx.apply`."""

import asyncio

import pytest

from tests.runtime.widgets import Copier, Widget, writes
from trimtab import Key, ObjectMeta, Waiting
from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.model import plain
from trimtab.runtime.children import owner_reference
from trimtab.testing import consistently, eventually

QUIET = 0.3


@pytest.fixture
def parent():
    async def declare(widget, ctx):
        if widget.spec.size < 0:
            raise Waiting("Negative", "no children were declared")
        data = {f"key{number}": "value" for number in range(widget.spec.size)}
        children = [await ctx.apply(ConfigMap(metadata=ObjectMeta(name=name), data=data)) for name in widget.spec.parts]
        ctx.status.note = "".join(child.data.get("theirs", "") for child in children)

    return Copier(declare, owns=[ConfigMap], ready=[])


async def data_of(config_maps, name="x"):
    return (await config_maps.get(name)).data


async def test_a_child_is_owned_and_written_once_even_across_a_restart(start, proxy, widgets, config_maps, parent):
    first = await start(parent)
    widget = await widgets.create(spec={"parts": ["x"], "size": 1})
    await eventually(widgets.ready, equals=("True", "Ready"))
    owner = (await config_maps.get("x")).metadata.controller
    assert (owner.uid, owner.is_a(Widget), owner.block_owner_deletion) == (widget.uid, True, True)
    await consistently(parent.count, equals=1, seconds=QUIET)
    await first.stop()
    await start(parent)
    await eventually(lambda: parent.count() > 1)
    await consistently(lambda: len(writes(proxy, "configmaps")), equals=1, seconds=QUIET)


async def test_a_parent_follows_its_child_and_restores_it_with_no_timer(start, widgets, config_maps, parent):
    await start(parent)
    await widgets.create(spec={"parts": ["x"], "size": 1})
    original = await eventually(lambda: config_maps.get("x"))
    await config_maps.edit("x", data={"key0": "changed", "theirs": "kept"})
    await eventually(lambda: data_of(config_maps), equals={"key0": "value", "theirs": "kept"})
    await eventually(widgets.note, equals="kept")
    await config_maps.delete("x")
    await eventually(widgets.note, equals="")
    assert (await config_maps.get("x")).uid != original.uid


async def test_what_is_no_longer_declared_goes_but_only_after_a_completed_pass(start, widgets, config_maps, parent):
    cluster = (await start(parent)).cluster
    widget = await widgets.create(spec={"parts": ["x", "y"], "size": 2})
    await config_maps.create("by-hand", metadata={"ownerReferences": [plain(owner_reference(cluster, widget))]})
    await eventually(config_maps.names, equals=["by-hand", "x", "y"])
    await widgets.edit(spec={"parts": ["x"], "size": -1})
    await eventually(widgets.ready, equals=("False", "Negative"))
    assert await config_maps.names() == ["by-hand", "x", "y"]
    await widgets.edit(spec={"size": 1})
    await eventually(config_maps.names, equals=["by-hand", "x"])
    assert await data_of(config_maps) == {"key0": "value"}


async def test_a_strangers_object_is_never_adopted(start, widgets, config_maps, parent):
    await start(parent, labels="!hidden")
    stranger = await config_maps.create("x", data={"a": "b"}, metadata={"labels": {"hidden": "from-the-cache"}})
    await widgets.create(spec={"parts": ["x"]})
    await eventually(widgets.ready, equals=("False", "NameTaken"))
    assert await config_maps.get("x") == stranger
    await config_maps.edit("x", metadata={"labels": None})
    await config_maps.delete("x")
    await eventually(widgets.ready, equals=("True", "Ready"))


async def test_a_lagging_watch_causes_no_conflict_and_no_second_child(start, proxy, widgets, config_maps):
    async def create_one(widget, ctx):
        if not ctx.owned(ConfigMap):
            metadata = ObjectMeta(
                generate_name="x", namespace=widget.namespace, owner_references=(ctx.owner_reference,)
            )
            await ctx.writer.create(ConfigMap(metadata=metadata))
        await gate.wait()
        if (count := len(widget.status.note if widget.status else "")) < 5:
            ctx.status.note = "x" * (count + 1)
            ctx.requeue()

    gate = asyncio.Event()
    copier = Copier(create_one, owns=[ConfigMap])
    await start(copier)
    proxy.delay_events(600, path="configmaps")
    await widgets.create()
    await eventually(copier.count)
    proxy.delay_events(600, path="widgets")
    gate.set()
    await eventually(widgets.note, equals="xxxxx")
    assert len(await config_maps.names()) == 1
    assert {request.status for request in writes(proxy)} <= {200, 201, None}


async def test_a_lost_reply_makes_no_second_child(start, proxy, widgets, config_maps, parent):
    await start(parent)
    lost = proxy.drop_reply(method="PATCH", path="configmaps")
    await widgets.create(spec={"parts": ["x"]})
    await eventually(widgets.ready, equals=("True", "Ready"))
    assert (len(lost.hits), await config_maps.names()) == (1, ["x"])


async def test_a_child_left_behind_wakes_the_key_of_its_absent_owner(start, widgets, config_maps, parent):
    first = await start(parent)
    await widgets.create(spec={"parts": ["x"]})
    await eventually(widgets.ready, equals=("True", "Ready"))
    await first.stop()
    await widgets.delete()
    gone = []

    @parent.gone
    async def note(key, ctx):
        gone.append(key)

    await start(parent)
    await eventually(lambda: set(gone), equals={Key(widgets.namespace, "a")})


async def test_the_annotation_of_a_child_says_nothing_of_its_values(start, widgets, config_maps):
    async def declare(widget, ctx):
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name="x"), data={"password": str(widget.spec.size)}))

    await start(Copier(declare, owns=[ConfigMap]))
    widget = await widgets.create(spec={"size": 1})
    first = await eventually(lambda: config_maps.get("x"))
    await widgets.edit(widget.name, spec={"size": 2})
    await eventually(lambda: data_of(config_maps), equals={"password": "2"})
    assert (await config_maps.get("x")).metadata.annotations == first.metadata.annotations
