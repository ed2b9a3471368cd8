"""The tables and every statement on them. All of it blocks, and runs on the log's one thread.

The thread gives up the GIL for each step of a statement and must then win it back from a busy event loop,
so a statement here handles a whole batch in one step, and `executemany` is avoided.
"""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from trimtab import UsageError

VERSION = 1
CHUNK = 2000
"""Rows that housekeeping touches at a time, so that no commit waits long behind it."""

RESERVE_BYTES = 64 * 2**20
"""Left free on the disk. Even a deletion has to be written, so a disk filled to the brim could never be emptied."""

_ROWS_PER_STATEMENT = 128
_BYTES_PER_STATEMENT = 256 * 1024
"""A prepared statement keeps a copy of its last parameters, and there is one for each number of rows."""
_PAGE_BYTES = 16384
"""Of a new file. Each page costs system calls, which decides the speed for large events."""
_CHECKPOINT_BYTES = _VACUUM_BYTES = 4 * 2**20

_SCHEMA = f"""
BEGIN;
CREATE TABLE backlogs (id INTEGER PRIMARY KEY, uid TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL);
CREATE TABLE events (id INTEGER PRIMARY KEY, envelope BLOB NOT NULL);
CREATE TABLE deliveries (
    event INTEGER NOT NULL,
    backlog INTEGER NOT NULL,
    size INTEGER NOT NULL,
    parked INTEGER NOT NULL DEFAULT 0,
    at REAL NOT NULL,  -- when it is due, or when it was parked
    attempts INTEGER NOT NULL DEFAULT 0,
    failure BLOB,
    PRIMARY KEY (event, backlog)
) WITHOUT ROWID;
CREATE INDEX in_turn ON deliveries (backlog, parked, at);
CREATE TRIGGER last_delivery AFTER DELETE ON deliveries
    WHEN NOT EXISTS (SELECT 1 FROM deliveries WHERE event = old.event)
    BEGIN DELETE FROM events WHERE id = old.event; END;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Row(NamedTuple):
    """A delivery without its event."""

    event: int
    backlog: int
    size: int
    parked: bool
    at: float
    attempts: int
    failure: bytes | None


class Page(NamedTuple):
    deliveries: list[tuple[int, int, bytes | None, bytes]]
    """Position, attempts, failure and envelope."""
    next_due: float
    """Of the first delivery that was left on disk."""


class Database:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory = path.parent
        self._reserve = min(RESERVE_BYTES, shutil.disk_usage(path.parent).total // 4)
        self._allowance = 0
        self._db = sqlite3.connect(path, isolation_level=None, timeout=2, cached_statements=512)
        try:
            path.chmod(0o600)
            self._prepare(path)
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, path: Path) -> None:
        try:
            self._db.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA page_size = {_PAGE_BYTES};
                PRAGMA auto_vacuum = INCREMENTAL;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA journal_size_limit = {self._reserve};
                PRAGMA secure_delete = OFF;
                PRAGMA temp_store = MEMORY;
            """)
            # A checkpoint copies what has gathered in the write-ahead log, which the reserve must have room for.
            self._value(f"PRAGMA wal_autocheckpoint = {self._pages(min(_CHECKPOINT_BYTES, self._reserve // 4))}")
            version = self._value("PRAGMA user_version")
            if version == 0:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise UsageError(f"the event log {path}: {'another process has it open' if busy else error}") from None
        if version not in (0, VERSION):
            raise UsageError(f"the event log {path} has version {version}, and this trimtab reads version {VERSION}")

    def close(self) -> None:
        self._db.close()

    def last_position(self) -> int:
        return int(self._value("SELECT coalesce(max(id), 0) FROM events"))

    def backlogs(self) -> list[tuple[int, str, str, str]]:
        return self._db.execute("SELECT id, uid, namespace, name FROM backlogs").fetchall()

    def tallies(self) -> list[tuple[int, bool, int, int]]:
        """Backlog, whether parked, events and bytes."""
        return self._db.execute("SELECT backlog, parked, count(*), sum(size) FROM deliveries GROUP BY 1, 2").fetchall()

    def commit(
        self,
        backlogs: Sequence[tuple[int, str, str, str]] = (),
        events: Sequence[tuple[int, bytes]] = (),
        owed: Sequence[tuple[int, int, int, float]] = (),
        finished: Sequence[tuple[int, int]] = (),
        changed: Sequence[Row] = (),
    ) -> None:
        """All or nothing, and on disk when it returns."""
        if events:  # each is written twice, to the write-ahead log and then to the file
            self._claim(2 * (sum(len(envelope) for _, envelope in events) + 100 * len(owed)))
        with self._db:
            self._db.execute("BEGIN")
            self._each("DELETE FROM deliveries WHERE (event, backlog) IN (SELECT * FROM (VALUES {}))", finished)
            self._each("REPLACE INTO deliveries VALUES {}", changed)
            self._each("REPLACE INTO backlogs VALUES {}", backlogs)
            for part in _in_portions(events):
                self._each("INSERT INTO events VALUES {}", part)
            self._each("INSERT INTO deliveries (event, backlog, size, at) VALUES {}", owed)

    def due(self, backlog: int, now: float, held: Collection[int], count: int, size: int) -> Page:
        """The first deliveries in turn but for those held: at least one, at most `count`, and about `size` bytes."""
        turn = self._rows(
            "json_array(event, size, at <= :now, at)",
            """SELECT * FROM deliveries WHERE backlog = :backlog AND parked = 0
               AND event NOT IN (SELECT value FROM json_each(:held)) ORDER BY at LIMIT :count + 1""",
            {"backlog": backlog, "now": now, "held": _json(held), "count": count},
        )
        wanted: list[int] = []
        next_due = inf
        for position, length, is_due, at in sorted(turn, key=lambda row: (row[3], row[0])):
            if not is_due or len(wanted) == count or (wanted and length > size):
                next_due = at
                break
            wanted.append(position)
            size -= length
        found = self._db.execute(
            """SELECT event, attempts, failure, envelope FROM json_each(?)
               CROSS JOIN deliveries ON event = value AND backlog = ? CROSS JOIN events ON events.id = event""",
            (_json(wanted), backlog),
        )
        return Page(found.fetchall(), next_due)

    def unpark(self, backlog: int, until: float) -> list[int]:
        """Makes a chunk of what was parked by that time due. Returns the sizes."""
        oldest = self._oldest(backlog, parked=True, until=until)
        self._db.execute(
            """UPDATE deliveries SET parked = 0, attempts = 0, failure = NULL
               WHERE backlog = ? AND event IN (SELECT value FROM json_each(?))""",
            (backlog, _json([position for position, _, _ in oldest])),
        )
        return [size for _, size, _ in oldest]

    def expire(self, backlog: int, before: float, excess: int) -> list[int]:
        """Deletes a chunk of what was parked before that time or makes up the excess bytes. Returns the sizes."""
        doomed = {}
        for position, size, at in self._oldest(backlog, parked=True, until=inf if excess > 0 else before):
            if at < before or excess > 0:
                doomed[position] = size
                excess -= size
        self.commit(finished=[(position, backlog) for position in doomed])
        return list(doomed.values())

    def discard(self, backlog: int) -> bool:
        """Deletes a chunk of a backlog. Returns whether there is more."""
        rows = self._oldest(backlog, parked=False) or self._oldest(backlog, parked=True)
        if rows:
            self.commit(finished=[(position, backlog) for position, _, _ in rows])
        else:
            self._db.execute("DELETE FROM backlogs WHERE id = ?", (backlog,))
        return bool(rows)

    def shrink(self) -> bool:
        """Returns a chunk of free pages to the file system. Returns whether there are more."""
        step = self._pages(min(_VACUUM_BYTES, self._reserve // 8))
        if self._value("PRAGMA freelist_count") <= step:
            return False
        self._db.executescript(f"PRAGMA incremental_vacuum({step}); PRAGMA wal_checkpoint(TRUNCATE);")
        return True

    def _pages(self, size: int) -> int:
        return max(1, size // int(self._value("PRAGMA page_size")))

    def _claim(self, size: int) -> None:
        """Asks the file system only every few megabytes."""
        if size > self._allowance:
            self._allowance = min(shutil.disk_usage(self._directory).free - self._reserve, size + 4 * 2**20)
            if size > self._allowance:
                raise sqlite3.OperationalError("the disk is full")
        self._allowance -= size

    def _oldest(self, backlog: int, parked: bool, until: float = inf) -> list[list[Any]]:
        rows = self._rows(
            "json_array(event, size, at)",
            """SELECT * FROM deliveries WHERE backlog = :backlog AND parked = :parked AND at <= :until
               ORDER BY at LIMIT :count""",
            {"backlog": backlog, "parked": parked, "until": until, "count": CHUNK},
        )
        return sorted(rows, key=lambda row: (row[2], row[0]))

    def _rows(self, shape: str, query: str, parameters: dict[str, Any]) -> list[list[Any]]:
        found = self._value(f"SELECT json_group_array({shape}) FROM ({query})", parameters)
        return msgspec.json.decode(found, type=list[list[Any]])

    def _value(self, query: str, parameters: dict[str, Any] | None = None) -> Any:
        return self._db.execute(query, parameters or {}).fetchone()[0]

    def _each(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            part = rows[start : start + _ROWS_PER_STATEMENT]
            row = f"({','.join('?' * len(part[0]))})"
            self._db.execute(statement.format(",".join([row] * len(part))), list(chain.from_iterable(part)))


def _in_portions(events: Sequence[tuple[int, bytes]]) -> Iterator[Sequence[tuple[int, bytes]]]:
    """Each is one event, or several that stay within `_BYTES_PER_STATEMENT`."""
    start = size = 0
    for index, (_, envelope) in enumerate(events):
        if index > start and size + len(envelope) > _BYTES_PER_STATEMENT:
            yield events[start:index]
            start, size = index, 0
        size += len(envelope)
    yield events[start:]


def _json(positions: Collection[int]) -> str:
    return msgspec.json.encode(positions).decode()
