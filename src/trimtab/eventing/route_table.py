"""Keeps the exchange in step with the Brokers and Triggers in the cache.

Routes come from the cache alone, so events flow on a standby and while the API server is away. Who may send is
taken from the policies and the features themselves, and so never waits for a controller to write a status.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from trimtab import Cluster, Index, Key, Resource, by_owner, holds, replace
from trimtab.eventing.api import kinds
from trimtab.eventing.api.duck import Address, DeliverySpec, Destination
from trimtab.eventing.api.kinds import Broker, Subscription, Trigger, TriggerStatus
from trimtab.eventing.api.names import INGRESS_ACCOUNT, names_channel_of, subject_of, trigger_account
from trimtab.eventing.api.periods import period_seconds
from trimtab.eventing.api.policies import EventPolicy, names_brokers
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import Features
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.policy import DEFAULT_TIMEOUT, LONGEST_PAUSE, Policy
from trimtab.eventing.delivery.routes import BrokerRoute, TriggerRoute
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.routing.filters import Filter, compile_filter
from trimtab.eventing.security.senders import Grant, Senders
from trimtab.eventing.security.tokens import Tokens
from trimtab.kube.builtin.core import ServiceAccount

KINDS = (Broker, Trigger, EventPolicy, ServiceAccount, Subscription)


def _broker_of(trigger: Trigger) -> Iterable[Hashable]:
    return (trigger.broker,)


_BY_BROKER = Index(Trigger, _broker_of)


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
    def __init__(self, cluster: Cluster, exchange: Exchange) -> None:
        self._cache = cluster.cache
        self._configuration = cluster.use(Configuration)
        self._tokens = Tokens(cluster.client)
        self._grants: dict[Key, tuple[EventPolicy, Grant]] = {}
        self._exchange = exchange
        self._filters: dict[Key, tuple[Any, Filter]] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        with (
            closing(self._tokens),
            self._configuration.features.following(self._features_changed),
            self._cache.subscribe(Broker, self._broker_changed, replay=False),
            self._cache.subscribe(Trigger, self._trigger_changed, replay=False),
            self._cache.subscribe(EventPolicy, self._policy_changed, self._policy_malformed, replay=False),
            self._cache.subscribe(ServiceAccount, self._child_changed, replay=False),
            self._cache.subscribe(Subscription, self._child_changed, replay=False),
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

    @property
    def _features(self) -> Features:
        return self._configuration.features.value

    def _features_changed(self, _: Features) -> None:
        for broker in self._cache.list(Broker):
            self._set_broker(broker)
        for trigger in self._cache.list(Trigger):
            self._set_trigger(trigger)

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
        if old:
            self._grants.pop(old.key, None)
        versions = [policy for policy in (old, new) if policy]
        for broker in self._cache.list(Broker, versions[0].namespace):
            if any(policy.covers(broker) for policy in versions):
                self._set_broker(broker)

    def _policy_malformed(self, policy: Key, _: object) -> None:
        for broker in self._cache.list(Broker, policy.namespace):
            self._set_broker(broker)

    def _child_changed(self, old: Resource | None, new: Resource | None) -> None:
        for child in filter(None, (old, new)) if self._features.oidc else ():
            owner = child.metadata.controller
            if owner and owner.is_a(Trigger) and (trigger := self._cache.get(Trigger, owner.name, child.namespace)):
                self._set_trigger(trigger)

    def _set_broker(self, broker: Broker) -> None:
        route = None
        if broker.ours and broker.status and broker.status.address:
            grants = [
                self._grant(each) for each in self._cache.list(EventPolicy, broker.namespace) if each.covers(broker)
            ]
            route = BrokerRoute(
                self._channel(broker, broker.status.annotations) if broker.channel else None,
                self._refusal(broker, bool(grants)),
                Senders.of(grants, self._features.authorization, broker.namespace) if self._features.oidc else None,
            )
        self._exchange.set_broker(broker.key, route)

    def _grant(self, policy: EventPolicy) -> Grant:
        if (known := self._grants.get(policy.key)) is None or known[0] is not policy:
            known = self._grants[policy.key] = policy, Grant.of(policy)
        return known[1]

    def _refusal(self, broker: Broker, under_policy: bool) -> str | None:
        """Where we cannot tell whom a Broker is meant to admit, it admits nobody."""
        if any(key.namespace == broker.namespace for key in self._cache.malformed(EventPolicy)):
            return "an EventPolicy of this namespace cannot be read"
        if under_policy and not self._features.oidc:
            return "an EventPolicy applies to this Broker, but authentication-oidc is off"
        # A tenant may be able to write this status.
        audience = self._channel_audience(broker)
        if audience and not names_channel_of(audience, broker.key):
            return "the audience in this Broker's status is not that of its own channel"
        return None

    def _channel_audience(self, broker: Broker) -> str | None:
        wanted = self._features.oidc and broker.channel
        return broker.status.annotations.get(kinds.CHANNEL_AUDIENCE) if wanted and broker.status else None

    def _channel(self, broker: Broker, notes: dict[str, str]) -> Target:
        account = Key(self._configuration.environment.system_namespace, INGRESS_ACCOUNT)
        audience = self._channel_audience(broker)
        token = self._tokens.of(account, "", audience) if audience else None
        return Target(notes.get(kinds.CHANNEL_ADDRESS, ""), notes.get(kinds.CHANNEL_CA_CERTS), token)

    def _set_trigger(self, trigger: Trigger) -> None:
        """A Trigger is owed events from when it is first subscribed until it is deleted, Ready or not."""
        status, broker = trigger.status or TriggerStatus(), self._cache.get(Broker, trigger.broker)
        if (broker and not broker.ours) or (trigger.spec.broker_ref and not self._features.cross_namespace_links):
            self._exchange.remove_trigger(trigger.uid)
        elif holds(status.conditions, "SubscriptionReady") or trigger.uid in self._exchange.log:
            with suppress(ValueError):  # the last valid route stays, and the Trigger's status says what is wrong
                self._exchange.set_trigger(self._route(trigger, status, broker))

    def _route(self, trigger: Trigger, status: TriggerStatus, broker: Broker | None) -> TriggerRoute:
        filter, policy = self.plan(trigger, broker)
        account = self._account(trigger) if self._features.oidc else None
        # Without its token, or in the clear, a delivery would be refused, perhaps for good. So it waits.
        held = (self._features.oidc and account is None) or self._lags_protection(trigger, status, broker)
        return TriggerRoute(
            trigger.uid,
            trigger.key,
            trigger.broker,
            filter,
            None if held else self._target(status.subscriber, account),
            self._target(status.dead_letter_sink, account),
            policy,
            subject_of(account.key) if account else None,
            self._subscription_subject(trigger) if account else None,
        )

    def _account(self, trigger: Trigger) -> ServiceAccount | None:
        """Only its own. A name in its status, which others may be able to write, would give away any token."""
        account = self._cache.get(ServiceAccount, trigger_account(trigger.name), trigger.namespace)
        owner = account.metadata.controller if account else None
        return account if owner and owner.uid == trigger.uid else None

    def _lags_protection(self, trigger: Trigger, status: TriggerStatus, broker: Broker | None) -> bool:
        """Whether it refers to a Broker of ours whose address it resolved before tokens or TLS were needed."""
        features = self._features

        def too_open(address: Address) -> bool:
            in_clear = features.encryption == "strict" and address.url.startswith("http:")
            return in_clear or (features.oidc and not address.audience)

        def behind(destination: Destination | None, address: Address | None) -> bool:
            ref = destination.ref if destination else None
            if not (ref and names_brokers(ref) and address and too_open(address)):
                return False
            target = self._cache.get(Broker, ref.name, ref.namespace or trigger.namespace)
            return target is not None and target.ours

        own, shared = trigger.spec.delivery, broker.spec.delivery if broker else None
        sink = (own.dead_letter_sink if own else None) or (shared.dead_letter_sink if shared else None)
        return behind(trigger.spec.subscriber, status.subscriber) or behind(sink, status.dead_letter_sink)

    def _subscription_subject(self, trigger: Trigger) -> str | None:
        for subscription in self._cache.lookup(by_owner(Subscription), trigger.uid):
            auth = subscription.status.auth if subscription.status else None
            if auth and auth.service_account_name and subscription.namespace == trigger.namespace:
                return subject_of(Key(subscription.namespace, auth.service_account_name))
        return None

    def _target(self, address: Address | None, account: ServiceAccount | None) -> Target | None:
        if not address:
            return None
        token = self._tokens.of(account.key, account.uid, address.audience) if account and address.audience else None
        return Target(address.url, address.ca_certs, token)
