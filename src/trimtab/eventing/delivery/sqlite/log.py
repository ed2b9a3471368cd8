"""Group commit: whatever arrives while the disk is busy goes into the next transaction together."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from trimtab import Key, get_logger
from trimtab.eventing.delivery.log import Backlog, LogUnavailable
from trimtab.eventing.delivery.sqlite.backlog import SqliteBacklog
from trimtab.eventing.delivery.sqlite.database import Database, Row
from trimtab.eventing.delivery.workers import Workers
from trimtab.eventing.envelope import Envelope

T = TypeVar("T")

LINGER = 0.02
"""How long the record of a finished delivery waits for a commit to share."""
RETRY_PAUSE = 0.5

_encode = msgspec.msgpack.Encoder().encode
_logger = get_logger("eventing")

_Append = tuple[Envelope, bytes, Sequence[SqliteBacklog], asyncio.Future[None]]
_Settlement = tuple[SqliteBacklog, int, int, Row | None]


class SqliteLog:
    """One task hands the thread one piece of work at a time and applies its result before the next,
    so what the backlogs know about the disk is never out of date."""

    shared = False

    def __init__(self, database: Database, thread: ThreadPoolExecutor) -> None:
        self._database = database
        self._thread = thread
        self._loop = asyncio.get_running_loop()
        self._backlogs: dict[str, SqliteBacklog] = {}
        self._last_backlog = self._last_position = 0
        self._appends: list[_Append] = []
        self._settlements: list[_Settlement] = []
        self._chores: deque[tuple[Callable[[], Awaitable[Any]], asyncio.Future[Any]]] = deque()
        self._work = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._failing = self._closing = False
        self.holders = 0
        """How many backlogs have events in memory."""

    @classmethod
    @asynccontextmanager
    async def open(cls, path: Path) -> AsyncIterator[SqliteLog]:
        """Raises UsageError if another process has the file, or it is of another version."""
        with ThreadPoolExecutor(1, "event-log") as thread:
            log = cls(await asyncio.wrap_future(thread.submit(Database, path)), thread)
            try:
                await log._recover()
                async with Workers(grace=None) as workers:
                    workers.start(log._write())
                    try:
                        yield log
                    finally:
                        log._closing = True
                        log._work.set()
            finally:
                for backlog in log._backlogs.values():
                    backlog.close()
                thread.submit(log._database.close)

    def __contains__(self, uid: str) -> bool:
        return uid in self._backlogs

    def backlog(self, uid: str, trigger: Key) -> SqliteBacklog:
        if uid not in self._backlogs:
            self._last_backlog += 1
            self._backlogs[uid] = SqliteBacklog(self, self._last_backlog, uid, trigger)
        return self._backlogs[uid]

    def triggers(self) -> Mapping[str, Key]:
        return {uid: backlog.trigger for uid, backlog in self._backlogs.items()}

    def append(self, event: Envelope, backlogs: Sequence[Backlog]) -> Awaitable[None]:
        if self._closing:
            raise LogUnavailable("the event log is closed")
        stored, durable = _encode(event), self._loop.create_future()
        for backlog in backlogs:
            backlog.owed.add(1, len(stored))
        self._appends.append((event, stored, cast("Sequence[SqliteBacklog]", backlogs), durable))
        self._work.set()
        return durable

    async def discard(self, uid: str) -> None:
        backlog = self._backlogs[uid]
        backlog.close()
        while await self.in_turn(lambda: self.query(Database.discard, backlog.number)):
            pass
        self._backlogs.pop(uid, None)

    async def compact(self) -> None:
        while await self.in_turn(lambda: self.query(Database.shrink)):
            pass

    def show(self, broker: Key, event: Envelope) -> None:
        """There is no other replica to tell."""

    def watch(self, broker: Key, offer: Callable[[Envelope], None]) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def settle(self, backlog: SqliteBacklog, position: int, size: int, row: Row | None) -> None:
        """Replaces a delivery's row, or deletes it."""
        self._settlements.append((backlog, position, size, row))
        if row:
            self._work.set()
        elif not self._timer:
            self._timer = self._loop.call_later(LINGER, self._work.set)

    def in_turn(self, chore: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """Runs between two commits. Only a chore may `query`."""
        result = self._loop.create_future()
        self._chores.append((chore, result))
        self._work.set()
        return result

    async def query(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return await self._loop.run_in_executor(self._thread, method, self._database, *arguments)
        except (sqlite3.Error, OSError) as error:
            raise LogUnavailable(f"the event log: {error}") from error

    async def _recover(self) -> None:
        self._last_position = await self.query(Database.last_position)
        numbered = {}
        for number, uid, namespace, name in await self.query(Database.backlogs):
            numbered[number] = self._backlogs[uid] = SqliteBacklog(self, number, uid, Key(namespace, name))
            numbered[number].registered = True
        self._last_backlog = max(numbered, default=0)
        for number, parked, events, size in await self.query(Database.tallies):
            numbered[number].recovered(parked, events, size)

    async def _write(self) -> None:
        while not self._closing:
            await self._work.wait()
            self._work.clear()
            await self._commit()
            if self._chores:
                await self._do_chore()
            if self._chores:
                self._work.set()
        await self._commit()

    async def _do_chore(self) -> None:
        chore, result = self._chores.popleft()
        try:
            _resolve(result, await chore())
        except LogUnavailable as error:
            _fail(result, error)

    async def _commit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        appends, self._appends = self._appends, []
        settlements, self._settlements = [each for each in self._settlements if not each[0].closed], []
        if not (appends or settlements) or await self._transact(appends, settlements):
            return
        # On a full disk it is the settlements that make room, so they get a try without the new events.
        if settlements and not (appends and await self._transact([], settlements)):
            self._settlements += settlements
            self._timer = self._timer or self._loop.call_later(RETRY_PAUSE, self._work.set)

    async def _transact(self, appends: list[_Append], settlements: list[_Settlement]) -> bool:
        now, first = time.time(), self._last_position + 1
        self._last_position += len(appends)
        events, owed, new = [], [], set()
        for position, (_, stored, backlogs, _) in enumerate(appends, first):
            events.append((position, stored))
            for backlog in backlogs:
                owed.append((position, backlog.number, len(stored), now))
                if not backlog.registered or backlog.closed:  # `discard` may have deleted its name already
                    new.add(backlog)
        finished = [(position, backlog.number) for backlog, position, _, row in settlements if not row]
        changed = [row for _, _, _, row in settlements if row]
        names = [(backlog.number, backlog.uid, *backlog.trigger) for backlog in new]
        try:
            await self.query(Database.commit, names, events, owed, finished, changed)
        except LogUnavailable as error:
            self._refuse(appends, error)
            return False
        for backlog in new:
            backlog.registered = True
        if appends and self._failing:
            self._failing = False
            _logger.info("the event log takes events again")
        self._announce(appends, settlements, first, now)
        return True

    def _announce(self, appends: list[_Append], settlements: list[_Settlement], first: int, now: float) -> None:
        touched = set()
        for backlog, position, size, row in settlements:
            backlog.settled(position, size, row)
            touched.add(backlog)
        for position, (event, stored, backlogs, durable) in enumerate(appends, first):
            _resolve(durable, None)
            for backlog in backlogs:
                backlog.appended(position, len(stored), event, now)
            touched.update(backlogs)
        for backlog in touched:
            backlog.offer()

    def _refuse(self, appends: list[_Append], error: LogUnavailable) -> None:
        if not self._failing:
            self._failing = True
            _logger.error("the event log cannot be written, so events are refused", cause=str(error))
        for _, stored, backlogs, durable in appends:
            for backlog in backlogs:
                backlog.owed.add(-1, -len(stored))
            _fail(durable, LogUnavailable(str(error)))


def _resolve(future: asyncio.Future[T], value: T) -> None:
    if not future.cancelled():
        future.set_result(value)


def _fail(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.cancelled():
        future.set_exception(error)
