import pytest

from tests.runtime.widgets import Copier
from trimtab import Waiting
from trimtab.testing import eventually

OURS, THEIRS = "runtime.example/ours", "runtime.example/theirs"


@pytest.fixture
def cleaner():
    controller = Copier(ready=[])
    controller.cleaned = []

    @controller.finalizer(OURS)
    async def clean(widget, ctx):
        if widget.spec.parts:
            raise Waiting("InUse", "it still has parts")
        controller.cleaned.append(widget.name)

    return controller


async def finalizers(widgets):
    return (await widgets.get()).metadata.finalizers


async def test_the_finalizer_is_stored_before_the_first_pass(start, proxy, widgets, cleaner):
    await start(cleaner)
    with proxy.hold(method="PATCH") as held:
        await widgets.create()
        await eventually(lambda: held.hits)
        assert not cleaner.passes
    await eventually(widgets.ready)
    assert cleaner.passes[0].metadata.finalizers == (OURS,)


async def test_an_object_stays_and_says_why_until_its_finalizer_returns(start, widgets, cleaner):
    first = await start(cleaner)
    await widgets.create(spec={"parts": ["x"]})
    await eventually(widgets.ready)
    await first.stop()
    await widgets.delete()
    await start(cleaner)
    await eventually(widgets.ready, equals=("False", "InUse"))
    await widgets.edit(spec={"parts": None})
    await eventually(widgets.get, equals=None)
    assert cleaner.cleaned == ["a"]


async def test_only_our_finalizer_is_removed(start, widgets, cleaner):
    await start(cleaner)
    await widgets.create(metadata={"finalizers": [THEIRS]})
    await eventually(widgets.ready)
    await widgets.delete()
    await eventually(lambda: finalizers(widgets), equals=(THEIRS,))
    assert not any(widget.deleting for widget in cleaner.passes)


async def test_a_finalizer_that_another_removes_meanwhile_is_not_put_back(start, proxy, widgets, cleaner, logs):
    await start(cleaner)
    await widgets.create(metadata={"finalizers": [THEIRS]})
    await eventually(widgets.ready)
    with proxy.hold(method="PATCH") as held:
        await widgets.delete()
        await eventually(lambda: held.hits)
        await widgets.edit(metadata={"finalizers": [OURS]})
    await eventually(widgets.get, equals=None)
    assert (held.hits[0].status, cleaner.cleaned) == (409, ["a"])
    assert not [line for line in logs if line["level"] in ("warn", "error")]


async def test_an_object_deleted_before_it_has_the_finalizer_is_never_reconciled(start, proxy, widgets, cleaner):
    await start(cleaner)
    with proxy.hold(method="PATCH") as held:
        await widgets.create(metadata={"finalizers": [THEIRS]})
        await eventually(lambda: held.hits)
        await widgets.delete()
    await eventually(lambda: held.hits[0].status)
    await widgets.create("later")
    await eventually(lambda: widgets.ready("later"))
    assert (cleaner.count(), cleaner.cleaned, await finalizers(widgets)) == (0, [], (THEIRS,))
