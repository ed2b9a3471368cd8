"""Running an operator, from the first connection to a clean stop."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from yarl import URL

from trimtab.kube.client import Client
from trimtab.kube.credentials import Credentials
from trimtab.kube.listing import Malformed
from trimtab.kube.resource import Resource
from trimtab.runtime import metrics
from trimtab.runtime.access import Access
from trimtab.runtime.buckets import Bucket
from trimtab.runtime.cache import Cache
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.controller import Controller
from trimtab.runtime.election import Candidate, Election, candidates
from trimtab.runtime.events import Recorder
from trimtab.runtime.health import Health, usage_error
from trimtab.runtime.install import install_crd, persistently
from trimtab.runtime.logs import get_logger
from trimtab.runtime.operator import Operator, Work
from trimtab.runtime.probes import serving_probes
from trimtab.runtime.reconciler import Reconciler
from trimtab.runtime.slots import Slots
from trimtab.runtime.webhooks import Webhooks, serving_webhooks
from trimtab.runtime.writer import Writer

log = get_logger("setup")

FINISH_WRITES_SECONDS = 3
FLUSH_EVENTS_SECONDS = 5


class Manager:
    """`await Manager(operator, credentials).run()` runs until it is cancelled, and then stops cleanly."""

    def __init__(self, operator: Operator, credentials: Credentials) -> None:
        self.operator = operator
        self.urls: dict[str, str] = {}
        """Where `/healthz`, `/readyz` and `/metrics` are served."""
        self.started = asyncio.Event()
        """Set once CRDs and webhooks are in place and the cache can be read, whether or not we lead."""
        settings, host = operator.settings, URL(credentials.server).host_port_subcomponent
        client = Client(
            credentials,
            field_manager=settings.field_manager or operator.name,
            observe=lambda method, code: metrics.requests.labels(code, host, method).inc(),
        )
        health, slots = Health(), Slots(settings.concurrent_writes, settings.write_rate)
        cache = Cache(client, health, operator.scopes, settings.watch_seconds, self._report_malformed)
        events = Recorder(client, slots, client.field_manager, settings.events)
        self.cluster = Cluster(client, cache, Writer(client, cache, slots), events, health, Access(client))
        self._webhooks: Webhooks | None = None
        self._phase: str | None = "starting"

    async def run(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                await self._start(stack)
                await self._serve()
        except BaseExceptionGroup as errors:
            raise usage_error(errors) or errors from None

    async def _start(self, stack: AsyncExitStack) -> None:
        """What is entered first is left last: work stops before services, and they before webhooks and the cache."""
        operator, cluster = self.operator, self.cluster
        await stack.enter_async_context(cluster.tracer.exporting(operator.object_name))
        await stack.enter_async_context(cluster.client)
        stack.enter_context(cluster.health.checking("operator", lambda: self._phase))
        stack.enter_context(cluster.health.checking("cache", cluster.cache.faults))
        stack.push_async_callback(cluster.events.flush, FLUSH_EVENTS_SECONDS)
        await stack.enter_async_context(cluster.cache)
        cluster.cache.start(operator.kinds)
        self.urls = await stack.enter_async_context(serving_probes(cluster, operator.settings, operator.routes))
        if operator.serves_webhooks:
            self._webhooks = await stack.enter_async_context(serving_webhooks(operator, cluster))
        stack.push_async_callback(self._finish_writes)
        async with asyncio.TaskGroup() as group:
            for kind in operator.crds:
                group.create_task(self._install(kind))
        for provider in operator.provide:
            await stack.enter_async_context(self._providing(provider))
        if self._webhooks:
            await self._webhooks.register()

    async def _serve(self) -> None:
        operator, cluster = self.operator, self.cluster
        by_election: dict[Election | None, list[Work]] = {}
        for part in operator.work:
            by_election.setdefault(operator.election_of(part), []).append(part)
        async with asyncio.TaskGroup() as group:
            group.create_task(cluster.health.supervise("events", cluster.events.run))
            if self._webhooks:
                group.create_task(cluster.health.supervise("webhook registration", self._webhooks.maintain))
            for election, parts in by_election.items():
                group.create_task(self._stand_for(election, parts) if election else self._work(parts, Bucket()))
            try:
                await cluster.cache.synced(operator.kinds)
                self._phase = None
                self.started.set()
                log.info("ready", operator=operator.name)
                await asyncio.Future()
            finally:
                self._phase = "stopping"

    async def _install(self, kind: type[Resource]) -> None:
        """Once a kind can be read, its informer need not wait for its next try."""
        install = partial(install_crd, self.cluster.client, kind, self._webhooks.endpoint if self._webhooks else None)
        if await persistently(f"install {kind.api.resource}", install) and kind in self.operator.kinds:
            informer = self.cluster.cache.informer(kind)
            if not informer.served or not informer.filled.is_set():
                informer.relist()

    @asynccontextmanager
    async def _providing(self, provider: Any) -> AsyncIterator[None]:
        service = provider
        if isinstance(provider, type | FunctionType | MethodType | partial):
            parameters = inspect.signature(provider).parameters.values()
            wants_cluster = any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
            service = provider(self.cluster) if wants_cluster else provider()
        async with AsyncExitStack() as stack:
            if isinstance(service, AbstractAsyncContextManager):
                service = await stack.enter_async_context(service) or service
            self.cluster.services.append(service)
            yield

    async def _stand_for(self, election: Election, parts: Sequence[Work]) -> None:
        client = self.cluster.client
        if election.adjust:
            election = await persistently("read the Lease's settings", partial(election.adjust, election, client))
        async with asyncio.TaskGroup() as group:
            for candidate in candidates(client, election, self.operator.object_name):
                group.create_task(self._campaign(candidate, parts))

    async def _campaign(self, candidate: Candidate, parts: Sequence[Work]) -> None:
        async def lead(after_another: bool) -> None:
            # A watch may not have brought the last writes of the leader before, and nothing says whether it has.
            if after_another:
                self.cluster.cache.relist({kind for part in parts for kind in _kinds_of(part)})
            await self._work(parts, candidate.bucket)

        with self.cluster.health.checking("election", lambda: candidate.fault):
            await candidate.run(lead, self._finish_writes)

    async def _work(self, parts: Sequence[Work], bucket: Bucket) -> None:
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(self.cluster.health.supervise(part.name, partial(self._run_part, part, bucket)))

    async def _run_part(self, part: Work, bucket: Bucket) -> None:
        await self.cluster.cache.synced(_kinds_of(part))
        if isinstance(part, Controller):
            await Reconciler(part, self.cluster, bucket).run()
        elif bucket.number == 0:
            await part.run(self.cluster)

    async def _finish_writes(self) -> None:
        await self.cluster.writer.finish(FINISH_WRITES_SECONDS)

    def _report_malformed(self, kind: type[Resource], obj: Malformed) -> None:
        fields = {"resource": kind.api.resource, "namespace": obj.namespace, "name": obj.name}
        get_logger("cache").error("an object does not fit its type, and is left alone", error=obj.error, **fields)
        metrics.malformed.labels(kind.api.resource).inc()
        self.cluster.events.emit(obj, "Malformed", f"cannot be read: {obj.error}", warning=True, kind=kind)


def _kinds_of(part: Work) -> Sequence[type[Resource]]:
    return part.kinds if isinstance(part, Controller) else part.watches
