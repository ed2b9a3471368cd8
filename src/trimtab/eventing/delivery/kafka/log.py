"""Puts the parts together behind the interface of an event log."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import cast

import msgspec
from aiokafka import TopicPartition

from trimtab import Key, get_logger
from trimtab.eventing.delivery.kafka import upkeep
from trimtab.eventing.delivery.kafka.backlog import KafkaBacklog
from trimtab.eventing.delivery.kafka.clients import CLOSING_SECONDS, Clients
from trimtab.eventing.delivery.kafka.ledger import Ledger
from trimtab.eventing.delivery.kafka.reader import Reader
from trimtab.eventing.delivery.kafka.records import FRESH, PARKED, Entry, Replay, address_of, encode, trigger_at
from trimtab.eventing.delivery.kafka.rewriter import RETRY_PAUSE, Rewriter
from trimtab.eventing.delivery.kafka.settings import KafkaSettings
from trimtab.eventing.delivery.kafka.share import Share
from trimtab.eventing.delivery.kafka.tails import Tails
from trimtab.eventing.delivery.kafka.topics import Topics
from trimtab.eventing.delivery.kafka.writer import Writer
from trimtab.eventing.delivery.log import Backlog, LogUnavailable
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.workers import Workers
from trimtab.eventing.envelope import Envelope

CHECKPOINT_SECONDS = 0.2
"""What was delivered this long before a crash is delivered again."""
CHECKPOINT_BYTES_PER_SECOND = 2**20
"""With thousands of Triggers behind, checkpoints are large and come less often."""

_LEAST_RECORD_BYTES = 8 * 2**20  # for the checkpoints
_ROOM_FOR_HEADERS = 2**20
_ROOM_FOR_FAILURE = 64 * 2**10

_logger = get_logger("eventing")


class KafkaLog:
    """It has five clients, however many Triggers there are, and no thread."""

    shared = True
    reader: Reader
    _ledger: Ledger
    _share: Share
    _tails: Tails
    _trimmer: upkeep.Trimmer
    _writers: dict[str, Writer]
    _rewriters: dict[str, Rewriter]

    def __init__(self, topics: Topics) -> None:
        self.topics = topics
        self.holders = 0
        """How many backlogs have events in memory."""
        self._backlogs: dict[str, KafkaBacklog] = {}
        self._unregistered: set[str] = set()
        self._closing = False

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: KafkaSettings, cluster: str, event_bytes: int) -> AsyncIterator[KafkaLog]:
        """Waits for Kafka. Raises UsageError if it refuses us, or if the topics are unsafe or of another version."""
        clients = Clients(settings.endpoint)
        record_bytes = max(_LEAST_RECORD_BYTES, event_bytes) + _ROOM_FOR_HEADERS
        topics = Topics(f"{settings.topic_prefix}.{cluster}", record_bytes)
        while True:
            await clients.reachable()
            log = cls(topics)
            async with AsyncExitStack() as stack:
                try:
                    await log._start(stack, clients, settings.partitions)
                except LogUnavailable as error:
                    _logger.warning("waiting for Kafka", cause=str(error))
                else:
                    yield log
                    return
            await asyncio.sleep(RETRY_PAUSE)

    def __contains__(self, uid: str) -> bool:
        return uid in self._backlogs

    def backlog(self, uid: str, trigger: Key) -> KafkaBacklog:
        address = address_of(uid, trigger)
        self._unregistered.add(address)
        return self._backlog_at(address)

    def triggers(self) -> Mapping[str, Key]:
        return {uid: backlog.trigger for uid, backlog in self._backlogs.items()}

    def append(self, event: Envelope, backlogs: Sequence[Backlog]) -> Awaitable[None]:
        if self._closing:
            raise LogUnavailable("the event log is closed")
        addresses = [backlog.address for backlog in cast("Sequence[KafkaBacklog]", backlogs)]
        entry = encode(Entry(addresses, msgspec.Raw(encode(event))))
        if len(entry) > self.topics.record_bytes - _ROOM_FOR_FAILURE:
            raise Refused(413, "with its headers, the event is larger than a record of the event log")
        return self._writers[self.topics.events].add(entry)

    async def discard(self, uid: str) -> None:
        """Each replica discards what lies in its own partitions."""
        backlog = self._backlogs[uid]
        self._unregistered.discard(backlog.address)
        await self._ledger.unregister(backlog.address)
        del self._backlogs[uid]
        for partition in self._share.partitions.values():
            partition.close(only=backlog)

    async def compact(self) -> None:
        for partition in list(self._share.partitions.values()):
            await upkeep.sweep(partition, self.reader, self.store_surely)
        await self._trimmer.trim(self._share.partitions.values())

    def show(self, broker: Key, event: Envelope) -> None:
        if not self._closing:
            self._tails.show(broker, event)

    def watch(self, broker: Key, offer: Callable[[Envelope], None]) -> AbstractAsyncContextManager[None]:
        return self._tails.watch(broker, offer)

    # The backlogs call these.

    def store_surely(self, entry: Entry, then: Callable[[], None]) -> None:
        """Tries until Kafka has the entry, or the log is closed."""
        topic = {FRESH: self.topics.events, PARKED: self.topics.parked}.get(entry.tier, self.topics.retries)
        self._rewriters[topic].add(entry, then)

    async def replay(self, backlog: KafkaBacklog) -> int:
        """The order is written behind the parked events, so that whichever replica has them carries it out."""
        if count := backlog.parked.events:
            await self._writers[self.topics.parked].add(encode(Replay(backlog.address)))
        return count

    async def expire(self, backlog: KafkaBacklog, before: float, keep_bytes: int) -> int:
        partition = self._share.partitions.get(TopicPartition(self.topics.parked, 0))
        return await upkeep.expire(partition, backlog.address, before, keep_bytes, self.reader) if partition else 0

    def _backlog_at(self, address: str) -> KafkaBacklog:
        """Another replica may know of a Trigger before this one does, or still know of one that is gone."""
        uid, _ = trigger_at(address)
        if uid not in self._backlogs:
            self._backlogs[uid] = KafkaBacklog(self, address)
        return self._backlogs[uid]

    async def _start(self, stack: AsyncExitStack, clients: Clients, partitions: int) -> None:
        topics, enter = self.topics, stack.enter_async_context
        admin = await enter(clients.admin())
        async with clients.call():
            await topics.provide(admin, partitions)
        producer = await enter(clients.producer(topics.record_bytes))
        self._ledger = Ledger(clients, producer, await enter(clients.consumer(wait=0.25)), topics.state)
        await self._ledger.load()
        self.reader = Reader(clients, await enter(clients.consumer(wait=0.05)))
        member = await enter(clients.consumer(wait=0.5, group=topics.name))
        self._share = Share(clients, member, self._ledger, self._backlog_at)
        self._trimmer = upkeep.Trimmer(clients, admin, self._ledger)
        self._ledger.on_address = self._backlog_at
        for address in self._ledger.addresses:
            self._backlog_at(address)

        stack.push_async_callback(self._share.hand_over)
        writes = await enter(Workers(grace=CLOSING_SECONDS))
        names = [topics.events, topics.retries, topics.parked]
        self._writers = {name: Writer(clients, producer, name, writes) for name in (*names, topics.tail)}
        self._rewriters = {name: Rewriter(self._writers[name]) for name in names}
        self._tails = Tails(clients, self._ledger, self._writers[topics.tail], topics.tail)
        stack.callback(self._stop_writing)
        loops = await enter(Workers(grace=0))
        for loop in (self._ledger.follow(), self._share.follow(names), self.reader.run(), self._keep_saving()):
            loops.start(loop)

    def _stop_writing(self) -> None:
        self._closing = True
        for rewriter in self._rewriters.values():
            rewriter.close()
        for writer in self._writers.values():
            writer.flush()

    async def _keep_saving(self) -> None:
        while True:
            size = 0
            with suppress(LogUnavailable):  # which costs only repeats, and is tried again
                if addresses := set(self._unregistered):
                    await self._ledger.register(addresses)
                    self._unregistered -= addresses
                size = await self._share.save()
            await asyncio.sleep(max(CHECKPOINT_SECONDS, size / CHECKPOINT_BYTES_PER_SECOND))
