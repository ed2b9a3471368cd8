"""Talking to a Broker from outside the operator, with the user's own Kubernetes rights."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from trimtab import ApiError, Backoff, Client, Key, Scope, UsageError
from trimtab.eventing.access import HEADER, proof
from trimtab.eventing.api.kinds import CLASS_ANNOTATION, Broker
from trimtab.eventing.api.reports import BacklogReport
from trimtab.eventing.delivery.dialer import trusting
from trimtab.eventing.delivery.routes import redacted
from trimtab.eventing.envelope import Envelope
from trimtab.eventing.security.tokens import Token
from trimtab.eventing.security.verifier import TOKEN_HEADER
from trimtab.kube.model import decode

SILENCE_SECONDS = 120
PROOF_SECONDS = 10
"""How long the operator's watch gets to bring it the proof."""

_TOKEN = re.compile(r"[\w.~+/=-]+", re.ASCII)
_SERVICE = re.compile(r"(?P<name>[^.]+)\.(?P<namespace>[^.]+)\.svc(\..+)?")


class Missed(NamedTuple):
    """Events that a tail was too slow for."""

    events: int


class BrokerClient:
    """`url` replaces the scheme, host and port of the Broker's address, as for a port-forward."""

    def __init__(self, client: Client, broker: Broker, url: str | None = None) -> None:
        if not (broker.status and broker.status.address):
            raise UsageError(f"the Broker {broker.key} has no address yet")
        self._client = client
        self._broker = broker
        self._published = (broker.status.addresses or (broker.status.address,))[0]
        try:
            self._address = URL(f"{url.rstrip('/')}/{broker.key}" if url else self._published.url)
        except ValueError:
            raise UsageError(f"the address of the Broker {broker.key} is not a URL") from None

    def token_of(self, account: Key) -> Token | None:
        """For this Broker, if it wants one. That takes the right to create tokens of the service account."""
        return Token(self._client, account, self._published.audience) if self._published.audience else None

    async def send(self, event: Envelope, token: str | None = None) -> None:
        if (audience := self._published.audience) and not token:
            raise UsageError(f"the Broker wants a token for {audience}: give --service-account or --token-file")
        if token and not _TOKEN.fullmatch(token):
            raise UsageError("the token has characters that no bearer token has")
        async with self._request("POST", "", {}, event.headers, event.data, token):
            pass

    async def backlog(self, trigger: str | None = None) -> list[BacklogReport]:
        async with self._inspect("GET", "backlog", trigger) as response:
            return decode(await response.read(), list[BacklogReport])

    async def replay(self, trigger: str | None = None) -> dict[str, int]:
        """Returns how many parked events each Trigger is owed again."""
        async with self._inspect("POST", "replay", trigger) as response:
            return decode(await response.read(), dict[str, int])

    @asynccontextmanager
    async def tail(self, trigger: str | None = None) -> AsyncIterator[AsyncIterator[bytes | Missed]]:
        """The events that the Broker takes in from when the block is entered, each as a line of JSON."""

        async def lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes | Missed]:
            unfinished = b""
            async for chunk in response.content.iter_any():
                *whole, unfinished = (unfinished + chunk).split(b"\n")
                for line in filter(None, whole):
                    yield Missed(int(line)) if line.isdigit() else line

        async with self._inspect("GET", "tail", trigger) as response:
            yield lines(response)

    @asynccontextmanager
    async def _inspect(self, method: str, verb: str, trigger: str | None) -> AsyncIterator[aiohttp.ClientResponse]:
        if not self._broker.ours:
            broker_class = self._broker.metadata.annotations.get(CLASS_ANNOTATION)
            raise UsageError(f"the Broker {self._broker.key} is of the class {broker_class}, which is not trimtab's")
        query, backoff = {"trigger": trigger} if trigger else {}, Backoff(0.01, 0.5)
        deadline = asyncio.get_running_loop().time() + PROOF_SECONDS
        async with AsyncExitStack() as stack:
            async with proof(self._client, self._broker.key) as secret:
                while True:
                    try:
                        request = self._request(method, f"/{verb}", query, {HEADER: secret}, b"")
                        response = await stack.enter_async_context(request)
                        break
                    except ApiError as error:
                        if (
                            error.code != 403
                            or HEADER not in str(error)
                            or asyncio.get_running_loop().time() > deadline
                        ):
                            raise
                    await backoff.sleep()
            yield response

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        suffix: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        body: bytes,
        token: str | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A cluster's own names mean nothing outside it, so from there the API server's proxy leads to them."""
        address, service = self._address, _SERVICE.fullmatch(self._address.host or "")
        try:
            async with AsyncExitStack() as stack:
                if service and not self._client.credentials.in_cluster:
                    port = f"{'https:' if address.scheme == 'https' else ''}{service['name']}:{address.port}"
                    home = f"/api/v1/namespaces/{service['namespace']}/services/{port}"
                    headers = {**headers, TOKEN_HEADER: token} if token else headers
                    path = f"{home}/proxy{address.raw_path}{suffix}"
                    sending = self._client.transport.send(method, path, query, body, dict(headers), SILENCE_SECONDS)
                    yield await stack.enter_async_context(await sending)
                    return
                headers = {**headers, "Authorization": f"Bearer {token}"} if token else headers
                timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=SILENCE_SECONDS)
                session = aiohttp.ClientSession(timeout=timeout, skip_auto_headers=["Content-Type"], headers=headers)
                http = await stack.enter_async_context(session)
                response = await http.request(
                    method, f"{address}{suffix}", params=query, data=body, allow_redirects=False, **self._verification()
                )
                await stack.enter_async_context(response)
                if response.status >= 300:
                    text = (await response.content.read(500)).decode(errors="replace").strip()
                    raise ApiError(response.status, "", f"the Broker answered {response.status}: {text}")
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UsageError(f"cannot reach the Broker at {redacted(str(address))}: {error}") from None

    def _verification(self) -> dict[str, Any]:
        """At the end of a port-forward the certificate still has the Service's name."""
        if self._address.scheme != "https":
            return {}
        published = URL(self._published.url)
        name = published.host if published.scheme == "https" else None
        try:
            return {"ssl": trusting(self._published.ca_certs), "server_hostname": name}
        except ValueError as error:
            raise UsageError(f"the address of the Broker {self._broker.key}: {error}") from None


async def backlogs(client: Client, namespace: str, url: str | None = None) -> list[BacklogReport]:
    """Of every Broker that trimtab serves in a namespace, or with `""` in all."""
    reports = []
    for broker in await client.list(Broker, Scope(namespace)):
        if broker.ours and broker.status and broker.status.address:
            reports += await BrokerClient(client, broker, url).backlog()
    return reports
