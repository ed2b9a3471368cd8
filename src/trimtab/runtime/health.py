"""What `/healthz` and `/readyz` answer, and keeping long-lived tasks alive."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager

from trimtab.kube.errors import KubeError, UsageError
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.logs import get_logger

log = get_logger("supervisor")

Check = Callable[[], str | None]
"""Returns what is wrong, or None."""

STEADY_SECONDS = 10
CRASHES_BEFORE_UNHEALTHY = 5


class StrayCancellation(Exception):
    """Work was not being stopped, but something that it waited for was cancelled. That is a failure like any other."""

    def __init__(self, cause: asyncio.CancelledError) -> None:
        super().__init__("something that was awaited has been cancelled")
        self.__cause__ = cause


class Health:
    def __init__(self) -> None:
        self._checks: dict[object, tuple[str, Check, bool]] = {}

    @contextmanager
    def checking(self, name: str, check: Check, *, liveness: bool = False) -> Iterator[None]:
        """Adds a readiness check for the length of the block. With `liveness`, failing it asks for a restart."""
        token = object()
        self._checks[token] = name, check, liveness
        try:
            yield
        finally:
            del self._checks[token]

    def not_ready(self) -> list[str]:
        return [f"{name}: {fault}" for name, check, _ in self._checks.values() if (fault := check())]

    def not_live(self) -> list[str]:
        return [f"{name}: {fault}" for name, check, live in self._checks.values() if live and (fault := check())]

    async def supervise(self, name: str, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `work` until it returns, starting it again after a crash. A UsageError ends the operator."""
        backoff, crashes = Backoff(0.1), 0
        started, failure = time.monotonic(), None

        def crashing() -> str | None:
            recent = failure or time.monotonic() - started < STEADY_SECONDS
            return f"crashed {crashes} times in a row" if crashes >= CRASHES_BEFORE_UNHEALTHY and recent else None

        with self.checking(name, lambda: failure), self.checking(name, crashing, liveness=True):
            while True:
                try:
                    return await _in_own_task(name, work)
                except Exception as error:
                    if mistake := usage_error(error):
                        raise mistake from None
                    log.exception("a task crashed, and starts again", task=name)
                    if time.monotonic() - started > STEADY_SECONDS:
                        backoff, crashes = Backoff(0.1), 0
                    crashes, failure = crashes + 1, f"crashed with {type(error).__name__}"
                await backoff.sleep()
                started, failure = time.monotonic(), None


async def _in_own_task(name: str, work: Callable[[], Coroutine[None, None, None]]) -> None:
    """Keeps our own cancellation apart from whatever the work raises, swallows or cancels inside."""
    task = asyncio.create_task(work(), name=name)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        (outcome,) = await asyncio.gather(task, return_exceptions=True)
        if isinstance(outcome, Exception):
            log.error("a task crashed while it was being stopped", task=name, exc_info=outcome)
        raise
    try:
        task.result()
    except asyncio.CancelledError as error:
        raise StrayCancellation(error) from error


def usage_error(error: BaseException) -> UsageError | None:
    """The user's mistake in an error, however deep task groups have wrapped it."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(usage_error, error.exceptions)), None)
    # Credentials that cannot be renewed are both, and may well come back.
    return error if isinstance(error, UsageError) and not isinstance(error, KubeError) else None
