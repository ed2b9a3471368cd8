"""What is particular to the SQLite file."""

import sqlite3
from contextlib import closing

import psutil

from trimtab.eventing.delivery.sqlite import database
from trimtab.eventing.delivery.sqlite.database import Database

MEBIBYTE = 2**20


def test_batches_of_large_events_leave_no_copies_in_memory(tmp_path):
    envelope, process, position = bytes(MEBIBYTE), psutil.Process(), 0
    with closing(Database(tmp_path / "events.sqlite")) as log:
        before = process.memory_info().rss
        for size in range(1, 21):
            log.commit(events=[(position + each, envelope) for each in range(size)])
            position += size
        assert log.last_position() == position - 1
        assert process.memory_info().rss - before < position * MEBIBYTE / 3


def test_a_file_with_another_size_of_page_opens_whole(tmp_path, monkeypatch):
    path = tmp_path / "events.sqlite"
    with monkeypatch.context() as patch:
        patch.setattr(database, "_PAGE_BYTES", 4096)
        with closing(Database(path)) as log:
            log.commit(events=[(1, b"kept")], owed=[(1, 7, 4, 0)])
    with closing(Database(path)) as log:
        assert log.due(7, 1, (), 10, 100).deliveries == [(1, 0, None, b"kept")]
    with closing(sqlite3.connect(path)) as plain:
        assert plain.execute("PRAGMA page_size").fetchone() == (4096,)
