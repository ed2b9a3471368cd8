"""ISO 8601 durations, such as PT0.2S."""

import re

MAX_LENGTH = 64

_NUMBER = r"([0-9]+(?:[.,][0-9]+)?)"
_PERIOD = re.compile(
    rf"P(?!$)(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?!$)(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
)
_DAY = 86400
_YEAR = 365.2425 * _DAY
_UNITS = (_YEAR, _YEAR / 12, 7 * _DAY, _DAY, 3600, 60, 1)


def period_seconds(text: str) -> float:
    """Raises ValueError. Years and months have their mean length."""
    found = _PERIOD.fullmatch(text.removeprefix("+")) if len(text) <= MAX_LENGTH else None
    if not found:
        raise ValueError(f"{text!r:.70} is not an ISO 8601 duration of zero or more, such as PT0.5S")
    counts = (float((count or "0").replace(",", ".")) for count in found.groups())
    return sum(count * unit for count, unit in zip(counts, _UNITS, strict=True))
