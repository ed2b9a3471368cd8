"""A partition that this replica delivers from, split into strands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition

from trimtab import get_logger
from trimtab.eventing.delivery.kafka.backlog import KafkaBacklog
from trimtab.eventing.delivery.kafka.records import (
    ENTRIES_PER_RECORD,
    PARKED,
    Checkpoint,
    Entry,
    Record,
    Replay,
    entries_of,
)
from trimtab.eventing.delivery.kafka.strand import Strand

_logger = get_logger("eventing")

Visit = Callable[[Strand, int, Entry], bool]
"""Is shown a strand's next unread entry and its position. Either has the strand read it, or returns False."""


class Page(NamedTuple):
    """All that Kafka has of a partition from the offset `start` to just before `stop`."""

    start: int
    stop: int
    records: Sequence[Record]


class Partition:
    """Its head is read at full speed whatever the subscribers do, so no Trigger waits for another."""

    def __init__(self, place: TopicPartition, saved: Checkpoint, backlog_at: Callable[[str], KafkaBacklog]) -> None:
        self.place = place
        self.epoch = saved.epoch
        self.head = saved.head
        self._seal = saved.seal
        self.swept_at = saved.swept_at
        self.bytes_since_sweep = saved.bytes_since_sweep
        self.changed = True
        """Since the last checkpoint."""
        self.strands: dict[tuple[str, int], Strand] = {}
        self._backlog_at = backlog_at
        self._logger = _logger.bind(topic=place.topic, partition=place.partition)
        for bookmark in saved.bookmarks:
            self._strand(bookmark.address, bookmark.tier).resume(bookmark)

    @property
    def end(self) -> int:
        """The position after all that has arrived."""
        return self.head * ENTRIES_PER_RECORD

    def checkpoint(self) -> Checkpoint:
        self.strands = {key: strand for key, strand in self.strands.items() if strand.held or strand.unread.events}
        bookmarks = [strand.bookmark() for strand in self.strands.values()]
        return Checkpoint(self.epoch, self.head, self._seal, bookmarks, self.swept_at, self.bytes_since_sweep)

    def arrive(self, records: Iterable[Record]) -> bool:
        """Takes in the records at the head. Returns False if the partition must be read again from its start."""
        self.changed = True
        for record in records:
            if record.offset > self.head:
                self._logger.error("Kafka no longer has records that were not read", records=record.offset - self.head)
            elif (record.offset + 1, record.timestamp) == (self.head, self._seal):
                continue
            elif record.offset < self.head:
                self._logger.error("Kafka no longer has the end of a partition, so all that is in it is delivered")
                self.close()
                self.head = self.swept_at = 0
                return False
            self.head, self._seal = record.offset + 1, record.timestamp
            self.bytes_since_sweep += len(record.value or b"")
            try:
                entries = entries_of(record)
            except msgspec.DecodeError:
                self._logger.error("a record that trimtab did not write is skipped", offset=record.offset)
                continue
            for position, entry in entries:
                if isinstance(entry, Replay):
                    self._release_parked(entry.address, position)
                    continue
                for address in entry.addresses:
                    strand = self.strands.get((address, entry.tier)) or self._strand(address, entry.tier)
                    strand.backlog.arrive(strand, position, entry)
        return True

    def reread(self, page: Page, strands: Iterable[Strand], visit: Visit) -> None:
        """Shows each strand that reads on inside the page its unread entries, so one fetch serves them all."""
        start, stop = page.start * ENTRIES_PER_RECORD, min(page.stop * ENTRIES_PER_RECORD, self.end)
        reading: dict[str, list[Strand]] = defaultdict(list)
        for strand in strands:
            if strand.unread.events and start <= strand.cursor <= stop:
                reading[strand.backlog.address].append(strand)
        for position, entry in _entries(page, self.head):
            if not reading:
                break
            for address in entry.addresses:
                for strand in tuple(reading.get(address, ())):
                    if not strand.wants(position, entry):
                        continue
                    if not visit(strand, position, entry):
                        strand.stop_at(position, entry)
                    elif strand.unread.events:
                        continue
                    reading[address].remove(strand)
                    if not reading[address]:
                        del reading[address]
        for strand in (strand for unfinished in reading.values() for strand in unfinished):
            if gone := strand.pass_over(stop):
                trigger = str(strand.backlog.trigger)
                self._logger.error("Kafka no longer has events that were owed", trigger=trigger, events=gone)
        self.changed = True

    def close(self, only: KafkaBacklog | None = None) -> None:
        """Gives up all strands, or those of one backlog."""
        for key, strand in list(self.strands.items()):
            if only in (None, strand.backlog):
                del self.strands[key]
                strand.close()
                strand.backlog.forget(strand)
                self.changed = True

    def _strand(self, address: str, tier: int) -> Strand:
        strand = self.strands[address, tier] = Strand(self, self._backlog_at(address), tier)
        return strand

    def _release_parked(self, address: str, position: int) -> None:
        """The parked entries stay where they are, and a strand that is due takes them over."""
        if (parked := self.strands.pop((address, PARKED), None)) and (parked.unread.events or parked.held):
            self._strand(address, PARKED - 1 - position).resume(parked.bookmark())
            parked.close()


def first_needed(checkpoint: Checkpoint) -> int:
    """The offset of the first record that is owed, is parked or bears the seal."""
    cursors = (min(bookmark.scattered, default=bookmark.next) for bookmark in checkpoint.bookmarks)
    return max(0, min([checkpoint.head - 1, *(cursor // ENTRIES_PER_RECORD for cursor in cursors)]))


def _entries(page: Page, head: int) -> Iterator[tuple[int, Entry]]:
    for record in page.records:
        if record.offset < head:
            with suppress(msgspec.DecodeError):  # reported when it arrived
                yield from ((position, entry) for position, entry in entries_of(record) if isinstance(entry, Entry))
