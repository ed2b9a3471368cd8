"""A partition's bookkeeping, without Kafka: whichever checkpoint the next owner starts from, nothing is lost."""

import asyncio
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
from aiokafka import TopicPartition
from hypothesis import given, settings, strategies as st

from tests.eventing.logs import event
from trimtab.eventing.delivery.kafka.backlog import KafkaBacklog
from trimtab.eventing.delivery.kafka.partition import Page, Partition, first_needed
from trimtab.eventing.delivery.kafka.reader import refill
from trimtab.eventing.delivery.kafka.records import ENTRIES_PER_RECORD, Checkpoint, Entry, Replay, encode

ADDRESSES = ("ns/a/1", "ns/b/2")


class World:
    """One partition, which here holds all tiers, and its present owner."""

    def __init__(self):
        self.records, self.start, self.checkpoints = [], 0, [Checkpoint()]
        self.owed, self.finished = Counter(), Counter()
        self.take_over(0)

    def write(self, *entries):
        offset = len(self.records)
        self.records.append(SimpleNamespace(offset=offset, timestamp=offset, value=encode(entries)))

    def store_surely(self, entry, then):
        self.write(entry)
        then()

    def append(self, n):
        entries = []
        for index in range(1 + n % 4):
            id, addresses = f"{len(self.records)}.{index}", (ADDRESSES, ADDRESSES[:1], ADDRESSES[1:])[(n + index) % 3]
            entries.append(Entry(addresses, msgspec.Raw(encode(event(id)))))
            self.owed.update((address, id) for address in addresses)
        self.write(*entries)

    def follow(self, n):
        assert self.partition.arrive(self.records[max(self.start, self.partition.head) :][: 1 + n])

    def read(self, n):
        if strand := self.backlogs[ADDRESSES[n % 2]].next_to_read():
            start = strand.cursor // ENTRIES_PER_RECORD
            records = self.records[max(start, self.start) :][: 1 + n // 2]
            refill(self.partition, Page(start, records[-1].offset + 1 if records else start, records))

    def take(self, n):
        if delivery := (backlog := self.backlogs[ADDRESSES[n % 2]]).take():
            self.in_hand.append((backlog, delivery))

    def finish(self, n):
        if self.in_hand:
            backlog, delivery = self.in_hand.pop(n % len(self.in_hand))
            self.finished[backlog.address, delivery.event.attributes["id"]] += 1
            backlog.finish(delivery)

    def park(self, n):
        if self.in_hand:
            backlog, delivery = self.in_hand.pop(n % len(self.in_hand))
            backlog.park(delivery)

    def replay(self, n):
        self.write(Replay(ADDRESSES[n % 2]))

    def put_back(self, n):
        for strand in self.partition.strands.values():
            if strand.tier == 0:
                strand.backlog.put_back(strand, self.partition.end - n * ENTRIES_PER_RECORD)

    def save_and_trim(self, _):
        self.checkpoints.append(self.partition.checkpoint())
        self.start = max(self.start, first_needed(self.checkpoints[-1]))

    def take_over(self, n):
        log = SimpleNamespace(holders=0, reader=SimpleNamespace(serve=id), store_surely=self.store_surely)
        self.backlogs, self.in_hand = {address: KafkaBacklog(log, address) for address in ADDRESSES}, []
        saved = self.checkpoints[-1 - n % len(self.checkpoints)]
        self.partition = Partition(TopicPartition("topic", 0), saved, self.backlogs.get)

    def hand_over(self, n):
        self.save_and_trim(n)
        self.take_over(0)

    def deliver_the_rest(self):
        self.replay(0)
        self.replay(1)
        self.follow(len(self.records))
        for n in range(4 * len(self.owed) + 8 * len(self.records)):
            for step in (self.read, self.take, self.finish):
                step(n % 2)


def play(steps):
    async def run():
        world = World()
        for name, n in steps:
            getattr(world, name)(n)
        world.deliver_the_rest()
        return world

    with patch("trimtab.eventing.delivery.kafka.backlog.WINDOW", 4):
        world = asyncio.run(run())
    assert all(each.owed.bytes == each.parked.bytes == 0 for each in world.backlogs.values())
    return world


def steps(*more):
    usual = ["append", "follow", "read", "take", "take", "finish", "park", "replay", "put_back", "save_and_trim"]
    return st.lists(st.tuples(st.sampled_from([*usual, *more]), st.integers(0, 5)), min_size=40, max_size=120)


@settings(max_examples=100)
@given(steps("hand_over"))
def test_with_fresh_checkpoints_each_event_is_finished_once(steps):
    world = play(steps)
    assert world.finished == world.owed


@settings(max_examples=100)
@given(steps("take_over"))
def test_with_a_checkpoint_of_any_age_no_event_is_lost(steps):
    world = play(steps)
    assert world.finished.keys() == world.owed.keys()
