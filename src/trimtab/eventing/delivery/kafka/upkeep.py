"""Gives back space. Kafka's retention is off, so a record goes only when a checkpoint says that nobody needs it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from trimtab.eventing.delivery.kafka.clients import Clients
from trimtab.eventing.delivery.kafka.ledger import Ledger
from trimtab.eventing.delivery.kafka.partition import Partition, first_needed
from trimtab.eventing.delivery.kafka.reader import Reader
from trimtab.eventing.delivery.kafka.records import FRESH, PARKED, Entry, retry_tier
from trimtab.eventing.delivery.kafka.strand import Strand

TRIM_SECONDS = 30
SWEEP_BYTES = 64 * 2**20
SWEEP_RATIO = 4
"""A partition is swept when it has grown by this many times what it still owes, which bounds the copying."""


class Trimmer:
    def __init__(self, clients: Clients, admin: AIOKafkaAdminClient, ledger: Ledger) -> None:
        self._clients = clients
        self._admin = admin
        self._ledger = ledger
        self._starts: dict[TopicPartition, int] = {}
        self._last = time.monotonic()

    async def trim(self, partitions: Iterable[Partition]) -> None:
        """Goes by checkpoints that have been read back, since the next owner starts from those."""
        if time.monotonic() < self._last + TRIM_SECONDS:
            return
        self._last = time.monotonic()
        saved = ((each.place, self._ledger.checkpoints.get(each.place)) for each in partitions)
        needed = {place: first_needed(checkpoint) for place, checkpoint in saved if checkpoint}
        if moved := {place: offset for place, offset in needed.items() if offset != self._starts.get(place, 0)}:
            async with self._clients.call():
                await self._admin.delete_records({place: RecordsToDelete(offset) for place, offset in moved.items()})
            self._starts |= moved


async def sweep(partition: Partition, reader: Reader, store: Callable[[Entry, Callable[[], None]], None]) -> None:
    """Stores anew what has been waiting since before the last sweep. Otherwise one event for a subscriber that is gone
    would keep all that came after it from being trimmed."""
    if partition.bytes_since_sweep < SWEEP_BYTES:
        return
    owed = sum(strand.unread.bytes + sum(strand.held.values()) for strand in partition.strands.values())
    if partition.bytes_since_sweep < SWEEP_RATIO * owed:
        return
    before, end = partition.swept_at, partition.end
    # Parked events expire from the front of their strand, so they move all together and keep their order.
    whole = {strand for strand in partition.strands.values() if strand.tier == PARKED and strand.cursor < before}

    def limit(strand: Strand) -> int:
        return end if strand in whole else before

    while True:
        for strand in partition.strands.values():
            if min(strand.held, default=before) < before:
                strand.backlog.put_back(strand, before)
        old = [
            strand for strand in partition.strands.values() if strand.unread.events and strand.cursor < limit(strand)
        ]
        if not old:
            break
        await _move_page(min(old, key=lambda strand: strand.cursor), limit, reader, store)
    partition.swept_at, partition.bytes_since_sweep, partition.changed = partition.end, 0, True


async def _move_page(
    first: Strand, limit: Callable[[Strand], int], reader: Reader, store: Callable[[Entry, Callable[[], None]], None]
) -> None:
    partition, page = first.partition, await reader.page_at(first)
    moving: dict[int, tuple[Entry, list[Strand]]] = {}

    def claim(strand: Strand, position: int, entry: Entry) -> bool:
        if old := position < limit(strand):
            strand.read(position, entry)
            moving.setdefault(position, (entry, []))[1].append(strand)
        return old

    def move(position: int, entry: Entry, strands: list[Strand]) -> Awaitable[object]:
        def settle() -> None:
            for strand in strands:
                if not strand.closed:
                    strand.settle(position)
            moved.set()

        moved = asyncio.Event()
        addresses = [strand.backlog.address for strand in strands]
        store(msgspec.structs.replace(entry, addresses=addresses, tier=_tier_after_move(strands[0], entry)), settle)
        return moved.wait()

    partition.reread(page, partition.strands.values(), claim)
    await asyncio.gather(*(move(position, *found) for position, found in moving.items()))


def _tier_after_move(strand: Strand, entry: Entry) -> int:
    """A retry queues by what is left of its pause, and what a replay has released must not be parked again."""
    if strand.tier > FRESH:
        return retry_tier(entry.at - time.time())
    return PARKED if strand.tier == PARKED else FRESH


async def expire(partition: Partition, address: str, before: float, keep_bytes: int, reader: Reader) -> int:
    """Settles the oldest of a Trigger's parked events, and returns how many."""
    count = 0

    def is_over(strand: Strand, at: float) -> bool:
        return at < before or strand.unread.bytes > keep_bytes

    def drop(strand: Strand, position: int, entry: Entry) -> bool:
        nonlocal count
        if over := is_over(strand, entry.at):
            strand.read(position, entry)
            strand.settle(position)
            count += 1
        return over

    while (strand := partition.strands.get((address, PARKED))) and strand.unread.events and is_over(strand, strand.at):
        partition.reread(await reader.page_at(strand), [strand], drop)
    return count
