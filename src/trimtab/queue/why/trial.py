"""Asks the scheduler what would become of one Workload if some objects were different."""

from __future__ import annotations

from datetime import UTC, datetime

from trimtab import Key, Resource
from trimtab.queue.api import ClusterQueue, Workload, WorkloadStatus, transitions
from trimtab.queue.scheduler.entries import Entry, Stage
from trimtab.queue.scheduler.reasons import Reason
from trimtab.queue.why.changes import Draft
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.standing import state_of

_MOST_STEPS = 200
_STOPPING_TOGETHER = 8
"""Victims stop one by one, or, where there are many, one in so many at a time."""


class Trial:
    """Starts with things as they are. One scheduler serves every try, since feeding it is what takes time."""

    def __init__(self, snapshot: Snapshot, key: Key, now: float) -> None:
        self.snapshot, self.key, self._now, self._at = snapshot, key, now, datetime.fromtimestamp(now, UTC)
        self.scheduler, self._intake = snapshot.scheduler(grace=0)
        self._altered: dict[tuple[type[Resource], Key], Resource] = {}
        self._draining = {each.key for each in snapshot.all(Workload) if state_of(each) == "Evicted"}
        self.preempted: list[Key] = []
        """In the last try."""
        self.scheduler.settle(now)

    @property
    def entry(self) -> Entry | None:
        return self.scheduler.entry(self.key)

    @property
    def reason(self) -> Reason | None:
        return self.scheduler.reason(self.key)

    def admits(self, draft: Draft) -> bool:
        """Plays on until every evicted Workload has released its quota, and leaves the scheduler at that point."""
        self._alter(draft)
        scheduler, draining, self.preempted = self.scheduler, set(self._draining), []
        for _ in range(_MOST_STEPS):
            scheduler.settle(self._now)
            preemptions = scheduler.take_preemptions()
            if not preemptions and not draining:
                return (entry := self.entry) is not None and entry.stage in (Stage.PLANNED, Stage.HOLDING)
            reservations = scheduler.take_reservations(self._now)
            for preemption in preemptions:
                victim = self._workload(preemption.ticket.key)
                self._write(victim, transitions.preempt(victim, preemption.reason, "", self._at))
                scheduler.conclude(preemption)
                draining.add(victim.key)
                self.preempted.append(victim.key)
            for reservation in reservations:
                workload = self._workload(reservation.ticket.key)
                self._write(workload, transitions.reserve(workload, reservation.admission, set(), self._at))
                scheduler.conclude(reservation)
            if not preemptions and not reservations:
                for key in sorted(draining)[: 1 + len(draining) // _STOPPING_TOGETHER]:
                    self._write(self._workload(key), transitions.release_quota(self._workload(key), self._at))
                    draining.remove(key)
        return False

    def _alter(self, draft: Draft) -> None:
        for unwritten in self.scheduler.take_preemptions():
            self.scheduler.conclude(unwritten)
        before, self._altered = self._altered, dict(draft.objects)
        differing = [each for each in before | self._altered if before.get(each) != self._altered.get(each)]
        for kind, key in differing:
            self._intake.observe(before.get((kind, key)), draft.get(kind, key.name, key.namespace))
        # Setting a queue takes back all that was planned in its tree, so that no try sees the last one's outcome.
        if (entry := self.entry) and (ClusterQueue, Key("", entry.queue.name)) not in differing:
            self.scheduler.set_queue(entry.queue.name, entry.queue.rules)

    def _workload(self, key: Key) -> Workload:
        workload = self._altered.get((Workload, key)) or self.snapshot.objects[Workload][key]
        assert isinstance(workload, Workload)
        return workload

    def _write(self, workload: Workload, status: WorkloadStatus) -> None:
        written = self._altered[Workload, workload.key] = workload.with_status(status)
        self._intake.observe(workload, written)
