"""All of an operator's writes: bounded, in order of priority, guarded, and never a no-op."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from trimtab.kube.client import Client, Patch, Propagation
from trimtab.kube.diff import changes_nothing, merge_patch
from trimtab.kube.errors import AlreadyExists, ApiError, Conflict, KubeError, NotFound, Unreachable
from trimtab.kube.listing import Malformed, read_item
from trimtab.kube.model import Json, T
from trimtab.kube.resource import Key, R, Resource
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.cache import Cache
from trimtab.runtime.logs import get_logger
from trimtab.runtime.priority import Priority
from trimtab.runtime.slots import Slots

log = get_logger("writer")

MOST_CONFLICTS = 10
MOST_SERVER_ERRORS = 3


class Writer:
    """Each reply is in the cache before the call returns. So is the server's version after a Conflict or a NotFound."""

    def __init__(self, client: Client, cache: Cache, slots: Slots) -> None:
        self._client = client
        self._cache = cache
        self._slots = slots
        self._locks = WeakValueDictionary[tuple[str, Key], asyncio.Lock]()
        self._in_flight: set[asyncio.Task[Any]] = set()

    async def update(self, obj: R, edit: Callable[[R], R | None], *, priority: Priority = Priority.NORMAL) -> R:
        """Sends the difference that `edit` makes to the newest version of an object, and returns the result.

        `edit` runs when the write's turn has come, and again after a conflict, so it must have no effects.
        It may return None for no change. While the server gives no answer the call keeps trying, so that
        the caller is not left in doubt; `edit` may then meet its own result, and should leave that as it is.
        Raises NotFound if the object is gone, or another has its name.
        """

        def patch_for(current: R) -> Json | None:
            edited = edit(current)
            return None if edited is None else merge_patch(current, edited)

        return await self.update_with(obj, patch_for, priority=priority)

    async def update_status(self, obj: R, edit: Callable[[R], object], *, priority: Priority = Priority.NORMAL) -> R:
        """As `update`, where `edit` returns the new status."""

        def patch_for(current: R) -> Json | None:
            status = edit(current)
            return None if status is None else merge_patch({"status": current.status}, {"status": status})  # type: ignore[attr-defined]

        return await self.update_with(obj, patch_for, subresource="status", priority=priority)

    async def update_with(
        self,
        obj: R,
        patch_for: Callable[[R], Patch | None],
        *,
        subresource: str = "",
        priority: Priority = Priority.NORMAL,
    ) -> R:
        """As `update`, where `patch_for` returns the patch itself."""
        backoff, conflicts, server_errors = Backoff(0.05, 5), 0, 0
        lock = self._lock(type(obj), obj.key)
        if not self._slots.free(priority) and not lock.locked() and not patch_for(obj := self._newest(obj)):
            return obj
        while True:
            try:
                async with self._turn(priority, lock):
                    if not (patch := patch_for(obj := self._newest(obj))):
                        return obj
                    try:
                        return await self._send_patch(obj, patch, subresource)
                    except (Conflict, NotFound) as error:
                        obj, conflicts = await self._reread(obj), conflicts + 1
                        if isinstance(error, NotFound) or conflicts > MOST_CONFLICTS:
                            raise
            except Unreachable as error:
                log.warning("a write got no answer, and is tried again", object=_describe(obj), error=str(error))
                await backoff.sleep()
            except ApiError as error:
                server_errors += 1
                if error.code < 500 or server_errors > MOST_SERVER_ERRORS:
                    raise
                await backoff.sleep()

    async def patch(self, obj: R, patch: Patch, *, subresource: str = "", priority: Priority = Priority.NORMAL) -> R:
        """Patches this very version of an object. Raises Conflict if there is a newer one."""
        if not patch or (isinstance(patch, dict) and changes_nothing(obj, patch)):
            return obj
        async with self._turn(priority, self._lock(type(obj), obj.key)):
            if self._newest(obj).metadata.resource_version != obj.metadata.resource_version:
                raise Conflict(409, "Conflict", f"{_describe(obj)} has changed")
            try:
                return await self._send_patch(obj, patch, subresource)
            except (Conflict, NotFound):
                await self._reread(obj)
                raise

    async def create(self, obj: R, *, priority: Priority = Priority.NORMAL) -> R:
        """Give it a name that a retry would give it too: a write whose reply was lost may have happened."""
        return await self._create(type(obj), obj.key, partial(self._client.create, obj), priority)

    async def create_from(self, kind: type[R], manifest: Json, *, priority: Priority = Priority.NORMAL) -> R:
        """Creates an object that has more fields than its type declares."""
        key = Key(manifest["metadata"].get("namespace", ""), manifest["metadata"].get("name", ""))
        return await self._create(kind, key, partial(self._client.create_from, kind, manifest), priority)

    async def apply(self, obj: R, *, priority: Priority = Priority.NORMAL) -> R:
        """Server-side apply, always sent. `Context.apply` knows when it need not be."""
        async with self._turn(priority, self._lock(type(obj), obj.key)):
            return await self._send(partial(self._client.apply, obj))

    async def delete(
        self,
        obj: Resource,
        *,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
        if_unchanged: bool = False,
        priority: Priority = Priority.NORMAL,
    ) -> None:
        """Deletes this very object and no successor. It is no error that it is gone already."""
        if obj.deleting and grace_seconds in (None, obj.metadata.deletion_grace_period_seconds):
            return

        async def exchange() -> None:
            remaining = await self._client.delete(
                obj, propagation=propagation, grace_seconds=grace_seconds, if_unchanged=if_unchanged
            )
            if remaining:
                self._cache.absorb(type(obj), remaining)
            else:
                self._cache.bury(obj)

        async with self._turn(priority, self._lock(type(obj), obj.key)):
            try:
                await self._see_through(exchange)
            except NotFound:
                self._cache.bury(obj)
            except Conflict:
                with suppress(NotFound):
                    await self._reread(obj)
                    raise

    async def add_finalizer(self, obj: R, name: str, *, priority: Priority = Priority.NORMAL) -> R:
        """Changes nothing once deletion has begun, so look at the result before any outside effect."""

        def patch_for(current: R) -> Json | None:
            finalizers = current.metadata.finalizers
            return None if name in finalizers or current.deleting else {"metadata": {"finalizers": [*finalizers, name]}}

        return await self.update_with(obj, patch_for, priority=priority)

    async def remove_finalizer(self, obj: R, name: str, *, priority: Priority = Priority.NORMAL) -> None:
        """Removes that one alone. It is no error that the object is gone already."""

        def patch_for(current: R) -> Json | None:
            others = [finalizer for finalizer in current.metadata.finalizers if finalizer != name]
            return {"metadata": {"finalizers": others or None}} if name in current.metadata.finalizers else None

        with suppress(NotFound):
            await self.update_with(obj, patch_for, priority=priority)

    async def finish(self, seconds: float) -> None:
        """Waits for the requests whose callers were cancelled."""
        if self._in_flight:
            for late in (await asyncio.wait(self._in_flight, timeout=seconds))[1]:
                late.cancel()

    async def _create(self, kind: type[R], key: Key, request: Callable[[], Awaitable[R]], priority: Priority) -> R:
        async with self._turn(priority, self._lock(kind, key) if key.name else asyncio.Lock()):
            try:
                return await self._send(request)
            except AlreadyExists:
                with suppress(KubeError):
                    await self._fetch(kind, key)
                raise

    @asynccontextmanager
    async def _turn(self, priority: Priority, lock: asyncio.Lock) -> AsyncIterator[None]:
        # The slot comes first: a write that held the object while it waited would hold up a more urgent one.
        await self._slots.acquire(priority)
        try:
            async with lock:
                yield
        finally:
            self._slots.release(priority)

    def _lock(self, kind: type[Resource], key: Key) -> asyncio.Lock:
        return self._locks.setdefault((kind.api.plural, key), asyncio.Lock())

    def _newest(self, obj: R) -> R:
        return _usable(obj, self._cache.newest(obj))

    def _send_patch(self, obj: R, patch: Patch, subresource: str) -> Awaitable[R]:
        # Only the version guards a status: there the server ignores a stale UID.
        if not (version := obj.metadata.resource_version):
            raise ValueError(f"{_describe(obj)} was not read from the server, so a patch to it cannot be guarded")
        if isinstance(patch, dict):
            patch = patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}
        else:
            patch = [{"op": "replace", "path": "/metadata/resourceVersion", "value": version}, *patch]
        request = partial(self._client.patch, type(obj), obj.name, obj.namespace, patch, subresource=subresource)
        return self._send(request)

    async def _send(self, request: Callable[[], Awaitable[R]]) -> R:
        async def exchange() -> R:
            reply = await request()
            self._cache.absorb(type(reply), reply)
            return reply

        return await self._see_through(exchange)

    async def _see_through(self, exchange: Callable[[], Coroutine[None, None, T]]) -> T:
        """Cancelling the caller cannot recall a request, so it runs on, and a leader can wait for it to land."""
        await self._slots.pace()
        task = asyncio.create_task(exchange())
        self._in_flight.add(task)
        task.add_done_callback(self._landed)
        return await asyncio.shield(task)

    def _landed(self, task: asyncio.Task[Any]) -> None:
        self._in_flight.discard(task)
        if not task.cancelled():
            task.exception()  # its caller has it too, or is gone

    async def _reread(self, obj: R) -> R:
        """The server's version of an object, unless the watch has brought a newer one meanwhile."""
        if (cached := self._newest(obj)).metadata.resource_version != obj.metadata.resource_version:
            return cached
        try:
            return _usable(obj, await self._fetch(type(obj), obj.key))
        except NotFound:
            self._cache.bury(obj)
            raise

    async def _fetch(self, kind: type[R], key: Key) -> R | Malformed:
        found = read_item(await self._client.get_json(kind, key.name, key.namespace), kind)
        self._cache.absorb(kind, found)
        return found


def _usable(obj: R, found: R | Malformed | None) -> R:
    if found is None or (obj.uid and found.uid != obj.uid):
        raise NotFound(404, "NotFound", f"{_describe(obj)} is gone, and another has its name")
    if isinstance(found, Malformed):
        raise ApiError(422, "Malformed", f"{_describe(obj)} cannot be read: {found.error}")
    return found


def _describe(obj: Resource) -> str:
    return f"{obj.api.kind} {obj.key}"
