"""Spacing out the passes over something that has many parts, each of which wakes it."""

from __future__ import annotations

import asyncio
import time
from datetime import timedelta
from typing import Any

from trimtab import Context, Key

FEW = 50
SECONDS_PER_PART = 0.0004
"""Many times what a pass spends on one."""


class Pacing:
    """A pass looks at every part, so one for each change to a part would cost the square of their number."""

    def __init__(self) -> None:
        self._resting: dict[Key, float] = {}

    def postpones(self, ctx: Context[Any], key: Key) -> bool:
        """Whether the last pass is too recent. If so, another is asked for."""
        left = self._resting.get(key, 0) - time.monotonic()
        if left > 0:
            ctx.requeue(after=timedelta(seconds=left))
        return left > 0

    def begin(self, key: Key, parts: int) -> None:
        if parts > FEW:
            seconds = parts * SECONDS_PER_PART
            self._resting[key] = time.monotonic() + seconds
            asyncio.get_running_loop().call_later(seconds, self._resting.pop, key, None)
