"""Starting, stopping and being killed."""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import suppress

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web

from tests.conformance.eventing.stage import Stage
from tests.conformance.eventing.subscribers import encode
from trimtab import listening
from trimtab.testing import eventually
from trimtab.testing.proxy import FaultProxy

pytestmark = pytest.mark.asyncio(loop_scope="module")

KILLS = 20
SEED = 3


@pytest.fixture(scope="module")
def plane(start_module_plane):
    return start_module_plane()


@pytest_asyncio.fixture(loop_scope="module")
async def stage(plane):
    async with Stage(plane) as stage:
        yield stage


async def test_every_acknowledged_event_survives_twenty_kills(stage):
    chance, moments, numbers = random.Random(SEED), random.Random(SEED), itertools.count()
    acknowledged, arrived, failures = set(), {"/a": set(), "/b": set()}, Counter()

    async def flaky(request):
        fate, body = chance.random(), await request.read()
        if fate < 0.25:
            failures[request.path] += 1
            if fate < 0.03:
                request.transport.abort()
            return web.Response(status=503)
        if body == request.headers["ce-id"].encode() * 50:
            arrived[request.path].add(request.headers["ce-id"])
        return web.Response(status=202)

    async def produce():
        while True:
            id = str(next(numbers))
            headers, body = encode({"id": id, "text": id, "repeat": 50})
            with suppress(aiohttp.ClientError):
                async with stage.http.post(address, headers=headers, data=body) as response:
                    assert response.status == 202
                    acknowledged.add(id)
                    continue
            await asyncio.sleep(0.05)

    await stage.start()
    async with listening("a subscriber", flaky, "127.0.0.1", 0) as port:
        case = await stage.player()
        await case.step_brokers(
            {"default": {"delivery": {"retry": 99, "backoffPolicy": "linear", "backoffDelay": "PT0.02S"}}}
        )
        await case.step_triggers(
            {path[1:]: {"subscriber": {"uri": f"http://127.0.0.1:{port}{path}"}} for path in arrived}
        )
        address = await case.address()
        async with asyncio.TaskGroup() as group:
            producers = [group.create_task(produce()) for _ in range(16)]
            for kill in range(KILLS):
                before = len(acknowledged)
                if kill % 5 < 4:  # every fifth may strike while the log is still being recovered
                    await eventually(lambda before=before: len(acknowledged) > before + 50)
                await asyncio.sleep(moments.uniform(0, 0.4))
                await asyncio.to_thread(stage.process.kill)
                stage.launch()
            for producer in producers:
                producer.cancel()
        await eventually(lambda: [len(acknowledged - ids) for ids in arrived.values()], equals=[0, 0], timeout=120)
    assert len(acknowledged) > 800
    assert min(failures.values()) > 100


async def test_events_flow_while_the_api_server_is_away(stage, tmp_path):
    # A process that was killed still holds its Leases, and this one need not wait for them.
    stage.plane.kubectl("delete", "leases", "--all", "--namespace=knative-eventing")
    with FaultProxy(stage.plane, tmp_path) as proxy:
        await stage.start(KUBECONFIG=str(proxy.kubeconfig), BROKER_INJECTION_DEFAULT="true")
        spared = await stage.player("spared", {"eventing.knative.dev/injection": "disabled"})
        case = await stage.player("away")
        await case.step_triggers({"a": {}})
        assert (await stage.call("GET", "Broker", spared.namespace))["items"] == []
        watched = [each for each in proxy.seen() if "configmaps" in each.path]
        assert watched and all("Selector" in str(each.query) or each.path.endswith("election") for each in watched)
        proxy.answer(503, times=10**6)
        proxy.cut()
        await case.play([{"send": [{"id": "e1"}]}, {"received": {"a": ["e1"]}, "stays": 0}])
        await asyncio.to_thread(stage.process.kill)


@pytest.mark.parametrize("feature", ["authentication-oidc", "transport-encryption"])
async def test_it_refuses_to_start_with_a_protection_that_is_unclear(stage, feature):
    async with stage.configured({"config-features": {feature: "true"}}):
        stage.launch()
        await eventually(lambda: stage.process.exit_code)
    assert f"error: config-features: {feature} must be" in stage.process.output()
