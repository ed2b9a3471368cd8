"""Listing and watching one kind, through every way in which that fails."""

from __future__ import annotations

import asyncio
import random
import time
from contextlib import aclosing, suppress
from typing import Generic

from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, Expired, KubeError, NotFound, Unreachable
from trimtab.kube.listing import Listing, Scope
from trimtab.kube.resource import R
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.logs import get_logger
from trimtab.runtime.mirror import Mirror

log = get_logger("cache")

SHORTEST_HEALTHY_WATCH = 1.0
TOLERATED_OUTAGE = 10.0
LIST_GRACE_SECONDS = 1.0


class Informer(Generic[R]):
    """Keeps a store current. A kind that the server does not serve reads as empty until it does."""

    def __init__(self, client: Client, kind: type[R], scope: Scope, watch_seconds: float) -> None:
        self.kind = kind
        self.scope = scope
        self.mirror = Mirror[R](scope)
        self.store = self.mirror.store
        self.served = True
        self.filled = asyncio.Event()
        self.listed = asyncio.Event()
        """Set once the store is complete, and clear again from `relist` until it is."""
        self._error: KubeError | None = None
        self._failing_since = 0.0
        self._watching_since: float | None = None
        self._client = client
        self._watch_seconds = watch_seconds
        self._attempted = asyncio.Event()
        self._must_list = True
        self._may_be_stale = True
        self._must_check_position = False
        self._relists = 0
        self._listing_since = 0.0
        self._interruption: asyncio.Timeout | None = None

    async def listed_or_failed(self) -> None:
        """Waits for the first list, and raises its error instead of waiting through retries."""
        await self._attempted.wait()
        if self._error and not self.filled.is_set():
            raise self._error.with_traceback(None)

    def fault(self) -> str | None:
        """Why the store cannot be trusted: it was never filled, or its watch has been failing for a while."""
        if not self.filled.is_set():
            return str(self._error or "is being listed")
        if self._error and not self._watch_has_lasted() and time.monotonic() - self._failing_since > TOLERATED_OUTAGE:
            return str(self._error)
        return None

    def _watch_has_lasted(self) -> bool:
        return self._watching_since is not None and time.monotonic() - self._watching_since > SHORTEST_HEALTHY_WATCH

    def relist(self) -> None:
        """Drops whatever is under way for a list that is sure to be current.

        A list that has only just begun may finish first, so that calls in quick succession share the next one.
        """
        self._must_list, self._may_be_stale = True, False
        self._relists += 1
        self.listed.clear()
        if self._interruption and not self._interruption.expired():
            self._interruption.reschedule(self._listing_since + LIST_GRACE_SECONDS)

    async def run(self) -> None:
        # After a crash, nothing says how much of the last change reached the store.
        self._must_list = True
        while True:
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as self._interruption:
                        await self._follow()
            finally:
                self._interruption = None
            self._must_list, self._may_be_stale = True, False

    async def _follow(self) -> None:
        failures, absence = Backoff(), Backoff(0.1, 2)
        while True:
            self._watching_since, error = None, None
            try:
                if self._must_list:
                    await self._list()
                if not self.served:
                    self._error = None
                    await absence.sleep()
                    continue
                await self._watch()
            except (Expired, NotFound):
                self._must_list = True
            except KubeError as failure:
                error = failure
            lasted, self._watching_since = self._watch_has_lasted(), None
            if lasted:
                self._error = None
                failures.reset()
            if error:
                self._failed(error)
            if error or not lasted:
                await failures.sleep()

    async def _list(self) -> None:
        relists, self._listing_since = self._relists, asyncio.get_running_loop().time()
        if not self._may_be_stale:
            self.mirror.expect_fresh_list()
        try:
            listing = await self._client.list(self.kind, self.scope, stale=self._may_be_stale)
            self._may_be_stale = self._must_list = self._must_check_position = False
        except NotFound:
            api = self._client.api(self.kind)
            self._client.discovery.forget(self.kind.api)
            if (await self._client.discovery.choose(self.kind.api)).version != api.version:
                await self._list()
                return
            listing = Listing()
        finally:
            self._listing_since = 0.0
        if relists != self._relists:
            if self._interruption and not self._interruption.expired():
                self._interruption.reschedule(None)
            self._must_list = True
            await self._list()
            return
        if self.served == self._must_list:
            news = "a kind is not served, and is waited for" if self.served else "a kind is served now"
            log.info(news, resource=self.kind.api.resource)
        self.served = not self._must_list
        self.mirror.listed(listing)
        self.filled.set()
        self.listed.set()
        self._attempted.set()

    async def _watch(self) -> None:
        mirror = self.mirror
        # After a restore of etcd our version lies in the future, and a watch from there is merely silent.
        if (
            self._must_check_position
            and int(await self._client.latest_version(self.kind, self.scope)) < mirror.position
        ):
            raise Expired(410, "Expired", "the server's history has gone back")
        self._must_check_position, self._watching_since = True, time.monotonic()
        seconds = max(1, round(self._watch_seconds * random.uniform(0.75, 1.25)))
        changes = self._client.watch(self.kind, self.scope, since=str(mirror.position), seconds=seconds)
        async with aclosing(changes):
            async for change in changes:
                mirror.watched(change)
                self._must_check_position = False

    def _failed(self, error: KubeError) -> None:
        routine = isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.code == 429)
        report = log.warning if routine else log.error
        report("a watch failed, and is tried again", resource=self.kind.api.resource, error=str(error))
        if not self._error:
            self._failing_since = time.monotonic()
        self._error = error
        self._must_check_position = True
        self._attempted.set()
