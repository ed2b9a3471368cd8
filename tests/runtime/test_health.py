import asyncio

import aiohttp
import pytest

from tests.runtime.widgets import Copier
from trimtab import Task, UsageError
from trimtab.runtime import health
from trimtab.testing import eventually


async def probe(running, path):
    async with aiohttp.request("GET", running.urls[path]) as response:
        return response.status, await response.text()


async def test_an_operator_that_cannot_list_is_alive_but_not_ready_and_says_why(start, proxy):
    async def explains():
        status, text = await probe(running, "/readyz")
        return status == 500 and "widgets.runtime.example the test proxy answered 403" in text

    with proxy.answer(403, path="widgets"):
        running = await start(Copier(), wait=False)
        await eventually(explains)
        assert await probe(running, "/healthz") == (200, "ok")
    await eventually(lambda: probe(running, "/readyz"), equals=(200, "ok"))


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
async def test_a_task_that_keeps_crashing_fails_the_liveness_probe(start, monkeypatch, error):
    async def crash(_):
        raise error

    async def explains():
        status, text = await probe(running, "/healthz")
        return status == 500 and text.startswith("fragile: crashed")

    monkeypatch.setattr(health, "CRASHES_BEFORE_UNHEALTHY", 2)
    running = await start(Task("fragile", crash))
    await eventually(explains)


async def test_an_address_that_is_taken_is_named(start):
    address = (await start()).urls["/healthz"].split("/")[2]
    with pytest.raises(UsageError, match=f"cannot listen .* on {address}"):
        await start(probes=address)
