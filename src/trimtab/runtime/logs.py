"""Logs with controller-runtime's keys: JSON lines, or readable ones on a terminal."""

from __future__ import annotations

import logging
import sys
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict, FilteringBoundLogger

from trimtab.kube.errors import UsageError
from trimtab.kube.text import printable

Logger = FilteringBoundLogger

ambient_fields: ContextVar[Callable[[], dict[str, str]] | None] = ContextVar("ambient_fields", default=None)
"""Adds to every line that a task logs. It is a function so that a pass which logs nothing pays nothing."""

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "warning": 30, "error": 40}
_threshold = logging.INFO


def get_logger(name: str) -> Logger:
    logger: Logger = structlog.get_logger(logger_name=name)
    return logger


def set_log_level(level: str) -> None:
    """Takes effect at once, in the whole process."""
    global _threshold
    if level.lower() not in _LEVELS:
        raise UsageError(f"the log level {level!r} is not debug, info, warn or error")
    _threshold = _LEVELS[level.lower()]


def configure_logs(readable: bool) -> None:
    """Sends our lines, and the warnings of libraries, to standard error."""
    renderers: list[Any] = [_render_json]
    if readable:
        renderers = [_for_terminal, structlog.dev.ConsoleRenderer(event_key="msg", timestamp_key="ts", sort_keys=False)]
    structlog.configure(
        processors=[_shape, *renderers],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


def _shape(_: object, level: str, event: EventDict) -> EventDict:
    if _LEVELS.get(level, logging.ERROR) < _threshold:
        raise structlog.DropEvent
    line = {
        "level": {"warning": "warn", "exception": "error", "critical": "error"}.get(level, level),
        "ts": datetime.now(UTC),
        "logger": event.pop("logger_name", "trimtab"),
        "msg": event.pop("event", ""),
    }
    if fields := ambient_fields.get():
        line |= fields()
    failure = event.pop("exc_info", None)
    failure = sys.exception() if failure is True else failure
    if isinstance(failure, BaseException):
        line["error"] = f"{type(failure).__name__}: {failure}"
        # Python's own form shows no local variables, which may hold secrets.
        event["stacktrace"] = "".join(traceback.format_exception(failure)).rstrip()
    return {**line, **event}


def _render_json(_: object, __: str, event: EventDict) -> str:
    return msgspec.json.encode(event, enc_hook=str).decode()


def _for_terminal(_: object, __: str, event: EventDict) -> EventDict:
    """Names and messages come from users, and must not drive the terminal."""
    event["ts"] = event["ts"].astimezone().strftime("%H:%M:%S")
    event.pop("reconcileID", None)
    if "stacktrace" in event:
        event["exception"] = event.pop("stacktrace")
    return {name: printable(str(value)) for name, value in event.items()}


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        failure = record.exc_info[1] if record.exc_info else None
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        get_logger(record.name).log(level, record.getMessage(), exc_info=failure)
