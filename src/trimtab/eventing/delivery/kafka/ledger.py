"""The compacted topic that every replica follows: the format's version, Triggers, checkpoints and tails."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from trimtab import UsageError, get_logger
from trimtab.eventing.delivery.kafka.clients import Clients
from trimtab.eventing.delivery.kafka.records import VERSION, Checkpoint, Record, encode

_decode_checkpoint = msgspec.msgpack.Decoder(Checkpoint).decode
_logger = get_logger("eventing")


class Ledger:
    def __init__(self, clients: Clients, producer: AIOKafkaProducer, consumer: AIOKafkaConsumer, topic: str) -> None:
        self.checkpoints: dict[TopicPartition, Checkpoint] = {}
        self.addresses: set[str] = set()
        """Of the Triggers that are owed events, whether or not any is waiting."""
        self.watched: dict[str, float] = {}
        """When a tail last asked for a Broker's events."""
        self.on_checkpoint: Callable[[TopicPartition, Checkpoint], None] = lambda *_: None
        self.on_address: Callable[[str], object] = lambda _: None
        self._clients = clients
        self._producer = producer
        self._consumer = consumer
        self._home = TopicPartition(topic, 0)
        self._read = 0
        self._advanced = asyncio.Event()
        self._versioned = False
        consumer.assign([self._home])

    async def load(self) -> None:
        """Raises UsageError if the log is of another version."""
        async with self._clients.call():
            end = await self._end()
        while self._read < end:
            async with self._clients.call():
                await self._fetch()
        if not self._versioned:
            await self._write({"version": b"%d" % VERSION})

    async def follow(self) -> None:
        while True:
            async with self._clients.reading():
                await self._fetch()

    async def catch_up(self) -> None:
        """Returns when `follow` has seen all that was written before the call."""
        async with self._clients.call():
            await self._reach(await self._end())

    async def new_epoch(self) -> int:
        """Catches up, and returns a number above any that a replica got before the call, used yet or not."""
        async with self._clients.call():
            mark = await self._producer.send_and_wait(self._home.topic, b"", b"epoch", 0)
            await self._reach(mark.offset + 1)
        return 1 + max([int(mark.offset), *(checkpoint.epoch for checkpoint in self.checkpoints.values())])

    async def save(self, checkpoints: Mapping[TopicPartition, Checkpoint]) -> int:
        """Returns how many bytes that took."""
        return await self._write(
            {f"checkpoint/{place.topic}/{place.partition}": encode(each) for place, each in checkpoints.items()}
        )

    async def register(self, addresses: set[str]) -> None:
        await self._write({f"trigger/{address}": b"" for address in addresses - self.addresses})

    async def unregister(self, address: str) -> None:
        await self._write({f"trigger/{address}": None})

    async def watch(self, broker: str) -> None:
        await self._write({f"tail/{broker}": b""})

    async def _reach(self, offset: int) -> None:
        while self._read < offset:
            self._advanced.clear()
            await self._advanced.wait()

    async def _end(self) -> int:
        return int((await self._consumer.end_offsets([self._home]))[self._home])

    async def _write(self, values: Mapping[str, bytes | None]) -> int:
        topic = self._home.topic
        async with self._clients.call():
            sent = [await self._producer.send(topic, value, key.encode(), 0) for key, value in values.items()]
            await asyncio.gather(*sent)
        return sum(len(value or b"") for value in values.values())

    async def _fetch(self) -> None:
        for record in (await self._consumer.getmany(timeout_ms=1000)).get(self._home, ()):
            self._apply(record)
            self._read = record.offset + 1
        self._advanced.set()

    def _apply(self, record: Record) -> None:
        kind, _, name = (record.key or b"").decode(errors="replace").partition("/")
        if kind == "version":
            self._versioned = True
            if (version := (record.value or b"").decode(errors="replace")) != str(VERSION):
                found = f"the event log in {self._home.topic} has version {version:.20}"
                raise UsageError(f"{found}, and this trimtab reads version {VERSION}")
        elif kind == "trigger" and record.value is None:
            self.addresses.discard(name)
        elif kind == "trigger":
            self.addresses.add(name)
            self.on_address(name)
        elif kind == "tail":
            self.watched[name] = record.timestamp / 1000
        elif kind == "checkpoint":
            self._note_checkpoint(name, record)

    def _note_checkpoint(self, name: str, record: Record) -> None:
        try:
            topic, number = name.split("/")
            place, checkpoint = TopicPartition(topic, int(number)), _decode_checkpoint(record.value or b"")
        except (ValueError, msgspec.DecodeError):  # it may be of a version whose mark is still to come
            _logger.error("a checkpoint cannot be read, so events may be repeated", offset=record.offset)
            return
        if checkpoint.epoch >= self.checkpoints.get(place, checkpoint).epoch:
            self.checkpoints[place] = checkpoint
        self.on_checkpoint(place, checkpoint)
