"""What has to happen to a Workload besides scheduling. Pure: the clock and the queues are passed in."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from trimtab.kube.status import find_condition, without_condition
from trimtab.queue.api import (
    ClusterQueue,
    LocalQueue,
    Workload,
    WorkloadStatus,
    conditions,
    keys,
    reasons,
    required_checks,
    states,
    transitions,
)
from trimtab.queue.api.workload import AdmissionCheckState, RequeueState
from trimtab.queue.config import Configuration, PodsReady

LONGEST_PAUSE_SECONDS = 60
"""For a check that keeps asking for a retry while no quota is reserved."""


class Queues(NamedTuple):
    """A Workload's LocalQueue, and the ClusterQueue that it waits in or holds quota of. Either may be missing."""

    local: LocalQueue | None
    cluster: ClusterQueue | None


class Notice(NamedTuple):
    """An Event, to be sent if the status is written."""

    reason: str
    message: str
    warning: bool = False


def is_orphan(workload: Workload, config: Configuration) -> bool:
    """Whether it has no owner that could finish it or remove its finalizer."""
    metadata = workload.metadata
    return not metadata.owner_references and (
        workload.deleting or (keys.JOB_UID in metadata.labels and config.enabled("FinishOrphanedWorkloads"))
    )


def must_be_deactivated(workload: Workload) -> bool:
    return (
        workload.spec.active
        and states.condition_if(workload, conditions.DEACTIVATION_TARGET) is not None
        and not states.is_finished(workload)
    )


def only_waits(workload: Workload, queue: ClusterQueue | None) -> bool:
    """A quick test for the usual member of a backlog, with which a `Course` would do nothing."""
    status, metadata = workload.status, workload.metadata
    return (
        (
            not status.conditions
            or (len(status.conditions) == 1 and status.conditions[0].type == conditions.QUOTA_RESERVED)
        )
        and not (status.admission or status.admission_checks or status.requeue_state or metadata.deletion_timestamp)
        and workload.spec.active
        and (bool(metadata.owner_references) or keys.JOB_UID not in metadata.labels)
        and not (queue and queue.spec.admission_checks_strategy)
    )


class Course:
    """Takes a Workload as far as it can go at one instant.

    Afterwards `workload` has the status that it should have, and `due` is when time alone will next change that.
    """

    def __init__(self, workload: Workload, queues: Queues, config: Configuration, at: datetime) -> None:
        self.workload = workload
        self.notices: list[Notice] = []
        self.due: datetime | None = None
        self.expired = False
        """It finished so long ago that it is to be deleted."""
        self._queues, self._config, self._at = queues, config, at
        self._advance()

    def _advance(self) -> None:
        if states.has_leftover_admission(self.workload):
            self._become(replace(self.workload.status, admission=None))
        if is_orphan(self.workload, self._config) and not self.workload.deleting:
            self._become(transitions.finish(self.workload, reasons.OWNER_NOT_FOUND, "Its owner is gone", self._at))
        if states.is_finished(self.workload):
            kept = self._config.retention.after_finished
            self.expired = kept is not None and self._has_come(self._since(conditions.FINISHED) + kept)
            return
        if not self.workload.spec.active:
            self._evict_inactive()
        if states.is_reserved(self.workload):
            self._admit_if_unchecked()
            self._obey_stop_policies()
        if queue := self._cluster_queue():
            checks = required_checks(queue, self.workload.status.admission)
            self._become(transitions.expect_checks(self.workload, checks, self._at))
        if must_be_deactivated(self.workload):
            return
        if not states.is_reserved(self.workload):
            self._restart_late_retries()
            self._requeue()
        elif not states.is_evicted(self.workload):
            self._supervise()
        elif states.condition_if(self.workload, conditions.REQUEUED, False):
            # An owner may set this before it releases the quota.
            self._requeue()

    def _supervise(self) -> None:
        if rejected := states.checks_in(self.workload, "Rejected"):
            self._deactivate(reasons.ADMISSION_CHECK, _verdicts(rejected), event="AdmissionCheckRejected")
        elif retries := states.checks_in(self.workload, "Retry"):
            self._evict(reasons.ADMISSION_CHECK, _verdicts(retries))
            self._requeue_no_sooner_than(max(_retry_time(check, 0) for check in retries))
        else:
            self._admit()
            if states.is_admitted(self.workload) and not self._stop_if_out_of_time() and self._config.pods_ready:
                self._stop_if_not_ready(self._config.pods_ready)

    def _admit(self) -> None:
        status = transitions.admit(self.workload, self._at)
        if status is not self.workload.status:
            self._become(status)
            self.notices.append(Notice(conditions.ADMITTED, "No admission check is outstanding"))

    def _admit_if_unchecked(self) -> None:
        """Such a reservation is another program's. It amounts to an admission, whatever the state of the queues."""
        queue, status = self._queues.cluster, self.workload.status
        if not (status.admission_checks or (queue and required_checks(queue, status.admission))):
            self._admit()

    def _stop_if_out_of_time(self) -> bool:
        allowed = self.workload.spec.maximum_execution_time_seconds
        if allowed is None:
            return False
        left = allowed - (self.workload.status.accumulated_past_execution_time_seconds or 0)
        if not self._has_come(self._since(conditions.ADMITTED) + timedelta(seconds=left)):
            return False
        reason = reasons.MAXIMUM_EXECUTION_TIME_EXCEEDED
        self._deactivate(reason, f"It has run for the {allowed} seconds that it may", event=reason)
        return True

    def _stop_if_not_ready(self, policy: PodsReady) -> None:
        ready = find_condition(self.workload.status.conditions, conditions.PODS_READY)
        if ready and ready.status == "True":
            return
        # Only the worker cluster sees the pods of a dispatched StatefulSet or the like, so it keeps the time.
        if self.workload.status.cluster_name and keys.OWNER_KIND in self.workload.metadata.annotations:
            return
        if ready and ready.reason == reasons.WAIT_FOR_RECOVERY:
            # The condition may be left over from an earlier admission.
            start = max(ready.last_transition_time or self._at, self._since(conditions.ADMITTED))
            cause, timeout = reasons.WAIT_FOR_RECOVERY, policy.recovery_timeout
        else:
            start, cause, timeout = self._since(conditions.ADMITTED), reasons.WAIT_FOR_START, policy.timeout
        if timeout is None or not self._has_come(start + timeout):
            return
        message = f"Its pods were not all ready within {timeout.total_seconds():g} seconds"
        retries = self._requeue_state().count or 0
        if policy.retry_limit is not None and retries >= policy.retry_limit:
            reason = reasons.REQUEUING_LIMIT_EXCEEDED
            self._deactivate(reason, f"{message}, and it has used up its {policy.retry_limit} retries", event=reason)
        else:
            self._evict(reasons.PODS_READY_TIMEOUT, message, cause)
            self._set_requeue_state(replace(self._requeue_state(), count=retries + 1))
            self._requeue_no_sooner_than(self._at + policy.backoff(retries))

    def _obey_stop_policies(self) -> None:
        admission = self.workload.status.admission
        for kind, name, queue, drained in (
            ("LocalQueue", self.workload.spec.queue_name, self._queues.local, reasons.LOCAL_QUEUE_STOPPED),
            (
                "ClusterQueue",
                admission and admission.cluster_queue,
                self._queues.cluster,
                reasons.CLUSTER_QUEUE_STOPPED,
            ),
        ):
            if states.is_admitted(self.workload):
                if queue and queue.spec.stop_policy == "HoldAndDrain":
                    self._evict(drained, f"{kind} {name} is being drained")
            elif not queue or queue.deleting or queue.spec.stop_policy != "None":
                state = "is stopped" if queue and not queue.deleting else "is gone or being deleted"
                message = f"{kind} {name} {state}"
                self._become(transitions.unreserve(self.workload, reasons.INADMISSIBLE, message, self._at))
                return

    def _evict_inactive(self) -> None:
        if target := states.condition_if(self.workload, conditions.DEACTIVATION_TARGET):
            self._evict(reasons.DEACTIVATED, f"Deactivated. {target.message}", cause=target.reason)
        else:
            self._evict(reasons.DEACTIVATED, "Deactivated: spec.active is false")
        status = self.workload.status
        remaining = without_condition(status.conditions, conditions.DEACTIVATION_TARGET)
        self._become(replace(status, conditions=remaining, requeue_state=None))

    def _restart_late_retries(self) -> None:
        """A Retry can arrive after the eviction that would have reset it. Left alone, it would stand for ever."""
        retries = states.checks_in(self.workload, "Retry")
        if not retries or not self.workload.spec.active or states.checks_in(self.workload, "Rejected"):
            return
        # Before any eviction, a Retry with no delay is the check's way to hold a Workload until further notice.
        if not states.is_evicted(self.workload) and any(check.requeue_after_seconds is None for check in retries):
            return
        pauses = (_retry_time(check, min(check.retry_count or 0, LONGEST_PAUSE_SECONDS)) for check in retries)
        if self._has_come(max(pauses)):
            status = self.workload.status
            self._become(
                replace(status, admission_checks=transitions.restarted_checks(status.admission_checks, self._at))
            )

    def _requeue(self) -> None:
        state = self._requeue_state()
        if state.requeue_at:
            if not self._has_come(state.requeue_at):
                return
            self._set_requeue_state(replace(state, requeue_at=None))
        held = states.condition_if(self.workload, conditions.REQUEUED, False)
        if held and self._is_over(held.reason):
            self._become(transitions.requeue(self.workload, self._at))

    def _is_over(self, eviction: str) -> bool:
        if eviction == reasons.LOCAL_QUEUE_STOPPED:
            return _is_running(self._queues.local)
        if eviction == reasons.CLUSTER_QUEUE_STOPPED:
            return _is_running(self._cluster_queue())
        return self.workload.spec.active

    def _cluster_queue(self) -> ClusterQueue | None:
        """Behind a stopped LocalQueue, a Workload without quota is in no ClusterQueue."""
        return self._queues.cluster if self.workload.status.admission or _is_running(self._queues.local) else None

    def _evict(self, reason: str, message: str, cause: str = "") -> None:
        status = transitions.evict(self.workload, reason, message, self._at, cause)
        eviction = find_condition(status.conditions, conditions.EVICTED)
        if eviction and status.admission and status is not self.workload.status:
            self.notices.append(Notice(f"EvictedDueTo{eviction.reason}", message))
        self._become(status)

    def _deactivate(self, reason: str, message: str, event: str) -> None:
        """The spec and the status cannot be written together, so the cause is stored first, to survive a crash."""
        target = conditions.DEACTIVATION_TARGET
        self._become(transitions.set_condition(self.workload, target, True, reason, message, self._at))
        self.notices.append(Notice(event, message, warning=True))

    def _requeue_state(self) -> RequeueState:
        return self.workload.status.requeue_state or RequeueState()

    def _set_requeue_state(self, state: RequeueState) -> None:
        self._become(replace(self.workload.status, requeue_state=None if state == RequeueState() else state))

    def _requeue_no_sooner_than(self, moment: datetime) -> None:
        state = self._requeue_state()
        if moment > max(self._at, state.requeue_at or self._at):
            self._set_requeue_state(replace(state, requeue_at=moment))

    def _since(self, condition: str) -> datetime:
        return states.since(self.workload, condition) or self._at

    def _has_come(self, moment: datetime) -> bool:
        """If it has not, the Workload is looked at again then."""
        if moment > self._at:
            self.due = min(moment, self.due or moment)
        return moment <= self._at

    def _become(self, status: WorkloadStatus) -> None:
        self.workload = self.workload.with_status(status)


def _is_running(queue: LocalQueue | ClusterQueue | None) -> bool:
    return queue is not None and queue.spec.stop_policy == "None"


def _retry_time(check: AdmissionCheckState, default_seconds: int) -> datetime:
    seconds = default_seconds if check.requeue_after_seconds is None else check.requeue_after_seconds
    return check.last_transition_time + timedelta(seconds=seconds)


def _verdicts(checks: list[AdmissionCheckState]) -> str:
    return "; ".join(
        f"Admission check {check.name} says {check.state}" + (f": {check.message}" if check.message else "")
        for check in checks
    )
