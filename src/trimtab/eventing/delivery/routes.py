"""What the data plane is told about a Broker and a Trigger."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import urlsplit

from trimtab import Key
from trimtab.eventing.delivery.policy import Policy
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.routing.filters import Filter
from trimtab.eventing.security.senders import Senders


@dataclass(frozen=True, slots=True)
class BrokerRoute:
    channel: Target | None = None
    """Where events go in place of our own log."""
    refusal: str | None = None
    """Why the Broker takes no events now."""
    senders: Senders | None = None
    """Without these, anybody may send."""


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
    subject: str | None = None
    """Whom its replies count as coming from."""
    subscription_subject: str | None = None
    """Whom somebody else's channel must call us as."""

    @property
    def name(self) -> str:
        """Unique among the Triggers of its Broker."""
        return self.trigger.name if self.trigger.namespace == self.broker.namespace else str(self.trigger)


def redacted(url: str) -> str:
    """Without the parts that may hold a secret: the user, the password, the query and the fragment."""
    try:
        parts = urlsplit(url)
        # A password with an unescaped / or ? passes for a port, and its rest for a path or a query.
        if parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    except ValueError:
        pass
    return "an address that is not a URL"
