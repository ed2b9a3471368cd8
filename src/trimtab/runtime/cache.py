"""The shared informers of one operator, and reading from them."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from trimtab.kube.client import Client
from trimtab.kube.listing import EVERYTHING, Malformed, Scope
from trimtab.kube.resource import Key, R, Resource
from trimtab.kube.selectors import LabelSelector
from trimtab.runtime.health import Health
from trimtab.runtime.informer import Informer
from trimtab.runtime.store import Index, MalformedSubscriber, Store, Subscriber


@dataclass
class _Running:
    informer: Informer[Any]
    task: asyncio.Task[None]
    holders: int = 0


def _namespace(obj: Resource) -> Iterable[Hashable]:
    return (obj.metadata.namespace,)


def _labels(obj: Resource) -> Iterable[Hashable]:
    return [(namespace, *label) for label in obj.metadata.labels.items() for namespace in {obj.namespace, ""}]


def _owners(obj: Resource) -> Iterable[Hashable]:
    return [owner.uid for owner in obj.metadata.owner_references]


def by_owner(kind: type[R]) -> Index[R]:
    """Finds objects by the UID of any of their owners."""
    return Index(kind, _owners)


def narrowing(kind: type[R], namespace: str, labels: LabelSelector | None) -> tuple[Index[R], Hashable] | None:
    """The index entry that holds all that a list can match, if there is one."""
    namespace = namespace if kind.api.namespaced else ""
    if labels and labels.match_labels:
        return Index(kind, _labels), (namespace, *next(iter(labels.match_labels.items())))
    return (Index(kind, _namespace), namespace) if namespace else None


class Cache:
    """Reads are immediate and return shared, frozen objects, never older than this operator's own last write."""

    def __init__(
        self,
        client: Client,
        health: Health,
        scopes: Mapping[type[Resource], Scope],
        watch_seconds: float,
        report: Callable[[type[Resource], Malformed], None],
    ) -> None:
        self._client = client
        self._health = health
        self._scopes = scopes
        self._watch_seconds = watch_seconds
        self._report = report
        self._declared: dict[type[Resource], Informer[Any]] = {}
        self._running: dict[type[Resource], dict[Scope, _Running]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def get(self, kind: type[R], name: str | Key, namespace: str = "") -> R | None:
        key = name if isinstance(name, Key) else Key(namespace if kind.api.namespaced else "", name)
        return self.informer(kind).store.objects.get(key)

    def list(self, kind: type[R], namespace: str = "", labels: LabelSelector | None = None) -> Collection[R]:
        """In all namespaces, unless one is given."""
        store, entry = self.informer(kind).store, narrowing(kind, namespace, labels)
        found = store.lookup(*entry) if entry else tuple(store.objects.values())
        return [obj for obj in found if labels.matches(obj.metadata.labels)] if labels else found

    def lookup(self, index: Index[R], value: Hashable) -> Collection[R]:
        return self.informer(index.kind).store.lookup(index, value)

    def malformed(self, kind: type[Resource]) -> Mapping[Key, Malformed]:
        """The objects that exist but do not fit their type."""
        return self.informer(kind).store.malformed

    def served(self, kind: type[Resource]) -> bool:
        """False while the kind's CRD is missing, which makes it read as empty."""
        return self.informer(kind).served

    def subscribe(
        self,
        kind: type[R],
        subscriber: Subscriber[R],
        malformed: MalformedSubscriber | None = None,
        *,
        replay: bool = True,
    ) -> AbstractContextManager[None]:
        """`with cache.subscribe(Job, changed):` calls `changed(old, new)` for all there is, then for each change."""
        return self.informer(kind).store.subscribe(subscriber, malformed, replay=replay)

    def start(self, kinds: Iterable[type[Resource]]) -> None:
        """Watches these kinds from now on, each in the operator's scope for it."""
        for kind in kinds:
            if kind not in self._declared:
                self._declared[kind] = self._hold(kind, self._scopes.get(kind, EVERYTHING)).informer

    async def synced(self, kinds: Iterable[type[Resource]]) -> None:
        """Watches these kinds from now on, and waits until they can be read."""
        self.start(kinds := tuple(kinds))
        for kind in kinds:
            await self._declared[kind].listed.wait()

    async def filled(self, kinds: Iterable[type[Resource]]) -> None:
        """Waits for the first list of these kinds only, for readers that cannot wait through a later one."""
        for kind in kinds:
            await self._declared[kind].filled.wait()

    @asynccontextmanager
    async def following(self, kind: type[R], scope: Scope) -> AsyncIterator[Store[R]]:
        """Watches some objects for the length of the block. Raises if they cannot be listed."""
        with self.holding(kind, scope) as informer:
            await informer.listed_or_failed()
            yield informer.store

    @contextmanager
    def holding(self, kind: type[R], scope: Scope) -> Iterator[Informer[R]]:
        """The informer for a scope, which runs while anybody holds it."""
        running = self._hold(kind, scope)
        try:
            yield running.informer
        finally:
            running.holders -= 1
            if not running.holders:
                running.task.cancel()
                del self._running[kind][scope]

    def informer(self, kind: type[R]) -> Informer[R]:
        try:
            return self._declared[kind]
        except KeyError:
            raise LookupError(f"{kind.__name__} is not cached: name it in `watches` or `owns`") from None

    def faults(self) -> str | None:
        faults = (f"{kind.api.resource} {fault}" for kind, one in self._declared.items() if (fault := one.fault()))
        return "; ".join(faults) or None

    def relist(self, kinds: Iterable[type[Resource]]) -> None:
        """Once `synced` returns, the cache holds all of these kinds that anybody has written up to now."""
        for kind in kinds:
            self.informer(kind).relist()

    def newest(self, obj: R) -> R | Malformed | None:
        """The latest that is known of an object: None if another has taken its name."""
        key, metadata = obj.key, obj.metadata
        for informer in self._informers_for(obj):
            found: R | Malformed | None = informer.store.malformed.get(key) or informer.store.objects.get(key)
            version = int(metadata.resource_version or 0)
            if found and int(found.metadata.resource_version) >= version:
                return found if found.metadata.uid == metadata.uid or not metadata.uid else None
        return obj

    def absorb(self, kind: type[R], obj: R | Malformed) -> None:
        """Takes in what the server has just answered."""
        for informer in self._informers_for(obj, kind):
            informer.mirror.replied(obj)

    def bury(self, obj: Resource) -> None:
        for informer in self._informers_for(obj):
            informer.mirror.bury(obj.key, obj.uid)

    def _informers_for(self, obj: Resource, kind: type[Resource] | None = None) -> Iterable[Informer[Any]]:
        scopes = self._running.get(kind or type(obj), {})
        return [running.informer for scope, running in scopes.items() if scope.name in ("", obj.metadata.name)]

    def _hold(self, kind: type[R], scope: Scope) -> _Running:
        scopes = self._running.setdefault(kind, {})
        if scope not in scopes:
            informer = Informer(self._client, kind, scope, self._watch_seconds)
            # It is shared, so it takes neither the log fields nor the Lease of whoever asked first.
            task = asyncio.create_task(self._run(informer), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            scopes[scope] = _Running(informer, task)
        scopes[scope].holders += 1
        return scopes[scope]

    async def _run(self, informer: Informer[R]) -> None:
        def report(_: Key, malformed: Malformed | None) -> None:
            if malformed:
                self._report(informer.kind, malformed)

        with informer.store.subscribe(lambda old, new: None, report):
            await self._health.supervise(f"watch of {informer.kind.api.resource}", informer.run)
