"""Tells waiting Workloads why they wait, in the time that admissions leave."""

from __future__ import annotations

import asyncio

from trimtab import ApiError, Cluster, Key, NotFound, Priority, get_logger, now
from trimtab.queue.api import Workload, WorkloadStatus, conditions, reasons, states, transitions
from trimtab.queue.controllers.decisions import Decisions
from trimtab.queue.controllers.turns import Turn
from trimtab.queue.scheduler import Intake, Scheduler
from trimtab.queue.scheduler.reasons import HeldBack, QueueUnusable, Reason
from trimtab.queue.scheduler.shapes import requests_of

AT_ONCE = 4
FIRST_PAUSE = 0.1
"""Many a Workload is admitted within this, and never needs a reason."""
PAUSE_PER_ADMISSION = 0.02
"""After each few writes, for each admission in the last second or so."""
LONGEST_PAUSE = 0.5

log = get_logger("scheduler")


class Explanations:
    def __init__(self, cluster: Cluster, scheduler: Scheduler, intake: Intake, decisions: Decisions) -> None:
        self._cluster, self._scheduler, self._intake, self._decisions = cluster, scheduler, intake, decisions
        self._work = asyncio.Event()

    def nudge(self) -> None:
        if self._scheduler.unexplained:
            self._work.set()

    async def run(self) -> None:
        with self._cluster.cache.subscribe(Workload, self._announce_last_gate, replay=False):
            await self._keep_telling()

    def _announce_last_gate(self, old: Workload | None, new: Workload | None) -> None:
        if old and new and states.admission_gates(old) and not states.admission_gates(new):
            self._cluster.events.emit(new, "AdmissionGateCleared", "No gate keeps it out of the queue any more")

    async def _keep_telling(self) -> None:
        while True:
            await self._work.wait()
            await asyncio.sleep(FIRST_PAUSE)
            announced: set[tuple[Key, str]] = set()
            while self._scheduler.unexplained and not self._intake.behind:
                stale = self._next_stale()
                await asyncio.gather(*(self._tell(workload, announced) for workload in stale))
                pause = min(self._decisions.lately() * PAUSE_PER_ADMISSION, LONGEST_PAUSE)
                # Finding that a reason stands takes time too, which is lost on those that are about to be admitted.
                await asyncio.sleep(pause if self._scheduler.unexplained else pause * len(stale) / AT_ONCE)
            self._work.clear()

    def _next_stale(self) -> list[Workload]:
        """The latest first: those are the ones that somebody is looking at."""
        unexplained, stale, turn = self._scheduler.unexplained, list[Workload](), Turn()
        while unexplained and len(stale) < AT_ONCE and not turn.over:
            workload = self._cluster.cache.get(Workload, unexplained.popitem()[0])
            if workload and (status := self._explained(workload)) and status != workload.status:
                stale.append(workload)
        return stale

    def _explained(self, workload: Workload) -> WorkloadStatus | None:
        reason: Reason | None = self._scheduler.reason(workload.key)
        ticket = self._scheduler.ticket(workload.key)
        if reason is None or ticket is None or isinstance(reason, HeldBack):
            return None
        return transitions.wait(
            workload, _code(reason, workload), reason.message, now(), requests_of(ticket.shape) or None
        )

    async def _tell(self, workload: Workload, announced: set[tuple[Key, str]]) -> None:
        try:
            workload = await self._cluster.writer.update_status(workload, self._explained, priority=Priority.LOW)
        except NotFound:
            return
        except ApiError as error:
            log.warning("a reason for waiting could not be written", workload=str(workload.key), error=str(error))
            if error.code >= 500 or error.code in (409, 429):
                await asyncio.sleep(LONGEST_PAUSE)
                self._scheduler.doubt(workload.key)
            return
        # Of a crowd that waits for one reason, one Event tells as much as thousands.
        told = states.condition_if(workload, conditions.QUOTA_RESERVED, False)
        if told and (news := (Key(workload.namespace, workload.spec.queue_name), told.message)) not in announced:
            announced.add(news)
            self._cluster.events.emit(
                workload, told.reason, told.message, warning=told.reason != reasons.ADMISSION_GATED
            )


def _code(reason: Reason, workload: Workload) -> str:
    """As under Kueue, a Workload that was Pending stays so when its queue loses a flavor or a check."""
    told = states.condition_if(workload, conditions.QUOTA_RESERVED, False)
    unchanged = told and told.reason == reasons.PENDING and told.observed_generation == workload.metadata.generation
    return reasons.PENDING if unchanged and isinstance(reason, QueueUnusable) and not reason.intended else reason.code
