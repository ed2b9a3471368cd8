"""The HTTP server. Each port serves Brokers' addresses, the filter that other channels call, and inspection."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from trimtab import Key, listening
from trimtab.eventing.api.names import FILTER_AUDIENCE, broker_audience
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.relay import relay
from trimtab.eventing.envelope import MAX_ATTRIBUTE_BYTES, Envelope, MalformedEvent, read_event
from trimtab.eventing.security.verifier import Verifier, token_in

BODY_SECONDS = 60
BODIES_AT_ONCE = 32
"""Memory for bodies that are still arriving, in events of the largest size."""

_ALLOW = {"Allow": "POST, OPTIONS"}
_HANDSHAKE = _ALLOW | {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*"}
_SOON = {"Retry-After": "1"}
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: _ALLOW, 429: _SOON, 503: _SOON}

Inspect = Callable[[web.BaseRequest, Key, str], Awaitable[web.StreamResponse]]
"""Answers a request for `/NAMESPACE/BROKER/VERB`."""


class Ingress:
    def __init__(self, exchange: Exchange, inspect: Inspect) -> None:
        self.verifier: Verifier | None = None
        """Without one, nobody is authenticated."""
        self._exchange = exchange
        self._inspect = inspect
        self._arriving_bytes = 0
        self._only_tls = False
        self._inspecting_in_clear: set[asyncio.Transport] = set()

    def require_tls(self, required: bool) -> None:
        """Also ends the tails that are running without it."""
        self._only_tls = required
        for transport in self._inspecting_in_clear if required else ():
            transport.abort()

    def listening(
        self, host: str | None, port: int, tls: ssl.SSLContext | None = None
    ) -> AbstractAsyncContextManager[int]:
        """Serves during the block, and yields the port."""
        return listening(
            "events", partial(self._respond, bool(tls)), host, port, tls, max_field_size=MAX_ATTRIBUTE_BYTES
        )

    async def _respond(self, encrypted: bool, request: web.BaseRequest) -> web.StreamResponse:
        try:
            if self._only_tls and not encrypted:
                raise Refused(404, "transport-encryption is strict: use the https address")
            match request.path.removesuffix("/").split("/"):
                case ["", namespace, broker, verb]:
                    with self._noting(None if encrypted else request.transport):
                        return await self._inspect(request, Key(namespace, broker), verb)
                case _ if request.method != "POST":
                    if request.method == "OPTIONS":
                        return web.Response(headers=_HANDSHAKE)
                    raise Refused(405, "events are sent with POST")
                case ["", namespace, broker]:
                    key = Key(namespace, broker)
                    sender = await self._sender(request, key) if self.verifier else None
                    await self._exchange.publish(key, await self._read(request), sender)
                    return web.Response(status=202)
                case ["", "triggers", namespace, trigger, uid, *leg] if leg in ([], ["reply"], ["dls"]):
                    caller = await self._caller(request, FILTER_AUDIENCE)
                    event = await self._read(request)
                    return await relay(self._exchange, Key(namespace, trigger), uid, "".join(leg), caller, event)
            raise Refused(404, "the address of a Broker is /NAMESPACE/NAME")
        except Refused as refusal:
            return web.Response(status=refusal.code, text=f"{refusal}\n", headers=_REFUSAL_HEADERS.get(refusal.code))

    @contextmanager
    def _noting(self, in_clear: asyncio.Transport | None) -> Iterator[None]:
        if in_clear:
            self._inspecting_in_clear.add(in_clear)
        try:
            yield
        finally:
            self._inspecting_in_clear.discard(in_clear)

    async def _caller(self, request: web.BaseRequest, audience: str) -> str | None:
        return await self.verifier.subject(token_in(request.headers), audience) if self.verifier else None

    async def _sender(self, request: web.BaseRequest, broker: Key) -> str | None:
        """Comes before the body, so that a stranger cannot make us hold one."""
        try:
            return await self._caller(request, broker_audience(broker))
        except Refused as refusal:
            if hub := self._exchange.hubs.get(broker):
                hub.answers[refusal.code] += 1
            raise

    async def _read(self, request: web.BaseRequest) -> Envelope:
        try:
            body = request.content.read_nowait() if request.content.is_eof() else await self._receive(request)
            self._require_fit(len(body))
            return read_event(request.headers.items(), body)
        except MalformedEvent as error:
            raise Refused(400, str(error)) from None
        except (HttpProcessingError, web.RequestPayloadError, ConnectionError):
            raise Refused(400, "the body cannot be read") from None
        except TimeoutError:
            raise Refused(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None

    async def _receive(self, request: web.BaseRequest) -> bytes:
        self._require_fit(request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunks, size = [], 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    size += len(chunk)
                    self._arriving_bytes += len(chunk)
                    self._require_fit(size)
                    if self._arriving_bytes > BODIES_AT_ONCE * self._exchange.limits.event_bytes:
                        raise Refused(429, "too many large events are arriving at once")
                    chunks.append(chunk)
        finally:
            self._arriving_bytes -= size
        return b"".join(chunks)

    def _require_fit(self, size: int) -> None:
        if size > self._exchange.limits.event_bytes:
            raise Refused(413, f"an event has at most {self._exchange.limits.event_bytes} bytes")
