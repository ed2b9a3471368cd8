import asyncio
import random
import sqlite3
import threading
import time
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import pytest

from trimtab import Key, UsageError
from trimtab.eventing.delivery.log import Failure, LogUnavailable
from trimtab.eventing.delivery.sqlite import SqliteLog
from trimtab.eventing.delivery.sqlite.database import Database
from trimtab.eventing.envelope import Envelope
from trimtab.testing import consistently, eventually


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log" / "events.sqlite"


def event(number, size=10):
    return Envelope({"id": str(number)}, {}, b"x" * size)


def backlog_of(log, name="a"):
    return log.backlog(f"uid-{name}", Key("ns", name))


async def taken(backlog):
    """The next delivery, waiting for it only as a lane does."""
    ready = asyncio.Event()
    backlog.on_ready = lambda _: ready.set()
    while not (delivery := backlog.take()):
        await asyncio.wait_for(ready.wait(), 60)
        ready.clear()
    return delivery


async def fill(log, backlogs, count, size=10):
    for start in range(0, count, 500):
        await asyncio.gather(*(log.append(event(n, size), backlogs) for n in range(start, min(count, start + 500))))


async def drain(backlog, count):
    for _ in range(count):
        backlog.finish(await taken(backlog))
    await eventually(lambda: backlog.owed.events, equals=0)


async def test_each_backlog_resumes_where_it_was(path):
    async with SqliteLog.open(path) as log:
        first, second = backlog_of(log), backlog_of(log, "b")
        await fill(log, [first, second], 4)
        done, deferred, parked, _ = [await taken(first) for _ in range(4)]
        first.finish(done)
        deferred.attempts, deferred.failure = 3, Failure("http://a", 503, b"busy")
        first.defer(deferred, time.time())
        first.park(parked)
    async with SqliteLog.open(path) as log:
        first = backlog_of(log)
        assert (first.owed.events, first.parked.events, backlog_of(log, "b").owed.events) == (2, 1, 4)
        assert log.triggers() == {"uid-a": Key("ns", "a"), "uid-b": Key("ns", "b")}
        unsettled, again = await taken(first), await taken(first)
        assert (unsettled.event, unsettled.attempts, again) == (event(3), 0, deferred)


async def test_a_deferred_delivery_waits_without_holding_up_later_ones(path):
    async with SqliteLog.open(path) as log:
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
    path, seed, monkeypatch
):
    monkeypatch.setattr("trimtab.eventing.delivery.sqlite.backlog.WINDOW", 8)
    monkeypatch.setattr("trimtab.eventing.delivery.sqlite.backlog.PAGE", 3)
    chance, count, finished, in_hand = random.Random(seed), 150, [], {}

    async def produce():
        for number in range(count):
            await log.append(event(number), [backlog])

    async with SqliteLog.open(path) as log, asyncio.TaskGroup() as group:
        backlog = backlog_of(log)
        group.create_task(produce())
        while len(finished) < count:
            if chance.random() < 0.6 and (delivery := backlog.take()):
                assert delivery.position not in in_hand
                in_hand[delivery.position] = delivery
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


async def test_a_long_backlog_stays_on_disk_and_its_space_comes_back(path):
    def stored():
        return sum(file.stat().st_size for file in path.parent.iterdir())

    async with SqliteLog.open(path) as log:
        backlog = backlog_of(log)
        await fill(log, [backlog], 3000, size=2000)
        tracemalloc.start()
        await fill(log, [backlog], 20000, size=2000)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert kept < 4 * 2**20 < 40 * 2**20 < stored()
        await drain(backlog, 23000)
        await log.compact()
        assert stored() < 14 * 2**20


async def test_parked_events_expire_oldest_first_by_size_and_by_age(path):
    async with SqliteLog.open(path) as log:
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


async def test_discarding_a_backlog_spares_the_others(path):
    async with SqliteLog.open(path) as log:
        gone, kept = backlog_of(log), backlog_of(log, "b")
        await fill(log, [gone, kept], 2500)
        late = await taken(gone)
        await log.discard("uid-a")
        gone.defer(late, 0)
        await drain(kept, 2500)
    async with SqliteLog.open(path) as log:
        assert list(log.triggers()) == ["uid-b"]
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM events").fetchone() == (0,)


async def test_an_event_that_crosses_with_a_discard_leaves_a_log_that_opens(path, monkeypatch):
    entered, released, commit = threading.Event(), threading.Event(), Database.commit

    def slow_commit(*arguments, **options):
        entered.set()
        released.wait(60)
        commit(*arguments, **options)

    async with SqliteLog.open(path) as log:
        gone, kept = backlog_of(log), backlog_of(log, "b")
        await fill(log, [gone], 1)
        await drain(gone, 1)
        monkeypatch.setattr(Database, "commit", slow_commit)
        slow = log.append(event(1), [kept])
        await eventually(entered.is_set)
        crossing = asyncio.gather(slow, log.append(event(2), [gone, kept]), log.discard("uid-a"))
        await asyncio.sleep(0)
        released.set()
        await crossing
    async with SqliteLog.open(path) as log:
        await drain(backlog_of(log, "b"), 2)


async def test_looking_for_expired_events_costs_nothing_for_those_that_stay(path):
    async with SqliteLog.open(path) as log:
        backlog, steps = backlog_of(log), []
        await fill(log, [backlog], 500)
        for _ in range(500):
            backlog.park(await taken(backlog))
        await eventually(lambda: backlog.parked.events, equals=500)
        await log.in_turn(lambda: log.query(lambda db: db._db.set_progress_handler(lambda: steps.append(1), 1)))
        assert await backlog.expire(0, 2**30) == 0
        assert 0 < len(steps) < 500


async def test_a_full_disk_refuses_events_until_deliveries_make_room(path):
    async with SqliteLog.open(path) as log:
        backlog, accepted = backlog_of(log), 0
        # SQLite reports this limit as it does a full disk.
        await log.in_turn(
            lambda: log.query(lambda database: database._db.execute("PRAGMA max_page_count = 100").close())
        )
        with pytest.raises(LogUnavailable, match="full"):
            while accepted < 100:
                await log.append(event(accepted, 20000), [backlog])
                accepted += 1
        assert backlog.owed.events == accepted > 0
        backlog.finish(await taken(backlog))
        with pytest.raises(LogUnavailable):
            await log.append(event("large", 200000), [backlog])
        await drain(backlog, accepted - 1)
        await log.append(event("large", 200000), [backlog])


async def test_room_is_left_on_the_disk_for_recording_deliveries(path, monkeypatch):
    def small_disk(directory):
        return SimpleNamespace(
            total=8 * 2**20, free=8 * 2**20 - sum(file.stat().st_size for file in directory.iterdir())
        )

    monkeypatch.setattr("shutil.disk_usage", small_disk)
    async with SqliteLog.open(path) as log:
        backlog = backlog_of(log)
        with pytest.raises(LogUnavailable, match="full"):
            await fill(log, [backlog], 20000, size=500)
        assert 2**20 < small_disk(path.parent).free < 4 * 2**20
        await drain(backlog, backlog.owed.events)
        await log.compact()
        await fill(log, [backlog], 500, size=500)


async def test_the_file_is_private_synced_and_for_one_process_and_version(path):
    async with SqliteLog.open(path) as log:
        assert path.stat().st_mode & 0o077 == path.parent.stat().st_mode & 0o077 == 0
        assert await log.in_turn(lambda: log.query(lambda database: database._value("PRAGMA synchronous"))) == 2
        with pytest.raises(UsageError, match="another process has it open"):
            await SqliteLog.open(path).__aenter__()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UsageError, match="has version 99"):
        await SqliteLog.open(path).__aenter__()
