"""What each object's last pass read, so that a change to it brings the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

from trimtab.kube.listing import Scope
from trimtab.kube.resource import Key, R, Resource
from trimtab.runtime.cache import Cache
from trimtab.runtime.informer import Informer
from trimtab.runtime.store import Index

Wake = Callable[[Key, Resource | None, Resource | None], None]


class _Source:
    """One informer, held and listened to while any pass reads from it."""

    def __init__(self, cache: Cache, kind: type[Resource], scope: Scope, wake: Wake) -> None:
        self.readers: dict[tuple[Index[Any] | None, Hashable], set[Key]] = {}
        self.indexes = Counter[Index[Any]]()
        self._wake = wake
        self.held = ExitStack()
        self.informer: Informer[Any] = self.held.enter_context(cache.holding(kind, scope))
        self.held.enter_context(self.informer.store.subscribe(self._changed, self._malformed, replay=False))

    def _changed(self, old: Resource | None, new: Resource | None) -> None:
        obj = new or old
        assert obj
        entries: list[tuple[Index[Any] | None, Hashable]] = [(None, obj.key), (None, None)]
        entries += [(index, value) for index in self.indexes for value in (*index.of(old), *index.of(new))]
        for entry in entries:
            for reader in self.readers.get(entry, ()):
                self._wake(reader, old, new)

    def _malformed(self, key: Key, _: object) -> None:
        for reader in self.readers.get((None, key), ()):
            self._wake(reader, None, None)


class Topic(NamedTuple):
    """With no index, `value` is a key, or None for the whole scope."""

    kind: type[Resource]
    scope: Scope
    by: Index[Any] | None
    value: Hashable


class Subscriptions:
    def __init__(self, cache: Cache, wake: Wake) -> None:
        self._cache = cache
        self._wake = wake
        self._sources: dict[tuple[type[Resource], Scope], _Source] = {}
        self._topics: dict[Key, set[Topic]] = {}

    def add(self, reader: Key, kind: type[R], topic: Topic) -> Informer[R]:
        """Takes effect at once, so that a change during the pass is not missed."""
        source = self._sources.get((kind, topic.scope))
        if source is None:
            source = self._sources[kind, topic.scope] = _Source(self._cache, kind, topic.scope, self._wake)
        topics = self._topics.setdefault(reader, set())
        if topic not in topics:
            topics.add(topic)
            source.readers.setdefault((topic.by, topic.value), set()).add(reader)
            if topic.by:
                source.indexes[topic.by] += 1
        return source.informer

    def keep_only(self, reader: Key, kept: Iterable[Topic]) -> None:
        if not (topics := self._topics.get(reader)):
            return
        for topic in topics.difference(kept):
            topics.remove(topic)
            source = self._sources[topic.kind, topic.scope]
            source.readers[topic.by, topic.value].remove(reader)
            if not source.readers[topic.by, topic.value]:
                del source.readers[topic.by, topic.value]
            if topic.by:
                source.indexes -= Counter([topic.by])
            if not source.readers:
                self._sources.pop((topic.kind, topic.scope)).held.close()
        if not topics:
            del self._topics[reader]

    def close(self) -> None:
        for source in self._sources.values():
            source.held.close()
