"""Kueue's labels, annotations, finalizers and scheduling gates."""

# Labels
QUEUE_NAME = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"
MAX_EXECUTION_SECONDS = "kueue.x-k8s.io/max-exec-time-seconds"
JOB_UID = "kueue.x-k8s.io/job-uid"
PREBUILT_WORKLOAD = "kueue.x-k8s.io/prebuilt-workload-name"
MANAGED = "kueue.x-k8s.io/managed"
POD_SET = "kueue.x-k8s.io/podset"
CLUSTER_QUEUE_NAME = "kueue.x-k8s.io/cluster-queue-name"
LOCAL_QUEUE_NAME = "kueue.x-k8s.io/local-queue-name"

# Annotations
ADMISSION_GATED_BY = "kueue.x-k8s.io/admission-gated-by"
WORKLOAD = "kueue.x-k8s.io/workload"
ELASTIC_JOB = "kueue.x-k8s.io/elastic-job"
SLICE_NAME = "kueue.x-k8s.io/workload-slice-name"
SLICE_REPLACEMENT_FOR = "kueue.x-k8s.io/workload-slice-replacement-for"
IS_GROUP_WORKLOAD = "kueue.x-k8s.io/is-group-workload"

# Finalizers
IN_USE = "kueue.x-k8s.io/resource-in-use"

DEFAULT_LOCAL_QUEUE = "default"
