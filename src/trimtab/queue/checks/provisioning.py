"""The admission check that has an autoscaler provide the nodes before a Workload is admitted."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from trimtab import (
    READ,
    AlreadyExists,
    ApiError,
    Cache,
    Context,
    Controller,
    ObjectMeta,
    Part,
    Right,
    Waiting,
    by_owner,
    together,
)
from trimtab.queue.api import AdmissionCheck, ProvisioningRequestConfig, ResourceFlavor, Workload, keys, states
from trimtab.queue.api.conditions import ACTIVE
from trimtab.queue.api.provisioning import ProvisioningRequestConfigSpec
from trimtab.queue.api.workload import AdmissionCheckState
from trimtab.queue.checks.provisioning_requests import (
    Order,
    PodTemplate,
    ProvisioningRequest,
    RequestedPods,
    RequestSpec,
    TemplateName,
)
from trimtab.queue.checks.verdicts import EVERYWHERE, Verdict, checks_of, is_live, is_run_by, parameters_of, record
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.placement import Contradiction, flavor_names

EVICTIONS = "trimtab.dev/earlier-evictions"
"""Tells which reservation a request was made for, should the eviction in between have gone unseen."""
LOOK_AGAIN = timedelta(seconds=5)
_RIGHTS = [Right(ProvisioningRequest, READ), Right(ProvisioningRequestConfig, READ)]


async def _requests_of(ctx: Context[Any], uid: str) -> Collection[ProvisioningRequest] | None:
    """Those that an object owns, or None while the CRD is missing. They are watched only once a check needs them."""
    await ctx.follow(ProvisioningRequest, "", within=EVERYWHERE)
    with ctx.cluster.cache.holding(ProvisioningRequest, EVERYWHERE) as informer:
        if not informer.served:
            ctx.requeue(after=LOOK_AGAIN)
            return None
        return informer.store.lookup(by_owner(ProvisioningRequest), uid)


async def _config_of(ctx: Context[Any], check: str) -> ProvisioningRequestConfigSpec:
    config = await parameters_of(ctx, check, ProvisioningRequestConfig, "BadParametersRef")
    if config.spec is None:
        raise Waiting("BadParametersRef", f"the ProvisioningRequestConfig {config.name} has no spec")
    return config.spec


async def _announce(check: AdmissionCheck, ctx: Context[AdmissionCheck]) -> None:
    if is_run_by(keys.PROVISIONING_CONTROLLER, check) and await _requests_of(ctx, check.uid) is not None:
        with ctx.condition(ACTIVE):
            await _config_of(ctx, check.name)


class _Pass:
    def __init__(self, ctx: Context[Workload], workload: Workload, cleans_up: bool) -> None:
        self.ctx = ctx
        self.workload = workload
        self.cleans_up = cleans_up
        stats = workload.status.scheduling_stats
        self.evictions = str(sum(each.count for each in stats.evictions) if stats else 0)

    async def run(self) -> None:
        ctx, workload = self.ctx, self.workload
        checks = checks_of(keys.PROVISIONING_CONTROLLER, workload, ctx.get)
        if not checks or (owned := await _requests_of(ctx, workload.uid)) is None:
            return
        if is_live(workload):
            kept = [await self._tend(check, owned) for check in checks]
            await together(self._discard(each) for each in owned if not any(each in some for some in kept))
        elif states.is_finished(workload) or (self.cleans_up and states.is_evicted(workload)):
            await together(map(self._discard, owned))

    async def _tend(
        self, check: AdmissionCheckState, owned: Collection[ProvisioningRequest]
    ) -> Collection[ProvisioningRequest]:
        """Returns the requests to keep."""
        try:
            order = Order(self.workload, check, await _config_of(self.ctx, check.name))
        except Waiting as fault:
            if check.state != "Pending":  # pods may be running on what was provisioned
                return owned
            await self._say(check, Verdict("Pending", f"The check is not active: {fault}"))
            return ()
        if not any(order.needed()):
            if check.state == "Pending":
                await self._say(check, Verdict("Ready", "None of its pods needs provisioning"))
            return ()
        mine = sorted(filter(order.attempt_of, owned), key=order.attempt_of)
        request = mine[-1] if mine else None
        if check.state == "Pending" and not (request and self._still_counts(order, request)):
            await together(map(self._discard, mine))
            await self._place(order)
            return mine
        if request:
            await self.ctx.follow(ProvisioningRequest, request.name, within=EVERYWHERE)
            verdict = order.verdict(request)
            if check.state == "Pending" or (check.state == "Ready" and verdict.state in ("Retry", "Rejected")):
                await self._say(check, verdict)
        return mine[-1:]

    def _still_counts(self, order: Order, request: ProvisioningRequest) -> bool:
        earlier = request.metadata.annotations.get(EVICTIONS, self.evictions) != self.evictions
        answered = order.failure(request) and (earlier or order.attempt_of(request) <= order.retries)
        return order.matches(request) and not (answered or request.deleting or (earlier and self.cleans_up))

    async def _place(self, order: Order) -> None:
        """The request wakes the next pass, which reports on it."""
        ctx, name = self.ctx, order.name(order.retries + 1)
        flavors = {each: ctx.require(ResourceFlavor, each) for each in flavor_names(self.workload)}
        if await ctx.follow(ProvisioningRequest, name, within=EVERYWHERE):
            await self._say(order.check, Verdict("Pending", f"An earlier ProvisioningRequest {name} has yet to go"))
            return
        try:
            templates = order.templates(name, flavors)
            await together(
                self._put(PodTemplate(metadata=self._named(each), template=pod)) for each, pod, _ in templates
            )
            pods = (RequestedPods(pod_template_ref=TemplateName(name=each), count=n) for each, _, n in templates)
            spec = RequestSpec(
                provisioning_class_name=order.config.provisioning_class_name,
                parameters=order.parameters,
                pod_sets=tuple(pods),
            )
            await ctx.writer.create(ProvisioningRequest(metadata=self._named(name), spec=spec))
        except Contradiction as contradiction:
            await self._say(order.check, Verdict("Rejected", str(contradiction)))
        except ApiError as error:
            ctx.event("FailedCreate", f"The ProvisioningRequest {name} cannot be made: {error}", warning=True)
            await self._say(order.check, Verdict("Pending", f"Its request cannot be made: {error}", LOOK_AGAIN))
        else:
            ctx.event("ProvisioningRequestCreated", f"The ProvisioningRequest {name} asks for its nodes")

    def _named(self, name: str) -> ObjectMeta:
        return ObjectMeta(
            name=name,
            namespace=self.workload.namespace,
            labels={keys.MANAGED: "true"},
            annotations={EVICTIONS: self.evictions},
            owner_references=(self.ctx.owner_reference,),
        )

    async def _put(self, template: PodTemplate) -> None:
        """One that an interrupted pass has left may be for other flavors."""
        try:
            await self.ctx.writer.create(template)
        except AlreadyExists:
            await self._delete_template(template.name)
            await self.ctx.writer.create(template)

    async def _delete_template(self, name: str) -> None:
        found = await self.ctx.cluster.client.find(PodTemplate, name, self.workload.namespace)
        if found and keys.MANAGED in found.metadata.labels:
            await self.ctx.writer.delete(found)

    async def _discard(self, request: ProvisioningRequest) -> None:
        """The request goes last, since only it names its templates."""
        if not request.deleting:
            await together(self._delete_template(each.pod_template_ref.name) for each in request.spec.pod_sets)
            await self.ctx.writer.delete(request)

    async def _say(self, check: AdmissionCheckState, verdict: Verdict) -> None:
        await record(self.ctx, self.workload, [check.name], verdict)
        if verdict.state != check.state:
            self.ctx.event("AdmissionCheckUpdated", f"The check {check.name} says {verdict.state}: {verdict.message}")


def _may_have_requests(old: Workload | None, new: Workload, cache: Cache) -> bool:
    if not new.status.admission_checks or not (
        new.status.admission or states.is_evicted(new) or states.is_finished(new)
    ):
        return False
    return bool(checks_of(keys.PROVISIONING_CONTROLLER, new, cache.get))


def parts(config: Configuration) -> list[Part]:
    announcing = Controller(
        AdmissionCheck,
        name="provisioning_admissioncheck",
        wake_if=lambda old, new, cache: is_run_by(keys.PROVISIONING_CONTROLLER, new),
        workers=1,
        rights=_RIGHTS,
    )
    announcing.reconcile(_announce)
    requesting = Controller(
        Workload,
        name="provisioning_workload",
        watches=[AdmissionCheck, ResourceFlavor],
        wake_if=_may_have_requests,
        rights=[
            *_RIGHTS,
            Right(ProvisioningRequest, "create delete"),
            Right(PodTemplate, "get create delete"),
            Right(Workload, "patch", subresource="status"),
            Right(Workload, "update", subresource="finalizers"),
        ],
    )

    @requesting.reconcile
    async def reconcile(workload: Workload, ctx: Context[Workload]) -> None:
        await _Pass(ctx, workload, config.enabled("CleanupProvisioningRequestsOnEviction")).run()

    return [announcing, requesting]
