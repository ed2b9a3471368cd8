"""Puts the log, the exchange and the ingress together, for as long as the operator runs."""

from __future__ import annotations

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from trimtab import (
    Cluster,
    Key,
    KubeError,
    NotFound,
    Resource,
    UsageError,
    bind_address,
    get_logger,
    private_directory,
    write_private,
)
from trimtab.eventing.access import Gate
from trimtab.eventing.api.kinds import Broker, Trigger
from trimtab.eventing.config.environment import SERVICES, Environment
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.ingress import Ingress
from trimtab.eventing.delivery.inspection import Inspection
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.eventing.delivery.metrics import ExchangeMetrics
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
    ingress_root: str
    filter_root: str

    def broker_url(self, broker: Broker) -> str:
        return f"{self.ingress_root}/{broker.key}"

    def filter_url(self, trigger: Trigger) -> str:
        return f"{self.filter_root}/triggers/{trigger.key}/{trigger.uid}"


@asynccontextmanager
async def data_plane(cluster: Cluster) -> AsyncIterator[DataPlane]:
    configuration = cluster.use(Configuration)
    environment = configuration.environment
    _allow_many_connections()
    # A log belongs to one cluster: against another, all its Triggers would seem deleted.
    cluster_uid = (await cluster.client.get(Namespace, "kube-system")).uid
    directory = environment.state / cluster_uid
    async with AsyncExitStack() as stack:
        event_log = await stack.enter_async_context(open_log(environment, cluster_uid))
        await cluster.cache.synced(KINDS)
        exchange = await stack.enter_async_context(
            Exchange.running(event_log, environment.limits, partial(_warn, cluster))
        )
        # A subscriber may be one of our own Brokers, so deliveries run only while the ingress listens.
        exchange.halt("the broker is starting")
        routes = RouteTable(cluster.cache, exchange)
        stack.enter_context(routes.following())
        identity = {"domain": environment.metrics_domain, "pod": environment.pod_name}
        cluster.metrics.register(ExchangeMetrics(exchange, identity, lambda: configuration.observability.value.metrics))
        ingress = Ingress(exchange, Inspection(exchange, Gate(cluster.cache).admit).respond)
        own_url = await _listen(stack, ingress, environment, directory / "listener.json")
        log.info("taking events", url=own_url)
        ingress_root, filter_root = (
            environment.url
            or (environment.service_url(name, environment.system_namespace) if environment.in_cluster else own_url)
            for name in SERVICES
        )
        exchange.own_urls = (f"{ingress_root}/",)
        configuration.features.listeners.append(lambda features: exchange.halt(features.lockdown))
        exchange.halt(configuration.features.value.lockdown)
        stack.callback(exchange.stop)
        yield DataPlane(exchange, routes, ingress_root, filter_root)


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


class _Listener(msgspec.Struct):
    version: int
    port: int


async def _listen(stack: AsyncExitStack, ingress: Ingress, environment: Environment, record: Path) -> str:
    """Returns the URL. A port of our own choosing is kept with the log, so that addresses survive a restart."""

    async def at(host: str | None, port: int) -> int:
        return await stack.enter_async_context(ingress.listening(host, port))

    if environment.address:
        host, port = bind_address(environment.address, environment.in_cluster)
        host_in_url = "127.0.0.1" if host in (None, "0.0.0.0", "::") else f"[{host}]" if ":" in str(host) else host
        return f"http://{host_in_url}:{await at(host, port)}"
    try:
        port = await at("127.0.0.1", decode(await asyncio.to_thread(record.read_bytes), _Listener).port)
    except (FileNotFoundError, msgspec.DecodeError, UsageError):
        port = await at("127.0.0.1", 0)
        await asyncio.to_thread(private_directory, record.parent)
        await asyncio.to_thread(write_private, record, msgspec.json.encode(_Listener(1, port)))
    return f"http://127.0.0.1:{port}"
