"""What is stored, as MessagePack. A change to any of it needs a new VERSION."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import floor, log2
from typing import Protocol

import msgspec

from trimtab import Key
from trimtab.eventing.delivery.log import Failure
from trimtab.eventing.envelope import Envelope

VERSION = 1
ENTRIES_PER_RECORD = 4096
"""A position is a record's offset times this, plus the entry's index in the record."""

FRESH, PARKED = 0, -1
"""Tiers. Those above zero hold retries. Each one below PARKED holds what one replay has released."""


class Entry(msgspec.Struct, array_like=True, tag=0, dict=True):
    """An event, and the Triggers that it is owed to."""

    addresses: Sequence[str]
    event: msgspec.Raw
    tier: int = FRESH
    at: float = 0
    """When it is due, or when it was parked."""
    attempts: int = 0
    failure: Failure | None = None

    @cached_property
    def envelope(self) -> Envelope:
        """One for all its Triggers, or a large event would take its size in memory for each."""
        return _decode_event(self.event)


class Replay(msgspec.Struct, array_like=True, tag=1, gc=False):
    """What was parked for this Trigger before here is owed again."""

    address: str


class Bookmark(msgspec.Struct, array_like=True, gc=False):
    """A strand's unsettled entries: those at `scattered`, and all of its own from `next` on."""

    address: str
    tier: int
    events: int
    bytes: int
    scattered: list[int]
    next: int
    at: float


class Checkpoint(msgspec.Struct, array_like=True):
    """Says that all in a partition before the offset `head` is settled, but for what the bookmarks name.

    That stays true for good, so a checkpoint from a replica that has lost the partition can cause repeats, but no loss.
    """

    epoch: int = 0
    """Grows with each assignment, so that a former owner's checkpoint can be told apart."""
    head: int = 0
    seal: int = 0
    """The timestamp of the record before `head`. Another one there means that the offsets have been given out again."""
    bookmarks: list[Bookmark] = []
    swept_at: int = 0
    bytes_since_sweep: int = 0


class Sighting(msgspec.Struct, array_like=True, gc=False):
    """An event that a replica took in while somebody watched its Broker."""

    replica: bytes
    broker: str
    event: Envelope


class Record(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


encode = msgspec.msgpack.Encoder().encode
_decode_event = msgspec.msgpack.Decoder(Envelope).decode
_decode_record = msgspec.msgpack.Decoder(list[Entry | Replay]).decode


def entries_of(record: Record) -> Iterator[tuple[int, Entry | Replay]]:
    """Each with its position. Raises msgspec.DecodeError."""
    return enumerate(_decode_record(record.value or b""), record.offset * ENTRIES_PER_RECORD)


def retry_tier(pause: float) -> int:
    """Pauses in one tier differ by less than a fifth, so that its entries fall due almost in their order."""
    return 1 + floor(4 * log2(max(1, pause / 0.05)))


def address_of(uid: str, trigger: Key) -> str:
    return f"{trigger.namespace}/{trigger.name}/{uid}"


def trigger_at(address: str) -> tuple[str, Key]:
    namespace, name, uid = address.split("/")
    return uid, Key(namespace, name)
