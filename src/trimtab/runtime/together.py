"""Many writes at once."""

import asyncio
from collections.abc import Awaitable, Iterable


async def together(writes: Iterable[Awaitable[object]]) -> None:
    """Raises the first failure, but only once all have ended, so that no pass meets an earlier one's writes."""
    for result in await asyncio.gather(*writes, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
