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
                    # In a task of its own, so that `cancelling` below speaks of our caller alone.
                    return await asyncio.create_task(work(), name=name)
                except Exception as error:
                    if mistake := usage_error(error):
                        raise mistake from None
                    log.exception("a task crashed, and starts again", task=name)
                    task = asyncio.current_task()
                    if task and task.cancelling():  # the crash came while it was being stopped
                        raise asyncio.CancelledError from error
                    if time.monotonic() - started > STEADY_SECONDS:
                        backoff, crashes = Backoff(0.1), 0
                    crashes, failure = crashes + 1, f"crashed with {type(error).__name__}"
                await backoff.sleep()
                started, failure = time.monotonic(), None


def usage_error(error: BaseException) -> UsageError | None:
    """The user's mistake in an error, however deep task groups have wrapped it."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(usage_error, error.exceptions)), None)
    # Credentials that cannot be renewed are both, and may well come back.
    return error if isinstance(error, UsageError) and not isinstance(error, KubeError) else None
