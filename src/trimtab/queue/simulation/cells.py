"""Numbers and times as spreadsheets write them. Each reader raises ValueError, and none guesses."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from trimtab import Quantity
from trimtab.kube.durations import parse_duration
from trimtab.queue.simulation.history import LAST_MOMENT, LONGEST_RUN

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.' ])\d{3}((?P=mark)\d{3})*(?P<fraction>(?!(?P=mark))[.,]\d+)?")
_WITH_UNIT = re.compile(r"([-+\d,.' ]*\d)( ?[A-Za-z]+)")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_DATE = re.compile(
    r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4}),?(?: (\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(AM|PM)?)?", re.IGNORECASE
)
_SPREADSHEET_DAYS = 30_000, 80_000
"""The years 1982 to 2119, as a date shows in a cell that is formatted as a number."""


def plain_number(text: str, delimiter: str) -> str:
    """With a decimal point and no grouping. Only in a file separated by commas is it clear what 1,234 means."""
    if with_unit := _WITH_UNIT.fullmatch(text):
        return plain_number(with_unit[1], delimiter) + with_unit[2]
    if not (grouped := _GROUPED.fullmatch(text)):
        return text.replace(",", ".")
    mark = grouped["mark"]
    if mark in ",." and text.count(mark) == 1 and not grouped["fraction"]:
        if delimiter != ",":
            raise ValueError(f"could be {text.replace(mark, '')} or a fraction; write it without grouping, or add a 0")
        return text.replace(",", "")
    return text.replace(mark, "").replace(",", ".")


def whole(text: str, least: int = -(2**31)) -> int:
    if not _NUMBER.fullmatch(text) or (value := Decimal(text)) != int(value) or not least <= value < 2**31:
        raise ValueError(f"expected a whole number from {least} to {2**31 - 1}")
    return int(value)


def quantity(text: str) -> Quantity:
    amount = Quantity(text)
    if amount.nano < 0:
        raise ValueError("cannot be negative")
    return amount


def seconds(text: str) -> float:
    if _NUMBER.fullmatch(text):
        value = float(text)
    elif clock := _CLOCK.fullmatch(text):
        value = sum(float(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    else:
        try:
            value = parse_duration(text.replace(" ", "").lower()).total_seconds()
        except ValueError:
            raise ValueError("expected seconds, or such as 1h30m or 1:30:00") from None
    if not 0 <= value <= LONGEST_RUN:
        raise ValueError("must be between nothing and ten years")
    return value


def moments(column: Collection[str], as_number: Callable[[str], str]) -> Callable[[str], float]:
    """A reader for this column, all of which may be needed to tell what one cell means."""
    dates = [found for text in column if not text[:4].isdigit() and (found := _DATE.fullmatch(text))]
    day_first = any(date[2] == "." or int(date[1]) > 12 for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    low, high = _SPREADSHEET_DAYS
    counts_days = all(re.fullmatch(r"\d{5}([.,]\d+)?", text) and low < int(text[:5]) < high for text in column)

    def read(text: str) -> float:
        if counts_days:
            raise ValueError("could be seconds or a spreadsheet's days; format the column as 2026-03-02 09:30:00")
        if _NUMBER.fullmatch(number := as_number(text)):
            moment = float(number)
        else:
            found = _datetime(text, day_first if day_first != month_first else None)
            moment = found.replace(tzinfo=found.tzinfo or UTC).timestamp()
        if not 0 <= moment <= LAST_MOMENT:
            raise ValueError("must be between the years 1970 and 3000, and a number counts seconds")
        return moment

    return read


def _datetime(text: str, day_first: bool | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if not (found := _DATE.fullmatch(text)):
        raise ValueError("expected such as 2026-03-02 09:30:00, or seconds")
    first, _, second, third, hour, minute, rest, half = found.groups("0")
    if len(first) == 4:
        year, month, day = int(first), int(second), int(third)
    elif day_first is None and int(first) != int(second):
        raise ValueError("the column does not show whether the day or the month is first; format it as 2026-03-02")
    else:
        year = int(third) + (2000 if len(third) == 2 else 0)
        day, month = (int(first), int(second)) if day_first else (int(second), int(first))
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.upper() == "PM")
    return datetime(year, month, day, hours, int(minute), int(float(rest)), int(float(rest) % 1 * 1e6), UTC)
