"""The three types of CloudEvents SQL, the casts between them, and its errors."""

import re
from collections.abc import Callable
from typing import Any, Literal

Value = str | int | bool

MIN_INTEGER, MAX_INTEGER = -(2**31), 2**31 - 1

_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,10})")


class ParseError(ValueError):
    """The text is no expression, or is past a limit."""


class EvaluationError(Exception):
    """An expression has no proper value for an event. `kind` is the specification's name for the error."""

    def __init__(
        self,
        kind: Literal["math", "cast", "missingAttribute", "missingFunction", "functionEvaluation"],
        message: str,
        result: Value | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.result = result
        """What a function returns along with its error, if that is not the zero of its type."""


def to_string(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)


def to_integer(value: Value) -> int:
    if not isinstance(value, str) or (len(value) < 10 and value.isascii() and value.isdigit()):
        return int(value)
    if (digits := _INTEGER.fullmatch(value)) and MIN_INTEGER <= (number := int(digits[1] + digits[2])) <= MAX_INTEGER:
        return number
    raise EvaluationError("cast", f"{value!r:.60} is not a 32-bit integer")


def to_boolean(value: Value) -> bool:
    if not isinstance(value, str):
        return bool(value)
    if (word := value.lower()) in ("true", "false"):
        return word == "true"
    raise EvaluationError("cast", f"{value!r:.60} is neither true nor false")


CASTS: dict[type, Callable[[Value], Any]] = {str: to_string, int: to_integer, bool: to_boolean}


def in_range(number: int) -> int:
    if not MIN_INTEGER <= number <= MAX_INTEGER:
        raise EvaluationError("math", f"{number} does not fit in 32 bits", max(MIN_INTEGER, min(number, MAX_INTEGER)))
    return number
