"""Puts the log, the exchange and the ingress together, for as long as the operator runs."""

from __future__ import annotations

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from trimtab import Cluster, Key, KubeError, NotFound, Resource, get_logger
from trimtab.eventing.access import Gate
from trimtab.eventing.api.kinds import Trigger
from trimtab.eventing.api.policies import EventPolicy
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import Features
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.inspection import Inspection
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.eventing.delivery.metrics import ExchangeMetrics
from trimtab.eventing.entrance import Entrance, entrance
from trimtab.eventing.event_types import EventTypes
from trimtab.eventing.route_table import KINDS, RouteTable
from trimtab.eventing.storage import open_log
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.model import decode

HOUSEKEEPING_SECONDS = 2

log = get_logger("eventing")


@dataclass(frozen=True)
class DataPlane:
    exchange: Exchange
    routes: RouteTable
    entrance: Entrance
    event_types: EventTypes


@asynccontextmanager
async def data_plane(cluster: Cluster) -> AsyncIterator[DataPlane]:
    configuration = cluster.use(Configuration)
    environment = configuration.environment
    _allow_many_connections()
    # A log belongs to one cluster: against another, all its Triggers would seem deleted.
    cluster_uid = (await cluster.client.get(Namespace, "kube-system")).uid
    directory = environment.state / cluster_uid
    cluster.cache.informer(EventPolicy).relist()  # a first list may lag, and so miss a policy
    # Before the log is opened, or a replica that is stuck here would hold a share of it idle.
    await cluster.cache.synced(KINDS)
    async with AsyncExitStack() as stack:
        event_log = await stack.enter_async_context(open_log(environment, cluster_uid))
        exchange = await stack.enter_async_context(
            Exchange.running(event_log, environment.limits, partial(_warn, cluster))
        )
        exchange.tracer = cluster.tracer
        # A subscriber may be one of our own Brokers, so deliveries run only while the ingress listens.
        exchange.halt("the broker is starting")
        routes = RouteTable(cluster, exchange)
        stack.enter_context(routes.following())
        identity = {"domain": environment.metrics_domain, "pod": environment.pod_name}
        cluster.metrics.register(ExchangeMetrics(exchange, identity, lambda: configuration.observability.value.metrics))
        event_types = EventTypes()

        def collect(features: Features) -> None:
            exchange.event_types = event_types if features.event_types else None

        stack.enter_context(configuration.features.following(collect))
        inspect = Inspection(exchange, Gate(cluster.cache).admit).respond
        doors = await stack.enter_async_context(entrance(cluster, exchange, inspect, directory))
        yield DataPlane(exchange, routes, doors, event_types)


async def record_event_types(cluster: Cluster) -> None:
    await cluster.use(DataPlane).event_types.record(cluster)


async def keep_house(cluster: Cluster) -> None:
    """Expires parked events, drops the backlogs of deleted Triggers and gives space back."""
    exchange = cluster.use(DataPlane).exchange
    while True:
        await asyncio.sleep(HOUSEKEEPING_SECONDS)
        try:
            await exchange.expire()
            await exchange.log.compact()
            for uid, key in exchange.log.triggers().items():
                if uid not in exchange.lanes and await _is_deleted(cluster, uid, key):
                    backlog = exchange.log.backlog(uid, key)
                    if left := backlog.owed.events + backlog.parked.events:
                        log.warning("a deleted Trigger's events are dropped", trigger=str(key), events=left)
                    await exchange.log.discard(uid)
        except (KubeError, LogUnavailable) as error:
            log.warning("housekeeping is put off", error=str(error))


async def _is_deleted(cluster: Cluster, uid: str, key: Key) -> bool:
    """Only the API server's word is enough to drop events on."""
    known = cluster.cache.malformed(Trigger).get(key) or cluster.cache.get(Trigger, key)
    if known and known.metadata.uid == uid:
        return False
    try:
        return decode(await cluster.client.get_metadata(Trigger, key.name, key.namespace), Resource).uid != uid
    except NotFound:
        return True


def _warn(cluster: Cluster, trigger: Key, reason: str, message: str) -> None:
    log.warning(message, trigger=str(trigger), reason=reason)
    if found := cluster.cache.get(Trigger, trigger):
        cluster.events.emit(found, reason, message, warning=True)


def _allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
