import asyncio
import json
import ssl

import aiohttp
import jsonpatch
import msgspec
import pytest
from hypothesis import given, strategies as st

from tests.runtime.widgets import Widget
from trimtab import (
    ApiError,
    Denied,
    Forbidden,
    LabelSelector,
    Resource,
    Review,
    Selection,
    UsageError,
    mutating,
    validating,
)
from trimtab.kube.builtin.core import ConfigMap
from trimtab.runtime.admission import AdmissionRequest
from trimtab.testing import eventually

CONFIGURATION = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/trimtab-widgets"


@pytest.fixture
def here(namespace):
    """The server learns late that a webhook is gone, so each applies to its own test's namespace alone."""
    return LabelSelector(match_labels={"kubernetes.io/metadata.name": namespace})


@pytest.fixture
def verdict(client, namespace):
    async def verdict(labels=None, **spec):
        manifest = {"metadata": {"name": "a", "namespace": namespace, "labels": labels}, "spec": spec}
        try:
            await client.create_from(Resource.served_as(Widget.api), manifest, dry_run=True)
        except ApiError as error:
            return "denied" if error.code == 403 else "failed"
        return "allowed"

    return verdict


async def refuse(review):
    raise Denied("no")


async def test_a_mutation_changes_only_what_it_touches(start, client, widgets, here, verdict):
    @mutating(Widget, when=Selection(here))
    async def default(review):
        review.draft["spec"].setdefault("size", 7)
        review.draft["metadata"].setdefault("labels", {})["a.example/b"] = review.operation

    await start(default, validating(Widget, when=Selection(here))(refuse_negative))
    await eventually(lambda: verdict(size=-1), equals="denied")
    await widgets.create(spec={"unknown": [1, {"a": None}]})
    stored = json.loads(await client.get_json(Widget, "a", widgets.namespace))
    assert stored["spec"] == {"size": 7, "unknown": [1, {"a": None}]}
    assert stored["metadata"]["labels"] == {"a.example/b": "CREATE"}


async def refuse_negative(review):
    if review.obj.spec.size < 0:
        raise Denied("spec.size: must not be negative")


async def test_a_validation_sees_both_objects_and_the_user(start, widgets, here, verdict):
    @validating(Widget, when=Selection(here), operations=["CREATE", "UPDATE", "DELETE"])
    async def check(review):
        if review.dry_run or review.operation == "DELETE":
            raise Denied(f"{review.operation} of {review.obj.name}")
        if review.old and review.obj.spec.size < review.old.spec.size:
            raise Denied("spec.size: cannot shrink", f"asked by {review.user.username}")

    await start(check)
    await eventually(verdict, equals="denied")
    await widgets.create(spec={"size": 2})
    await widgets.edit(spec={"size": 3})
    with pytest.raises(Forbidden, match=r"spec\.size: cannot shrink; asked by .*admin"):
        await widgets.edit(spec={"size": 1})
    with pytest.raises(Forbidden, match="DELETE of a"):
        await widgets.delete()


async def test_an_unreadable_object_is_refused_but_a_stored_one_can_be_edited(start, unchecked_widgets, here, verdict):
    await unchecked_widgets.create("stored", spec={"size": "large"})
    await start(validating(Widget, when=Selection(here))(refuse_negative))
    await eventually(lambda: verdict(size="large"), equals="denied")
    assert await unchecked_widgets.edit("stored", metadata={"labels": {"a": "b"}})
    assert await unchecked_widgets.edit("stored", spec={"size": 1})


@pytest.mark.parametrize(("fail_open", "expected"), [(False, "failed"), (True, "allowed")])
async def test_the_failure_policy_covers_a_crash_and_a_stop(start, here, verdict, fail_open, expected):
    @validating(Widget, when=Selection(here), fail_open=fail_open)
    async def check(review):
        raise Denied("no") if review.obj.spec.size else RuntimeError("out of order")

    running = await start(check)
    await eventually(lambda: verdict(size=1), equals="denied")
    assert await verdict() == expected
    await running.stop()
    assert await verdict(size=1) == expected


async def test_a_selection_follows_the_cache(start, config_maps, here, verdict):
    def when(cache):
        if limit := cache.get(ConfigMap, "limit", config_maps.namespace):
            return Selection(
                here, LabelSelector.parse("!exempt"), {"large": f"object.spec.size > {limit.data['size']}"}
            )
        return None

    await start(validating(Widget, when=when, watches=[ConfigMap])(refuse))
    assert await verdict(size=9) == "allowed"
    await config_maps.create("limit", data={"size": "5"})
    await eventually(lambda: verdict(size=9), equals="denied")
    assert (await verdict(size=5), await verdict({"exempt": ""}, size=9)) == ("allowed", "allowed")
    await config_maps.delete("limit")
    await eventually(lambda: verdict(size=9), equals="allowed")


async def test_a_person_who_shares_our_identity_is_still_reviewed(start, plane, here, verdict):
    await start(validating(Widget, when=Selection(here), skip_own_writes=True)(refuse), kubeconfig=plane.kubeconfig)
    await eventually(verdict, equals="denied")


async def test_what_is_not_a_review_is_refused(start, plane, here):
    await start(validating(Widget, when=Selection(here))(refuse))
    target = plane.request("GET", CONFIGURATION)["webhooks"][0]["clientConfig"]
    trust = ssl.create_default_context(cadata=msgspec.convert(target["caBundle"], bytes).decode())
    async with aiohttp.ClientSession() as session:
        for body in b"", b"{}", b"\xff", b'{"request": {"uid": "\xff"}}', b'{"a":' + b"[" * 100_000:
            async with session.post(target["url"], data=body, ssl=trust) as response:
                assert response.status == 400


async def test_a_faulty_registration_ends_the_start_with_its_cause(start):
    with pytest.raises(UsageError, match=r"cannot register the webhooks.*matchConditions"):
        await start(validating(Widget, when=Selection(conditions={"broken": "1 +"}))(refuse))


keys = st.sampled_from(["a", "b", "0", "1", "-", "a/b~c"])
trees = st.recursive(
    st.sampled_from([2, 3, True, None, "x"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@given(trees, trees)
def test_the_patch_turns_what_was_sent_into_the_draft(sent, edited):
    request = AdmissionRequest(uid="1", operation="CREATE", object=msgspec.Raw(json.dumps({"spec": sent})))
    review = Review(Widget, request, cluster=None, reselect=None)
    review.draft["spec"] = edited
    patched = jsonpatch.apply_patch({"spec": sent}, review.patch())
    assert json.dumps(patched, sort_keys=True) == json.dumps({"spec": edited}, sort_keys=True)


async def test_a_review_that_nobody_waits_for_any_more_is_given_up(start, here, verdict, logs, monkeypatch):
    monkeypatch.setattr("trimtab.runtime.webhook_server.TIMEOUT_SECONDS", 0.1)

    @validating(Widget, when=Selection(here))
    async def hang(review):
        await asyncio.Future()

    await start(hang)
    await eventually(verdict, equals="failed")
    assert any("in hang" in line.get("stacktrace", "") for line in logs)
