"""Sharing the event loop with webhooks and Lease renewals."""

from __future__ import annotations

import asyncio
import time

TURN_SECONDS = 0.005


class Turn:
    """The time for which long work may keep the event loop."""

    def __init__(self) -> None:
        self._ends = time.perf_counter() + TURN_SECONDS

    @property
    def over(self) -> bool:
        return time.perf_counter() > self._ends

    async def give_way(self) -> None:
        """If the turn is over, lets the others have theirs, and begins the next."""
        if self.over:
            await asyncio.sleep(0)
            self._ends = time.perf_counter() + TURN_SECONDS
