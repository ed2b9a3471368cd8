"""Durations as Go writes them, such as `1h30m` and `250ms`."""

import re
from datetime import timedelta
from fractions import Fraction

MAX_LENGTH = 128

_SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_SYNTAX = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")


def parse_duration(text: str) -> timedelta:
    """Raises ValueError. Parts of a microsecond round away from zero, so that `1ns` is not taken for no time."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a duration has at most {MAX_LENGTH} characters, not {len(text)}")
    if not _SYNTAX.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration: expected numbers with h, m, s, ms, us or ns, as in 1h30m")
    negative = text.startswith("-")
    nanoseconds = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _TERM.findall(text))
    if nanoseconds >= 2**63 + negative:
        raise ValueError(f"the duration {text!r} is longer than the limit of about 292 years")
    length = timedelta(microseconds=-(-nanoseconds // 1000))
    return -length if negative else length


def format_duration(duration: timedelta) -> str:
    """The spelling that Go gives, in which an hour is `1h0m0s`."""
    sign = "-" if duration < timedelta() else ""
    microseconds = abs(duration) // timedelta(microseconds=1)
    if 0 < microseconds < 10**3:
        return f"{sign}{microseconds}\N{MICRO SIGN}s"
    if 0 < microseconds < 10**6:
        return f"{sign}{_decimal(microseconds, 3)}ms"
    minutes, microseconds = divmod(microseconds, 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    larger_units = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{larger_units}{_decimal(microseconds, 6)}s"


def _decimal(digits: int, places: int) -> str:
    whole, fraction = divmod(digits, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")
