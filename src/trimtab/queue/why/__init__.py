"""Why a job waits. The answers come from the operator's own scheduler, run on a snapshot of the cluster."""
