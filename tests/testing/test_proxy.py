import asyncio
import json
import ssl
import time

import aiohttp
import pytest

from trimtab.testing import eventually


@pytest.fixture
async def http(plane, proxy):
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca))
    headers = {"Authorization": f"Bearer {plane.token()}"}
    async with aiohttp.ClientSession(proxy.url, connector=connector, headers=headers) as session:
        yield session


@pytest.fixture
def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


def named(name):
    return {"metadata": {"name": name}}


def stored(plane, maps):
    return [item["metadata"]["name"] for item in plane.request("GET", maps)["items"]]


async def watch(http, maps):
    return await http.get(maps, params={"watch": "true", "resourceVersion": "0"})


async def next_event(stream):
    return json.loads(await stream.content.readline())


async def test_requests_are_forwarded_and_recorded(plane, proxy, http, maps):
    assert (await http.post(maps, json=named("a"))).status == 201
    assert "configmap/a" in plane.kubectl("get", "cm", "-A", "-oname", f"--kubeconfig={proxy.kubeconfig}")
    [request] = proxy.seen(method="POST", path="configmaps$")
    assert (request.json(), request.status) == (named("a"), 201)


async def test_a_refusal_applies_as_often_as_asked_and_only_to_what_matches(plane, proxy, http, maps):
    proxy.answer(429, retry_after=2, times=1, method="POST")
    assert (await http.get(maps)).status == 200
    refused = await http.post(maps, json=named("a"))
    assert (refused.status, refused.headers["Retry-After"]) == (429, "2")
    assert (await http.post(maps, json=named("b"))).status == 201
    assert stored(plane, maps) == ["b"]


async def test_a_watch_expires_inside_a_successful_response(proxy, http, maps):
    proxy.expire_watches()
    stream = await watch(http, maps)
    event = await next_event(stream)
    assert (stream.status, event["type"], event["object"]["code"]) == (200, "ERROR", 410)


async def test_events_of_an_open_watch_are_delayed(plane, proxy, http, maps):
    stream = await watch(http, maps)
    proxy.delay_events(0.3)
    began = time.monotonic()
    plane.request("POST", maps, named("a"))
    assert (await next_event(stream))["type"] == "ADDED"
    assert time.monotonic() - began >= 0.3


async def test_a_swallowed_connection_stays_open_and_silent_until_it_is_cut(plane, proxy, http, maps):
    silent = await watch(http, maps)
    proxy.swallow()
    plane.request("POST", maps, named("a"))
    assert (await next_event(await watch(http, maps)))["type"] == "ADDED"
    reading = asyncio.create_task(next_event(silent))
    assert not (await asyncio.wait([reading], timeout=0.2))[0]
    proxy.cut()
    with pytest.raises(aiohttp.ClientError):
        await reading


async def test_a_request_during_a_hang_is_lost_for_good(plane, proxy, http, maps):
    with proxy.hang() as hang:
        posting = asyncio.ensure_future(http.post(maps, json=named("a")))
        await eventually(lambda: hang.hits)
    assert (await http.post(maps, json=named("b"))).status == 201
    assert (posting.done(), stored(plane, maps)) == (False, ["b"])
    posting.cancel()


async def test_a_write_happens_though_its_reply_is_dropped(plane, proxy, http, maps):
    proxy.drop_reply(method="POST")
    with pytest.raises(aiohttp.ClientError):
        await http.post(maps, json=named("a"))
    assert stored(plane, maps) == ["a"]


async def test_a_held_request_reaches_the_server_when_it_is_let_go(plane, proxy, http, maps):
    with proxy.hold(method="POST") as held:
        posting = asyncio.ensure_future(http.post(maps, json=named("a")))
        await eventually(lambda: held.hits)
        assert stored(plane, maps) == []
    assert (await posting).status == 201


async def test_only_the_demanded_token_passes(proxy, http, maps):
    proxy.demand_token("new")
    assert (await http.get(maps)).status == 401
    assert (await http.get(maps, headers={"Authorization": "Bearer new"})).status == 200
