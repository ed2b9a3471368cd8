"""Dispatch for one Trigger: attempts, retries, replies and dead letters."""

from __future__ import annotations

import base64
import time
from typing import TYPE_CHECKING

from trimtab.eventing.delivery.connection import Answer
from trimtab.eventing.delivery.log import Backlog, Delivery, Failure
from trimtab.eventing.delivery.metrics import TriggerCounts
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.routes import TriggerRoute, redacted
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.delivery.spans import attempt
from trimtab.eventing.delivery.stamps import with_hops
from trimtab.eventing.envelope import Envelope, MalformedEvent, read_event

if TYPE_CHECKING:
    from trimtab.eventing.delivery.exchange import Exchange


class Lane:
    """Has a backlog and workers of its own, so a slow subscriber delays no other. An idle lane has no task."""

    def __init__(self, exchange: Exchange, route: TriggerRoute, backlog: Backlog) -> None:
        self.route = route
        self.backlog = backlog
        self.counts = TriggerCounts()
        self.last_error: tuple[float, str] | None = None
        self._exchange = exchange
        self._busy = 0
        backlog.on_ready = self.start

    def start(self, deliveries: int) -> None:
        """Adds workers for that many deliveries, as far as the limit allows."""
        for _ in range(min(deliveries, self._exchange.limits.concurrency - self._busy) if self._subscriber() else 0):
            self._busy += 1
            self._exchange.workers.start(self._work())

    def resume(self) -> None:
        """Looks at the backlog again, after a change that may let it flow."""
        self.start(self.backlog.owed.events)

    async def call(self, subscriber: Target, event: Envelope) -> Answer:
        """One attempt."""
        started = time.monotonic()
        answer = await self._post(subscriber, event, {"prefer": "reply", "kn-namespace": self.route.trigger.namespace})
        self.counts.attempted(answer.code, time.monotonic() - started)
        if not answer.accepted:
            self.last_error = time.time(), f"subscriber: {answer}"
        return answer

    async def call_sink(self, sink: Target, letter: Envelope) -> Answer:
        """One attempt at the dead letter sink."""
        answer = await self._post(sink, letter, {"kn-namespace": self.route.trigger.namespace})
        if answer.accepted:
            self.counts.dead_lettered += 1
        else:
            self.last_error = time.time(), f"dead letter sink: {answer}"
        return answer

    def reply_in(self, answer: Answer, event: Envelope) -> Envelope | None:
        """The event that a subscriber answered with, if it may go on. Nothing here makes the delivery a failure."""
        if answer.code == 202 or not (answer.body or "ce-specversion" in answer.headers()):
            return None
        try:
            if answer.cut:
                raise MalformedEvent(f"it has more than {self._exchange.limits.event_bytes} bytes")
            reply = read_event(answer.headers().items(), answer.body)
        except MalformedEvent as error:
            self.counts.stray_answers += 1
            self._warn("StrayAnswer", f"The subscriber took an event, but its answer is no reply: {error}")
            return None
        if event.hops <= 1:
            self.counts.looping_replies += 1
            self._warn("HopLimitReached", "A reply was refused at the hop limit: this Trigger is part of a loop")
            return None
        for header in ("traceparent", "tracestate"):
            if header in event.headers:
                reply.headers.setdefault(header, event.headers[header])
        return reply

    def _subscriber(self) -> Target | None:
        return self.route.subscriber if self._exchange.delivers(self) else None

    async def _work(self) -> None:
        try:
            while (subscriber := self._subscriber()) and (delivery := self.backlog.take()):
                if delivery.failure:
                    await self._dead_letter(delivery, delivery.failure)
                else:
                    await self._deliver(delivery, subscriber)
        finally:
            self._busy -= 1

    async def _deliver(self, delivery: Delivery, subscriber: Target) -> None:
        answer = await self.call(subscriber, delivery.event)
        if answer.accepted:
            try:
                if reply := self.reply_in(answer, delivery.event):
                    await self._exchange.reply(self.route, reply, delivery.event.hops - 1)
            except Refused as refusal:
                # Only the subscriber can make the reply again, so the attempt counts as failed.
                answer = Answer(refusal.code, f"the reply was refused: {refusal}".encode())
                self.last_error = time.time(), answer.body.decode()
            else:
                self.counts.delivered += 1
                self.backlog.finish(delivery)
                return
        if not self._retry(delivery, answer):
            delivery.attempts = 0
            delivery.failure = Failure(redacted(subscriber.url), answer.code or 500, answer.body)
            await self._dead_letter(delivery, delivery.failure)

    async def _dead_letter(self, delivery: Delivery, failure: Failure) -> None:
        if sink := self.route.dead_letter_sink:
            letter = delivery.event.extended(
                knativeerrordest=failure.destination,
                knativeerrorcode=str(failure.code),
                knativeerrordata=base64.b64encode(failure.body).decode(),
            )
            answer = await self.call_sink(sink, letter)
            if answer.accepted:
                self.backlog.finish(delivery)
                return
            if self._retry(delivery, answer):
                return
        self.counts.parked += 1
        self.backlog.park(delivery)
        self._warn("EventsParked", "Events that could not be delivered are parked: see `trimtab events backlog`")

    def _retry(self, delivery: Delivery, answer: Answer) -> bool:
        """An attempt is never the last if delivery was suspended meanwhile, as for a shutdown, which may be why it
        failed: its reply was refused, or its subscriber is a Broker of ours."""
        now = time.time()
        pause = self.route.policy.pause(delivery.attempts, answer.code, answer.headers().get("retry-after"), now)
        if pause is not None:
            delivery.attempts += 1
        elif self._subscriber():
            return False
        self.backlog.defer(delivery, now + (pause or 0))
        return True

    async def _post(self, target: Target, event: Envelope, extra: dict[str, str]) -> Answer:
        policy = self.route.policy
        if target.url.startswith(self._exchange.own_urls):  # Brokers that feed each other share one hop limit
            event = with_hops(event, event.hops)
        headers, body = event.structured() if policy.structured else (event.headers, event.data)
        headers = headers | extra
        with attempt(self._exchange.tracer, self.route.trigger, target.url, event, headers) as span:
            answer = await self._exchange.sender.post(target, headers, body, policy.timeout)
            span.answered(answer.code)
        return answer

    def _warn(self, reason: str, message: str) -> None:
        self._exchange.warn(self.route.trigger, reason, message)
