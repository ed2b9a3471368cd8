"""Ingress and dispatch over real sockets and a real log, with routes set by hand."""

import asyncio
import io
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web
from cloudevents.core.bindings import http as sdk
from cloudevents.core.v1.event import CloudEvent
from prometheus_client import CollectorRegistry

from tests.conformance.eventing.subscribers import Subscribers, encode
from trimtab import Key, listening
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.ingress import Ingress
from trimtab.eventing.delivery.limits import Limits
from trimtab.eventing.delivery.metrics import ExchangeMetrics
from trimtab.eventing.delivery.policy import Policy
from trimtab.eventing.delivery.routes import BrokerRoute, TriggerRoute
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.delivery.sqlite import SqliteLog
from trimtab.eventing.routing.filters import compile_filter
from trimtab.testing import consistently, eventually

BROKER = Key("ns", "default")


class Rig(AsyncExitStack):
    async def start(self, path, **limits):
        self.warnings = []
        enter = self.enter_async_context
        self.subscribers = await enter(Subscribers().serving())
        self.log = await enter(SqliteLog.open(path))
        self.exchange = await enter(
            Exchange.running(self.log, Limits(**limits), lambda *w: self.warnings.append(w[:2]))
        )
        self.exchange.set_broker(BROKER, BrokerRoute())
        self.port = await enter(Ingress(self.exchange, None).listening("127.0.0.1", 0))
        self.http = await enter(aiohttp.ClientSession(skip_auto_headers=["Content-Type"]))

    def trigger(self, name, answers=(202,), *, url=None, sink=None, wants=None, **policy):
        self.inbox(name).answers = answers
        subscriber = Target(url or f"{self.subscribers.url}/ns/{name}")
        sink = sink and Target(f"{self.subscribers.url}/ns/{sink}")
        wanted = compile_filter({"type": wants} if wants else {}, [])
        self.exchange.set_trigger(
            TriggerRoute(name, Key("ns", name), BROKER, wanted, subscriber, sink, Policy(**policy))
        )
        return self.exchange.lanes[name]

    def inbox(self, name):
        return self.subscribers.inboxes["ns", name]

    def ids(self, name):
        return sorted(delivery.view["id"] for delivery in self.inbox(name).deliveries)

    async def post(self, headers, body, **options):
        url = f"http://127.0.0.1:{self.port}/{BROKER}"
        async with self.http.post(url, headers=headers, data=body, **options) as response:
            return response.status

    async def send(self, id, **event):
        return await self.post(*encode({"id": id, **event}))


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setattr("trimtab.eventing.delivery.exchange.DRAIN_SECONDS", 0.1)
    async with AsyncExitStack() as stack:

        async def start(**limits):
            rig = await stack.enter_async_context(Rig())
            await rig.start(tmp_path / "events.sqlite", **limits)
            return rig

        yield start


async def test_a_slow_subscriber_has_bounded_concurrency_and_delays_nobody(start):
    rig = await start(concurrency=3)
    rig.trigger("slow", [{"delay": 3600}])
    rig.trigger("quick")
    assert await asyncio.gather(*(rig.send(f"e{n}") for n in range(50))) == [202] * 50
    await eventually(lambda: (len(rig.ids("quick")), len(rig.ids("slow"))), equals=(50, 3))
    await consistently(lambda: len(rig.ids("slow")), equals=3, seconds=0.1)


@pytest.mark.parametrize("limit", [{"backlog_events": 3}, {"backlog_bytes": 3000}])
async def test_a_full_backlog_refuses_what_matches_it_whole_and_nothing_else(start, limit):
    rig = await start(**limit)
    rig.trigger("stuck", [503], wants="order", retries=1, exponential=True, delay=3600)
    everything = rig.trigger("all")
    for number, (kind, status) in enumerate([("order", 202)] * 3 + [("order", 429), ("other", 202)]):
        assert await rig.send(f"e{number}", type=kind, text="x" * 800) == status
        await eventually(lambda: everything.backlog.owed.events, equals=0)
    assert rig.ids("all") == ["e0", "e1", "e2", "e4"]
    assert rig.warnings == [(Key("ns", "stuck"), "BacklogFull")]


async def test_a_full_disk_gives_503_and_no_delivery(start):
    rig = await start()
    rig.trigger("a")
    await rig.log.in_turn(lambda: rig.log.query(lambda db: db._db.execute("PRAGMA max_page_count = 20").close()))
    assert [await rig.send("large", text="x" * 2**20), await rig.send("small")] == [503, 202]
    await eventually(lambda: rig.ids("a"), equals=["small"])


async def test_the_size_limit_holds_however_the_body_comes(start):
    rig = await start(event_bytes=100000)
    headers, _ = encode({"id": "e"})

    async def endless():
        while True:
            yield b"x" * 10000
            await asyncio.sleep(0.001)

    assert await rig.post(headers, b"x" * 100000, expect100=True) == 202
    assert await rig.post(headers, b"x" * 100001) == 413
    assert await rig.post(headers, io.BytesIO(bytes(10**7)), expect100=True) == 413
    assert await rig.post(headers, io.BytesIO(bytes(10**7)), compress="deflate") == 413
    assert await rig.post(headers, endless()) == 413
    assert await rig.post(headers | {"Content-Encoding": "gzip"}, b"not gzip at all") == 400


async def test_unfinished_bodies_cannot_fill_the_memory(start, monkeypatch):
    monkeypatch.setattr("trimtab.eventing.delivery.ingress.BODIES_AT_ONCE", 2)
    rig, finish = await start(event_bytes=1000), asyncio.Event()

    async def dawdling():
        yield b"x" * 900
        await finish.wait()

    uploads = [asyncio.create_task(rig.post(encode({"id": "e"})[0], dawdling())) for _ in range(3)]
    await asyncio.wait(uploads, return_when=asyncio.FIRST_COMPLETED)
    finish.set()
    assert sorted(await asyncio.gather(*uploads)) == [202, 202, 429]


async def test_a_body_that_breaks_off_is_not_an_event(start):
    rig = await start()
    rig.trigger("a")
    _, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    lines = "".join(f"{name}: {value}\r\n" for name, value in encode({"id": "half"})[0].items())
    writer.write(f"POST /{BROKER} HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n{lines}\r\n12345".encode())
    writer.close()
    await rig.send("whole")
    await eventually(lambda: rig.ids("a"))
    await consistently(lambda: rig.ids("a"), equals=["whole"], seconds=0.1)


async def test_retries_go_on_after_a_restart_with_their_count(start):
    rig = await start()
    lane = rig.trigger("a", [503], retries=3, delay=0.5)
    await rig.send("e1")
    await eventually(lambda: lane.counts.codes[503] >= 2)
    await rig.aclose()
    before, rig = len(rig.ids("a")), await start()
    lane = rig.trigger("a", [503], retries=3)
    await eventually(lambda: lane.backlog.parked.events, equals=1)
    assert before + len(rig.ids("a")) == 4


async def test_what_the_dead_letter_sink_refuses_is_parked_and_replays_to_the_subscriber(start):
    rig = await start()
    url = f"{rig.subscribers.url}/ns/a"
    lane = rig.trigger("a", [500, 500, 202], url=url.replace("//", "//me:secret@"), sink="dead", retries=1)
    rig.inbox("dead").answers = [503]
    await rig.send("e1")
    await eventually(lambda: lane.backlog.parked.events, equals=1)
    assert [letter.view["knativeerrordest"] for letter in rig.inbox("dead").deliveries] == [url, url]
    assert (lane.last_error[1], rig.warnings) == ("dead letter sink: answered 503", [(Key("ns", "a"), "EventsParked")])
    assert await lane.backlog.replay() == 1
    await eventually(lambda: lane.counts.delivered, equals=1)
    assert "knativeerrordest" not in rig.inbox("a").deliveries[-1].view


async def test_parked_events_past_their_limit_are_counted_and_announced(start):
    rig = await start(parked_bytes=2500)
    lane = rig.trigger("a", [400])
    for number in range(5):
        await rig.send(f"e{number}", text="x" * 800)
    await eventually(lambda: lane.backlog.parked.events, equals=5)
    await rig.exchange.expire()
    assert (Key("ns", "a"), "ParkedEventsExpired") in rig.warnings
    (registry := CollectorRegistry()).register(ExchangeMetrics(rig.exchange, {}, lambda: True))

    def sample(name, **labels):
        return registry.get_sample_value(f"trimtab_{name}", {"namespace": "ns", "broker": "default", **labels})

    assert sample("broker_events_total", code="202") == sample("trigger_attempts_total", trigger="a", code="400") == 5
    assert sample("trigger_events_total", trigger="a", outcome="expired") == 3
    assert sample("trigger_backlog_events", trigger="a", state="parked") == 2


async def test_a_reply_that_cannot_be_stored_is_asked_for_again(start):
    rig = await start(backlog_events=1)
    rig.trigger("full", [{"delay": 3600}], wants="answer")
    asks = rig.trigger("asks", [{"reply": {"type": "answer"}}], wants="question", retries=1)
    await rig.send("filler", type="answer")
    await rig.send("e1", type="question")
    await eventually(lambda: asks.backlog.parked.events, equals=1)
    assert rig.ids("asks") == ["e1", "e1"]
    assert "the reply was refused" in asks.last_error[1]


@pytest.mark.parametrize("cause", ["halt", "no Broker"])
@pytest.mark.parametrize("answer", [{"reply": {"type": "answer"}}, {"status": 503}])
async def test_an_attempt_that_fails_while_delivery_is_suspended_is_never_the_last(start, cause, answer):
    rig = await start()
    lane = rig.trigger("asks", [answer, 202], wants="question", sink="dead")
    receive = rig.inbox("asks").receive

    async def suspend_first(request):
        del rig.inbox("asks").receive
        rig.exchange.halt("stopping") if cause == "halt" else rig.exchange.set_broker(BROKER, None)
        return await receive(request)

    rig.inbox("asks").receive = suspend_first
    await rig.send("e1", type="question")
    await eventually(lambda: lane.last_error)
    rig.exchange.halt(None)
    rig.exchange.set_broker(BROKER, BrokerRoute())
    await eventually(lambda: lane.backlog.owed.events, equals=0)
    assert (rig.ids("asks"), rig.ids("dead")) == (["e1", "e1"], [])


@pytest.mark.parametrize(
    "rest",
    [b"Authorization: Bearer s3cret\x00\r\n\r\n", b"ce-subject: " + b"s3cret" * 20000 + b"\r\n\r\n"],
    ids=["control character", "too long"],
)
async def test_a_request_that_is_not_http_is_refused_and_not_quoted_in_the_log(start, caplog, rest):
    rig = await start()
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    writer.write(f"POST /{BROKER} HTTP/1.1\r\nHost: x\r\n".encode() + rest)
    assert b" 400 " in await reader.readline()
    writer.close()
    assert "s3cret" not in caplog.text


async def test_a_producers_own_arrival_time_is_replaced_whatever_its_type(start):
    rig = await start()
    lane = rig.trigger("a", structured=True)
    await rig.send("e1", structured=True, knativearrivaltime=5)
    await eventually(lambda: dict(lane.counts.codes), equals={202: 1}, timeout=20)
    assert rig.inbox("a").deliveries[0].view["knativearrivaltime"].endswith("Z")


async def test_loops_and_stray_answers_name_their_trigger_once(start):
    rig = await start()
    echo, chatty = rig.trigger("echo", [{"reply": {}}]), rig.trigger("chatty", [{"text": "thanks"}])
    await rig.send("e1", knativebrokerttl=4)
    await eventually(lambda: (echo.counts.looping_replies, chatty.counts.stray_answers), equals=(1, 3))
    assert sorted(rig.warnings) == [(Key("ns", "chatty"), "StrayAnswer"), (Key("ns", "echo"), "HopLimitReached")]


@pytest.mark.parametrize("structured_out", [False, True])
@pytest.mark.parametrize("encode_with", [sdk.to_binary_event, sdk.to_structured_event])
async def test_the_official_sdk_produces_subscribes_and_replies(start, encode_with, structured_out):
    rig, received = await start(), []

    def event(kind):
        attributes = {
            "type": kind,
            "source": "/sdk",
            "subject": 'café "50%" \u2603',
            "datacontenttype": "application/json",
        }
        return CloudEvent(attributes, {"total": 1.5, "items": ["é"]})

    async def subscriber(request):
        received.append(sdk.from_http_event(sdk.HTTPMessage(dict(request.headers), await request.read())))
        message = encode_with(answer)
        return web.Response(headers=message.headers, body=message.body) if len(received) == 1 else web.Response()

    question, answer = event("question"), event("answer")
    port = await rig.enter_async_context(listening("a subscriber", subscriber, "127.0.0.1", 0))
    rig.trigger("sdk", url=f"http://127.0.0.1:{port}", structured=structured_out)
    message = encode_with(question)
    assert await rig.post(message.headers, message.body) == 202
    await eventually(lambda: len(received), equals=2)
    for sent, got in zip((question, answer), received, strict=True):
        assert got.get_data() == sent.get_data()
        assert got.get_attributes().items() > sent.get_attributes().items()
