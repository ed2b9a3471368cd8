"""Answers `trimtab events tail`, `backlog` and `replay`, for those who prove their rights."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web

from trimtab import Key
from trimtab.eventing.access import HEADER
from trimtab.eventing.api.reports import BacklogReport
from trimtab.eventing.delivery.exchange import Exchange, Hub
from trimtab.eventing.delivery.lane import Lane
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.envelope import Envelope
from trimtab.kube.model import encode

TAIL_SECONDS = 3600
"""Rights are proved only at the start, so a tail must not outlast their withdrawal for long."""
TAIL_BUFFER_BYTES = 32 * 2**20
HEARTBEAT_SECONDS = 10


class Inspection:
    def __init__(self, exchange: Exchange, admit: Callable[[Key, str], bool]) -> None:
        self._exchange = exchange
        self._admit = admit

    async def respond(self, request: web.BaseRequest, broker: Key, verb: str) -> web.StreamResponse:
        if (request.method, verb) not in (("GET", "tail"), ("GET", "backlog"), ("POST", "replay")):
            raise Refused(404, "the address of a Broker is /NAMESPACE/NAME")
        if not self._admit(broker, request.headers.get(HEADER, "")):
            raise Refused(403, f"this needs proof of rights on the Broker in {HEADER}, as `trimtab events` gives")
        if not (hub := self._exchange.hubs.get(broker)):
            raise Refused(404, f"the Broker {broker} is not served here")
        name = request.query.get("trigger")
        lanes = [lane for lane in hub.lanes.values() if name in (None, lane.route.name)]
        if name and not lanes:
            raise Refused(404, f"no Trigger {name} is subscribed to the Broker {broker}")
        if verb == "backlog":
            return web.json_response(body=encode([_report(lane, self._exchange.log.shared) for lane in lanes]))
        try:
            if verb == "tail":
                return await self._tail(request, hub, lanes[0] if name else None)
            return web.json_response({lane.route.name: await lane.backlog.replay() for lane in lanes})
        except LogUnavailable as error:
            raise Refused(503, str(error)) from error

    async def _tail(self, request: web.BaseRequest, hub: Hub, lane: Lane | None) -> web.StreamResponse:
        if self._exchange.halted:
            raise Refused(503, self._exchange.halted)
        tap, response = _Tap(lane), web.StreamResponse(headers={"Content-Type": "application/jsonl"})
        hub.taps.add(tap.offer)
        try:
            with suppress(TimeoutError, ConnectionError):
                async with self._exchange.log.watch(hub.key, tap.offer), asyncio.timeout(TAIL_SECONDS):
                    await response.prepare(request)
                    while self._exchange.hubs.get(hub.key) is hub and hub.route:
                        await response.write(await tap.lines())
        finally:
            hub.taps.discard(tap.offer)
        return response


class _Tap:
    """A slow reader misses events, and is told how many by a line with a number. It never holds up the Broker."""

    def __init__(self, lane: Lane | None) -> None:
        self._lane = lane
        self._events: list[Envelope] = []
        self._bytes = self._missed = 0
        self._filled = asyncio.Event()

    def offer(self, event: Envelope) -> None:
        if self._lane and not self._lane.route.filter.matches(event.attributes):
            return
        if self._bytes > TAIL_BUFFER_BYTES:
            self._missed += 1
        else:
            self._events.append(event)
            self._bytes += len(event.data) + 2048
        self._filled.set()

    async def lines(self) -> bytes:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._filled.wait(), HEARTBEAT_SECONDS)
        # In valid JSON a line break can only be white space.
        lines = [event.document().translate(None, b"\r\n") for event in self._events]
        lines += [b"%d" % self._missed] if self._missed else []
        self._events, self._bytes, self._missed = [], 0, 0
        self._filled.clear()
        return b"\n".join(lines) + b"\n"


def _report(lane: Lane, shared: bool) -> BacklogReport:
    route, backlog = lane.route, lane.backlog
    return BacklogReport(
        namespace=route.broker.namespace,
        broker=route.broker.name,
        trigger=route.name,
        owed=backlog.owed.events,
        owed_bytes=backlog.owed.bytes,
        parked=backlog.parked.events,
        parked_bytes=backlog.parked.bytes,
        delivered=lane.counts.delivered,
        last_error=lane.last_error[1] if lane.last_error else None,
        last_error_time=datetime.fromtimestamp(int(lane.last_error[0]), UTC) if lane.last_error else None,
        shared=shared,
    )
