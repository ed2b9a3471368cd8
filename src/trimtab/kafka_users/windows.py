"""Maintenance windows: Quartz cron expressions, matched against a second in UTC.

Python's cron libraries number weekdays differently and lack `LW` and `L-3`, so the expressions are read here.
"""

from __future__ import annotations

import calendar
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_TERM = re.compile(r"(?:\*?|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>[0-9]{1,4}))?")


class Window:
    """`second minute hour day month weekday [year]`, with `?` for the day or the weekday. Raises ValueError."""

    def __init__(self, expression: str) -> None:
        fields = expression.upper().split()
        if len(fields) not in (6, 7):
            raise ValueError(f"{expression!r} has {len(fields)} fields, and a Quartz expression has 6 or 7")
        second, minute, hour, day, month, weekday, year = (*fields, "*")[:7]
        if (day == "?") == (weekday == "?"):
            raise ValueError(f"{expression!r} needs a ? for either the day of the month or the day of the week")
        self._allowed = {
            "second": _values(second, 0, 59),
            "minute": _values(minute, 0, 59),
            "hour": _values(hour, 0, 23),
            "month": _values(month, 1, 12, _MONTHS),
            "year": _values(year, 1970, 2199),
        }
        self._is_the_day = _weekday_rule(weekday) if day == "?" else _day_rule(day)

    def __contains__(self, moment: datetime) -> bool:
        utc = moment.astimezone(UTC)
        return all(getattr(utc, unit) in values for unit, values in self._allowed.items()) and self._is_the_day(utc)


def _number(text: str, low: int, high: int, names: Sequence[str] = ()) -> int:
    if text in names:
        return low + names.index(text)
    if not (text.isdecimal() and low <= int(text) <= high):
        raise ValueError(f"{text!r} is not a value from {low} to {high}")
    return int(text)


def _values(field: str, low: int, high: int, names: Sequence[str] = ()) -> set[int]:
    values: set[int] = set()
    for text in field.split(","):
        if not (term := text and _TERM.fullmatch(text)):
            raise ValueError(f"{text!r} is not a value, a range or a step")
        first = _number(term["first"], low, high, names) if term["first"] else low
        open_end = high if term["step"] or not term["first"] else first
        last = _number(term["last"], low, high, names) if term["last"] else open_end
        # A range such as 22-2 runs through midnight.
        run = [*range(first, last + 1)] or [*range(first, high + 1), *range(low, last + 1)]
        values.update(run[:: _number(term["step"] or "1", 1, high)])
    return values


def _month_length(day: date) -> int:
    return calendar.monthrange(day.year, day.month)[1]


def _day_rule(field: str) -> Callable[[date], bool]:
    special = re.fullmatch(r"(?:L(?:-(?P<before_last>\w+?))?|(?P<day>[0-9]+)(?=W))(?P<working>W)?", field)
    if not special:
        days = _values(field, 1, 31)
        return lambda today: today.day in days
    fixed = _number(special["day"], 1, 31) if special["day"] else None
    before_last = _number(special["before_last"] or "0", 0, 30)

    def is_the_day(today: date) -> bool:
        length = _month_length(today)
        target = fixed or length - before_last
        if special["working"] and 1 <= target <= length:
            working = (day for day in range(1, length + 1) if calendar.weekday(today.year, today.month, day) < 5)
            return today.day == min(working, key=lambda day: abs(day - target))
        return today.day == target

    return is_the_day


def _weekday_rule(field: str) -> Callable[[date], bool]:
    def weekday(today: date) -> int:
        return today.isoweekday() % 7 + 1

    if special := re.fullmatch(r"(?P<weekday>\w+)(?:L|#(?P<nth>\w+))", field):
        wanted = _number(special["weekday"], 1, 7, _WEEKDAYS)
        if special["nth"]:
            nth = _number(special["nth"], 1, 5)
            return lambda today: weekday(today) == wanted and (today.day + 6) // 7 == nth
        return lambda today: weekday(today) == wanted and today.day + 7 > _month_length(today)
    weekdays = _values("SAT" if field == "L" else field, 1, 7, _WEEKDAYS)
    return lambda today: weekday(today) in weekdays
