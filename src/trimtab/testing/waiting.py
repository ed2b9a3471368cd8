"""Assertions about states that take time to come about."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

from trimtab.kube.errors import NotFound

_ANY_TRUE_VALUE: Any = object()


async def eventually(probe: Callable[[], Any], *, equals: Any = _ANY_TRUE_VALUE, timeout: float = 60) -> Any:
    """Calls `probe`, plain or async, until its result is true or `equals` the given one, and returns that.

    A failed assertion, `NotFound`, `LookupError` or `AttributeError` (a status that is still None) means not yet.
    """
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        try:
            return await _check(probe, equals)
        except (AssertionError, NotFound, LookupError, AttributeError) as error:
            if time.monotonic() > deadline:
                raise AssertionError(f"after {timeout:g} s: {error}") from error
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.25)


async def consistently(probe: Callable[[], Any], *, equals: Any = _ANY_TRUE_VALUE, seconds: float = 1) -> None:
    """Fails unless the result of `probe` stays true, or stays what it `equals`, for that long."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        await _check(probe, equals)
        await asyncio.sleep(0.05)
    await _check(probe, equals)


async def _check(probe: Callable[[], Any], expected: Any) -> Any:
    __tracebackhide__ = True
    result = probe()
    if inspect.isawaitable(result):
        result = await result
    if expected is _ANY_TRUE_VALUE:
        if not result:
            raise AssertionError(f"got {result!r}, expected a true value")
    elif result != expected:
        raise AssertionError(f"got {result!r}, expected {expected!r}")
    return result
