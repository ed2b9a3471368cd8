"""Merging a watch with the replies to our own writes, so that a store never goes back in time."""

from __future__ import annotations

from typing import Generic

from trimtab.kube.listing import Change, Listing, Malformed, Scope
from trimtab.kube.resource import Key, R
from trimtab.runtime.store import Store


class Mirror(Generic[R]):
    """A reply enters the store at once, ahead of the watch, whose older events for that object are then skipped.

    Versions are compared as integers, and only within one kind.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.store = Store[R]()
        self.position = 0
        """The version up to which the list and the watch have reported everything."""
        self._ahead: dict[Key, set[int]] = {}
        self._buried: dict[Key, str] = {}

    def replied(self, obj: R | Malformed) -> None:
        metadata, key = obj.metadata, obj.key
        # Removing the last finalizer deletes the object, though the reply still shows it.
        if metadata.deletion_grace_period_seconds == 0 and not metadata.finalizers:
            self.bury(key, metadata.uid)
            return
        version, stored = int(metadata.resource_version or 0), self.store.version_of(key)
        if version <= max(self.position, int(stored or 0), *self._ahead.get(key, ())):
            return
        if self._buried.get(key) == metadata.uid:
            return
        admitted = self.scope.admits(metadata)
        if stored or (admitted and not self.scope.fields):
            self._ahead.setdefault(key, set()).add(version)
            self.store.set(key, obj if admitted else None)

    def bury(self, key: Key, uid: str) -> None:
        """The object is known to be gone, though the watch has yet to say so."""
        stored = self.store.malformed.get(key) or self.store.objects.get(key)
        if stored and stored.uid == uid:
            self._buried[key] = uid
            self.store.set(key, None)

    def watched(self, change: Change[R]) -> None:
        self.position = version = int(change.version)
        if change.object is None:
            self._forget_passed()
            return
        key, deleted = change.object.key, change.type == "DELETED"
        buried = self._buried.get(key) == change.object.metadata.uid
        if buried and deleted:
            del self._buried[key]
        if ahead := self._ahead.get(key):
            newest = max(ahead)
            if version >= newest:
                del self._ahead[key]
            if version < newest and version not in ahead:
                self.store.touch(key)
            if version <= newest and not (deleted and version == newest):
                return
        if not buried:
            self.store.set(key, None if deleted else change.object)

    def expect_fresh_list(self) -> None:
        """A list that starts now includes every reply so far, even if the server's versions have gone back."""
        self._ahead.clear()
        self._buried.clear()

    def listed(self, listing: Listing[R]) -> None:
        self.position = int(listing.version or 0)
        self._forget_passed()
        store = self.store
        found: dict[Key, R | Malformed] = {obj.key: obj for obj in listing.items}
        found |= {obj.key: obj for obj in listing.malformed}
        self._buried = {key: uid for key, uid in self._buried.items() if key in found and found[key].uid == uid}
        changes: dict[Key, R | Malformed | None] = {
            key: None for key in (*store.objects, *store.malformed) if key not in found
        }
        changes |= {key: obj for key, obj in found.items() if store.version_of(key) != obj.metadata.resource_version}
        for key in (*self._ahead, *self._buried):
            changes.pop(key, None)
        store.set_all(changes)

    def _forget_passed(self) -> None:
        self._ahead = {key: versions for key, versions in self._ahead.items() if max(versions) > self.position}
