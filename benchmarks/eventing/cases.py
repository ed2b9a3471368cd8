"""The cases. Events are binary and have 1 KB of data unless a case says otherwise."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.eventing.load import CONNECTIONS, KILOBYTE, Producer, Sink, event_numbers, pace, saturate
from benchmarks.eventing.run import Run, wanting
from benchmarks.eventing.secured import secured
from benchmarks.harness import Figures, metered
from trimtab import Json

SECONDS = 6


async def flow(
    run: Run, triggers: Callable[[str], dict[str, Json]], copies: int = 1, rate: int = 20, data: bytes = KILOBYTE
) -> Figures:
    """Latency from producer to subscriber at `rate` events a second, then deliveries a second flat out."""
    sink, seconds = Sink(), SECONDS * run.scale
    address = await run.broker(triggers(await sink.listen()))
    await pace(address, sink, copies, 1, rate)
    figures = await pace(address, sink, copies, seconds, rate) if data is KILOBYTE else {}
    before, kafka_before = run.subject.cpu_seconds(), run.kafka_cpu_seconds()
    figures |= await saturate(address, sink, copies, seconds, data)
    cpu = run.subject.cpu_seconds() - before
    if run.kafka:
        figures["kafka_cpu_us_per_delivery"] = 1e6 * (run.kafka_cpu_seconds() - kafka_before) / len(sink.arrivals)
    return figures | {"cpu_us_per_delivery": 1e6 * cpu / len(sink.arrivals), "rss_mb": run.subject.rss_mb()}


def alone(url: str) -> dict[str, Json]:
    return {"wanted": wanting("wanted", url)}


def ten_alike(url: str) -> dict[str, Json]:
    return {f"t{number}": wanting("wanted", url) for number in range(10)}


def one_of_100(url: str) -> dict[str, Json]:
    return alone(url) | {f"t{number}": wanting(f"other{number}", url) for number in range(99)}


def one_of_2000_in_sql(url: str) -> dict[str, Json]:
    tests = ["type = 'wanted'", *(f"type LIKE 'other{number}.%'" for number in range(1999))]
    return {
        f"t{number}": {"subscriber": {"uri": url}, "filters": [{"cesql": f"source = '/load' AND {test}"}]}
        for number, test in enumerate(tests)
    }


async def slow_neighbour(run: Run) -> Figures:
    """One Trigger beside another whose subscriber takes a second."""
    slow = await Sink(delay=1).listen()
    return await flow(run, lambda url: alone(url) | {"slow": wanting("wanted", slow)})


async def ready(run: Run) -> Figures:
    """Memory with one idle Broker, then the time until 200 new Triggers are Ready."""
    await run.broker(alone(url := await Sink().listen()))
    await asyncio.sleep(3 * run.scale)
    idle, count = run.subject.rss_mb(), round(200 * run.scale)
    async with metered(run.subject, count) as figures:
        started = time.monotonic()
        await run.triggers({f"t{number}": {"subscriber": {"uri": url}} for number in range(count)})
        figures["ready_s"] = time.monotonic() - started
    return figures | {"idle_rss_mb": idle}


async def restart(run: Run, sink: Sink) -> None:
    await asyncio.to_thread(run.subject.process.kill)
    sink.failing = False
    run.subject.start()


async def crash(run: Run) -> Figures:
    """200 events meet a failing subscriber, the subject is killed and started again, and the subscriber recovers.

    The annotation makes Knative's channel acknowledge before it delivers. Without it, it acknowledges none.
    """
    sink = Sink(failing=True)
    address = await run.broker(alone(await sink.listen()), annotations={"messaging.knative.dev/async-handler": "true"})
    answers = {(number := next(event_numbers)): (await Producer.connect(address)).send(number) for _ in range(200)}
    await asyncio.sleep(2)
    await restart(run, sink)
    await run.taking_events(address)
    figures = {"restart_s": run.subject.seconds_since_start()}
    acknowledged = {number for number, answer in answers.items() if answer.done() and answer.result()}
    await sink.await_arrivals(len(acknowledged) + 1, stall=15)
    lost = acknowledged - {number for number, _ in sink.arrivals}
    return figures | {"acknowledged": len(acknowledged), "lost": len(lost)}


async def backlog(run: Run) -> Figures:
    """A million events pile up behind a subscriber that does not answer, outlast a kill, and are delivered."""
    sink, count = Sink(delay=3600), round(1_000_000 * run.scale)
    address = await run.broker(alone(await sink.listen()))
    producers = [await Producer.connect(address) for _ in range(CONNECTIONS)]
    acknowledged, figures = set(), {}

    async def produce(producer: Producer, total: int) -> None:
        while len(acknowledged) < total:
            if not await producer.send(number := next(event_numbers)):
                raise RuntimeError(f"an event was refused after {len(acknowledged)}")
            acknowledged.add(number)

    started = time.monotonic()
    for name, total in (("rss_at_a_tenth_mb", count // 10), ("rss_full_mb", count)):
        await asyncio.gather(*(produce(producer, total) for producer in producers))
        figures[name] = run.subject.rss_mb()
    figures |= {"accepted_per_s": len(acknowledged) / (time.monotonic() - started), "disk_full_mb": run.disk_mb()}
    sink.delay = 0
    sink.arrivals.clear()
    await restart(run, sink)
    await run.taking_events(address)
    figures["restart_s"] = run.subject.seconds_since_start()
    await sink.await_arrivals(len(acknowledged) + 1)
    figures["delivered_per_s"] = len(sink.arrivals) / (sink.arrivals[-1][1] - sink.arrivals[0][1])
    await asyncio.sleep(5)
    figures |= {"peak_rss_draining_mb": run.subject.peak_rss_mb(), "disk_after_mb": run.disk_mb()}
    return figures | {
        "acknowledged": len(acknowledged),
        "lost": len(acknowledged - {each for each, _ in sink.arrivals}),
    }


Case = Callable[[Run], Awaitable[Figures]]

COMPARED: dict[str, Case] = {
    "one": partial(flow, triggers=alone, rate=200),
    "fan-out": partial(flow, triggers=ten_alike, copies=10, rate=50),
    "one-of-100": partial(flow, triggers=one_of_100),
    "slow-neighbour": slow_neighbour,
    "megabyte": partial(flow, triggers=alone, data=b'"%b"' % (b"x" * 2**20)),
    "ready": ready,
    "crash": crash,
}
BEYOND_KNATIVE: dict[str, Case] = {
    "one-of-2000": partial(flow, triggers=one_of_2000_in_sql),
    "backlog": backlog,
    "secured": secured,
}
