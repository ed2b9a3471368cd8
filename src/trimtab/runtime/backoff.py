"""Pauses that grow while something keeps failing."""

import asyncio
import random


class Backoff:
    """Doubles from `first` to `longest` seconds, with jitter so that many clients do not return together."""

    def __init__(self, first: float = 0.8, longest: float = 30) -> None:
        self._first = self._next = first
        self._longest = longest

    def next(self) -> float:
        pause, self._next = self._next, min(2 * self._next, self._longest)
        return min(pause * random.uniform(1, 1.25), self._longest)

    async def sleep(self) -> None:
        await asyncio.sleep(self.next())

    def reset(self) -> None:
        self._next = self._first
