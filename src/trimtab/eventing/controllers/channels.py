"""The children of a Broker whose events go through somebody else's channel, and of its Triggers."""

from __future__ import annotations

from contextlib import suppress

from trimtab import AlreadyExists, ApiError, Conflict, Context, Key, ObjectMeta, replace
from trimtab.eventing.api import kinds
from trimtab.eventing.api.duck import Destination, Reference
from trimtab.eventing.api.kinds import Broker, Channel, ChannelSpec, Subscription, SubscriptionSpec, Trigger
from trimtab.eventing.api.names import (
    FILTER_AUDIENCE,
    INGRESS_ACCOUNT,
    OIDC_LABEL,
    broker_channel,
    channel_policy,
    names_channel_of,
    subject_of,
)
from trimtab.eventing.api.policies import EventPolicy, EventPolicySpec, PolicySender, PolicyTarget
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import ChannelTemplate
from trimtab.eventing.controllers.references import Unresolved, chosen_address, follow
from trimtab.eventing.controllers.steps import LOOK_AGAIN, Unmet, apply_at
from trimtab.eventing.data_plane import DataPlane
from trimtab.kube.builtin.core import ServiceAccount
from trimtab.kube.model import plain
from trimtab.kube.names import label_value_fault


async def keep_channel(broker: Broker, template: ChannelTemplate, ctx: Context[Broker]) -> dict[str, str]:
    """Returns the annotations for the Broker's status that lead to the channel."""
    reference = Reference(api_version=template.api_version, kind=template.kind, name=broker_channel(broker.name))
    try:
        kind, channel = await follow(ctx, Channel, reference)
    except Unresolved as error:
        raise error.at("TriggerChannelReady", "ChannelTemplateFailed") from None
    if channel and not any(owner.uid == broker.uid for owner in channel.metadata.owner_references):
        raise Unmet("TriggerChannelReady", "ChannelFailure", f"{reference} exists, and is not this Broker's")
    passed_on = {
        name: text for name, text in broker.metadata.annotations.items() if name.startswith("messaging.knative.dev")
    }
    annotations = {f"{kinds.GROUP}/scope": "cluster"} | passed_on
    labels = _labels({kinds.BROKER_LABEL: broker.name, f"{kinds.GROUP}/brokerEverything": "true"})
    spec = ChannelSpec(delivery=broker.spec.delivery)

    def edit(current: Channel) -> Channel:
        have = current.metadata
        metadata = replace(have, labels=have.labels | labels, annotations=have.annotations | annotations)
        return replace(current, metadata=metadata, spec=spec if spec.delivery else current.spec)

    try:
        if channel:
            channel = await ctx.writer.update(channel, edit)
        else:
            bare = ObjectMeta(name=reference.name, namespace=broker.namespace, owner_references=(ctx.owner_reference,))
            manifest = plain(edit(kind(metadata=bare)))
            channel = await ctx.writer.create_from(kind, manifest | {"spec": (template.spec or {}) | plain(spec)})
    except Conflict:
        raise
    except ApiError as error:
        raise Unmet("TriggerChannelReady", "ChannelFailure", str(error), retry_after=LOOK_AGAIN) from None
    if oidc := (await ctx.use(Configuration).features.read_in(ctx)).oidc:
        await _reserve_for_ingress(broker, reference, ctx)
    if not (address := chosen_address(channel.status)) or not address.url:
        raise Unmet("TriggerChannelReady", "NoAddress", f"{reference} has no address yet")
    if oidc and address.audience and not names_channel_of(address.audience, broker.key):
        message = f"the audience of {reference} must end in /{broker.namespace}/{reference.name}"
        raise Unmet("TriggerChannelReady", "ChannelFailure", message)
    notes = {
        kinds.CHANNEL_API_VERSION: reference.api_version,
        kinds.CHANNEL_KIND: reference.kind,
        kinds.CHANNEL_NAME: reference.name,
        kinds.CHANNEL_ADDRESS: address.url,
        kinds.CHANNEL_CA_CERTS: address.ca_certs,
        kinds.CHANNEL_AUDIENCE: address.audience,
    }
    return {name: value for name, value in notes.items() if value}


async def _reserve_for_ingress(broker: Broker, channel: Reference, ctx: Context[Broker]) -> None:
    """Or the channel's own address would be a way around the Broker's policies."""
    account = Key(ctx.use(Configuration).environment.system_namespace, INGRESS_ACCOUNT)
    if not ctx.get(ServiceAccount, account.name, account.namespace):
        metadata = ObjectMeta(name=account.name, namespace=account.namespace, labels={OIDC_LABEL: "enabled"})
        with suppress(AlreadyExists):  # Knative's has no label
            await ctx.writer.create(ServiceAccount(metadata=metadata))
    name = channel_policy(broker.name, channel.name)
    existing = ctx.get(EventPolicy, name)
    if existing and existing in ctx.owned(EventPolicy) and not existing.metadata.controller:
        return  # Knative made it
    about = {"group": kinds.GROUP, "version": Broker.api.version, "kind": "Broker", "name": broker.name}
    labels = _labels({f"{kinds.BROKER_LABEL}-{part}": value for part, value in about.items()})
    spec = EventPolicySpec(to=(PolicyTarget(ref=channel),), senders=(PolicySender(sub=subject_of(account)),))
    policy = EventPolicy(metadata=ObjectMeta(name=name, labels=labels), spec=spec)
    await apply_at(ctx, policy, "TriggerChannelReady", "ChannelFailure")


async def keep_subscription(
    trigger: Trigger, broker: Broker, channel: Reference, ctx: Context[Trigger]
) -> Subscription:
    if not ctx.cluster.cache.served(Subscription):
        message = "a channel needs Knative's Subscription CRD and its controller"
        raise Unmet("SubscriptionReady", "NotSubscribed", message, retry_after=LOOK_AGAIN)
    channel = replace(channel, namespace=broker.namespace if broker.namespace != trigger.namespace else "")
    # One that Knative made is kept under its name, with its place in the channel.
    name = f"{f'{broker.name}-{trigger.name}'[:26].rstrip('.-')}-{trigger.uid}"
    for existing in ctx.owned(Subscription):
        name = existing.name
        if existing.spec.channel not in (channel, replace(channel, namespace=broker.namespace)):  # which is immutable
            await ctx.writer.delete(existing)
            raise Unmet("SubscriptionReady", "NotSubscribed", "the Subscription moves to another channel", None)
    labels = _labels({kinds.BROKER_LABEL: broker.name, f"{kinds.GROUP}/trigger": trigger.name})
    spec = await _subscription_spec(trigger, broker, channel, ctx)
    subscription = Subscription(metadata=ObjectMeta(name=name, labels=labels), spec=spec)
    return await apply_at(ctx, subscription, "SubscriptionReady", "NotSubscribed")


async def _subscription_spec(
    trigger: Trigger, broker: Broker, channel: Reference, ctx: Context[Trigger]
) -> SubscriptionSpec:
    path = f"/triggers/{trigger.key}/{trigger.uid}"
    address, *_ = await ctx.use(DataPlane).entrance.filter.addresses(ctx, path, FILTER_AUDIENCE)

    def filter(leg: str = "") -> Destination:
        return Destination(uri=address.url + leg, ca_certs=address.ca_certs, audience=address.audience)

    home = Reference(api_version=Broker.api.api_version, kind="Broker", name=broker.name, namespace=broker.namespace)
    reply, delivery = Destination(ref=home), trigger.spec.delivery or broker.spec.delivery
    if address.audience:  # replies and dead letters are to come from the Trigger, not from its Subscription
        reply = filter("/reply")
        if delivery and delivery.dead_letter_sink:
            delivery = replace(delivery, dead_letter_sink=filter("/dls"))
    return SubscriptionSpec(channel=channel, subscriber=filter(), reply=reply, delivery=delivery)


def _labels(labels: dict[str, str]) -> dict[str, str]:
    """A name may be too long for a label, and is no reason to fail."""
    return {name: value for name, value in labels.items() if not label_value_fault(value)}
