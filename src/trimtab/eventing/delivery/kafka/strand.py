"""What one Trigger is owed in one partition and one tier: a queue whose entries lie among those of others."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trimtab.eventing.delivery.kafka.records import PARKED, Bookmark, Entry
from trimtab.eventing.delivery.log import Tally

if TYPE_CHECKING:
    from trimtab.eventing.delivery.kafka.backlog import KafkaBacklog
    from trimtab.eventing.delivery.kafka.partition import Partition


class Strand:
    """Its entries are held in memory, or unread. Of the unread it knows only how many there are and where they begin,
    so a strand is as small with a million as with one."""

    __slots__ = ("at", "backlog", "closed", "held", "next", "partition", "scattered", "tally", "tier", "unread")

    def __init__(self, partition: Partition, backlog: KafkaBacklog, tier: int) -> None:
        self.partition = partition
        self.backlog = backlog
        self.tier = tier
        self.tally = backlog.tally_of(tier)
        self.held: dict[int, int] = {}
        """Sizes by position."""
        self.unread = Tally()
        self.next = 0
        """While any entry is unread, all from this position on are."""
        self.scattered: set[int] = set()
        """Those that are unread before `next`."""
        self.at = 0.0
        """No later than the `at` of the first unread entry."""
        self.closed = False

    @property
    def cursor(self) -> int:
        """Where to read on."""
        return min(self.scattered, default=self.next)

    @property
    def due(self) -> float:
        return self.at if self.tier > 0 else 0

    def bookmark(self) -> Bookmark:
        return Bookmark(
            self.backlog.address,
            self.tier,
            self.unread.events + len(self.held),
            self.unread.bytes + sum(self.held.values()),
            [*self.scattered, *self.held],
            self.next if self.unread.events else self.partition.end,
            0 if self.held else self.at,
        )

    def resume(self, bookmark: Bookmark) -> None:
        self.tally.add(bookmark.events, bookmark.bytes)
        self.unread = Tally(bookmark.events, bookmark.bytes)
        self.scattered, self.next, self.at = set(bookmark.scattered), bookmark.next, bookmark.at
        self.backlog.fell_behind(self)

    def leave_unread(self, position: int, entry: Entry) -> None:
        """For a new entry that finds no room in memory, is not due, or has unread ones before it."""
        self.unread.add(1, len(entry.event))
        if self.unread.events == 1:
            self.next, self.at = position, entry.at
            self.backlog.fell_behind(self)

    def put_back(self, position: int) -> None:
        """Makes a held entry unread again."""
        if not self.unread.events:
            self.next = self.partition.end
        self.unread.add(1, self.held.pop(position))
        self.scattered.add(position)
        self.at = 0
        self.backlog.fell_behind(self)

    def wants(self, position: int, entry: Entry) -> bool:
        """Whether an entry that names this Trigger is one of the unread."""
        return entry.tier == max(self.tier, PARKED) and (position >= self.next or position in self.scattered)

    def stop_at(self, position: int, entry: Entry) -> None:
        self.next, self.at = max(self.next, position), entry.at

    def read(self, position: int, entry: Entry) -> None:
        """The entry is held from here on, until `settle`."""
        self.held[position] = len(entry.event)
        self.unread.add(-1, -len(entry.event))
        self.scattered.discard(position)
        self.next = max(self.next, position + 1)

    def settle(self, position: int) -> None:
        self.tally.add(-1, -self.held.pop(position))
        self.partition.changed = True

    def pass_over(self, position: int) -> int:
        """Notes that nothing before there is left to read. Returns how many entries turn out to be gone."""
        self.scattered = {each for each in self.scattered if each >= position}
        self.next = max(self.next, position)
        if self.cursor < self.partition.end:
            return 0
        gone, self.unread = self.unread, Tally()
        self.tally.add(-gone.events, -gone.bytes)
        return gone.events

    def close(self) -> None:
        """Takes it out of the tally. What was held may be under way, and is then settled with no effect."""
        self.closed = True
        self.tally.add(-self.unread.events - len(self.held), -self.unread.bytes - sum(self.held.values()))
        self.unread = Tally()
