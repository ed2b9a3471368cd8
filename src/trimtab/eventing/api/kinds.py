"""Broker and Trigger, and the kinds of Knative's that they deal with."""

from __future__ import annotations

from typing import Annotated

from trimtab import Column, Json, Key, Model, Opaque, Resource, Status, field
from trimtab.eventing.api.duck import Address, Auth, DeliverySpec, Destination, Duck, DuckStatus, Reference

GROUP = "eventing.knative.dev"
OUR_CLASS = "MTChannelBasedBroker"

CLASS_ANNOTATION = f"{GROUP}/broker.class"
BROKER_LABEL = f"{GROUP}/broker"
INJECTION = f"{GROUP}/injection"
DEPENDENCY_ANNOTATION = "knative.dev/dependency"

# In the status of a Broker whose events go through somebody else's channel.
CHANNEL_ADDRESS = "knative.dev/channelAddress"
CHANNEL_CA_CERTS = "knative.dev/channelCACerts"
CHANNEL_AUDIENCE = "knative.dev/channelAudience"
CHANNEL_API_VERSION = "knative.dev/channelAPIVersion"
CHANNEL_KIND = "knative.dev/channelKind"
CHANNEL_NAME = "knative.dev/channelName"
OWN_LOG_KIND = "InMemoryChannel"

CATEGORIES = ("all", "knative", "eventing")
READINESS = (
    Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
    Column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
)


class DeliveryStatus(Status):
    dead_letter_sink_uri: str | None = None
    dead_letter_sink_ca_certs: str | None = field(default=None, name="deadLetterSinkCACerts")
    dead_letter_sink_audience: str | None = None
    annotations: dict[str, str] = {}

    @property
    def dead_letter_sink(self) -> Address | None:
        url, ca_certs = self.dead_letter_sink_uri, self.dead_letter_sink_ca_certs
        return Address(url=url, ca_certs=ca_certs, audience=self.dead_letter_sink_audience) if url else None

    def set_dead_letter_sink(self, address: Address | None) -> None:
        self.dead_letter_sink_uri = address.url if address else None
        self.dead_letter_sink_ca_certs = address.ca_certs if address else None
        self.dead_letter_sink_audience = address.audience if address else None


class BrokerSpec(Model):
    config: Reference | None = None
    delivery: Annotated[DeliverySpec | None, Opaque] = None


class BrokerStatus(DeliveryStatus):
    address: Address | None = None
    addresses: tuple[Address, ...] = ()
    policies: tuple[Reference, ...] = ()


class Broker(Resource, api=f"{GROUP}/v1", categories=CATEGORIES):
    """Takes in CloudEvents for its Triggers."""

    columns = (Column("URL", ".status.address.url"), *READINESS)

    spec: BrokerSpec = field(default_factory=BrokerSpec)
    status: Annotated[BrokerStatus | None, Opaque] = None

    @property
    def ours(self) -> bool:
        return self.metadata.annotations.get(CLASS_ANNOTATION) == OUR_CLASS

    @property
    def channel(self) -> Reference | None:
        """The channel that carries its events, unless our own log does."""
        notes = self.status.annotations if self.status else {}
        if notes.get(CHANNEL_KIND, OWN_LOG_KIND) == OWN_LOG_KIND:
            return None
        version, name = notes.get(CHANNEL_API_VERSION, ""), notes.get(CHANNEL_NAME, "")
        return Reference(api_version=version, kind=notes[CHANNEL_KIND], name=name)


class AttributeFilter(Model):
    attributes: Json | None = None


class TriggerSpec(Model):
    """Filters stay plain values: `compile_filter` alone judges them, and names the field at fault."""

    broker: Annotated[str, Column] = ""
    broker_ref: Reference | None = None
    filter: AttributeFilter | None = None
    filters: tuple[Json, ...] = ()
    subscriber: Destination = field(default_factory=Destination)
    delivery: DeliverySpec | None = None

    @property
    def filter_sources(self) -> tuple[Json, tuple[Json, ...]]:
        return (self.filter.attributes if self.filter else None) or {}, self.filters


class TriggerStatus(DeliveryStatus):
    subscriber_uri: Annotated[str | None, Column("Subscriber_URI")] = None
    subscriber_ca_certs: str | None = field(default=None, name="subscriberCACerts")
    subscriber_audience: str | None = None
    auth: Auth | None = None

    @property
    def subscriber(self) -> Address | None:
        url, ca_certs = self.subscriber_uri, self.subscriber_ca_certs
        return Address(url=url, ca_certs=ca_certs, audience=self.subscriber_audience) if url else None

    def set_subscriber(self, address: Address | None) -> None:
        self.subscriber_uri = address.url if address else None
        self.subscriber_ca_certs = address.ca_certs if address else None
        self.subscriber_audience = address.audience if address else None


class Trigger(Resource, api=f"{GROUP}/v1", categories=CATEGORIES):
    """Sends the events of a Broker that match its filters to a subscriber."""

    columns = READINESS

    spec: Annotated[TriggerSpec, Opaque] = field(default_factory=TriggerSpec)
    status: Annotated[TriggerStatus | None, Opaque] = None

    @property
    def broker(self) -> Key:
        if reference := self.spec.broker_ref:
            return Key(reference.namespace or self.namespace, reference.name)
        return Key(self.namespace, self.spec.broker)


class ChannelSpec(Model):
    delivery: DeliverySpec | None = None


class Channel(Duck):
    """A channel of any kind."""

    spec: ChannelSpec = field(default_factory=ChannelSpec)


class SubscriptionSpec(Model):
    channel: Reference = field(default_factory=Reference)
    subscriber: Destination | None = None
    reply: Destination | None = None
    delivery: DeliverySpec | None = None


class Subscription(Resource, api="messaging.knative.dev/v1", external=True):
    spec: SubscriptionSpec = field(default_factory=SubscriptionSpec)
    status: DuckStatus | None = None


class EventTypeSpec(Model):
    type: Annotated[str, Column] = ""
    source: Annotated[str | None, Column] = None
    schema: str | None = None
    reference: Reference | None = None
    description: str | None = None


class EventType(Resource, api=f"{GROUP}/v1beta2", categories=CATEGORIES):
    """A type of event that can be had from a Broker."""

    columns = (Column("Reference Name", ".spec.reference.name"), Column("Reference Kind", ".spec.reference.kind"))

    spec: Annotated[EventTypeSpec, Opaque] = field(default_factory=EventTypeSpec)
    status: Json | None = None
