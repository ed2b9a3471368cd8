"""The ports at which events come in, and the addresses that lead to them."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from trimtab import Cluster, Context, Key, Scope, UsageError, bind_address, get_logger, private_directory, write_private
from trimtab.eventing.api.duck import Address
from trimtab.eventing.config.environment import SERVICES, Environment
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import Features
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.ingress import Ingress, Inspect
from trimtab.eventing.security.certificates import TLS_SECRETS, TRUST_BUNDLES, Certificate, trusted_authorities
from trimtab.eventing.security.issuer import Issuer, fetch_issuer
from trimtab.eventing.security.verifier import Verifier
from trimtab.kube.builtin.core import ConfigMap, Secret
from trimtab.kube.model import decode

log = get_logger("eventing")


@dataclass(frozen=True)
class Door:
    """How others reach the ingress, or the filter."""

    plain_url: str
    secure_url: str
    certificate: Certificate

    async def addresses(self, ctx: Context[Any], path: str, audience: str) -> tuple[Address, ...]:
        """The one to prefer comes first. In permissive mode, https is offered only while it can be served."""
        features = await ctx.use(Configuration).features.read_in(ctx)
        wanted = audience if features.oidc else None
        plain = Address(name=self.plain_url.partition(":")[0], url=self.plain_url + path, audience=wanted)
        if features.encryption == "disabled":
            return (plain,)
        certificate = await self.certificate.read_in(ctx)
        secure = Address(name="https", url=self.secure_url + path, ca_certs=certificate.authority, audience=wanted)
        if features.encryption == "strict":
            return (secure,)
        return (plain,) if certificate.fault else (secure, plain)


@dataclass(frozen=True)
class Entrance:
    ingress: Door
    filter: Door


@asynccontextmanager
async def entrance(cluster: Cluster, exchange: Exchange, inspect: Inspect, directory: Path) -> AsyncIterator[Entrance]:
    """Opens the ports once all that guards them is in place, and then lets the exchange run."""
    configuration = cluster.use(Configuration)
    environment, features = configuration.environment, configuration.features
    async with AsyncExitStack() as stack:
        await _follow_trust_bundles(stack, cluster, exchange, environment.system_namespace)
        certificates = [Certificate(Key(environment.system_namespace, name)) for name in TLS_SECRETS]
        for certificate in certificates:
            store = await stack.enter_async_context(cluster.cache.following(Secret, certificate.scope))
            stack.enter_context(store.subscribe(certificate.changed))
        ingress = Ingress(exchange, inspect)
        fetch = partial(fetch_issuer, cluster.client, trust=exchange.sender.dialer.trust)
        guard = stack.enter_context(closing(_Guard(ingress, fetch)))
        stack.enter_context(features.following(guard.configure))
        plain, secure = await _listen(stack, ingress, environment, choosing(*certificates), directory)
        log.info("taking events", url=plain, tls=secure)
        by_service = environment.in_cluster and not environment.tls_url

        def door(service: str, certificate: Certificate) -> Door:
            inside = partial(environment.service_url, service, environment.system_namespace)
            return Door(
                environment.url or (inside() if environment.in_cluster else plain),
                inside(secure=True) if by_service else environment.tls_url or secure,
                certificate if by_service else certificates[0],
            )

        doors = Entrance(*map(door, SERVICES, certificates))
        exchange.own_urls = (f"{doors.ingress.plain_url}/", f"{doors.ingress.secure_url}/")
        stack.enter_context(features.following(lambda wanted: exchange.halt(wanted.lockdown)))
        stack.callback(exchange.stop)
        yield doors


class _Guard:
    """Has the ingress ask for what `config-features` says now."""

    def __init__(self, ingress: Ingress, fetch: Callable[[str], Awaitable[Issuer]]) -> None:
        self._ingress = ingress
        self._fetch = fetch
        self._issuer_url: str | None = None
        self._fetching: asyncio.Task[None] | None = None

    def configure(self, features: Features) -> None:
        self._ingress.require_tls(features.encryption == "strict")
        if (url := features.issuer_url if features.oidc and not features.lockdown else None) != self._issuer_url:
            self.close()
            self._issuer_url = url
            self._ingress.verifier = verifier = Verifier(partial(self._fetch, url)) if url else None
            self._fetching = asyncio.create_task(verifier.run()) if verifier else None

    def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()


async def _follow_trust_bundles(stack: AsyncExitStack, cluster: Cluster, exchange: Exchange, namespace: str) -> None:
    bundles = await stack.enter_async_context(
        cluster.cache.following(ConfigMap, Scope(namespace, labels=TRUST_BUNDLES))
    )
    stack.enter_context(
        bundles.subscribe(lambda *_: exchange.sender.trust(trusted_authorities(bundles.objects.values())))
    )


def choosing(ingress: Certificate, filter: Certificate) -> ssl.SSLContext:
    """One port serves both Services, each with its own certificate."""

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        chosen = filter if (name or "").startswith(f"{SERVICES[1]}.") else ingress
        connection.context = chosen.context or bare

    bare = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    bare.sni_callback = choose
    return bare


class _Ports(msgspec.Struct):
    version: int = 1
    port: int = 0
    tls_port: int = 0


async def _listen(
    stack: AsyncExitStack, ingress: Ingress, environment: Environment, tls: ssl.SSLContext, directory: Path
) -> tuple[str, str]:
    """Returns the two URLs. Ports of our own choosing are kept with the log, so that addresses survive a restart."""

    async def at(address: str | None, former: int, tls: ssl.SSLContext | None) -> tuple[str, int]:
        host, port = bind_address(address or f"127.0.0.1:{former}", environment.in_cluster)
        try:
            port = await stack.enter_async_context(ingress.listening(host, port, tls))
        except UsageError:
            if address:
                raise
            port = await stack.enter_async_context(ingress.listening(host, 0, tls))
        host_in_url = "127.0.0.1" if host in (None, "0.0.0.0", "::") else f"[{host}]" if ":" in str(host) else host
        return f"{'https' if tls else 'http'}://{host_in_url}:{port}", former if address else port

    record, kept = directory / "listener.json", _Ports()
    with suppress(FileNotFoundError, msgspec.DecodeError):
        kept = decode(await asyncio.to_thread(record.read_bytes), _Ports)
    plain, port = await at(environment.address, kept.port, None)
    secure, tls_port = await at(environment.tls_address, kept.tls_port, tls)
    if (chosen := _Ports(port=port, tls_port=tls_port)) != kept:
        await asyncio.to_thread(private_directory, directory)
        await asyncio.to_thread(write_private, record, msgspec.json.encode(chosen))
    return plain, secure
