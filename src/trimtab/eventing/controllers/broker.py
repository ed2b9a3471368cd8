"""Gives a Broker its channel and its address."""

from trimtab import Context, Controller, Election
from trimtab.eventing.api.duck import Reference
from trimtab.eventing.api.kinds import OWN_LOG_KIND, Broker
from trimtab.eventing.api.names import broker_audience
from trimtab.eventing.api.policies import EventPolicy
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import DEFAULT_CHANNEL, ChannelTemplate, Features
from trimtab.eventing.controllers.channels import keep_channel
from trimtab.eventing.controllers.references import resolve_dead_letter_sink
from trimtab.eventing.controllers.steps import Unmet, failed, passed, steps
from trimtab.eventing.data_plane import DataPlane
from trimtab.eventing.entrance import Door
from trimtab.kube.builtin.core import ConfigMap, ServiceAccount

REQUIRED = (
    "IngressReady",
    "EventPoliciesReady",
    "TriggerChannelReady",
    "FilterReady",
    "DeadLetterSinkResolved",
    "Addressable",
)


def brokers(election: Election) -> Controller[Broker]:
    controller = Controller(Broker, owns=[EventPolicy], watches=[ServiceAccount], election=election)
    controller.reconcile(reconcile)
    return controller


async def reconcile(broker: Broker, ctx: Context[Broker]) -> None:
    if not broker.ours:
        return
    status, plane = ctx.status, ctx.use(DataPlane)
    with plane.routes.ahead_of(broker, status), steps(status, REQUIRED):
        features = await ctx.use(Configuration).features.read_in(ctx)
        if features.lockdown:
            raise Unmet("IngressReady", "InvalidConfiguration", features.lockdown)
        # Neither of these two keeps a Broker from its address, since those whom it does admit need one.
        _list_policies(broker, features, ctx)
        await _check_certificate(ctx, "IngressReady", plane.entrance.ingress, features.encryption != "disabled")

        template = await _channel_template(broker, ctx)
        status.annotations = {} if template.kind == OWN_LOG_KIND else await keep_channel(broker, template, ctx)
        passed(status, "TriggerChannelReady")
        filtered = features.encryption != "disabled" and template.kind != OWN_LOG_KIND
        await _check_certificate(ctx, "FilterReady", plane.entrance.filter, filtered)

        delivery = broker.spec.delivery
        await resolve_dead_letter_sink(ctx, status, delivery.dead_letter_sink if delivery else None)

        addresses = await plane.entrance.ingress.addresses(ctx, f"/{broker.key}", broker_audience(broker.key))
        # A sender that knows only `address` may not know TLS either.
        status.address, status.addresses = addresses[-1], addresses if features.encryption != "disabled" else ()
        passed(status, "Addressable")


async def _check_certificate(ctx: Context[Broker], step: str, door: Door, needed: bool) -> None:
    if needed and (fault := (await door.certificate.read_in(ctx)).fault):
        failed(ctx.status, step, "CertificateUnavailable", f"transport-encryption is on, but {fault}")
    else:
        passed(ctx.status, step)


def _list_policies(broker: Broker, features: Features, ctx: Context[Broker]) -> None:
    status, step = ctx.status, "EventPoliciesReady"
    ready = {each.name: each.ready and features.oidc for each in ctx.list(EventPolicy) if each.covers(broker)}
    version = EventPolicy.api.api_version
    status.policies = tuple(Reference(api_version=version, name=name) for name in sorted(ready) if ready[name])
    if unready := sorted(name for name in ready if not ready[name]):
        failed(status, step, "EventPoliciesNotReady", f"these EventPolicies are not Ready: {', '.join(unready)}")
    elif ready:
        passed(status, step)
    elif features.oidc:
        passed(status, step, "DefaultAuthorizationMode", f"no EventPolicy applies, so it is {features.authorization}")
    else:
        passed(status, step, "OIDCDisabled", "senders are not authenticated, so any sender is allowed")


async def _channel_template(broker: Broker, ctx: Context[Broker]) -> ChannelTemplate:
    def unusable(message: str) -> Unmet:
        return Unmet("TriggerChannelReady", "ChannelTemplateFailed", message)

    config = broker.spec.config
    if not config or config.kind != "ConfigMap" or not config.name:
        raise unusable("spec.config must name a ConfigMap")
    namespace = config.namespace or broker.namespace
    found = await ctx.follow(ConfigMap, config.name, namespace)
    if not found and (namespace, config.name) != (ctx.use(Configuration).environment.system_namespace, DEFAULT_CHANNEL):
        raise unusable(f"the ConfigMap {namespace}/{config.name} does not exist")
    try:
        return ChannelTemplate.read(found.data if found else None)
    except ValueError as error:
        raise unusable(f"the ConfigMap {namespace}/{config.name}: {error}") from None
