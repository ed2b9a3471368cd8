"""A proxy in front of the API server that records requests and misbehaves on demand."""

from __future__ import annotations

import asyncio
import ssl
import threading
import time
from collections.abc import Coroutine
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self, Unpack

import aiohttp
from aiohttp import web

from trimtab.kube.model import Json, encode
from trimtab.local.plane import ControlPlane
from trimtab.testing.faults import Fault, Match, Request

_FORWARDED = ("accept", "authorization", "content-type", "user-agent")
_RETURNED = ("content-type", "retry-after", "warning")


class FaultProxy:
    """Serves TLS at `url`, on a thread of its own, so that a test may block. `kubeconfig` leads through it.

    Faults pick requests by `method`, `path` (a regular expression) and `watch`. The oldest that fits applies.
    """

    def __init__(self, plane: ControlPlane, directory: Path) -> None:
        self.url = ""
        self.kubeconfig = directory / "proxy.kubeconfig"
        self.requests: list[Request] = []
        self._plane = plane
        self._faults: list[Fault] = []
        self._token: str | None = None
        self._connections: set[asyncio.Transport] = set()
        self._silenced: set[asyncio.Transport] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fault-proxy", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._call(self._open())
        self._plane.write_kubeconfig(self.kubeconfig, {"token": self._plane.token("subject")}, self.url)
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, **match: Unpack[Match]) -> list[Request]:
        return [request for request in self.requests if request.matches(match)]

    def answer(
        self, status: int, *, retry_after: float | None = None, times: int | None = None, **match: Unpack[Match]
    ) -> Fault:
        """Refuses requests, which never reach the server."""
        return self._add(Fault("answer", match, times, status, retry_after))

    def expire_watches(self, *, times: int | None = 1, path: str = "") -> Fault:
        """Answers new watches with 410 in an ERROR event, as a server without the history does. See also `cut`."""
        return self._add(Fault("expire", {"path": path, "watch": True}, times))

    def delay_events(self, seconds: float, *, path: str = "") -> Fault:
        """Makes watches, open ones too, lag by that long."""
        return self._add(Fault("delay", {"path": path, "watch": True}, seconds=seconds))

    def drop_reply(self, *, times: int | None = 1, **match: Unpack[Match]) -> Fault:
        """Lets the server carry out requests, then cuts the connection in place of answering."""
        return self._add(Fault("drop-reply", match, times))

    def hold(self, *, times: int | None = None, **match: Unpack[Match]) -> Fault:
        """Keeps requests from the server until the fault is lifted. Its `hits` show what has arrived."""
        return self._add(Fault("hold", match, times))

    def demand_token(self, token: str | None) -> None:
        """Answers 401 to any other token, and passes this one as the subject's. None ends that."""
        self._token = token

    def swallow(self) -> None:
        """Makes the connections that are open now pass nothing ever again, without closing. New ones work."""
        self._silenced |= self._connections

    def hang(self) -> Fault:
        """As `swallow`, and so too for each connection that is used before the fault is lifted."""
        fault = self._add(Fault("hang", {}))
        self.swallow()
        return fault

    def cut(self) -> None:
        """Breaks every open connection."""
        self._call(self._cut())

    def _add(self, fault: Fault) -> Fault:
        self._faults.append(fault)
        return fault

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self) -> None:
        trust = ssl.create_default_context(cafile=self._plane.ca)
        self._upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0), timeout=aiohttp.ClientTimeout()
        )
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(self._plane.certificate, self._plane.key)
        server = web.Server(self._serve, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=identity).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _close(self) -> None:
        await self._cut()
        await self._runner.cleanup()
        await self._upstream.close()

    async def _cut(self) -> None:
        while self._connections:
            self._connections.pop().abort()

    async def _serve(self, incoming: web.BaseRequest) -> web.StreamResponse:
        connection = incoming.transport
        if connection is None:
            raise asyncio.CancelledError
        self._connections.add(connection)
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Request(incoming.method, incoming.path, dict(incoming.query), headers, await incoming.content.read())
        self.requests.append(request)
        await self._hang_if_silenced(connection)
        if self._token is not None and request.token != self._token:
            return _refuse(request, 401)
        fault = next((fault for fault in self._faults if fault.effect != "delay" and fault.applies_to(request)), None)
        if fault:
            fault.hits.append(request)
            if fault.effect == "hang":
                await asyncio.Future()
            if fault.effect == "answer":
                return _refuse(request, fault.status, fault.seconds)
            if fault.effect == "expire":
                request.answered(200)
                event = {"type": "ERROR", "object": _status(410) | {"reason": "Expired"}}
                return web.Response(body=encode(event) + b"\n", content_type="application/json")
            while fault.effect == "hold" and not fault.lifted.is_set():  # noqa: ASYNC110 (another thread lifts it)
                await asyncio.sleep(0.005)
        try:
            return await self._forward(incoming, request, connection, bool(fault and fault.effect == "drop-reply"))
        except (aiohttp.ClientError, ConnectionError):
            connection.abort()
            raise asyncio.CancelledError from None

    async def _forward(
        self, incoming: web.BaseRequest, request: Request, connection: asyncio.Transport, drop_reply: bool
    ) -> web.StreamResponse:
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        if self._token is not None:
            headers["authorization"] = f"Bearer {self._plane.token('subject')}"
        url = self._plane.url + incoming.raw_path
        async with self._upstream.request(request.method, url, headers=headers, data=request.body or None) as reply:
            request.answered(reply.status)
            if drop_reply:
                raise ConnectionAbortedError
            await self._hang_if_silenced(connection)
            returned = [(name, value) for name, value in reply.headers.items() if name.lower() in _RETURNED]
            response = web.StreamResponse(status=reply.status, headers=returned)
            await response.prepare(incoming)
            await self._relay(request, reply, response, connection)
            return response

    async def _relay(
        self, request: Request, reply: aiohttp.ClientResponse, response: web.StreamResponse, to: asyncio.Transport
    ) -> None:
        """Reads ahead of writing, so that a delay is the same for each event and does not add up."""
        arrivals: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def read() -> None:
            try:
                async for chunk in reply.content.iter_any():
                    arrivals.put_nowait((time.monotonic(), chunk))
            finally:
                arrivals.put_nowait((0, b""))

        reader = asyncio.create_task(read())
        try:
            while True:
                arrived, chunk = await arrivals.get()
                while time.monotonic() < arrived + self._lag(request):  # noqa: ASYNC110 (the lag can change)
                    await asyncio.sleep(0.005)
                await self._hang_if_silenced(to)
                if not chunk:
                    return await reader
                await response.write(chunk)
        finally:
            reader.cancel()

    def _lag(self, request: Request) -> float:
        return sum(
            fault.seconds or 0 for fault in self._faults if fault.effect == "delay" and fault.applies_to(request)
        )

    async def _hang_if_silenced(self, connection: asyncio.Transport) -> None:
        if connection in self._silenced:
            await asyncio.Future()


def _status(code: int) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": HTTPStatus(code).phrase.replace(" ", ""),
        "message": f"the test proxy answered {code}",
    }


def _refuse(request: Request, code: int, retry_after: float | None = None) -> web.Response:
    request.answered(code)
    headers = {} if retry_after is None else {"Retry-After": f"{retry_after:g}"}
    return web.Response(status=code, headers=headers, body=encode(_status(code)), content_type="application/json")
