"""Priorities, and a line in which what matters goes first and nothing waits for ever."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from enum import IntEnum
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

MOST_OVERTAKINGS = 15


class Priority(IntEnum):
    URGENT = 0
    """Somebody is waiting for it: an admission, an eviction."""
    NORMAL = 1
    LOW = 2
    """It only informs: counters, explanations, the objects found at start."""


class Line(Generic[K]):
    """First in, first out within a priority. A lower one gets a turn after `MOST_OVERTAKINGS` others."""

    def __init__(self) -> None:
        self._lanes: list[OrderedDict[K, None]] = [OrderedDict() for _ in Priority]
        self._overtaken = [0] * len(Priority)
        self._priorities: dict[K, Priority] = {}

    def __len__(self) -> int:
        return len(self._priorities)

    def __contains__(self, item: K) -> bool:
        return item in self._priorities

    def add(self, item: K, priority: Priority) -> None:
        """An item that is there already keeps its place, unless this raises its priority."""
        before = self._priorities.get(item)
        if before is None or priority < before:
            self.discard(item)
            self._priorities[item] = priority
            self._lanes[priority][item] = None

    def discard(self, item: K) -> None:
        if item in self._priorities:
            del self._lanes[self._priorities.pop(item)][item]

    def pop(self, lowest: Priority = Priority.LOW) -> tuple[K, Priority] | None:
        waiting = [lane for lane in range(lowest + 1) if self._lanes[lane]]
        if not waiting:
            return None
        chosen = waiting[0]
        for lane in waiting[1:]:
            self._overtaken[lane] += 1
            if self._overtaken[lane] > MOST_OVERTAKINGS:
                chosen = lane
        self._overtaken[chosen] = 0
        item, _ = self._lanes[chosen].popitem(last=False)
        return item, self._priorities.pop(item)
