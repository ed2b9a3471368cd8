"""The ways for a pass to stop early, besides failing."""

from datetime import timedelta


class Halt(Exception):
    """The reason and the message go into the condition whose block it ends."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Waiting(Halt):
    """Not an error: a change to something that the pass has read brings the next pass, or `retry_after` does."""

    def __init__(self, reason: str, message: str, *, retry_after: timedelta | None = None) -> None:
        super().__init__(reason, message)
        self.retry_after = retry_after


class Stalled(Halt):
    """A person has to edit something. It is announced in an Event, and not tried again until then."""
