"""Pauses that grow while something keeps failing."""

import asyncio
import random

_SPREAD = 1.25


class Backoff:
    """Doubles from `first` to `longest` seconds, with jitter so that many clients do not return together."""

    def __init__(self, first: float = 0.8, longest: float = 30) -> None:
        self._first = self._next = first
        self._longest = longest

    def next(self) -> float:
        # The doubling stops short of the limit, since a long outage is when jitter matters most.
        pause = min(self._next, self._longest / _SPREAD)
        self._next = 2 * pause
        return pause * random.uniform(1, _SPREAD)

    async def sleep(self) -> None:
        await asyncio.sleep(self.next())

    def reset(self) -> None:
        self._next = self._first
