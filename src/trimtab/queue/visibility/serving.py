"""Listening for the API server, for as long as it has an aggregation layer."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from trimtab import Cluster, Forbidden, ForThisRun, KubeError, Scope, ServingTls, bind_address, get_logger, listening
from trimtab.kube.builtin.core import ConfigMap, Service
from trimtab.kube.resource import Resource
from trimtab.kube.transport import is_loopback
from trimtab.queue.config import Configuration
from trimtab.queue.config.settings import tls_policy
from trimtab.queue.visibility.api import VisibilityApi
from trimtab.queue.visibility.callers import FrontProxy
from trimtab.queue.visibility.lineup import Lineup
from trimtab.queue.visibility.names import AUTHENTICATION, DEFAULT_PORT, VERSIONS, APIService, api_service

log = get_logger("visibility")

LOOPBACK_SERVICE = "trimtab-queue-visibility"
WITHDRAW_SECONDS = 2


async def serve(config: Configuration, cluster: Cluster) -> None:
    credentials = cluster.client.credentials
    if not (credentials.in_cluster or is_loopback(credentials.server)):
        log.info("the visibility API is not served, since the API server is on another machine")
        return
    lineup, changed = Lineup(config, cluster.cache), asyncio.Event()
    async with cluster.cache.following(ConfigMap, Scope(*AUTHENTICATION)) as store, asyncio.TaskGroup() as tasks:
        tasks.create_task(lineup.run())

        def described() -> FrontProxy | None:
            return FrontProxy.described_by(store.objects.get(AUTHENTICATION))

        with store.subscribe(lambda old, new: changed.set(), replay=False):
            while True:
                async with AsyncExitStack() as stack:
                    if front_proxy := described():
                        await stack.enter_async_context(_listening(config, cluster, lineup, front_proxy))
                    while described() == front_proxy:
                        await changed.wait()
                        changed.clear()


@asynccontextmanager
async def _listening(config: Configuration, cluster: Cluster, lineup: Lineup, proxy: FrontProxy) -> AsyncIterator[None]:
    section, in_cluster = config.file.visibility_server, cluster.client.credentials.in_cluster
    address = f"{section.bind_address}:{section.bind_port or (DEFAULT_PORT if in_cluster else 0)}"
    tls = await ServingTls.open(ForThisRun(["localhost"]), tls_policy(config), client_authority=proxy.authority)
    respond = VisibilityApi(cluster, lineup, proxy).respond
    async with AsyncExitStack() as stack:
        listener = listening("the visibility API", respond, *bind_address(address, in_cluster), tls.context)
        port = await stack.enter_async_context(listener)
        if not in_cluster:
            await _register_on_loopback(cluster, port, stack)
        log.info("serving the visibility API", port=port)
        yield


async def _register_on_loopback(cluster: Cluster, port: int, stack: AsyncExitStack) -> None:
    """Until the stack is left: an APIService that leads nowhere holds up the deletion of every namespace."""
    client, namespace = cluster.client, AUTHENTICATION.namespace

    async def withdraw(registration: Resource) -> None:
        with suppress(KubeError, TimeoutError):
            await asyncio.wait_for(client.delete(registration), WITHDRAW_SECONDS)

    service = {
        "metadata": {"name": LOOPBACK_SERVICE, "namespace": namespace},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    }
    try:
        await client.apply_from(Service, service)
        for version in VERSIONS:
            manifest = api_service(version, namespace, LOOPBACK_SERVICE, port)
            stack.push_async_callback(withdraw, await client.apply_from(APIService, manifest))
    except Forbidden as error:
        log.warning("the visibility API cannot be registered", error=str(error))
