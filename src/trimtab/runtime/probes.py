"""The listeners for `/healthz`, `/readyz` and `/metrics`."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from prometheus_client import REGISTRY, Metric, generate_latest
from yarl import URL

from trimtab.runtime.access import on_path
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.listeners import bind_address, listening
from trimtab.runtime.logs import get_logger
from trimtab.runtime.settings import Settings
from trimtab.runtime.tls import ForThisRun, FromFolder, ServingTls

log = get_logger("setup")


@dataclass(frozen=True)
class Route:
    """One more path on the listener of the probes."""

    path: str
    respond: Callable[[web.BaseRequest, Cluster], Awaitable[web.StreamResponse]]


def _verdict(faults: list[str]) -> web.Response:
    return web.Response(status=500, text="\n".join(faults)) if faults else web.Response(text="ok")


async def _healthz(_: web.BaseRequest, cluster: Cluster) -> web.Response:
    return _verdict(cluster.health.not_live())


async def _readyz(_: web.BaseRequest, cluster: Cluster) -> web.Response:
    return _verdict(cluster.health.not_ready())


@dataclass(frozen=True)
class _Collected:
    families: Sequence[Metric]

    def collect(self) -> Sequence[Metric]:
        return self.families


async def _metrics(_: web.BaseRequest, cluster: Cluster) -> web.Response:
    """Collectors read the cache, so they run on the event loop. Writing out thousands of series would hold it up."""
    body = await asyncio.to_thread(generate_latest, _Collected([*REGISTRY.collect(), *cluster.metrics.collect()]))
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


async def _dispatch(routes: Sequence[Route], cluster: Cluster, request: web.BaseRequest) -> web.StreamResponse:
    for route in routes:
        if route.path == request.path:
            return await route.respond(request, cluster)
    return web.Response(status=404, text="not found")


async def _guarded_metrics(request: web.BaseRequest, cluster: Cluster) -> web.Response:
    await cluster.access.require(request, on_path("get", "/metrics"))
    return await _metrics(request, cluster)


@asynccontextmanager
async def serving_probes(cluster: Cluster, settings: Settings, more: Sequence[Route]) -> AsyncIterator[dict[str, str]]:
    """Yields the URL of each path. Probes and plain metrics share a listener if they have one address."""
    in_cluster = cluster.client.credentials.in_cluster
    listeners: dict[tuple[str, bool], list[Route]] = {}
    if address := settings.probes_address(in_cluster):
        listeners[address, False] = [Route("/healthz", _healthz), Route("/readyz", _readyz), *more]
    if address := settings.metrics_address(in_cluster):
        route = Route("/metrics", _guarded_metrics if settings.secure_metrics else _metrics)
        listeners.setdefault((address, settings.secure_metrics), []).append(route)
    urls: dict[str, str] = {}
    async with AsyncExitStack() as stack:
        for (address, secure), routes in listeners.items():
            host, port = bind_address(address, in_cluster)
            paths, respond = ", ".join(route.path for route in routes), partial(_dispatch, routes, cluster)
            tls = await stack.enter_async_context(_metrics_tls(settings)) if secure else None
            port = await stack.enter_async_context(listening(paths, respond, host, port, tls))
            url = str(URL.build(scheme="https" if secure else "http", host=host or "localhost", port=port))
            log.info("serving probes and metrics", url=url, paths=paths)
            urls |= {route.path: url + route.path for route in routes}
        yield urls


@asynccontextmanager
async def _metrics_tls(settings: Settings) -> AsyncIterator[ssl.SSLContext]:
    folder = settings.metrics_certificates
    tls = await ServingTls.open(FromFolder(folder) if folder else ForThisRun(["localhost", "127.0.0.1"]), settings.tls)
    reloading = asyncio.create_task(tls.keep_current())
    try:
        yield tls.context
    finally:
        reloading.cancel()
