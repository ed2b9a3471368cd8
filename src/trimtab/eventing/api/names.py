"""Names that Knative derives, and that users' policies and subscribers therefore count on."""

import hashlib

from trimtab import Key

FILTER_AUDIENCE = "mt-broker-filter"
INGRESS_ACCOUNT = "mt-broker-ingress-oidc"
"""In the system namespace. Events go to somebody else's channel under this service account."""
OIDC_LABEL = "eventing.knative.dev/oidc"

_LONGEST = 63
_READABLE = _LONGEST - 32


def broker_audience(broker: Key) -> str:
    return f"eventing.knative.dev/broker/{broker}"


def subject_of(account: Key) -> str:
    """The `sub` of a service account's tokens."""
    return f"system:serviceaccount:{account.namespace}:{account.name}"


def trigger_account(trigger: str) -> str:
    return _joined(trigger, "-oidc-eventing.knative.dev-Trigger").lower()


def broker_channel(broker: str) -> str:
    return f"{broker}-kne-trigger"


def names_channel_of(audience: str, broker: Key) -> bool:
    """Every Broker's events go to its channel under one account, so a token for another audience opens other doors."""
    return audience.endswith(f"/{broker.namespace}/{broker_channel(broker.name)}")


def channel_policy(broker: str, channel: str) -> str:
    return _joined(broker, f"-ep-{channel}")


def event_type_name(holder: Key, type: str, source: str) -> str:
    return f"et-{holder.name[:200].rstrip('.')}-{_digest(type + source + holder.namespace + holder.name)}"


def _joined(parent: str, suffix: str) -> str:
    """Where the two are too long together, a digest stands for what is cut."""
    if len(parent + suffix) <= _LONGEST:
        return parent + suffix
    if len(suffix) < _READABLE:
        return parent[: _READABLE - len(suffix)] + _digest(parent) + suffix
    return (parent[:_READABLE] + _digest(parent + suffix) + suffix)[:_LONGEST].rstrip("-.")


def _digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
