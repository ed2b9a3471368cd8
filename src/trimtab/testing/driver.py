"""A bare client for checks and benchmarks, which shares no code, and so no fault, with the operators they judge."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

import aiohttp
import msgspec

from trimtab.kube.errors import KubeError
from trimtab.local.plane import ControlPlane, content_type, refusal

T = TypeVar("T")


class _Metadata(msgspec.Struct, rename="camel"):
    uid: str = ""
    resource_version: str = ""


class _Listing(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] = []


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Driver:
    """Talks to `plane` as its administrator, by path and in plain JSON, inside an `async with` block."""

    def __init__(self, plane: ControlPlane) -> None:
        self._session = aiohttp.ClientSession(
            plane.url,
            headers={"Authorization": f"Bearer {plane.token()}", "Accept-Encoding": "identity"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca)),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**20,
        )
        self._watches: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for watch in self._watches:
            watch.cancel()
        endings = await asyncio.gather(*self._watches, return_exceptions=True)
        await self._session.close()
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending

    async def send(self, method: str, path: str, body: object = None) -> bytes:
        """A PATCH is a merge patch. Raises `ApiError` if the server refuses."""
        data = None if body is None else msgspec.json.encode(body)
        async with self._session.request(method, path, data=data, headers=content_type(method)) as response:
            answer = await response.read()
        if not response.ok:
            raise refusal(response.status, answer)
        return answer

    async def call(self, method: str, path: str, body: object = None) -> Any:
        """As `send`, with the answer decoded."""
        return msgspec.json.decode(await self.send(method, path, body))

    def follow(self, path: str, kind: type[T], observe: Callable[[T, bool], None]) -> asyncio.Event:
        """Calls `observe(obj, gone)` for every version of every object. The event is set after the first list.

        The kind need not exist yet.
        """
        listed = asyncio.Event()
        self._watches.append(asyncio.create_task(self._follow(path, kind, observe, listed)))
        return listed

    async def _follow(
        self, path: str, kind: type[T], observe: Callable[[T, bool], None], listed: asyncio.Event
    ) -> None:
        objects, events = msgspec.json.Decoder(kind), msgspec.json.Decoder(_Event)
        heads = msgspec.json.Decoder(_Listing)
        known: dict[str, T] = {}

        def report(raw: msgspec.Raw, gone: bool = False) -> str:
            uid: str = heads.decode(raw).metadata.uid
            known[uid] = objects.decode(raw)
            observe(known.pop(uid) if gone else known[uid], gone)
            return uid

        while True:
            with suppress(KubeError, aiohttp.ClientError):
                listing = heads.decode(await self.send("GET", path))
                present = {report(item) for item in listing.items}
                for uid in known.keys() - present:
                    observe(known.pop(uid), True)
                listed.set()
                query = {"watch": "1", "resourceVersion": listing.metadata.resource_version}
                async with self._session.get(path, params=query, raise_for_status=True) as response:
                    async for line in response.content:
                        if (event := events.decode(line)).type != "ERROR":
                            report(event.object, event.type == "DELETED")
            await asyncio.sleep(0.2)
