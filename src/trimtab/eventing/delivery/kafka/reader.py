"""Reads behind the head, for the strands that have fallen behind. All of them share one consumer."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from aiokafka import AIOKafkaConsumer

from trimtab.eventing.delivery.kafka.clients import Clients
from trimtab.eventing.delivery.kafka.partition import Page, Partition
from trimtab.eventing.delivery.kafka.records import ENTRIES_PER_RECORD, PARKED, Entry
from trimtab.eventing.delivery.kafka.strand import Strand

if TYPE_CHECKING:
    from trimtab.eventing.delivery.kafka.backlog import KafkaBacklog


class Reader:
    def __init__(self, clients: Clients, consumer: AIOKafkaConsumer) -> None:
        self._clients = clients
        self._consumer = consumer
        self._in_use = asyncio.Lock()
        self._asking: dict[KafkaBacklog, None] = {}
        self._asked = asyncio.Event()

    def serve(self, backlog: KafkaBacklog) -> None:
        """Backlogs get a page each, in turn."""
        self._asking[backlog] = None
        self._asked.set()

    async def run(self) -> None:
        while await self._asked.wait():
            self._asked.clear()
            asking, self._asking = self._asking, {}
            for backlog in asking:
                if strand := backlog.next_to_read():
                    await self._refill(strand)
            await asyncio.sleep(0)

    async def page_at(self, strand: Strand) -> Page:
        """Raises LogUnavailable."""
        consumer, place, start = self._consumer, strand.partition.place, strand.cursor // ENTRIES_PER_RECORD
        if start >= strand.partition.head:
            return Page(start, start, ())
        async with self._in_use, self._clients.call():
            if place not in (places := consumer.assignment()):
                consumer.assign([place, *places])
                for other in places:
                    consumer.seek(other, 0)  # or it would ask the broker where to begin
                consumer.pause(*places)
            consumer.seek(place, start)
            consumer.resume(place)
            try:
                records = (await consumer.getmany(place, timeout_ms=1000)).get(place)
            finally:
                consumer.pause(place)
            stop = records[-1].offset + 1 if records else (await consumer.beginning_offsets([place]))[place]
        return Page(start, stop, records or ())

    async def _refill(self, strand: Strand) -> None:
        async with self._clients.reading():
            refill(strand.partition, await self.page_at(strand))


def refill(partition: Partition, page: Page) -> None:
    """Loads from the page for every Trigger that has room, and not only for the one that asked for it."""
    partition.reread(page, (strand for strand in partition.strands.values() if strand.tier != PARKED), _load)


def _load(strand: Strand, position: int, entry: Entry) -> bool:
    return strand.backlog.load(strand, position, entry)
