"""The objects of one watch, their indexes, and who wants to hear of changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple

from trimtab.kube.listing import Malformed
from trimtab.kube.resource import Key, R
from trimtab.runtime.logs import get_logger

log = get_logger("cache")

Subscriber = Callable[[R | None, R | None], None]
"""Gets the old and the new object; None for one that did not exist. A recreation is a removal and an addition."""
MalformedSubscriber = Callable[[Key, Malformed | None], None]
"""Gets None once the object is repaired or gone."""


class Index(NamedTuple, Generic[R]):
    """Finds objects by the values that a function gives for each. It is built when first used."""

    kind: type[R]
    values: Callable[[R], Iterable[Hashable]]

    def of(self, obj: R | None) -> Collection[Hashable]:
        if obj is None:
            return ()
        try:
            return set(self.values(obj))
        except Exception:
            log.exception("an object cannot be indexed", kind=self.kind.api.kind, object=str(obj.key))
            return ()


class Store(Generic[R]):
    """An object that stops fitting its type is in `malformed`, and stays in `objects` as last read.

    Dropping it would look like a deletion, and somebody would clean up after it.
    """

    def __init__(self) -> None:
        self.objects: dict[Key, R] = {}
        self.malformed: dict[Key, Malformed] = {}
        self._indexes: dict[Index[R], dict[Hashable, dict[Key, R]]] = {}
        self._subscribers: dict[object, tuple[Subscriber[R], MalformedSubscriber | None]] = {}

    def lookup(self, index: Index[R], value: Hashable) -> Collection[R]:
        if index not in self._indexes:
            self._indexes[index] = {}
            for key, obj in self.objects.items():
                self._reindex(index, key, None, obj)
        return tuple(self._indexes[index].get(value, {}).values())

    @contextmanager
    def subscribe(
        self, subscriber: Subscriber[R], malformed: MalformedSubscriber | None = None, *, replay: bool = True
    ) -> Iterator[None]:
        """Tells of every change during the block, at once, and with `replay` first of all that is there."""
        token = object()
        self._subscribers[token] = subscriber, malformed
        try:
            self.replay(subscriber, tuple(self.objects) if replay else ())
            for key, bad in tuple(self.malformed.items()) if replay and malformed else ():
                _tell(malformed, key, bad)
            yield
        finally:
            del self._subscribers[token]

    def replay(self, subscriber: Subscriber[R], keys: Iterable[Key]) -> None:
        """Tells of these objects as if they were new, but for those that are gone."""
        for key in keys:
            if obj := self.objects.get(key):
                _tell(subscriber, None, obj)

    def version_of(self, key: Key) -> str:
        obj = self.malformed.get(key) or self.objects.get(key)
        return obj.metadata.resource_version if obj else ""

    def set(self, key: Key, new: R | Malformed | None) -> None:
        self._announce(key, *self._swap(key, new))

    def set_all(self, changes: dict[Key, R | Malformed | None]) -> None:
        """Changes everything before anybody is told, so that no subscriber sees a mixture."""
        for key, before in [(key, self._swap(key, new)) for key, new in changes.items()]:
            self._announce(key, *before)

    def touch(self, key: Key) -> None:
        """Tells of a change that a newer version has hidden: old and new are the same object."""
        if obj := self.objects.get(key):
            self._notify(obj, obj)

    def _swap(self, key: Key, given: R | Malformed | None) -> tuple[R | None, Malformed | None]:
        old, was_malformed = self.objects.get(key), self.malformed.pop(key, None)
        if isinstance(given, Malformed):
            self.malformed[key] = given
            new = old if old and old.uid == given.uid else None
        else:
            new = given
        if new is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = new
        for index in self._indexes:
            self._reindex(index, key, old, new)
        return old, was_malformed

    def _reindex(self, index: Index[R], key: Key, old: R | None, new: R | None) -> None:
        buckets, values = self._indexes[index], index.of(new)
        for value in index.of(old):
            if value not in values and value in buckets:
                buckets[value].pop(key, None)
                if not buckets[value]:
                    del buckets[value]
        for value in values:
            assert new is not None
            buckets.setdefault(value, {})[key] = new

    def _announce(self, key: Key, old: R | None, was_malformed: Malformed | None) -> None:
        new = self.objects.get(key)
        if old and new and old.metadata.uid != new.metadata.uid:
            self._notify(old, None)
            self._notify(None, new)
        elif old is not new:
            self._notify(old, new)
        if was_malformed or key in self.malformed:
            for _, subscriber in tuple(self._subscribers.values()):
                _tell(subscriber, key, self.malformed.get(key))

    def _notify(self, old: R | None, new: R | None) -> None:
        for subscriber, _ in tuple(self._subscribers.values()):
            _tell(subscriber, old, new)


def _tell(subscriber: Callable[..., None] | None, *change: object) -> None:
    """One subscriber's fault with one object must not cost the others their news."""
    try:
        if subscriber:
            subscriber(*change)
    except Exception:
        subject = change[0] or change[1]
        log.exception("a subscriber failed", object=str(getattr(subject, "key", subject)))
