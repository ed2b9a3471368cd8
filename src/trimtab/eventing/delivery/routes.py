"""What the data plane is told about a Broker and a Trigger."""

from __future__ import annotations

import re
from dataclasses import dataclass

from trimtab import Key
from trimtab.eventing.delivery.policy import Policy
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.routing.filters import Filter


@dataclass(frozen=True, slots=True)
class BrokerRoute:
    channel: Target | None = None
    """Where events go in place of our own log."""
    refusal: str | None = None
    """Why the Broker takes no events now."""


@dataclass(frozen=True, slots=True)
class TriggerRoute:
    uid: str
    trigger: Key
    broker: Key
    filter: Filter
    subscriber: Target | None
    """Without one, events are kept until there is."""
    dead_letter_sink: Target | None
    policy: Policy


def redacted(url: str) -> str:
    """Without a user and a password."""
    return re.sub(r"(?<=://)[^/?#]*@", "", url, count=1)
