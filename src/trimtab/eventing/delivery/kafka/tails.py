"""Lets a tail at one replica show what the others take in. They copy a Broker's events only while it is watched."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from trimtab import Key
from trimtab.eventing.delivery.kafka.clients import Clients
from trimtab.eventing.delivery.kafka.ledger import Ledger
from trimtab.eventing.delivery.kafka.records import Sighting, encode
from trimtab.eventing.delivery.kafka.writer import Writer
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.eventing.delivery.workers import Workers
from trimtab.eventing.envelope import Envelope

WATCH_SECONDS = 30
"""Copying ends this long after the last tail has asked for it, so a replica that dies leaves none going."""

_decode_sightings = msgspec.msgpack.Decoder(list[Sighting]).decode


class Tails:
    def __init__(self, clients: Clients, ledger: Ledger, writer: Writer, topic: str) -> None:
        self._clients = clients
        self._ledger = ledger
        self._writer = writer
        self._place = TopicPartition(topic, 0)
        self._replica = secrets.token_bytes(8)

    def show(self, broker: Key, event: Envelope) -> None:
        """Nobody waits for the copy, and it is not tried again."""
        if self._ledger.watched and self._ledger.watched.get(str(broker), 0) > time.time() - WATCH_SECONDS:
            copy = encode(Sighting(self._replica, str(broker), event))
            self._writer.add(copy).add_done_callback(asyncio.Future.exception)

    @asynccontextmanager
    async def watch(self, broker: Key, offer: Callable[[Envelope], None]) -> AsyncIterator[None]:
        async with self._clients.consumer(wait=0.5) as consumer, Workers(grace=0) as workers:
            consumer.assign([self._place])
            async with self._clients.call():
                await consumer.seek_to_end()
            await self._ledger.watch(str(broker))
            await self._ledger.catch_up()  # the other replicas hear of it about when this one does
            workers.start(self._renew(str(broker)))
            workers.start(self._relay(consumer, str(broker), offer))
            yield

    async def _renew(self, broker: str) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS / 3)
            with suppress(LogUnavailable):
                await self._ledger.watch(broker)

    async def _relay(self, consumer: AIOKafkaConsumer, broker: str, offer: Callable[[Envelope], None]) -> None:
        while True:
            async with self._clients.reading():
                with suppress(msgspec.DecodeError):
                    for sighting in _decode_sightings((await consumer.getone()).value or b""):
                        if sighting.broker == broker and sighting.replica != self._replica:
                            offer(sighting.event)
