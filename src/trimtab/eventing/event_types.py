"""`eventtype-auto-create`: an EventType for each type and source of event that a Broker takes in."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import NamedTuple

from trimtab import (
    AlreadyExists,
    Cluster,
    Key,
    KubeError,
    ObjectMeta,
    OwnerReference,
    Priority,
    Resource,
    by_owner,
    get_logger,
)
from trimtab.eventing.api.duck import Reference
from trimtab.eventing.api.kinds import Broker, EventType, EventTypeSpec, Trigger
from trimtab.eventing.api.names import event_type_name
from trimtab.eventing.envelope import Envelope

MOST_PER_HOLDER = 500
MOST_WAITING = 1000
REMEMBERED = 20_000
LONGEST_TEXT = 1024
"""Of a type, a source and a schema together."""
PAUSE_SECONDS = 5
"""For a Broker or Trigger whose write has failed. The others go on."""

log = get_logger("eventing")

Holder = type[Broker] | type[Trigger]


class _Sighting(NamedTuple):
    kind: Holder
    holder: Key
    type: str
    source: str


class EventTypes:
    """An event costs one look-up. What finds the queue full is left to the next event of its kind."""

    def __init__(self) -> None:
        self._seen: set[_Sighting] = set()
        self._waiting = asyncio.Queue[tuple[_Sighting, str | None]](MOST_WAITING)
        self._full: set[str] = set()
        self._paused: set[Key] = set()

    def notice(self, kind: Holder, holder: Key, event: Envelope) -> None:
        attributes = event.attributes
        if (seen := (kind, holder, attributes["type"], attributes["source"])) in self._seen or self._waiting.full():
            return
        sighting, schema = _Sighting(*seen), attributes.get("dataschema")
        if len(sighting.type) + len(sighting.source) + len(schema or "") <= LONGEST_TEXT:
            if len(self._seen) >= REMEMBERED:
                self._seen.clear()
            self._seen.add(sighting)
            self._waiting.put_nowait((sighting, schema))

    async def record(self, cluster: Cluster) -> None:
        """Writes one at a time, after all other writes."""
        cache = cluster.cache
        with (
            cache.subscribe(EventType, self._forget_on_deletion, replay=False),
            cache.subscribe(Broker, self._forget_on_deletion, replay=False),
            cache.subscribe(Trigger, self._forget_on_deletion, replay=False),
        ):
            while True:
                sighting, schema = await self._waiting.get()
                if sighting.holder not in self._paused:
                    try:
                        await self._create(cluster, sighting, schema)
                        continue
                    except KubeError as error:
                        log.warning("an EventType was not created", holder=str(sighting.holder), error=str(error))
                        self._paused.add(sighting.holder)
                        asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._paused.discard, sighting.holder)
                self._seen.discard(sighting)

    def _forget_on_deletion(self, old: Resource | None, new: Resource | None) -> None:
        if old and not new:
            self._seen.clear()
            self._full.discard(old.uid)

    async def _create(self, cluster: Cluster, sighting: _Sighting, schema: str | None) -> None:
        kind, key, type, source = sighting
        holder: Resource | None = cluster.cache.get(kind, key)
        name = event_type_name(key, type, source)
        if not holder or holder.uid in self._full or cluster.cache.get(EventType, name, key.namespace):
            return
        if len(cluster.cache.lookup(by_owner(EventType), holder.uid)) >= MOST_PER_HOLDER:
            message = f"it has {MOST_PER_HOLDER} EventTypes, so no more are created"
            cluster.events.emit(holder, "TooManyEventTypes", message, warning=True)
            self._full.add(holder.uid)
            asyncio.get_running_loop().call_later(60, self._full.discard, holder.uid)
            return
        api_version, kind_name = kind.api.api_version, kind.api.kind
        owner = OwnerReference(api_version=api_version, kind=kind_name, name=key.name, uid=holder.uid)
        spec = EventTypeSpec(
            type=type,
            source=source,
            schema=schema,
            reference=Reference(api_version=api_version, kind=kind_name, name=key.name, namespace=key.namespace),
            description="Created from an event that was seen",
        )
        metadata = ObjectMeta(name=name, namespace=key.namespace, owner_references=(owner,))
        with suppress(AlreadyExists):
            await cluster.writer.create(EventType(metadata=metadata, spec=spec), priority=Priority.LOW)
