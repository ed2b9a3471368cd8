"""Gives a Broker its channel and its address."""

from trimtab import Context, Controller, Election
from trimtab.eventing.api.duck import Address
from trimtab.eventing.api.kinds import OWN_LOG_KIND, Broker, EventPolicy
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import DEFAULT_CHANNEL, ChannelTemplate
from trimtab.eventing.controllers.channels import keep_channel
from trimtab.eventing.controllers.references import resolve_dead_letter_sink
from trimtab.eventing.controllers.steps import Unmet, passed, steps
from trimtab.eventing.data_plane import DataPlane
from trimtab.eventing.route_table import policy_refusal
from trimtab.kube.builtin.core import ConfigMap

REQUIRED = (
    "IngressReady",
    "EventPoliciesReady",
    "TriggerChannelReady",
    "FilterReady",
    "DeadLetterSinkResolved",
    "Addressable",
)


def brokers(election: Election) -> Controller[Broker]:
    controller = Controller(Broker, watches=[EventPolicy], election=election)
    controller.reconcile(reconcile)
    return controller


async def reconcile(broker: Broker, ctx: Context[Broker]) -> None:
    if not broker.ours:
        return
    status, plane = ctx.status, ctx.use(DataPlane)
    with plane.routes.ahead_of(broker, status), steps(status, REQUIRED):
        if lockdown := (await ctx.use(Configuration).features.read_in(ctx)).lockdown:
            raise Unmet("IngressReady", "FeatureNotImplemented", lockdown)
        passed(status, "IngressReady")
        passed(status, "FilterReady")
        if refusal := policy_refusal(broker, ctx.list(EventPolicy)):
            raise Unmet("EventPoliciesReady", "EventPoliciesNotReady", refusal)
        passed(status, "EventPoliciesReady", "OIDCDisabled", "senders are not authenticated, so any sender is allowed")

        template = await _channel_template(broker, ctx)
        status.annotations = {} if template.kind == OWN_LOG_KIND else await keep_channel(broker, template, ctx)
        passed(status, "TriggerChannelReady")

        delivery = broker.spec.delivery
        await resolve_dead_letter_sink(ctx, status, delivery.dead_letter_sink if delivery else None)

        url = plane.broker_url(broker)
        status.address, status.addresses = Address(name=url.partition(":")[0], url=url), ()
        passed(status, "Addressable")


async def _channel_template(broker: Broker, ctx: Context[Broker]) -> ChannelTemplate:
    def failed(message: str) -> Unmet:
        return Unmet("TriggerChannelReady", "ChannelTemplateFailed", message)

    config = broker.spec.config
    if not config or config.kind != "ConfigMap" or not config.name:
        raise failed("spec.config must name a ConfigMap")
    namespace = config.namespace or broker.namespace
    found = await ctx.follow(ConfigMap, config.name, namespace)
    if not found and (namespace, config.name) != (ctx.use(Configuration).environment.system_namespace, DEFAULT_CHANNEL):
        raise failed(f"the ConfigMap {namespace}/{config.name} does not exist")
    try:
        return ChannelTemplate.read(found.data if found else None)
    except ValueError as error:
        raise failed(f"the ConfigMap {namespace}/{config.name}: {error}") from None
