"""The built-in functions of CloudEvents SQL."""

from collections.abc import Callable
from typing import NamedTuple

from trimtab.eventing.routing.cesql.values import EvaluationError, Value, in_range

MAX_STRING = 2**20


class Function(NamedTuple):
    name: str
    parameters: tuple[type, ...]
    returns: type
    body: Callable[..., Value]
    variadic: bool = False
    """Any number of strings may follow the parameters."""


def _join(separator: str, *parts: str) -> str:
    # Nested calls multiply lengths, so a short expression could otherwise ask for gigabytes.
    if sum(len(part) + len(separator) for part in parts) > MAX_STRING:
        raise EvaluationError("functionEvaluation", f"a string has at most {MAX_STRING} characters")
    return separator.join(parts)


def _count(text: str, count: int) -> int:
    if count < 0:
        raise EvaluationError("functionEvaluation", f"cannot take {count} characters", text)
    return min(count, len(text))


def _substring(text: str, position: int, length: int | None = None) -> str:
    if abs(position) > len(text) or (length or 0) < 0:
        raise EvaluationError("functionEvaluation", "the substring lies outside the string")
    if position == 0:
        return ""
    return text[position - 1 if position > 0 else position :][:length]


_FUNCTIONS = (
    Function("INT", (int,), int, int),
    Function("BOOL", (bool,), bool, bool),
    Function("STRING", (str,), str, str),
    Function("ABS", (int,), int, lambda number: in_range(abs(number))),
    Function("LENGTH", (str,), int, len),
    Function("LOWER", (str,), str, str.lower),
    Function("UPPER", (str,), str, str.upper),
    Function("TRIM", (str,), str, str.strip),
    Function("CONCAT", (), str, lambda *parts: _join("", *parts), variadic=True),
    Function("CONCAT_WS", (str,), str, _join, variadic=True),
    Function("LEFT", (str, int), str, lambda text, count: text[: _count(text, count)]),
    Function("RIGHT", (str, int), str, lambda text, count: text[len(text) - _count(text, count) :]),
    Function("SUBSTRING", (str, int), str, _substring),
    Function("SUBSTRING", (str, int, int), str, _substring),
)


def find_function(name: str, arity: int) -> Function | None:
    for function in _FUNCTIONS:
        fixed = len(function.parameters)
        if function.name == name and (arity == fixed or (function.variadic and arity > fixed)):
            return function
    return None
