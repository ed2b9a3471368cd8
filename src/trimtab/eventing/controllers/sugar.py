"""Makes the Brokers that marked Namespaces and Triggers ask for. It never removes one."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from trimtab import AlreadyExists, Context, Controller, Election, Json, Key, LabelSelector, Resource
from trimtab.eventing.admission.defaults import default_broker
from trimtab.eventing.api.kinds import GROUP, INJECTION, Broker, Trigger
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import SUGAR
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.selectors import selects


def namespace_sugar(election: Election) -> Controller[Namespace]:
    controller = Controller(Namespace, name="sugar-namespace", watches=[Broker], election=election)

    @controller.reconcile
    async def reconcile(namespace: Namespace, ctx: Context[Namespace]) -> None:
        sugar = await ctx.use(Configuration).sugar.read_in(ctx)
        await _inject(namespace, namespace.metadata.labels, sugar.namespaces, Key(namespace.name, "default"), ctx)

    return controller


def trigger_sugar(election: Election) -> Controller[Trigger]:
    controller = Controller(Trigger, name="sugar-trigger", watches=[Broker, Namespace], election=election)

    @controller.reconcile
    async def reconcile(trigger: Trigger, ctx: Context[Trigger]) -> None:
        sugar = await ctx.use(Configuration).sugar.read_in(ctx)
        namespace = ctx.get(Namespace, trigger.namespace)
        if trigger.spec.broker and namespace and not namespace.deleting:
            broker = Key(trigger.namespace, trigger.spec.broker)
            await _inject(trigger, trigger.metadata.annotations, sugar.triggers, broker, ctx)

    return controller


async def _inject(
    asker: Resource, marks: Mapping[str, str], selector: LabelSelector | None, broker: Key, ctx: Context[Any]
) -> None:
    """`marks` is where the older sugar controller looked for its switch."""
    configuration, mark = ctx.use(Configuration), marks.get(INJECTION)
    if configuration.sugar.value.configured:
        wanted = selects(selector, asker.metadata.labels)
    else:
        wanted = mark != "disabled" if configuration.environment.inject_by_default else mark == "enabled"
    if not (wanted or mark == "enabled") or ctx.get(Broker, broker.name, broker.namespace):
        return
    if not wanted:
        ctx.event("InjectionIgnored", f"{INJECTION} has no effect, as no selector in {SUGAR} matches", warning=True)
        return
    labels = {f"{GROUP}/injected": "true"}
    manifest: Json = {"metadata": {"name": broker.name, "namespace": broker.namespace, "labels": labels}}
    # On the very first start, the webhook that would do this may not be registered yet.
    default_broker(manifest, broker.namespace, configuration.defaults.value)
    with suppress(AlreadyExists):
        await ctx.writer.create_from(Broker, manifest)
        ctx.event("BrokerCreated", f"created the Broker {broker}")
