"""The listeners for `/healthz`, `/readyz` and `/metrics`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from prometheus_client import REGISTRY, generate_latest

from trimtab.runtime.cluster import Cluster
from trimtab.runtime.listeners import bind_address, listening
from trimtab.runtime.logs import get_logger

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


async def _metrics(_: web.BaseRequest, cluster: Cluster) -> web.Response:
    body = generate_latest(REGISTRY) + generate_latest(cluster.metrics)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


async def _dispatch(routes: Sequence[Route], cluster: Cluster, request: web.BaseRequest) -> web.StreamResponse:
    for route in routes:
        if route.path == request.path:
            return await route.respond(request, cluster)
    return web.Response(status=404, text="not found")


@asynccontextmanager
async def serving_probes(
    cluster: Cluster, probes: str | None, metrics: str | None, more: Sequence[Route]
) -> AsyncIterator[dict[str, str]]:
    """Yields the URL of each path. Probes and metrics share a listener if they have one address."""
    by_address: dict[str, list[Route]] = {}
    if probes:
        by_address[probes] = [Route("/healthz", _healthz), Route("/readyz", _readyz), *more]
    if metrics:
        by_address.setdefault(metrics, []).append(Route("/metrics", _metrics))
    urls: dict[str, str] = {}
    async with AsyncExitStack() as stack:
        for address, routes in by_address.items():
            host, port = bind_address(address, cluster.client.credentials.in_cluster)
            paths = ", ".join(route.path for route in routes)
            port = await stack.enter_async_context(listening(paths, partial(_dispatch, routes, cluster), host, port))
            url = f"http://{f'[{host}]' if host and ':' in host else host or 'localhost'}:{port}"
            log.info("serving probes and metrics", url=url, paths=paths)
            urls |= {route.path: url + route.path for route in routes}
        yield urls
