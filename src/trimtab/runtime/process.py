"""Giving a whole process over to operators."""

from __future__ import annotations

import asyncio
import gc
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import uvloop
from prometheus_client import disable_created_metrics

from trimtab.kube.credentials import Credentials
from trimtab.runtime.health import usage_error
from trimtab.runtime.logs import get_logger
from trimtab.runtime.manager import Manager
from trimtab.runtime.operator import Operator

log = get_logger("setup")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
COLLECTING_SHARE = 0.001
"""Of the time. A large cache takes longer to walk over, and so is walked over less often."""


def run_until_signalled(operators: Sequence[Operator], credentials: Credentials) -> None:
    """SIGINT or SIGTERM stops them cleanly, and a second one at once."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # A cache is many long-lived objects with no cycles, which the default would walk over again and again.
    gc.freeze()
    gc.set_threshold(20_000, 2, 200)
    gc.enable()
    try:
        uvloop.run(_run(operators, credentials))
    except BaseExceptionGroup as errors:
        raise usage_error(errors) or errors from None


async def collect_old_garbage(shortest_pause: float = 30) -> None:
    """Under our thresholds, a cycle that dies old, such as a long connection's, would all but never be freed."""
    pause = shortest_pause
    while True:
        await asyncio.sleep(pause)
        began = time.process_time()
        gc.collect()
        pause = max(shortest_pause, (time.process_time() - began) / COLLECTING_SHARE)


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop goes on writing to a connection that was cancelled just as its handshake ended, and calls that fatal."""
    abandoned = str(context.get("exception")).endswith("the handler is closed")
    if not (abandoned and context["message"] == "Fatal error on SSL protocol"):
        loop.default_exception_handler(context)


async def _run(operators: Sequence[Operator], credentials: Credentials) -> None:
    loop, main = asyncio.get_running_loop(), asyncio.current_task()
    assert main
    loop.set_exception_handler(report_loop_error)

    def stop() -> None:
        log.info("stopping")
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        main.cancel()

    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        async with asyncio.TaskGroup() as group:
            group.create_task(collect_old_garbage())
            for operator in operators:
                group.create_task(Manager(operator, credentials).run())
    log.info("stopped")
