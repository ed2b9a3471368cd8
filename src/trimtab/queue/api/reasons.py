"""The reasons in the conditions of a Workload. Other programs act on them, so they are Kueue's."""

# QuotaReserved is false
PENDING = "Pending"
WAITING = "Waiting"
INADMISSIBLE = "Inadmissible"
ADMISSION_GATED = "AdmissionGated"
ON_HOLD = "OnHold"

# Evicted is true, and afterwards Requeued
PREEMPTED = "Preempted"
PODS_READY_TIMEOUT = "PodsReadyTimeout"
ADMISSION_CHECK = "AdmissionCheck"
CLUSTER_QUEUE_STOPPED = "ClusterQueueStopped"
LOCAL_QUEUE_STOPPED = "LocalQueueStopped"
NODE_FAILURES = "NodeFailures"
DEACTIVATED = "Deactivated"

# Preempted is true
IN_CLUSTER_QUEUE = "InClusterQueue"
IN_COHORT_RECLAMATION = "InCohortReclamation"
IN_COHORT_FAIR_SHARING = "InCohortFairSharing"
IN_COHORT_RECLAIM_WHILE_BORROWING = "InCohortReclaimWhileBorrowing"

# Requeued has become true
REACTIVATED = "Reactivated"
BACKOFF_FINISHED = "BackoffFinished"
CLUSTER_QUEUE_RESTARTED = "ClusterQueueRestarted"
LOCAL_QUEUE_RESTARTED = "LocalQueueRestarted"
REQUEUED_AFTER = {
    DEACTIVATED: REACTIVATED,
    PODS_READY_TIMEOUT: BACKOFF_FINISHED,
    ADMISSION_CHECK: BACKOFF_FINISHED,
    CLUSTER_QUEUE_STOPPED: CLUSTER_QUEUE_RESTARTED,
    LOCAL_QUEUE_STOPPED: LOCAL_QUEUE_RESTARTED,
}

# DeactivationTarget is true; so is ADMISSION_CHECK
REQUEUING_LIMIT_EXCEEDED = "RequeuingLimitExceeded"
MAXIMUM_EXECUTION_TIME_EXCEEDED = "MaximumExecutionTimeExceeded"

# PodsReady
WAIT_FOR_START = "WaitForStart"
WAIT_FOR_RECOVERY = "WaitForRecovery"
STARTED = "Started"
RECOVERED = "Recovered"

# Finished
SUCCEEDED = "Succeeded"
FAILED = "Failed"
FAILED_TO_START = "FailedToStart"
OUT_OF_SYNC = "OutOfSync"
OWNER_NOT_FOUND = "OwnerNotFound"
SLICE_REPLACED = "WorkloadSliceReplaced"


def without_cause(eviction: str) -> str:
    """`Deactivated` for `DeactivatedDueToAdmissionCheck` and its like."""
    return eviction.partition("DueTo")[0]
