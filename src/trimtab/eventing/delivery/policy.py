"""When a failed delivery is tried again. Pure."""

from __future__ import annotations

from dataclasses import dataclass
from email.utils import parsedate_to_datetime

DEFAULT_TIMEOUT = 600.0
"""Without one, a subscriber that never answers would hold its Trigger's connections for good."""
LONGEST_PAUSE = 365 * 86400.0


@dataclass(frozen=True, slots=True)
class Policy:
    """A Trigger's delivery options, in seconds."""

    retries: int = 0
    exponential: bool = False
    delay: float = 0
    timeout: float = DEFAULT_TIMEOUT
    retry_after_max: float = 0
    structured: bool = False

    def pause(self, retried: int, code: int | None, retry_after: str | None, now: float) -> float | None:
        """How long to wait after a failure that `retried` retries came before, or None to give up.

        `code` is None if no answer came.
        """
        if retried >= self.retries or not (code is None or code >= 500 or code in (404, 408, 409, 429)):
            return None
        pause = self.delay * (2.0 ** min(retried, 64) if self.exponential else retried)
        if retry_after and code in (429, 503):
            pause = max(pause, min(_seconds_asked(retry_after, now), self.retry_after_max))
        return min(pause, LONGEST_PAUSE)


def _seconds_asked(retry_after: str, now: float) -> float:
    try:
        return float(retry_after) if retry_after.isdecimal() else parsedate_to_datetime(retry_after).timestamp() - now
    except (ValueError, OverflowError):
        return 0
