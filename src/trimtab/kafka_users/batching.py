"""Turns many concurrent calls into few requests, with no timer to wait for."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
Outcomes = Sequence[Exception | None]


class Batcher(Generic[T]):
    """Sends at once when idle. What arrives meanwhile goes out together in the next batch.

    `send` returns an error or None for each item. If it raises, the whole batch has failed.
    """

    def __init__(self, send: Callable[[list[T]], Awaitable[Outcomes]], limit: int) -> None:
        self._send = send
        self._limit = limit
        self._waiting: deque[tuple[T, asyncio.Future[Exception | None]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def submit(self, items: Collection[T]) -> None:
        """Returns when all have been sent, and raises the error of the first that failed."""
        if not items:
            return
        outcomes: list[asyncio.Future[Exception | None]] = [asyncio.Future() for _ in items]
        self._waiting.extend(zip(items, outcomes, strict=True))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        for error in await asyncio.gather(*outcomes):
            if error:
                raise error

    async def _send_all(self) -> None:
        while self._waiting:
            taken = [self._waiting.popleft() for _ in range(min(self._limit, len(self._waiting)))]
            batch = [(item, outcome) for item, outcome in taken if not outcome.cancelled()]
            try:
                results = list(zip(batch, await self._send([item for item, _ in batch]) if batch else [], strict=True))
            except Exception as error:
                results = [(entry, error) for entry in batch]
            for (_, outcome), failure in results:
                if not outcome.cancelled():
                    outcome.set_result(failure)


async def all_of(*steps: Awaitable[object]) -> None:
    """Lets every step end, and then raises the first error."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
