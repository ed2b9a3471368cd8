"""What is particular to the log in a file."""

import asyncio
import sqlite3
import threading
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.eventing.logs import backlog_of, drain, event, fill, taken
from trimtab import UsageError
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.eventing.delivery.sqlite import SqliteLog
from trimtab.eventing.delivery.sqlite.database import Database
from trimtab.testing import eventually


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log" / "events.sqlite"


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


async def test_an_event_leaves_the_file_with_the_last_backlog_that_has_it(path):
    async with SqliteLog.open(path) as log:
        gone, kept = backlog_of(log), backlog_of(log, "b")
        await fill(log, [gone, kept], 2500)
        await log.discard("uid-a")
        await drain(kept, 2500)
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
