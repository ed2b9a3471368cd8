"""Writes reservations and preemptions, and tells the scheduler how each write ended."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from trimtab import ApiError, Backoff, Cluster, Conflict, Key, KubeError, NotFound, Priority, get_logger, now
from trimtab.kube.listing import read_item
from trimtab.queue.api import (
    ClusterQueue,
    Workload,
    WorkloadStatus,
    conditions,
    keys,
    reasons,
    required_checks,
    states,
    transitions,
)
from trimtab.queue.metrics import History
from trimtab.queue.scheduler import Intake, Preempt, Reserve, Scheduler
from trimtab.queue.scheduler.reasons import WriteRefused

WINDOW = 16
"""Reservations being written at one time. The rest stay plans, which a more deserving Workload can still overturn."""
REFUSAL_SECONDS = 10

_GROUNDS = {
    reasons.IN_CLUSTER_QUEUE: "which goes first in their ClusterQueue",
    reasons.IN_COHORT_RECLAMATION: "which takes back quota that was lent",
    reasons.IN_COHORT_FAIR_SHARING: "which has the smaller share of the cohort",
    reasons.IN_COHORT_RECLAIM_WHILE_BORROWING: "which borrows with a higher priority",
}

log = get_logger("scheduler")

Edit = Callable[[Workload], WorkloadStatus | None]


class Decisions:
    def __init__(
        self, cluster: Cluster, scheduler: Scheduler, intake: Intake, tasks: asyncio.TaskGroup, wake: Callable[[], None]
    ) -> None:
        self._cluster, self._scheduler, self._intake = cluster, scheduler, intake
        self._tasks, self._wake = tasks, wake
        self._room = WINDOW
        self.reservations = 0
        """How many have been sent so far."""
        self._recent, self._recent_at = 0.0, 0.0

    def lately(self) -> float:
        """Reservations per second, as a moving average."""
        return self._recent * math.exp(self._recent_at - time.monotonic())

    def send(self) -> None:
        for preemption in self._scheduler.take_preemptions():
            self._room -= 1
            self._tasks.create_task(self._preempt(preemption))
        for reservation in self._scheduler.take_reservations(time.time(), self._room):
            self._room -= 1
            self.reservations += 1
            self._recent, self._recent_at = self.lately() + 1, time.monotonic()
            self._tasks.create_task(self._reserve(reservation))

    async def _reserve(self, decision: Reserve) -> None:
        key, admission, written = decision.ticket.key, decision.admission, False

        def reserve(workload: Workload) -> WorkloadStatus | None:
            nonlocal written
            queue = self._cluster.cache.get(ClusterQueue, admission.cluster_queue)
            if queue and self._scheduler.stands(decision):
                written = True
                return transitions.reserve(workload, admission, required_checks(queue, admission), now())
            if written and states.is_queued(workload):
                # An attempt that got no answer might still land, unless the version that guards it is superseded.
                message = f"A reservation was withdrawn at version {workload.metadata.resource_version}"
                return transitions.wait(workload, reasons.PENDING, message, now())
            return None

        try:
            workload = await self._write(decision, reserve)
        except ApiError as refusal:
            self._intake.bar(key, WriteRefused(str(refusal)))
            self._conclude(decision)
            await asyncio.sleep(REFUSAL_SECONDS)
            self._intake.bar(key, None)
            return self._wake()
        self._conclude(decision)
        if workload and written and workload.status.admission:
            self._announce(workload, admission.cluster_queue)
            if decision.ticket.replaces:
                await self._finish_slice(decision.ticket.replaces, workload)
        return None

    def _announce(self, workload: Workload, queue: str) -> None:
        since = states.since(workload, conditions.REQUEUED) or workload.metadata.creation_timestamp
        waited = int((now() - (since or now())).total_seconds())
        emit = self._cluster.events.emit
        emit(workload, conditions.QUOTA_RESERVED, f"ClusterQueue {queue} reserved quota after {waited}s in the queue")
        if states.is_admitted(workload):
            emit(workload, conditions.ADMITTED, f"Admitted to ClusterQueue {queue}")

    async def _finish_slice(self, key: Key, successor: Workload) -> None:
        """Should this fail, the job's controller finishes the slice when it finds two that hold quota."""
        message = f"Replaced by Workload {successor.name}"

        def finish(workload: Workload) -> WorkloadStatus:
            return transitions.finish(workload, reasons.SLICE_REPLACED, message, now())

        if replaced := self._cluster.cache.get(Workload, key):
            with suppress(KubeError):
                await self._cluster.writer.update_status(replaced, finish, priority=Priority.URGENT)
                self._cluster.events.emit(replaced, reasons.SLICE_REPLACED, message)

    async def _preempt(self, decision: Preempt) -> None:
        by, written = decision.preemptor, False
        preemptor = self._cluster.cache.get(Workload, by.key)
        job = preemptor.metadata.labels.get(keys.JOB_UID) if preemptor else None
        message = (
            f"Preempted for Workload {by.key} (UID {by.uid}{f', job UID {job}' if job else ''}) of ClusterQueue "
            f"{by.queue}, {_GROUNDS[decision.reason]} (priority {by.priority} against {decision.ticket.priority})"
        )

        def preempt(workload: Workload) -> WorkloadStatus | None:
            nonlocal written
            if not self._scheduler.stands(decision) or states.is_evicted(workload):
                return None
            written = True
            return transitions.preempt(workload, decision.reason, message, now())

        try:
            victim = await self._write(decision, preempt)
        except ApiError:
            victim = None
            await asyncio.sleep(REFUSAL_SECONDS)
        self._conclude(decision)
        if victim and written and states.condition_if(victim, conditions.PREEMPTED):
            self._cluster.use(History).preempted(by.queue, decision.reason)
            emit = self._cluster.events.emit
            emit(victim, f"EvictedDueTo{reasons.PREEMPTED}", message)
            emit(victim, reasons.PREEMPTED, message)
            if preemptor:
                emit(preemptor, "PreemptedWorkload", f"Preempted {victim.key} of ClusterQueue {decision.ticket.queue}")

    async def _write(self, decision: Reserve | Preempt, edit: Edit) -> Workload | None:
        """Ends only when the outcome is certain: with the Workload, None if it is gone, or the server's refusal."""
        key, backoff = decision.ticket.key, Backoff()
        while True:
            try:
                workload = self._cluster.cache.get(Workload, key)
                if workload is None or workload.uid != decision.ticket.uid:
                    return None
                return await self._cluster.writer.update_status(workload, edit, priority=Priority.URGENT)
            except NotFound:
                return None
            except ApiError as error:
                log.error("a decision could not be written", workload=str(key), error=str(error))
                refused = error.code < 500 and error.code != 429 and not isinstance(error, Conflict)
                if refused and await self._is_up_to_date(key):
                    raise
            finally:
                self._room += 1
                self._wake()
            await backoff.sleep()
            self._room -= 1

    async def _is_up_to_date(self, key: Key) -> bool:
        """A refusal says nothing of an earlier attempt whose reply was lost, and which the watch has yet to show."""
        try:
            stored = read_item(await self._cluster.client.get_json(Workload, key.name, key.namespace), Workload)
        except KubeError:
            return False
        cache = self._cluster.cache
        seen = cache.malformed(Workload).get(key) or cache.get(Workload, key)
        return seen is not None and seen.metadata.resource_version == stored.metadata.resource_version

    def _conclude(self, decision: Reserve | Preempt) -> None:
        self._scheduler.conclude(decision)
        self._wake()
