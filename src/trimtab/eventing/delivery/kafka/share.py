"""This replica's share of the partitions. Kafka's consumer group hands them out, and checkpoints hand them over."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from trimtab import get_logger
from trimtab.eventing.delivery.kafka.backlog import KafkaBacklog
from trimtab.eventing.delivery.kafka.clients import CLOSING_SECONDS, Clients
from trimtab.eventing.delivery.kafka.ledger import Ledger
from trimtab.eventing.delivery.kafka.partition import Partition
from trimtab.eventing.delivery.kafka.records import Checkpoint
from trimtab.eventing.delivery.log import LogUnavailable, Tally

BUSY_BYTES = 24 * 2**10
BUSY_PAUSE = 0.01
"""After a fetch that large, the next one waits for more to gather: a fetch costs as much as a dozen deliveries."""

_logger = get_logger("eventing")


class Share(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, clients: Clients, consumer: AIOKafkaConsumer, ledger: Ledger, backlog_at: Callable[[str], KafkaBacklog]
    ) -> None:
        self.partitions: dict[TopicPartition, Partition] = {}
        self._clients = clients
        self._consumer = consumer
        self._ledger = ledger
        self._backlog_at = backlog_at
        self._reassigned = self._rebalancing = False
        self._counted: dict[TopicPartition, list[tuple[Tally, int, int]]] = {}
        ledger.on_checkpoint = self._note
        for place in ledger.checkpoints:
            self._count_as_foreign(place)

    async def follow(self, topics: list[str]) -> None:
        """Joins the group, and reads the heads of the partitions that it gives us."""
        self._consumer.subscribe(topics, listener=self)
        while True:
            async with self._clients.reading():
                fetched = await self._consumer.getmany(timeout_ms=0 if self._reassigned else 250)
                if self._reassigned:
                    await self._take_over()
                    continue
                for place, records in fetched.items():
                    if not self.partitions[place].arrive(records):
                        self._consumer.seek(place, 0)
                if sum(record.serialized_value_size for records in fetched.values() for record in records) > BUSY_BYTES:
                    await asyncio.sleep(BUSY_PAUSE)

    async def save(self) -> int:
        """Writes checkpoints where there is news, and returns their size. Raises LogUnavailable."""
        changed = [partition for partition in self.partitions.values() if partition.changed]
        for partition in changed:
            partition.changed = False
        try:
            return await self._ledger.save({partition.place: partition.checkpoint() for partition in changed})
        except BaseException:
            for partition in changed:
                partition.changed = True
            raise

    async def hand_over(self) -> None:
        """Spares the next owner some repeats, if Kafka is there to be told."""
        with suppress(LogUnavailable, TimeoutError):
            await asyncio.wait_for(self.save(), CLOSING_SECONDS)

    async def on_partitions_revoked(self, revoked: object) -> None:
        """Deliveries go on, since most partitions come straight back."""
        self._reassigned = self._rebalancing = True
        await self.hand_over()

    def on_partitions_assigned(self, assigned: object) -> None:
        self._reassigned, self._rebalancing = True, False

    async def _take_over(self) -> None:
        epoch = await self._ledger.new_epoch()
        if self._rebalancing:  # the assignment is an old one, and its partitions may be another's by now
            return
        self._reassigned = False
        assigned = self._consumer.assignment()
        for place, partition in list(self.partitions.items()):
            # A later epoch means that another replica had it while this one was frozen or cut off.
            if place not in assigned or self._saved(place).epoch > partition.epoch:
                self.partitions.pop(place).close()
                self._count_as_foreign(place)
        for place in assigned:
            if place not in self.partitions:
                self._uncount(place)
                self.partitions[place] = Partition(place, self._saved(place), self._backlog_at)
            # Also one that comes back: a replica that had it in between may have a checkpoint still on its way.
            partition = self.partitions[place]
            partition.epoch, partition.changed = epoch, True
            self._consumer.seek(place, max(0, partition.head - 1))  # at the seal
        _logger.info("delivering from the event log", partitions=len(assigned))

    def _saved(self, place: TopicPartition) -> Checkpoint:
        return self._ledger.checkpoints.get(place) or Checkpoint()

    def _note(self, place: TopicPartition, checkpoint: Checkpoint) -> None:
        if not (partition := self.partitions.get(place)):
            self._count_as_foreign(place)
        elif checkpoint.epoch < partition.epoch:  # compaction keeps the last one, which has to be ours
            partition.changed = True

    def _count_as_foreign(self, place: TopicPartition) -> None:
        self._uncount(place)
        self._counted[place] = [
            (self._backlog_at(bookmark.address).tally_of(bookmark.tier), bookmark.events, bookmark.bytes)
            for bookmark in self._saved(place).bookmarks
        ]
        for tally, events, size in self._counted[place]:
            tally.add(events, size)

    def _uncount(self, place: TopicPartition) -> None:
        for tally, events, size in self._counted.pop(place, ()):
            tally.add(-events, -size)
