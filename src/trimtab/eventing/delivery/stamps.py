"""What a Broker notes on an event: when it arrived, and how many hops it has left."""

import time
from datetime import UTC, datetime
from functools import lru_cache

from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.envelope import Envelope

MAX_HOPS = 255

_HOPS = "knativebrokerttl"


def stamp(event: Envelope, hops: int | None) -> None:
    """`hops` overrides what the event itself claims. Raises Refused if it has none left."""
    carried = take_hops(event)
    event.hops = hops or (MAX_HOPS if carried is None else carried - 1)
    if event.hops <= 0:
        raise Refused(400, "the event has reached the hop limit")
    arrival = _timestamp(time.time_ns() // 1_000_000)
    event.set("knativearrivaltime", arrival, escaped=arrival)


def take_hops(event: Envelope) -> int | None:
    """Removes the count from an event's attributes, where subscribers must not see it."""
    if _HOPS not in event.attributes:
        return None
    try:
        return min(int(event.pop(_HOPS) or ""), MAX_HOPS)
    except ValueError:
        return None


def with_hops(event: Envelope, hops: int) -> Envelope:
    """A copy that carries the count, for a channel or a Broker."""
    return event.extended(**{_HOPS: str(hops)})


@lru_cache(maxsize=1)
def _timestamp(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
