"""Resolves where a Trigger's events go, and says whether they flow."""

from trimtab import Context, Controller, Election, ObjectMeta, Waiting, find_condition
from trimtab.eventing.admission.validation import dependency_of
from trimtab.eventing.api.duck import Auth, Duck
from trimtab.eventing.api.kinds import Broker, Subscription, Trigger
from trimtab.eventing.api.names import OIDC_LABEL, trigger_account
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import Features
from trimtab.eventing.controllers.channels import keep_subscription
from trimtab.eventing.controllers.references import Unresolved, follow, resolve, resolve_dead_letter_sink
from trimtab.eventing.controllers.steps import Unmet, apply_at, mirror, passed, steps
from trimtab.eventing.data_plane import DataPlane
from trimtab.kube.builtin.core import ServiceAccount

REQUIRED = (
    "BrokerReady",
    "SubscriberResolved",
    "DeadLetterSinkResolved",
    "SubscriptionReady",
    "DependencyReady",
    "OIDCIdentityCreated",
)
_NO_BROKER = "there is no Broker"


def triggers(election: Election) -> Controller[Trigger]:
    controller = Controller(Trigger, owns=[Subscription, ServiceAccount], watches=[Broker], election=election)
    controller.reconcile(reconcile)
    return controller


async def reconcile(trigger: Trigger, ctx: Context[Trigger]) -> None:
    broker = ctx.get(Broker, trigger.broker.name, trigger.broker.namespace)
    if broker and not broker.ours:
        _hand_over(trigger, ctx)
        return
    status = ctx.status
    with ctx.use(DataPlane).routes.ahead_of(trigger, status), steps(status, REQUIRED):
        features = await ctx.use(Configuration).features.read_in(ctx)
        severed = trigger.spec.broker_ref and not features.cross_namespace_links
        # A channel that found no filter would pass the other namespace's events to the dead letter sink.
        for subscription in ctx.owned(Subscription) if severed else ():
            await ctx.writer.delete(subscription)
        # This comes before the Broker, as that may be waiting for an EventPolicy that refers to this Trigger.
        await _keep_identity(trigger, features, ctx)
        if severed:
            message = f"{_NO_BROKER} in spec.broker, and spec.brokerRef needs cross-namespace-event-links"
            raise Unmet("BrokerReady", "BrokerDoesNotExist", message)
        if broker is None:
            raise Unmet("BrokerReady", "BrokerDoesNotExist", f"{_NO_BROKER} {trigger.broker}")
        ready = find_condition(broker.status.conditions, "Ready") if broker.status else None
        if not mirror(status, "BrokerReady", ready, "BrokerNotConfigured", "the Broker"):
            raise Waiting("BrokerNotReady", "the Broker is not ready")
        await _resolve_subscriber(trigger, ctx)
        await _resolve_dead_letter_sink(trigger, broker, ctx)
        await _subscribe(trigger, broker, ctx)
        await _follow_dependency(trigger, ctx)


def _hand_over(trigger: Trigger, ctx: Context[Trigger]) -> None:
    """Takes back what we said while the Broker was missing, now that it turns out to be of another class."""
    said = find_condition(trigger.status.conditions, "BrokerReady") if trigger.status else None
    if said and said.message.startswith(_NO_BROKER):
        ctx.status.conditions, ctx.status.auth = (), None


async def _keep_identity(trigger: Trigger, features: Features, ctx: Context[Trigger]) -> None:
    ctx.status.auth = None
    if not features.oidc:
        passed(ctx.status, "OIDCIdentityCreated", "authentication-oidc feature disabled")
        return
    metadata = ObjectMeta(name=trigger_account(trigger.name), labels={OIDC_LABEL: "enabled"})
    reason = "Unable to resolve service account for OIDC authentication"
    account = await apply_at(ctx, ServiceAccount(metadata=metadata), "OIDCIdentityCreated", reason)
    ctx.status.auth = Auth(service_account_name=account.name)
    passed(ctx.status, "OIDCIdentityCreated")


async def _resolve_subscriber(trigger: Trigger, ctx: Context[Trigger]) -> None:
    try:
        ctx.status.set_subscriber(await resolve(ctx, trigger.spec.subscriber))
    except Unresolved as error:
        ctx.status.set_subscriber(None)
        raise error.at("SubscriberResolved", "Unable to get the Subscriber's URI") from None
    passed(ctx.status, "SubscriberResolved")


async def _resolve_dead_letter_sink(trigger: Trigger, broker: Broker, ctx: Context[Trigger]) -> None:
    """The Broker's sink serves even a Trigger that has other delivery options of its own."""
    own, shared = (spec.delivery.dead_letter_sink if spec.delivery else None for spec in (trigger.spec, broker.spec))
    if own or not shared:
        await resolve_dead_letter_sink(ctx, ctx.status, own)
        return
    ctx.status.set_dead_letter_sink(broker.status.dead_letter_sink if broker.status else None)
    if not ctx.status.dead_letter_sink:
        reason = f"Broker {broker.name} didn't set status.deadLetterSinkURI"
        raise Unmet("DeadLetterSinkResolved", reason, "the Broker's dead letter sink has no address")
    passed(ctx.status, "DeadLetterSinkResolved")


async def _subscribe(trigger: Trigger, broker: Broker, ctx: Context[Trigger]) -> None:
    try:
        ctx.use(DataPlane).routes.plan(trigger, broker)
    except ValueError as error:  # stored while no webhook was there to refuse it
        raise Unmet("SubscriptionReady", "NotSubscribed", str(error)) from None
    if channel := broker.channel:
        subscription = await keep_subscription(trigger, broker, channel, ctx)
        ready = subscription.status.ready if subscription.status else None
        mirror(ctx.status, "SubscriptionReady", ready, "SubscriptionNotConfigured", "the Subscription")
    else:
        passed(ctx.status, "SubscriptionReady")


async def _follow_dependency(trigger: Trigger, ctx: Context[Trigger]) -> None:
    try:
        reference = dependency_of(trigger)
    except ValueError as error:
        raise Unmet("DependencyReady", "ReferenceError", f"the dependency annotation {error}") from None
    if reference is None:
        passed(ctx.status, "DependencyReady")
        return
    try:
        _, dependency = await follow(ctx, Duck, reference)
    except Unresolved as error:
        raise Unmet("DependencyReady", "ListerDoesNotExist", str(error), None, error.retry_after) from None
    if dependency is None:
        raise Unmet("DependencyReady", "DependencyDoesNotExist", f"{reference} does not exist")
    if dependency.metadata.generation != dependency.status.observed_generation:
        raise Unmet("DependencyReady", "GenerationNotEqual", f"the status of {reference} is behind its spec", None)
    mirror(ctx.status, "DependencyReady", dependency.status.ready, "DependencyNotConfigured", str(reference))
