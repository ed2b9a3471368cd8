"""The routing table, and the way of an event from a Broker into the backlogs of its Triggers."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from trimtab import Key, Tracer
from trimtab.eventing.api.kinds import Broker, Trigger
from trimtab.eventing.delivery.lane import Lane
from trimtab.eventing.delivery.limits import Limits
from trimtab.eventing.delivery.log import EventLog, LogUnavailable
from trimtab.eventing.delivery.policy import DEFAULT_TIMEOUT
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.routes import BrokerRoute, TriggerRoute
from trimtab.eventing.delivery.sender import Sender, Target
from trimtab.eventing.delivery.spans import acceptance
from trimtab.eventing.delivery.stamps import stamp, with_hops
from trimtab.eventing.delivery.workers import Workers
from trimtab.eventing.envelope import Envelope
from trimtab.eventing.event_types import EventTypes
from trimtab.eventing.routing.index import FilterIndex

WARNING_INTERVAL = 60
DRAIN_SECONDS = 2
"""How long attempts under way get to end, so that a clean stop seldom repeats one."""

Warn = Callable[[Key, str, str], None]
"""Tells a Trigger's owner something: the Trigger, a reason and a message."""


class Hub:
    """A Broker and the Triggers that name it. Either may exist without the other."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.route: BrokerRoute | None = None
        self.lanes: dict[str, Lane] = {}
        self.index: FilterIndex[Lane] | None = None
        self.answers: defaultdict[int, int] = defaultdict(int)
        self.taps: set[Callable[[Envelope], None]] = set()

    def match(self, event: Envelope) -> list[Lane]:
        if self.index is None:  # built by the first event, so a burst of new Triggers builds it once
            self.index = FilterIndex((lane.route.filter, lane) for lane in self.lanes.values())
        return self.index.match(event.attributes)


class Exchange:
    def __init__(self, log: EventLog, limits: Limits, warn: Warn, sender: Sender, workers: Workers) -> None:
        self.log = log
        self.limits = limits
        self.sender = sender
        self.workers = workers
        self.tracer = Tracer()
        self.hubs: dict[Key, Hub] = {}
        self.lanes: dict[str, Lane] = {}
        self.halted: str | None = None
        self.own_urls: tuple[str, ...] = ()
        """What the addresses of our Brokers begin with."""
        self.event_types: EventTypes | None = None
        self._stopped = False
        self._warn = warn
        self._warned: set[tuple[Key, str]] = set()

    @classmethod
    @asynccontextmanager
    async def running(cls, log: EventLog, limits: Limits, warn: Warn) -> AsyncIterator[Exchange]:
        with closing(Sender(limits.event_bytes)) as sender:
            async with Workers(DRAIN_SECONDS) as workers:
                exchange = cls(log, limits, warn, sender, workers)
                try:
                    yield exchange
                finally:
                    exchange.stop()

    def set_broker(self, key: Key, route: BrokerRoute | None) -> None:
        hub = self.hubs.setdefault(key, Hub(key))
        if route != hub.route:
            hub.route = route
            for lane in hub.lanes.values():
                lane.resume()
        self._prune(key)

    def set_trigger(self, route: TriggerRoute) -> None:
        hub = self.hubs.setdefault(route.broker, Hub(route.broker))
        lane = self.lanes.get(route.uid)
        if lane is None:
            lane = self.lanes[route.uid] = Lane(self, route, self.log.backlog(route.uid, route.trigger))
        elif lane.route.broker != route.broker:
            self._detach(lane)
        if route.uid not in hub.lanes or lane.route.filter is not route.filter:
            hub.index = None
        hub.lanes[route.uid] = lane
        lane.route = route
        lane.resume()

    def remove_trigger(self, uid: str) -> None:
        """Stops routing to it. Attempts under way run to their end, and its backlog stays in the log."""
        if lane := self.lanes.pop(uid, None):
            self._detach(lane)

    def halt(self, reason: str | None) -> None:
        """Nothing is taken in or sent out while there is a reason."""
        self.halted = "the broker is stopping" if self._stopped else reason
        for lane in self.lanes.values():
            lane.resume()

    def stop(self) -> None:
        """Halts for good."""
        self._stopped = True
        self.halt(None)

    def delivers(self, lane: Lane) -> bool:
        hub = self.hubs.get(lane.route.broker)
        return not self.halted and hub is not None and hub.route is not None and hub.lanes.get(lane.route.uid) is lane

    async def publish(self, broker: Key, event: Envelope, sender: str | None = None, hops: int | None = None) -> None:
        """Returns when the event is safe with every Trigger that wants it. After Refused, none has it.

        `sender` is the subject of a verified token.
        """
        with acceptance(self.tracer, broker, event):
            await self._route(broker, event, sender, hops)
        if self.event_types:
            self.event_types.notice(Broker, broker, event)

    async def reply(self, route: TriggerRoute, event: Envelope, hops: int | None = None) -> None:
        """A reply is no way around a Broker's policies: it is sent by its Trigger."""
        await self.publish(route.broker, event, route.subject, hops)
        if self.event_types:
            self.event_types.notice(Trigger, route.trigger, event)

    async def _route(self, broker: Key, event: Envelope, sender: str | None, hops: int | None) -> None:
        hub = self.hubs.get(broker)
        if hub is None or hub.route is None:
            raise Refused(404, f"there is no Broker {broker}")
        try:
            if refusal := self.halted or hub.route.refusal:
                raise Refused(503, refusal)
            if hub.route.senders:
                hub.route.senders.require(sender, event.attributes)
            stamp(event, hops)
            if hub.route.channel:
                await self._forward(event, hub.route.channel)
            elif lanes := hub.match(event):
                self._require_room(lanes)
                await self.log.append(event, [lane.backlog for lane in lanes])
        except Refused as refused:
            hub.answers[refused.code] += 1
            raise
        except LogUnavailable as error:
            hub.answers[503] += 1
            raise Refused(503, str(error)) from error
        hub.answers[202] += 1
        for tap in hub.taps:
            tap(event)
        self.log.show(broker, event)

    async def expire(self) -> None:
        """Applies the limits on parked events."""
        for lane in list(self.lanes.values()):
            if count := await lane.backlog.expire(time.time() - self.limits.parked_seconds, self.limits.parked_bytes):
                lane.counts.expired += count
                limit = f"{self.limits.parked_seconds} seconds and {self.limits.parked_bytes} bytes"
                self.warn(lane.route.trigger, "ParkedEventsExpired", f"{count} parked events expired, past {limit}")

    def warn(self, trigger: Key, reason: str, message: str) -> None:
        """At most once a minute for each Trigger and reason, however many events give cause."""
        if (trigger, reason) not in self._warned:
            self._warned.add((trigger, reason))
            asyncio.get_running_loop().call_later(WARNING_INTERVAL, self._warned.discard, (trigger, reason))
            self._warn(trigger, reason, message)

    def _require_room(self, lanes: list[Lane]) -> None:
        for lane in lanes:
            owed = lane.backlog.owed
            if owed.events >= self.limits.backlog_events or owed.bytes >= self.limits.backlog_bytes:
                self.warn(lane.route.trigger, "BacklogFull", "The backlog is full, so events that match get a 429")
                raise Refused(429, f"the backlog of the Trigger {lane.route.trigger} is full")

    async def _forward(self, event: Envelope, channel: Target) -> None:
        headers = with_hops(event, event.hops).headers
        answer = await self.sender.post(channel, headers, event.data, DEFAULT_TIMEOUT)
        if not answer.accepted:
            raise Refused(answer.code if answer.code in (413, 429) else 503, f"the Broker's channel: {answer}")

    def _detach(self, lane: Lane) -> None:
        hub = self.hubs[lane.route.broker]
        del hub.lanes[lane.route.uid]
        hub.index = None
        self._prune(lane.route.broker)

    def _prune(self, key: Key) -> None:
        if self.hubs[key].route is None and not self.hubs[key].lanes:
            del self.hubs[key]
