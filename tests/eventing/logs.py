"""Driving an event log as the exchange and its lanes do."""

import asyncio
import uuid
from functools import partial

from trimtab import Key
from trimtab.eventing.delivery.kafka.log import KafkaLog
from trimtab.eventing.delivery.kafka.settings import PREFIX, KafkaSettings
from trimtab.eventing.envelope import Envelope
from trimtab.testing import eventually


def kafka_log(servers, cluster=None, event_bytes=2**23, **variables):
    """A function that opens one more replica of a new log."""
    variables = {"BOOTSTRAP_SERVERS": servers, "PARTITIONS": "2"} | variables
    settings = KafkaSettings.read({PREFIX + name: value for name, value in variables.items()})
    return partial(KafkaLog.open, settings, cluster or uuid.uuid4().hex, event_bytes)


def event(number, size=10):
    return Envelope({"id": str(number)}, {}, b"x" * size)


def backlog_of(log, name="a"):
    return log.backlog(f"uid-{name}", Key("ns", name))


async def taken(backlog):
    """The next delivery, waiting for it only as a lane does."""
    ready = asyncio.Event()
    backlog.on_ready = lambda _: ready.set()
    while not (delivery := backlog.take()):
        await asyncio.wait_for(ready.wait(), 60)
        ready.clear()
    return delivery


async def fill(log, backlogs, count, size=10):
    for start in range(0, count, 500):
        await asyncio.gather(*(log.append(event(n, size), backlogs) for n in range(start, min(count, start + 500))))


async def drain(backlog, count):
    for _ in range(count):
        backlog.finish(await taken(backlog))
    await eventually(lambda: backlog.owed.events, equals=0)
