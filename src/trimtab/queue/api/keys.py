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
POD_GROUP = "kueue.x-k8s.io/pod-group-name"
POD_INDEX = "kueue.x-k8s.io/pod-group-pod-index"
MULTIKUEUE_ORIGIN = "kueue.x-k8s.io/multikueue-origin"
MULTIKUEUE_WORKER_POD = "kueue.x-k8s.io/multikueue-worker-workload-pod"

# Annotations
ADMISSION_GATED_BY = "kueue.x-k8s.io/admission-gated-by"
WORKLOAD = "kueue.x-k8s.io/workload"
ELASTIC_JOB = "kueue.x-k8s.io/elastic-job"
SLICE_NAME = "kueue.x-k8s.io/workload-slice-name"
SLICE_REPLACEMENT_FOR = "kueue.x-k8s.io/workload-slice-replacement-for"
IS_GROUP_WORKLOAD = "kueue.x-k8s.io/is-group-workload"
BACKFILL = "trimtab.dev/backfill"
MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
COMPLETIONS_EQUAL_PARALLELISM = "kueue.x-k8s.io/job-completions-equal-parallelism"
STOPPING = "kueue.x-k8s.io/stopping"
OWNER_KIND = "kueue.x-k8s.io/job-owner-gvk"
OWNER_NAME = "kueue.x-k8s.io/job-owner-name"
COMPONENT_INDEX = "kueue.x-k8s.io/component-workload-index"
MULTIKUEUE_ORIGIN_UID = "kueue.x-k8s.io/multikueue-origin-uid"
PROVISIONING_PREFIX = "provreq.kueue.x-k8s.io/"

# Annotations of pods
SUSPENDING_PARENT = "kueue.x-k8s.io/pod-suspending-parent"
GROUP_TOTAL = "kueue.x-k8s.io/pod-group-total-count"
GROUP_FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"
GROUP_SERVING = "kueue.x-k8s.io/pod-group-serving"
GROUP_RETRIABLE = "kueue.x-k8s.io/retriable-in-group"
ROLE_HASH = "kueue.x-k8s.io/role-hash"
POD_INDEX_SOURCE = "kueue.x-k8s.io/pod-group-pod-index-label"
POD_INDEX_OFFSET = "kueue.x-k8s.io/pod-index-offset"

# Annotations that ask for a place in a topology
REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"
UNCONSTRAINED_TOPOLOGY = "kueue.x-k8s.io/podset-unconstrained-topology"
SLICE_TOPOLOGY = "kueue.x-k8s.io/podset-slice-required-topology"
SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
SLICE_CONSTRAINTS = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
POD_SET_GROUP = "kueue.x-k8s.io/podset-group-name"

# Scheduling gates
ADMISSION_GATE = "kueue.x-k8s.io/admission"
TOPOLOGY_GATE = "kueue.x-k8s.io/topology"
ELASTIC_GATE = "kueue.x-k8s.io/elastic-job"

# Finalizers
IN_USE = "kueue.x-k8s.io/resource-in-use"
POD_FINALIZER = "kueue.x-k8s.io/managed"

DEFAULT_LOCAL_QUEUE = "default"
DEFAULT_PRIORITY_CLASS = "default"
MULTIKUEUE_CONTROLLER = "kueue.x-k8s.io/multikueue"
PROVISIONING_CONTROLLER = "kueue.x-k8s.io/provisioning-request"
