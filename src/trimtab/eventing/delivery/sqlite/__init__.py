"""The event log in one SQLite file, for one replica."""

from trimtab.eventing.delivery.sqlite.log import SqliteLog

__all__ = ["SqliteLog"]
