import pytest

from tests.runtime.widgets import Copier, Objects, Widget, writes
from trimtab import Rule, UsageError
from trimtab.runtime.crd import crd_for
from trimtab.testing import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def releases(group):
    class Old(Widget, api=f"{group}/v1", kind="Gadget"):
        pass

    class New(Widget, api=f"{group}/v1", kind="Gadget"):
        extra: str = ""

    return Old, New


def fields(plane, kind):
    crd = plane.request("GET", f"{CRDS}/{kind.api.resource}")
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]


async def test_our_crd_is_installed_when_missing_and_updated_when_the_type_changes(
    start, plane, proxy, client, namespace
):
    old, new = releases("ours.example")
    await start(Copier(kind=old), crds=[old])
    gadgets = Objects(client, old, namespace)
    await gadgets.create(spec={"size": 1})
    await eventually(gadgets.size, equals=1)
    for kind in old, new, new:
        await start(crds=[kind])
    assert "extra" in fields(plane, new)
    assert [request.method for request in writes(proxy, CRDS)] == ["POST", "PATCH"]


@pytest.mark.parametrize("ours_first", [False, True])
async def test_a_crd_that_somebody_else_installed_is_left_alone(start, plane, ours_first):
    narrow, wide = releases(f"theirs{ours_first:d}.example")

    class Narrower(narrow):
        """Another schema, so that there is something to update."""

    if ours_first:
        await start(crds=[narrow])
    plane.apply(crd_for(wide))
    await start(crds=[Narrower])
    assert "extra" in fields(plane, wide)


async def test_a_crd_without_a_status_subresource_is_reported(start, plane, client, namespace, events):
    class Gadget(Widget, api="statusless.example/v1"):
        pass

    crd = crd_for(Gadget)
    del crd["spec"]["versions"][0]["subresources"]
    plane.apply(crd)
    await start(Copier(kind=Gadget))
    await Objects(client, Gadget, namespace).create()
    await eventually(events)
    assert "no status subresource" in plane.kubectl("get", "events", "-n", namespace)


async def test_the_start_waits_for_the_server_and_needs_no_right_to_crds(start, proxy, widgets):
    proxy.answer(503, times=1, path=CRDS)
    proxy.answer(403, path=CRDS)
    await start(Copier(), crds=[Widget])
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)


async def test_a_crd_that_the_server_refuses_ends_the_start_with_its_cause(start):
    class Broken(Widget, api="broken.example/v1"):
        rules = (Rule("self.spec.absent > 1", "never"),)

    with pytest.raises(UsageError, match=r"(?s)Broken was refused.*absent"):
        await start(crds=[Broken])
