"""Group commit: whatever arrives while Kafka is busy goes into the next record together."""

from __future__ import annotations

import asyncio

import msgspec
from aiokafka import AIOKafkaProducer

from trimtab import get_logger
from trimtab.eventing.delivery.kafka.clients import Clients
from trimtab.eventing.delivery.kafka.records import ENTRIES_PER_RECORD, encode
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.eventing.delivery.workers import Workers

RECORD_BYTES = 512 * 2**10
"""A larger entry has a record to itself."""
LINGER = 0.01
"""How long entries wait for the record before theirs, whose broker may be slow or gone."""

_logger = get_logger("eventing")


class Writer:
    """Each record goes to any partition of the topic that has a leader, which spreads the work over the replicas."""

    def __init__(self, clients: Clients, producer: AIOKafkaProducer, topic: str, workers: Workers) -> None:
        self._clients = clients
        self._producer = producer
        self._topic = topic
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._entries: list[msgspec.Raw] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._bytes = self._under_way = 0
        self._timer: asyncio.Handle | None = None
        self._failure: str | None = None

    def add(self, entry: bytes) -> asyncio.Future[None]:
        """Done when all the partition's copies that are in sync have the entry. Fails with LogUnavailable."""
        stored = self._loop.create_future()
        if self._failure and self._under_way:  # one record finds out whether Kafka is back, and no other waits
            stored.set_exception(LogUnavailable(self._failure))
            return stored
        if self._bytes + len(entry) > RECORD_BYTES or len(self._entries) == ENTRIES_PER_RECORD:
            self.flush()
        self._entries.append(msgspec.Raw(entry))
        self._waiting.append(stored)
        self._bytes += len(entry)
        if not self._timer:
            self._timer = self._loop.call_later(LINGER if self._under_way else 0, self.flush)
        return stored

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._entries:
            self._under_way += 1
            self._workers.start(self._write(encode(self._entries), self._waiting))
            self._entries, self._waiting, self._bytes = [], [], 0

    async def _write(self, record: bytes, waiting: list[asyncio.Future[None]]) -> None:
        failure: str | None = "the event log is closed"
        try:
            async with self._clients.call():
                await self._producer.send_and_wait(self._topic, record)
            if self._failure:
                _logger.info("the event log can be written again", topic=self._topic)
            failure = None
        except LogUnavailable as error:
            failure = str(error)
            if not self._failure:
                _logger.error("the event log cannot be written", topic=self._topic, cause=failure)
        finally:
            self._under_way -= 1
            self._failure = failure
            for stored in waiting:
                if stored.cancelled():
                    continue
                if failure:
                    stored.set_exception(LogUnavailable(failure))
                else:
                    stored.set_result(None)
        self.flush()
