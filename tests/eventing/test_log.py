"""What holds for both logs."""

import asyncio
import random
import time
from functools import partial

import pytest

from tests.eventing.logs import backlog_of, drain, event, fill, kafka_log, taken
from trimtab import Key
from trimtab.eventing.delivery.log import Failure
from trimtab.eventing.delivery.sqlite import SqliteLog
from trimtab.testing import consistently, eventually


@pytest.fixture(params=["sqlite", "kafka"])
def open_log(request, tmp_path):
    """On Kafka there is one partition, since only that gives events an order to check."""
    if request.param == "kafka":
        return kafka_log(request.getfixturevalue("kafka").address("PLAINTEXT"), PARTITIONS="1")
    return partial(SqliteLog.open, tmp_path / "events.sqlite")


async def test_each_backlog_resumes_where_it_was(open_log):
    async with open_log() as log:
        first, second = backlog_of(log), backlog_of(log, "b")
        await fill(log, [first, second], 4)
        done, deferred, parked, _ = [await taken(first) for _ in range(4)]
        first.finish(done)
        deferred.attempts, deferred.failure = 3, Failure("http://a", 503, b"busy")
        first.defer(deferred, time.time())
        first.park(parked)
    async with open_log() as log:
        first = backlog_of(log)
        second = backlog_of(log, "b")
        await eventually(lambda: (first.owed.events, first.parked.events, second.owed.events), equals=(2, 1, 4))
        assert log.triggers() == {"uid-a": Key("ns", "a"), "uid-b": Key("ns", "b")}
        again = sorted([await taken(first), await taken(first)], key=lambda delivery: delivery.attempts)
        assert [(each.event, each.attempts, each.failure) for each in again] == [
            (event(3), 0, None),
            (event(1), 3, Failure("http://a", 503, b"busy")),
        ]


async def test_a_deferred_delivery_waits_without_holding_up_later_ones(open_log):
    async with open_log() as log:
        backlog = backlog_of(log)
        await fill(log, [backlog], 2)
        backlog.defer(await taken(backlog), time.time() + 3600)
        backlog.defer(await taken(backlog), due := time.time() + 0.2)
        assert (await taken(backlog)).event == event(1)
        assert time.time() > due - 0.001
        await log.append(event(2), [backlog])
        assert (await taken(backlog)).event == event(2)
        await consistently(backlog.take, equals=None, seconds=0.1)


@pytest.mark.parametrize("seed", range(4))
async def test_whatever_the_order_of_events_each_is_offered_until_finished_and_never_twice_at_once(
    open_log, seed, monkeypatch
):
    monkeypatch.setattr("trimtab.eventing.delivery.sqlite.backlog.WINDOW", 8)
    monkeypatch.setattr("trimtab.eventing.delivery.sqlite.backlog.PAGE", 3)
    monkeypatch.setattr("trimtab.eventing.delivery.kafka.backlog.WINDOW", 8)
    chance, count, finished, in_hand = random.Random(seed), 150, [], {}

    async def produce():
        for number in range(count):
            await log.append(event(number), [backlog])

    async with open_log() as log, asyncio.TaskGroup() as group:
        backlog = backlog_of(log)
        group.create_task(produce())
        while len(finished) < count:
            if chance.random() < 0.6 and (delivery := backlog.take()):
                assert delivery.event.attributes["id"] not in in_hand
                in_hand[delivery.event.attributes["id"]] = delivery
            elif in_hand:
                delivery, fate = in_hand.pop(chance.choice(list(in_hand))), chance.random()
                if fate < 0.5:
                    finished.append(int(delivery.event.attributes["id"]))
                    backlog.finish(delivery)
                elif fate < 0.9:
                    backlog.defer(delivery, time.time() + chance.choice([-1, 0, 0.003]))
                else:
                    backlog.park(delivery)
            else:
                await backlog.replay()
            await asyncio.sleep(0)
        assert sorted(finished) == list(range(count))
        await eventually(lambda: (backlog.owed.bytes, backlog.parked.bytes), equals=(0, 0))


async def test_parked_events_expire_oldest_first_by_size_and_by_age(open_log):
    async with open_log() as log:
        backlog = backlog_of(log)
        await fill(log, [backlog], 5)
        for _ in range(5):
            backlog.park(delivery := await taken(backlog))
        await eventually(lambda: backlog.parked.events, equals=5)
        assert await backlog.expire(0, 2 * delivery.size) == 3
        assert await backlog.replay() == 2
        for number in (3, 4):
            delivery = await taken(backlog)
            assert delivery.event == event(number)
            backlog.park(delivery)
        await eventually(lambda: backlog.parked.events, equals=2)
        assert await backlog.expire(time.time() - 60, 2**30) == 0
        assert await backlog.expire(time.time() + 1, 2**30) == 2


async def test_discarding_a_backlog_spares_the_others(open_log):
    async with open_log() as log:
        gone, kept = backlog_of(log), backlog_of(log, "b")
        await fill(log, [gone, kept], 2500)
        late = await taken(gone)
        await log.discard("uid-a")
        gone.defer(late, 0)
        await drain(kept, 2500)
    async with open_log() as log:
        assert list(log.triggers()) == ["uid-b"]


async def test_the_largest_event_is_stored_retried_and_parked(open_log):
    large = event(1, 8 * 2**20)
    async with open_log() as log:
        backlog = backlog_of(log)
        await asyncio.gather(*(log.append(each, [backlog]) for each in (event(0), large, event(2))))
        for delivery in [await taken(backlog) for _ in range(3)]:
            backlog.defer(delivery, time.time() + 0.1)
        for _ in range(3):
            backlog.park(await taken(backlog))
        await eventually(lambda: (backlog.owed.events, backlog.parked.events), equals=(0, 3))
    async with open_log() as log:
        backlog = backlog_of(log)
        await eventually(lambda: backlog.parked.events, equals=3)
        assert await backlog.replay() == 3
        assert large in [(await taken(backlog)).event for _ in range(3)]
