"""The cache follows the server through every way in which a watch fails."""

import asyncio
import itertools
import shutil

import pytest

from tests.runtime.widgets import Copier, Objects, Widget, lists
from trimtab import Index, LabelSelector, Operator, Scope, Settings, Task
from trimtab.kube import client as client_module, transport
from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.errors import Expired
from trimtab.runtime import informer
from trimtab.runtime.crd import crd_for
from trimtab.runtime.mirror import Mirror
from trimtab.testing import eventually


class Witness:
    """A task that notes each change as (name, old size, new size)."""

    def __init__(self):
        self.changes = []
        self.task = Task("witness", self._run, watches=[Widget])

    async def _run(self, cluster):
        def note(old, new):
            self.changes.append(((new or old).name, old and old.spec.size, new and new.spec.size))

        with cluster.cache.subscribe(Widget, note):
            await asyncio.Future()

    async def sees(self, *changes):
        await eventually(lambda: sorted(self.changes, key=lambda change: change[0]), equals=list(changes))
        self.changes.clear()


async def test_the_first_list_comes_from_the_watch_cache_and_a_watch_has_a_deadline(start, proxy):
    await start(Copier())
    [watch] = await eventually(lambda: proxy.seen(watch=True))
    assert [request.query for request in lists(proxy)] == [{"limit": "500", "resourceVersion": "0"}]
    assert 30 <= int(watch.query["timeoutSeconds"]) <= 90
    assert "sendInitialEvents" not in watch.query


async def test_a_broken_watch_resumes_without_a_list_and_repeats_nothing(start, proxy, widgets):
    await widgets.create("z", spec={"size": 1})
    await widgets.create("a", spec={"size": 1})
    await widgets.edit("a", spec={"size": 2})
    witness = Witness()
    await start(witness.task)
    await eventually(lambda: ("a", 2) in [(name, new) for name, _, new in witness.changes] and proxy.seen(watch=True))
    witness.changes.clear()
    proxy.cut()
    await widgets.edit("z", spec={"size": 3})
    await witness.sees(("z", 1, 3))
    assert len(lists(proxy)) == 1


async def test_a_quiet_watch_is_renewed_without_a_list(start, proxy):
    await start(Copier(), watch_seconds=1)
    await eventually(lambda: len(proxy.seen(watch=True)) >= 2)
    assert len(lists(proxy)) == 1


async def test_the_server_refuses_a_version_from_before_its_history_inside_a_200(client, widgets):
    with pytest.raises(Expired):
        await anext(client.watch(Widget, since="1"))


async def test_when_history_has_expired_a_list_finds_what_was_missed(start, proxy, widgets):
    witness = Witness()
    await start(witness.task)
    for name in "deleted", "edited", "recreated", "same":
        await widgets.create(name, spec={"size": 1})
    await eventually(lambda: len(witness.changes), equals=4)
    witness.changes.clear()
    with proxy.delay_events(600):
        await widgets.delete("deleted")
        await widgets.edit("edited", spec={"size": 2})
        await widgets.create("new", spec={"size": 2})
        await widgets.delete("recreated")
        await widgets.create("recreated", spec={"size": 2})
        proxy.expire_watches()
        proxy.cut()
    await witness.sees(
        ("deleted", 1, None), ("edited", 1, 2), ("new", None, 2), ("recreated", 1, None), ("recreated", None, 2)
    )
    assert "resourceVersion" not in lists(proxy)[-1].query, "the watch cache could be older than what we have seen"


async def test_a_connection_that_swallows_bytes_is_given_up(start, proxy, widgets, monkeypatch):
    monkeypatch.setattr(client_module, "WATCH_GRACE_SECONDS", 0.5)
    monkeypatch.setattr(transport, "READ_SECONDS", 1)
    monkeypatch.setattr(transport, "WRITE_SECONDS", 1)
    await start(Copier(), watch_seconds=1)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    proxy.swallow()
    await widgets.edit(spec={"size": 2})
    await eventually(widgets.size, equals=2)


async def test_429_is_waited_out_and_is_no_reason_for_another_list(start, proxy, widgets):
    proxy.answer(429, retry_after=1, times=1, path="/widgets$", watch=False)
    proxy.answer(429, retry_after=1, times=1, path="/widgets$", watch=True)
    await start(Copier())
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    requests = proxy.seen(path="/widgets$")
    assert all(after.at - before.at > 0.95 for before, after in itertools.pairwise(requests) if before.status == 429)
    assert [request.status for request in lists(proxy)] == [429, 200]


async def test_a_failing_watch_backs_off_and_is_not_ready_until_it_works(start, proxy, widgets, monkeypatch):
    monkeypatch.setattr(informer, "TOLERATED_OUTAGE", 0)
    with proxy.answer(429, watch=True) as refusal:
        health = (await start(Copier())).cluster.health
        await eventually(lambda: len(refusal.hits) >= 2)
        assert refusal.hits[1].at - refusal.hits[0].at > 0.75
        assert "widgets.runtime.example" in health.not_ready()[0]
        assert not health.not_live()
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)
    await eventually(health.not_ready, equals=[])


async def test_an_informer_that_crashes_starts_again(start, widgets, monkeypatch):
    await start(Copier())

    def crash_once(*_):
        monkeypatch.undo()
        raise RuntimeError("a fault of our own")

    monkeypatch.setattr(Mirror, "watched", crash_once)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.size, equals=1)


async def test_an_object_that_leaves_the_selector_is_gone(start, widgets):
    witness = Witness()
    await start(witness.task, labels="tier!=old")
    await widgets.create(spec={"size": 1})
    await witness.sees(("a", None, 1))
    await widgets.edit(metadata={"labels": {"tier": "old"}})
    await witness.sees(("a", 1, None))


async def test_one_malformed_object_is_reported_and_holds_up_nothing(start, widgets, unchecked_widgets, events, logs):
    await unchecked_widgets.create("bad", spec={"size": "large"})
    await asyncio.gather(*(widgets.create(f"w{number}", spec={"size": 1, "unknown": 1}) for number in range(99)))
    copier = Copier()
    cache = (await start(copier)).cluster.cache
    await eventually(lambda: len({widget.name for widget in copier.passes}), equals=99)
    await eventually(events, equals=[("bad", "Warning", "Malformed", 1)])
    [report] = [line for line in logs if line["level"] == "error"]
    assert (report["name"], "spec.size" in report["error"]) == ("bad", True)
    await widgets.edit("bad", spec={"size": 2})
    await eventually(lambda: widgets.size("bad"), equals=2)
    assert not cache.malformed(Widget)


async def test_an_object_that_becomes_malformed_does_not_look_deleted(start, widgets, unchecked_widgets):
    witness = Witness()
    cache = (await start(witness.task)).cluster.cache
    await widgets.create(spec={"size": 1})
    await witness.sees(("a", None, 1))
    await unchecked_widgets.edit(spec={"size": "large"})
    await eventually(lambda: cache.malformed(Widget))
    assert witness.changes == []
    await unchecked_widgets.delete()
    await witness.sees(("a", 1, None))


async def test_a_crd_may_come_and_go_under_a_running_operator(start, plane, client, widgets, namespace):
    class Gadget(Widget, api="late.example/v1"):
        pass

    gadgets = Objects(client, Gadget, namespace)
    cluster = (await start(Copier(), Copier(kind=Gadget))).cluster
    for size in 1, 2:
        await eventually(lambda: (cluster.cache.served(Gadget), list(cluster.cache.list(Gadget))), equals=(False, []))
        assert not cluster.health.not_ready()
        await widgets.create(f"w{size}", spec={"size": size})
        await eventually(lambda size=size: widgets.size(f"w{size}"), equals=size)
        await asyncio.to_thread(plane.apply, crd_for(Gadget))
        await gadgets.create(spec={"size": size})
        await eventually(gadgets.size, equals=size)
        await asyncio.to_thread(plane.kubectl, "delete", "crd", Gadget.api.resource)


async def test_a_server_whose_history_has_gone_back_is_listed_again(start_plane, run_operator):
    plane = start_plane()
    path = "/api/v1/namespaces/default/configmaps"
    plane.request("POST", path, {"metadata": {"name": "before"}})
    for number in range(100):
        plane.request("PATCH", f"{path}/before", {"data": {"number": str(number)}})
    task = Task("idle", lambda _: asyncio.Event().wait(), watches=[ConfigMap])
    operator = Operator(task, scopes={ConfigMap: Scope("default")}, settings=Settings(election=None))
    cache = (await run_operator(operator, kubeconfig=plane.subject_kubeconfig)).cluster.cache
    assert cache.get(ConfigMap, "before", "default")
    plane.stop()
    shutil.rmtree(plane.directory / "etcd")
    plane.start()
    plane.request("POST", path, {"metadata": {"name": "after"}})
    await eventually(lambda: [obj.name for obj in cache.list(ConfigMap)], equals=["after"])


async def test_indexes_and_selectors_follow_changes(start, widgets):
    by_part = Index(Widget, lambda widget: widget.spec.parts)
    cache = (await start(Witness().task)).cluster.cache

    def found():
        red = cache.list(Widget, labels=LabelSelector(match_labels={"colour": "red"}))
        return [
            [obj.name for obj in objects] for objects in (cache.lookup(by_part, "x"), cache.lookup(by_part, "y"), red)
        ]

    await widgets.create(spec={"parts": ["x", "x"]}, metadata={"labels": {"colour": "red"}})
    await eventually(found, equals=[["a"], [], ["a"]])
    await widgets.edit(spec={"parts": ["y"]}, metadata={"labels": {"colour": "blue"}})
    await eventually(found, equals=[[], ["a"], []])
    await widgets.delete()
    await eventually(found, equals=[[], [], []])
    with pytest.raises(LookupError, match="name it in `watches`"):
        cache.list(ConfigMap)
