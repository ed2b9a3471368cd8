"""The types of Kueue's conditions."""

# Of a Workload
QUOTA_RESERVED = "QuotaReserved"
ADMITTED = "Admitted"
PODS_READY = "PodsReady"
EVICTED = "Evicted"
PREEMPTED = "Preempted"
REQUEUED = "Requeued"
DEACTIVATION_TARGET = "DeactivationTarget"
WAITING_FOR_REPLACEMENT_PODS = "WaitingForReplacementPods"
BLOCKED_ON_PREEMPTION_GATES = "BlockedOnPreemptionGates"
FINISHED = "Finished"

# Of a queue or an admission check
ACTIVE = "Active"
