"""What ingress and dispatch need of an event log, whatever stores it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

import msgspec

from trimtab import Key
from trimtab.eventing.envelope import Envelope


class LogUnavailable(Exception):
    """The log cannot store anything now, as when the disk is full."""


class Failure(msgspec.Struct, frozen=True, gc=False):
    """Why a subscriber did not take an event."""

    destination: str
    code: int
    body: bytes


class Delivery(msgspec.Struct, gc=False):
    """An event that is owed to one Trigger."""

    position: int
    size: int
    event: Envelope
    attempts: int = 0
    """How many have failed at the present destination."""
    failure: Failure | None = None
    """Set once the subscriber is given up on, and the event is on its way to the dead letter sink."""


@dataclass(slots=True)
class Tally:
    events: int = 0
    bytes: int = 0

    def add(self, events: int, size: int) -> None:
        self.events += events
        self.bytes += size


class Backlog(Protocol):
    """One Trigger's share of the log. Each delivery taken is settled once, by `finish`, `defer` or `park`.

    Settling is recorded in the background. A crash before that repeats the attempt, and loses nothing.
    """

    owed: Tally
    """Includes what is being appended and what has been taken."""
    parked: Tally
    on_ready: Callable[[int], None]
    """Told how many deliveries `take` has, whenever that number has grown."""

    def take(self) -> Delivery | None:
        """A delivery that is due. If there is none at hand, `on_ready` is called when there is."""

    def finish(self, delivery: Delivery) -> None: ...

    def defer(self, delivery: Delivery, due: float) -> None:
        """Offers the delivery again at that Unix time, with its attempts and its failure."""

    def park(self, delivery: Delivery) -> None:
        """Keeps the event, but offers it no more."""

    async def replay(self) -> int:
        """Makes what is parked owed again, with no attempts against it. Returns how many."""

    async def expire(self, before: float, keep_bytes: int) -> int:
        """Forgets the oldest parked events, down to that Unix time and that size. Returns how many."""


class EventLog(Protocol):
    shared: bool
    """Whether other replicas may take in and deliver events too."""

    def __contains__(self, uid: str) -> bool: ...

    def backlog(self, uid: str, trigger: Key) -> Backlog:
        """The backlog of the Trigger with that UID, which is empty if it is new."""

    def triggers(self) -> Mapping[str, Key]:
        """Whom the log has backlogs for, by UID."""

    def append(self, event: Envelope, backlogs: Sequence[Backlog]) -> Awaitable[None]:
        """Done when the event is durable in all the backlogs. After LogUnavailable it is in none, or in all."""

    async def discard(self, uid: str) -> None:
        """Forgets a backlog that nobody takes from any more, and all that is in it."""

    async def compact(self) -> None:
        """Gives back the space of what has been delivered."""

    def show(self, broker: Key, event: Envelope) -> None:
        """Tells those who `watch` at other replicas of an event that was taken in here."""

    def watch(self, broker: Key, offer: Callable[[Envelope], None]) -> AbstractAsyncContextManager[None]:
        """Offers what other replicas `show` during the block. Raises LogUnavailable."""
