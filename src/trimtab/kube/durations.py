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
