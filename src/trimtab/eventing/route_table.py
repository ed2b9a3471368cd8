"""Keeps the exchange in step with the Brokers and Triggers in the cache.

Routes come from specs and statuses alone, so events flow on a standby and while the API server is away.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from trimtab import Cache, Index, Key, holds, replace
from trimtab.eventing.api.duck import DeliverySpec
from trimtab.eventing.api.kinds import CHANNEL_ADDRESS, CHANNEL_CA_CERTS, Broker, EventPolicy, Trigger, TriggerStatus
from trimtab.eventing.api.periods import period_seconds
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.policy import DEFAULT_TIMEOUT, LONGEST_PAUSE, Policy
from trimtab.eventing.delivery.routes import BrokerRoute, TriggerRoute
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.routing.filters import Filter, compile_filter

KINDS = (Broker, Trigger, EventPolicy)


def _broker_of(trigger: Trigger) -> Iterable[Hashable]:
    return (Key(trigger.namespace, trigger.spec.broker),)


_BY_BROKER = Index(Trigger, _broker_of)


def policy_refusal(broker: Broker, policies: Iterable[EventPolicy]) -> str | None:
    """We cannot tell who sends an event, so a Broker that is meant to admit only some admits none."""
    names = sorted(policy.name for policy in policies if policy.covers(broker))
    return f"the EventPolicy {names[0]} applies to this Broker, and trimtab cannot enforce it" if names else None


def delivery_policy(trigger: Trigger, broker: Broker | None) -> Policy:
    """Any options on the Trigger replace all of the Broker's. Raises ValueError."""
    own = trigger.spec.delivery
    options = own or (broker.spec.delivery if broker else None) or DeliverySpec()

    def seconds(period: str | None) -> float:
        return min(period_seconds(period), LONGEST_PAUSE) if period else 0

    return Policy(
        retries=options.retry or 0,
        exponential=options.backoff_policy == "exponential",
        delay=seconds(options.backoff_delay) if options.backoff_policy else 0,
        timeout=seconds(options.timeout) or DEFAULT_TIMEOUT,
        retry_after_max=seconds(options.retry_after_max),
        structured=own is not None and own.format == "json",
    )


class RouteTable:
    def __init__(self, cache: Cache, exchange: Exchange) -> None:
        self._cache = cache
        self._exchange = exchange
        self._filters: dict[Key, tuple[Any, Filter]] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        with (
            self._cache.subscribe(Broker, self._broker_changed),
            self._cache.subscribe(Trigger, self._trigger_changed),
            self._cache.subscribe(EventPolicy, self._policy_changed, replay=False),
        ):
            yield

    @contextmanager
    def ahead_of(self, obj: Broker | Trigger, status: Any) -> Iterator[None]:
        """Routes by a pass's status before that is written, so whoever sees Ready can count on it at once."""
        try:
            yield
        finally:
            if self._cache.get(type(obj), obj.key) is obj:
                if isinstance(obj, Broker):
                    self._set_broker(replace(obj, status=status))
                else:
                    self._set_trigger(replace(obj, status=status))

    def plan(self, trigger: Trigger, broker: Broker | None) -> tuple[Filter, Policy]:
        """Raises ValueError if the spec is invalid. The filter is compiled only when it has changed."""
        sources, known = trigger.spec.filter_sources, self._filters.get(trigger.key)
        if known is None or known[0] != sources:
            known = self._filters[trigger.key] = sources, compile_filter(*sources)
        return known[1], delivery_policy(trigger, broker)

    def _broker_changed(self, old: Broker | None, new: Broker | None) -> None:
        if new:
            self._set_broker(new)
        elif old:
            self._exchange.set_broker(old.key, None)
        if new and not (old and old.uid == new.uid and old.spec == new.spec):
            for trigger in self._cache.lookup(_BY_BROKER, new.key):
                self._set_trigger(trigger)

    def _trigger_changed(self, old: Trigger | None, new: Trigger | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._exchange.remove_trigger(old.uid)
            self._filters.pop(old.key, None)
        if new:
            self._set_trigger(new)

    def _policy_changed(self, old: EventPolicy | None, new: EventPolicy | None) -> None:
        if policy := new or old:
            for broker in self._cache.list(Broker, policy.namespace):
                self._set_broker(broker)

    def _set_broker(self, broker: Broker) -> None:
        status, route = broker.status, None
        if broker.ours and status and status.address:
            notes = status.annotations
            channel = Target(notes.get(CHANNEL_ADDRESS, ""), notes.get(CHANNEL_CA_CERTS)) if broker.channel else None
            route = BrokerRoute(channel, policy_refusal(broker, self._cache.list(EventPolicy, broker.namespace)))
        self._exchange.set_broker(broker.key, route)

    def _set_trigger(self, trigger: Trigger) -> None:
        """A Trigger is owed events from when it is first subscribed until it is deleted, Ready or not."""
        key, status = Key(trigger.namespace, trigger.spec.broker), trigger.status or TriggerStatus()
        broker = self._cache.get(Broker, key)
        if broker and not broker.ours:
            self._exchange.remove_trigger(trigger.uid)
        elif holds(status.conditions, "SubscriptionReady") or trigger.uid in self._exchange.log:
            with suppress(ValueError):  # the last valid route stays, and the Trigger's status says what is wrong
                filter, policy = self.plan(trigger, broker)
                subscriber = _target(status.subscriber_uri, status.subscriber_ca_certs)
                sink = _target(status.dead_letter_sink_uri, status.dead_letter_sink_ca_certs)
                self._exchange.set_trigger(
                    TriggerRoute(trigger.uid, trigger.key, key, filter, subscriber, sink, policy)
                )


def _target(url: str | None, ca_certs: str | None) -> Target | None:
    return Target(url, ca_certs) if url else None
