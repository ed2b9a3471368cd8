"""An event's spans. They are joined by the `traceparent` among its headers, which the log keeps with it.

Of an event they tell the id and the type, and of an address the host and the port: the rest may be confidential.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from yarl import URL

from trimtab import NO_SPAN, Key, Span, Tracer
from trimtab.eventing.envelope import Envelope


def acceptance(tracer: Tracer, broker: Key, event: Envelope) -> Span:
    """Makes itself the parent of the event's deliveries."""
    if not tracer.on:
        return NO_SPAN
    name, attributes = _describe("broker", broker, "receive", event)
    # CloudEvents has an extension for senders that cannot set the header.
    parent = event.headers if "traceparent" in event.headers else event.attributes
    span = tracer.span(name, attributes, kind="server", parent=parent)
    span.carry(event.headers)
    return span


def attempt(tracer: Tracer, trigger: Key, url: str, event: Envelope, headers: dict[str, str]) -> Span:
    """One request to a subscriber or a dead letter sink. Names itself as the parent in that request's `headers`."""
    if not tracer.on:
        return NO_SPAN
    name, attributes = _describe("trigger", trigger, "send", event)
    span = tracer.span(name, attributes | _server(url), kind="client", parent=event.headers)
    span.carry(headers)
    return span


def _describe(role: str, key: Key, operation: str, event: Envelope) -> tuple[str, dict[str, str | int]]:
    destination = f"{role}:{key.name}.{key.namespace}"
    return destination, {
        "messaging.system": "knative",
        "messaging.operation.name": operation,
        "messaging.destination.name": destination,
        f"kn.{role}.name": key.name,
        f"kn.{role}.namespace": key.namespace,
        "cloudevents.id": event.attributes["id"],
        "cloudevents.type": event.attributes["type"],
    }


@lru_cache(maxsize=1024)
def _server(url: str) -> dict[str, str | int]:
    with suppress(ValueError):
        if (address := URL(url)).host and address.port:
            return {"server.address": address.host, "server.port": address.port}
    return {}
