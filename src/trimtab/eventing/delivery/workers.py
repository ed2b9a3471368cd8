"""Tasks that get time to finish when their owner leaves."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, Self


class Workers:
    """Like a TaskGroup, a task that fails ends the block with its error. Unlike one, it does not cancel the tasks
    as soon as the block is cancelled, which would cut off a commit or an attempt at every shutdown."""

    def __init__(self, grace: float | None) -> None:
        self._grace = grace
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._owner: asyncio.Task[Any] | None = None
        self._error: BaseException | None = None

    async def __aenter__(self) -> Self:
        self._owner = asyncio.current_task()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._owner = None
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=self._grace)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._error:
            raise self._error

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._error:
            self._error = error
            if self._owner:
                self._owner.cancel()
