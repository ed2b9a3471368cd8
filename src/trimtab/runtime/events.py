"""Kubernetes Events: merged while they wait, and sent when the writer has nothing better to do."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from trimtab.kube.builtin.core import Event, EventSource, ObjectReference
from trimtab.kube.client import Client
from trimtab.kube.errors import AlreadyExists, ApiError, KubeError, NotFound
from trimtab.kube.resource import ObjectMeta, Resource, now
from trimtab.runtime import metrics
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.logs import get_logger
from trimtab.runtime.slots import Slots

log = get_logger("events")

MAX_MESSAGE = 1024
MAX_BACKLOG = 100_000
REMEMBERED = 4096
LULL_SECONDS = 0.025
LONGEST_WAIT_SECONDS = 30
AT_ONCE = 8


class _Occurrence(NamedTuple):
    subject: ObjectReference
    type: str
    reason: str
    message: str
    component: str


@dataclass(slots=True)
class _Series:
    """The occurrences that one Event object stands for."""

    name: str
    first: datetime
    last: datetime
    count: int = 0
    stored: bool = False
    waiting_since: float = 0


class Recorder:
    def __init__(self, client: Client, slots: Slots, component: str, enabled: bool) -> None:
        self._client = client
        self._slots = slots
        self._component = component
        self._enabled = enabled
        self._waiting = OrderedDict[_Occurrence, _Series]()
        self._sent = OrderedDict[_Occurrence, _Series]()
        self._has_work = asyncio.Event()
        self._refusals: set[int] = set()

    def emit(
        self,
        obj: Resource,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        component: str = "",
        kind: type[Resource] | None = None,
    ) -> None:
        """Returns at once. The Event carries the time of this call, however late it is sent."""
        if not self._enabled:
            return
        api, metadata = self._client.api(kind or type(obj)), obj.metadata
        subject = ObjectReference(
            api_version=api.api_version,
            kind=api.kind,
            namespace=metadata.namespace,
            name=metadata.name,
            uid=metadata.uid,
        )
        message = message if len(message) <= MAX_MESSAGE else message[: MAX_MESSAGE - 3] + "..."
        occurrence = _Occurrence(subject, "Warning" if warning else "Normal", reason, message, component)
        moment = now()
        series = self._waiting.get(occurrence) or self._sent.get(occurrence)
        series = series or _Series(f"{metadata.name[:230].rstrip('.-')}.{time.time_ns():x}", moment, moment)
        series.count, series.last = series.count + 1, moment
        self._enqueue(occurrence, series)

    async def run(self) -> None:
        backoff = Backoff()
        while True:
            await self._has_work.wait()
            while self._should_give_way():  # noqa: ASYNC110 (a lull is the absence of events)
                await asyncio.sleep(LULL_SECONDS)
            if await self._send_some():
                backoff.reset()
            else:
                await backoff.sleep()

    async def flush(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._waiting and await self._send_some():
                    pass

    def _enqueue(self, occurrence: _Occurrence, series: _Series) -> None:
        if occurrence not in self._waiting:
            series.waiting_since = time.monotonic()
            self._waiting[occurrence] = series
            self._has_work.set()
        if len(self._waiting) > MAX_BACKLOG:
            self._waiting.popitem(last=False)
            metrics.dropped_events.inc()

    def _should_give_way(self) -> bool:
        waited = time.monotonic() - next(iter(self._waiting.values())).waiting_since
        pressing = waited > LONGEST_WAIT_SECONDS or len(self._waiting) > MAX_BACKLOG // 2
        return not pressing and min(waited, self._slots.idle_seconds()) < LULL_SECONDS

    async def _send_some(self) -> bool:
        batch = [self._waiting.popitem(last=False) for _ in range(min(AT_ONCE, len(self._waiting)))]
        self._sent.update(batch)
        while len(self._sent) > REMEMBERED:
            self._sent.popitem(last=False)
        if not self._waiting:
            self._has_work.clear()
        return all(await asyncio.gather(*(self._send(*entry) for entry in batch)))

    async def _send(self, occurrence: _Occurrence, series: _Series) -> bool:
        """False if the Event is waiting again, because the server could not take it now."""
        try:
            await self._slots.pace()
            await self._store(occurrence, series)
        except asyncio.CancelledError:
            self._enqueue(occurrence, series)
            raise
        except KubeError as error:
            if not isinstance(error, ApiError) or error.code == 429 or error.code >= 500:
                self._enqueue(occurrence, series)
                return False
            metrics.dropped_events.inc()
            if error.code not in self._refusals:
                self._refusals.add(error.code)
                log.warning("an Event was refused; more of this kind are only counted", error=str(error))
        return True

    async def _store(self, occurrence: _Occurrence, series: _Series) -> None:
        namespace = occurrence.subject.namespace or "default"
        component = occurrence.component or self._component
        if not series.stored:
            event = Event(
                metadata=ObjectMeta(name=series.name, namespace=namespace),
                involved_object=occurrence.subject,
                type=occurrence.type,
                reason=occurrence.reason,
                message=occurrence.message,
                count=series.count,
                first_timestamp=series.first,
                last_timestamp=series.last,
                source=EventSource(component=component),
                reporting_component=component,
            )
            with suppress(AlreadyExists):  # the reply to an earlier try was lost
                await self._client.create(event)
            series.stored = True
            return
        try:
            await self._client.patch(
                Event, series.name, namespace, {"count": series.count, "lastTimestamp": series.last}
            )
        except NotFound:  # it has expired
            series.stored = False
            await self._store(occurrence, series)
