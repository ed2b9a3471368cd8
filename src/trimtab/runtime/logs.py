"""Logs with controller-runtime's keys: JSON lines, or readable ones on a terminal. They go through `logging`."""

from __future__ import annotations

import logging
import sys
import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec

from trimtab.kube.errors import UsageError
from trimtab.kube.text import printable

ambient_fields: ContextVar[Callable[[], dict[str, str]] | None] = ContextVar("ambient_fields", default=None)
"""Adds to every line that a task logs. It is a function so that a pass which logs nothing pays nothing."""

_OURS = "trimtab"
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_COLOURS = {"debug": 2, "info": 32, "warn": 33, "error": 31}


class Logger:
    """`log.info("leading", lease=name)`: a fixed message, and fields. `exc_info` adds an error and its stack."""

    def __init__(self, logger: logging.Logger, fields: Mapping[str, object]) -> None:
        self._logger = logger
        self._fields = fields

    def bind(self, **fields: object) -> Logger:
        return Logger(self._logger, {**self._fields, **fields})

    def debug(self, message: str, /, **fields: object) -> None:
        self._log(logging.DEBUG, message, fields)

    def info(self, message: str, /, **fields: object) -> None:
        self._log(logging.INFO, message, fields)

    def warning(self, message: str, /, **fields: object) -> None:
        self._log(logging.WARNING, message, fields)

    def error(self, message: str, /, **fields: object) -> None:
        self._log(logging.ERROR, message, fields)

    def exception(self, message: str, /, **fields: object) -> None:
        self._log(logging.ERROR, message, {"exc_info": True, **fields})

    def _log(self, level: int, message: str, fields: dict[str, Any]) -> None:
        if self._logger.isEnabledFor(level):
            failure = fields.pop("exc_info", None)
            self._logger.log(level, message, exc_info=failure, extra={"fields": {**self._fields, **fields}})


def get_logger(name: str) -> Logger:
    return Logger(logging.getLogger(f"{_OURS}.{name}"), {})


def set_log_level(level: str) -> None:
    """Takes effect at once, in the whole process. Libraries stay at warnings, since some log secrets below that."""
    name = level.lower().replace("warning", "warn")
    if name not in _LEVELS:
        raise UsageError(f"the log level {level!r} is not debug, info, warn or error")
    logging.getLogger(_OURS).setLevel(_LEVELS[name])


def configure_logs(readable: bool) -> None:
    """Sends our lines, and the warnings of libraries, to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Readable() if readable else _Json())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    set_log_level("info")


def line_of(record: logging.LogRecord) -> dict[str, Any]:
    """The keys and values of one line. Call it in the task that logs, so that a pass is named."""
    line: dict[str, Any] = {
        "level": next((name for name, level in _LEVELS.items() if record.levelno <= level), "error"),
        "ts": datetime.fromtimestamp(record.created, UTC),
        "logger": record.name.removeprefix(f"{_OURS}."),
        "msg": record.getMessage(),
    }
    if ambient := ambient_fields.get():
        line |= ambient()
    line |= getattr(record, "fields", {})
    if record.exc_info and (failure := record.exc_info[1]):
        line.setdefault("error", f"{type(failure).__name__}: {failure}")
        # Python's own form shows no local variables, which may hold secrets.
        line["stacktrace"] = "".join(traceback.format_exception(failure)).rstrip()
    return line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return msgspec.json.encode(line_of(record), enc_hook=str).decode()


class _Readable(logging.Formatter):
    """Names and messages come from users, and must neither drive the terminal nor forge a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = line_of(record)
        line.pop("reconcileID", None)
        moment, level, message, stack = line.pop("ts"), line.pop("level"), line.pop("msg"), line.pop("stacktrace", "")
        fields = " ".join(f"{name}={_quoted(str(value))}" for name, value in line.items() if value != "")
        label = f"\x1b[{_COLOURS[level]}m{level:5}\x1b[0m" if sys.stderr.isatty() else f"{level:5}"
        text = printable(f"{message:40} {fields}").replace("\n", "\\n")
        below = "".join(f"\n    {row}" for row in printable(stack).splitlines())
        return f"{moment.astimezone():%H:%M:%S} {label} {text}{below}"


def _quoted(value: str) -> str:
    return repr(value) if " " in value else value
