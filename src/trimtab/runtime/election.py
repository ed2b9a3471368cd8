"""Leader election through a Lease, as client-go's candidates understand it."""

from __future__ import annotations

import asyncio
import dataclasses
import math
import socket
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab.kube.builtin.cluster import Lease, LeaseSpec
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.client import Client
from trimtab.kube.errors import AlreadyExists, Conflict, KubeError, NotFound, UsageError
from trimtab.kube.listing import Scope
from trimtab.kube.resource import ObjectMeta
from trimtab.kube.transport import write_fence
from trimtab.runtime import metrics
from trimtab.runtime.buckets import Bucket, Holders
from trimtab.runtime.logs import get_logger
from trimtab.runtime.pulse import Pulse

log = get_logger("leader-election")

RELEASE_SECONDS = 5
MOST_BUCKETS = 10
WANTED_BY = "trimtab.dev/wanted-by"


class NotLeading(KubeError):
    """A write was stopped because its task's Lease may have passed to another."""


@dataclass(frozen=True)
class Election:
    """A Lease and its timings in seconds. By default it has the operator's name, in the credentials' namespace."""

    name: str = ""
    namespace: str = ""
    duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2
    identity: str = ""
    """Give one only if no two living processes can have it. A restart then need not wait for its own Lease."""
    buckets: int | None = None
    """Shares the keys out over this many Leases, called `NAME.00-of-03` and so on, which replicas hold evenly."""
    adjust: Callable[[Election, Client], Awaitable[Election]] | None = None
    """Asked once, at start, where the figures are kept in the cluster."""

    def __post_init__(self) -> None:
        if self.buckets is not None and not 1 <= self.buckets <= MOST_BUCKETS:
            raise UsageError(f"the number of buckets must be from 1 to {MOST_BUCKETS}, not {self.buckets}")
        if not self.duration > self.renew_deadline > 1.2 * self.retry_period > 0:
            raise UsageError(
                f"a Lease needs duration ({self.duration} s) > renew deadline ({self.renew_deadline} s) "
                f"> 1.2 x retry period ({self.retry_period} s) > 0"
            )


class _Term:
    """One spell as the leader. A frozen process wakes before its timers do, so each write looks at the clock."""

    def __init__(self, lease: Lease, deadline: float) -> None:
        self.lease = lease
        self.deadline = deadline

    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def fence(self) -> None:
        if self.remaining() <= 0:
            raise NotLeading(f"the Lease {self.lease.key} is no longer held")


def candidates(client: Client, election: Election, default_name: str) -> list[Candidate]:
    """One for each bucket."""
    election = dataclasses.replace(
        election,
        name=election.name or default_name,
        namespace=election.namespace or client.credentials.namespace,
        identity=election.identity or f"{socket.gethostname()}_{uuid.uuid4()}",
    )
    count = election.buckets or 1
    holders = Holders(count)
    return [Candidate(client, election, Bucket(number, count), holders) for number in range(count)]


class Candidate:
    """Another holder's timestamps are never compared with our clock: we time how long they stay unchanged."""

    def __init__(self, client: Client, election: Election, bucket: Bucket, holders: Holders) -> None:
        self.bucket = bucket
        self._holders = holders
        self._client = client
        self._election = election
        self._name = f"{election.name}.{bucket}" if election.buckets else election.name
        self._namespace = election.namespace
        self._identity = election.identity
        self._pulse = Pulse(client, self._find, election.retry_period)
        self._seen: LeaseSpec | None = None
        self._seen_at = 0.0
        self._version = ""
        self._log = log.bind(lease=f"{self._namespace}/{self._name}")
        self._leading = metrics.leading.labels(self._name)
        self.fault: str | None = None

    async def run(
        self, work: Callable[[bool], Coroutine[None, None, None]], finish_writes: Callable[[], Awaitable[None]]
    ) -> None:
        """Runs `work` during each term, telling it whether anybody has led before. Cancelling releases the Lease."""
        while True:
            term = await self._campaign()
            self._log.info("leading", identity=self._identity)
            self._leading.set(1)
            try:
                async with asyncio.TaskGroup() as group:
                    working = group.create_task(self._serve(term, work))
                    await self._keep(term)
                    term.deadline = 0
                    working.cancel()
            except BaseException:
                await self._release(term, finish_writes)
                raise
            finally:
                self._leading.set(0)
            if wanted_by := term.lease.metadata.annotations.get(WANTED_BY):
                self._log.info("handing the bucket over", to=wanted_by)
                await self._release(term, finish_writes)
                await asyncio.sleep(2 * self._election.retry_period)
            else:
                self._log.warning("the Lease is lost; work has stopped until it is won again")

    async def _serve(self, term: _Term, work: Callable[[bool], Coroutine[None, None, None]]) -> None:
        write_fence.set(term.fence)
        await work(self._seen is not None)

    async def _campaign(self) -> _Term:
        """Tries each retry period, and whenever the Lease changes."""
        if term := await self._try_to_win():
            return term
        changed = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            following = group.create_task(self._follow(changed))
            while not term:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._election.retry_period):
                        await changed.wait()
                changed.clear()
                term = await self._try_to_win()
            following.cancel()
        return term

    async def _try_to_win(self) -> _Term | None:
        try:
            async with asyncio.timeout(self._election.renew_deadline), self._pulse.taken():
                lease = await self._find(self._client)
                self.fault, self._version = None, lease.metadata.resource_version if lease else ""
                if self._is_free(lease):
                    deadline = time.monotonic() + self._election.renew_deadline
                    won = await (self._write(lease, self._claim(lease.spec)) if lease else self._create())
                    self._holders.saw(self.bucket, self._identity)
                    return _Term(won, deadline)
                if lease:
                    await self._ask_for_a_share(lease)
        except Conflict:
            return await self._try_to_win()  # another was quicker, and its record is the one to watch
        except (KubeError, TimeoutError) as error:
            if isinstance(error, TimeoutError):
                self._pulse.missed()
            self.fault = str(error) or "no answer from the API server"
            self._log.warning("the Lease cannot be taken", error=self.fault)
        return None

    async def _follow(self, changed: asyncio.Event) -> None:
        while True:
            next_watch = time.monotonic() + self._election.retry_period
            if self._version:
                changes = self._client.watch(Lease, Scope(self._namespace, self._name), since=self._version)
                with suppress(KubeError):
                    async with aclosing(changes):
                        async for _ in changes:
                            changed.set()
            await asyncio.sleep(next_watch - time.monotonic())

    async def _find(self, client: Client) -> Lease | None:
        return await client.find(Lease, self._name, self._namespace)

    async def _ask_for_a_share(self, lease: Lease) -> None:
        self._holders.saw(self.bucket, lease.spec.holder_identity or "")
        if WANTED_BY not in lease.metadata.annotations and self._holders.should_ask_for(self.bucket, self._identity):
            await self._write(lease, lease.spec, wanted_by=self._identity)

    def _is_free(self, lease: Lease | None) -> bool:
        # The holder of a deleted Lease does not know yet, so the record last seen has to run out.
        spec = lease.spec if lease else self._seen
        if spec is None:
            return True
        if spec != self._seen:
            if spec.holder_identity not in (None, "", self._identity, self._seen and self._seen.holder_identity):
                self._log.info("standing by", holder=spec.holder_identity)
            self._seen, self._seen_at = spec, time.monotonic()
        expired = time.monotonic() - self._seen_at > (spec.lease_duration_seconds or 0)
        return expired or spec.holder_identity in (None, "", self._identity)

    async def _keep(self, term: _Term) -> None:
        """Renews until that has failed for too long, or somebody else holds the Lease or has asked for it."""
        election, stale = self._election, False
        began = term.deadline - election.renew_deadline
        while True:
            # Counted from the start of the last try, so that a slow answer does not put off the next.
            await asyncio.sleep(0 if stale else min(began + election.retry_period, term.deadline) - time.monotonic())
            began = time.monotonic()
            if term.remaining() <= 0:
                return
            try:
                async with asyncio.timeout(term.remaining()), self._pulse.taken():
                    if stale:
                        stale, term.lease = False, await self._client.get(Lease, self._name, self._namespace)
                    if (
                        term.lease.spec.holder_identity != self._identity
                        or WANTED_BY in term.lease.metadata.annotations
                    ):
                        return
                    term.lease = await self._write(term.lease, self._claim(term.lease.spec))
                term.deadline = began + election.renew_deadline
            except Conflict:
                stale = True
            except NotFound:
                return
            except (KubeError, TimeoutError) as error:
                self._log.warning("the Lease was not renewed", error=str(error) or "no answer from the API server")

    async def _release(self, term: _Term, finish_writes: Callable[[], Awaitable[None]]) -> None:
        term.deadline = 0
        self._holders.saw(self.bucket, "")
        await finish_writes()
        with suppress(KubeError, TimeoutError):  # then it expires by itself
            async with asyncio.timeout(RELEASE_SECONDS):
                while (lease := await self._find(self._client)) and lease.spec.holder_identity == self._identity:
                    with suppress(Conflict):  # a renewal was still on its way
                        await self._write(lease, replace(lease.spec, holder_identity="", lease_duration_seconds=1))
                        self._log.info("the Lease is released")
                        return

    def _claim(self, before: LeaseSpec | None) -> LeaseSpec:
        moment = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        duration = math.ceil(self._election.duration)
        if before and before.holder_identity == self._identity:
            return replace(before, renew_time=moment, lease_duration_seconds=duration)
        return LeaseSpec(
            holder_identity=self._identity,
            lease_duration_seconds=duration,
            acquire_time=moment,
            renew_time=moment,
            lease_transitions=(before.lease_transitions or 0) + 1 if before else 0,
        )

    async def _write(self, lease: Lease, spec: LeaseSpec, wanted_by: str | None = None) -> Lease:
        metadata = {"resourceVersion": lease.metadata.resource_version, "annotations": {WANTED_BY: wanted_by}}
        patch = {"metadata": metadata, "spec": spec}
        return await self._client.patch(Lease, self._name, self._namespace, patch)

    async def _create(self) -> Lease:
        lease = Lease(metadata=ObjectMeta(name=self._name, namespace=self._namespace), spec=self._claim(None))
        try:
            return await self._client.create(lease)
        except NotFound:
            # Run from outside, an operator has had no installation to make its namespace.
            with suppress(AlreadyExists):
                await self._client.create(Namespace(metadata=ObjectMeta(name=self._namespace)))
            return await self._client.create(lease)
