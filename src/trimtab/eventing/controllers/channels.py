"""The children of a Broker whose events go through somebody else's channel, and of its Triggers."""

from __future__ import annotations

from trimtab import ApiError, Conflict, Context, ObjectMeta, replace
from trimtab.eventing.api import kinds
from trimtab.eventing.api.duck import Destination, Reference
from trimtab.eventing.api.kinds import Broker, Channel, ChannelSpec, Subscription, SubscriptionSpec, Trigger
from trimtab.eventing.config.maps import ChannelTemplate
from trimtab.eventing.controllers.references import LOOK_AGAIN, Unresolved, chosen_address, follow
from trimtab.eventing.controllers.steps import Unmet
from trimtab.eventing.data_plane import DataPlane
from trimtab.kube.model import plain
from trimtab.kube.names import label_value_fault


async def keep_channel(broker: Broker, template: ChannelTemplate, ctx: Context[Broker]) -> dict[str, str]:
    """Returns the annotations for the Broker's status that lead to the channel."""
    reference = Reference(api_version=template.api_version, kind=template.kind, name=f"{broker.name}-kne-trigger")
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
    if not (address := chosen_address(channel.status)) or not address.url:
        raise Unmet("TriggerChannelReady", "NoAddress", f"{reference} has no address yet")
    return {
        kinds.CHANNEL_API_VERSION: reference.api_version,
        kinds.CHANNEL_KIND: reference.kind,
        kinds.CHANNEL_NAME: reference.name,
        kinds.CHANNEL_ADDRESS: address.url,
    } | ({kinds.CHANNEL_CA_CERTS: address.ca_certs} if address.ca_certs else {})


async def keep_subscription(
    trigger: Trigger, broker: Broker, channel: Reference, ctx: Context[Trigger]
) -> Subscription:
    if not ctx.cluster.cache.served(Subscription):
        message = "a channel needs Knative's Subscription CRD and its controller"
        raise Unmet("SubscriptionReady", "NotSubscribed", message, retry_after=LOOK_AGAIN)
    # One that Knative made is kept under its name, with its place in the channel.
    name = f"{f'{broker.name}-{trigger.name}'[:26].rstrip('.-')}-{trigger.uid}"
    for existing in ctx.owned(Subscription):
        name = existing.name
        if replace(existing.spec.channel, namespace="") != channel:  # which is immutable
            await ctx.writer.delete(existing)
            raise Unmet("SubscriptionReady", "NotSubscribed", "the Subscription moves to another channel", None)
    home = Reference(api_version=Broker.api.api_version, kind="Broker", name=broker.name, namespace=broker.namespace)
    spec = SubscriptionSpec(
        channel=channel,
        subscriber=Destination(uri=ctx.use(DataPlane).filter_url(trigger)),
        reply=Destination(ref=home),
        delivery=trigger.spec.delivery or broker.spec.delivery,
    )
    labels = _labels({kinds.BROKER_LABEL: broker.name, f"{kinds.GROUP}/trigger": trigger.name})
    try:
        return await ctx.apply(Subscription(metadata=ObjectMeta(name=name, labels=labels), spec=spec))
    except Conflict:
        raise
    except ApiError as error:
        raise Unmet("SubscriptionReady", "NotSubscribed", str(error), retry_after=LOOK_AGAIN) from None


def _labels(labels: dict[str, str]) -> dict[str, str]:
    """A name may be too long for a label, and is no reason to fail."""
    return {name: value for name, value in labels.items() if not label_value_fault(value)}
