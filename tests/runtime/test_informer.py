"""Interleavings that are too narrow to bring about on a real server."""

import asyncio

from trimtab import Scope
from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.listing import Listing
from trimtab.runtime import informer as informer_module
from trimtab.runtime.informer import Informer


async def test_a_list_that_ends_just_as_a_fresh_one_is_asked_for_does_not_pass_for_it():
    class Server:
        async def list(self, kind, scope, stale):
            if stale:
                informer.relist()
                return Listing("1")
            await asyncio.sleep(0.01)
            return Listing("2")

        async def watch(self, *_, **__):
            yield await asyncio.Future()

    informer = Informer(Server(), ConfigMap, Scope(), 60)
    running = asyncio.create_task(informer.run())
    await informer.listed.wait()
    running.cancel()
    assert informer.mirror.position == 2


async def test_lists_that_are_asked_for_in_quick_succession_are_one(monkeypatch):
    monkeypatch.setattr(informer_module, "LIST_GRACE_SECONDS", 600)
    lists, answer = [], asyncio.Event()

    class Server:
        async def list(self, kind, scope, stale):
            lists.append(stale)
            await answer.wait()
            return Listing(str(len(lists)))

        async def watch(self, *_, **__):
            yield await asyncio.Future()

    informer = Informer(Server(), ConfigMap, Scope(), 60)
    running = asyncio.create_task(informer.run())
    for _ in range(5):
        await asyncio.sleep(0.01)
        informer.relist()
    answer.set()
    await informer.listed.wait()
    running.cancel()
    assert (lists, informer.mirror.position) == ([True, False], 2)
