"""The runtime's Prometheus metrics, under controller-runtime's names where it has them."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_CONTROLLER = ["controller"]
_QUEUE = ["name", "controller"]

passes = Counter("controller_runtime_reconcile_total", "Passes, by how they ended.", ["controller", "result"])
failed_passes = Counter("controller_runtime_reconcile_errors_total", "Passes that failed.", _CONTROLLER)
stalled_passes = Counter(
    "controller_runtime_terminal_reconcile_errors_total", "Failed passes that are not tried again.", _CONTROLLER
)
pass_seconds = Histogram(
    "controller_runtime_reconcile_time_seconds", "How long a pass took.", _CONTROLLER, buckets=_SECONDS
)
workers = Gauge("controller_runtime_max_concurrent_reconciles", "Passes that may run at once.", _CONTROLLER)
busy_workers = Gauge("controller_runtime_active_workers", "Passes that are running.", _CONTROLLER)

queue_depth = Gauge("workqueue_depth", "Keys that wait for a worker.", _QUEUE)
queue_adds = Counter("workqueue_adds_total", "Keys that were queued.", _QUEUE)
queue_retries = Counter("workqueue_retries_total", "Keys that were put back after a failure.", _QUEUE)
queue_seconds = Histogram("workqueue_queue_duration_seconds", "How long a key waited.", _QUEUE, buckets=_SECONDS)
work_seconds = Histogram("workqueue_work_duration_seconds", "How long a key was worked on.", _QUEUE, buckets=_SECONDS)
unfinished_seconds = Gauge("workqueue_unfinished_work_seconds", "The summed age of the running passes.", _QUEUE)
longest_seconds = Gauge("workqueue_longest_running_processor_seconds", "The age of the oldest running pass.", _QUEUE)

requests = Counter("rest_client_requests_total", "Requests to the API server.", ["code", "host", "method"])
leading = Gauge("leader_election_master_status", "1 while this process holds the Lease.", ["name"])

reviews = Counter("controller_runtime_webhook_requests_total", "Admission requests.", ["webhook", "code"])
review_seconds = Histogram(
    "controller_runtime_webhook_latency_seconds", "How long an admission request took.", ["webhook"], buckets=_SECONDS
)
open_reviews = Gauge("controller_runtime_webhook_requests_in_flight", "Admission requests in progress.", ["webhook"])

malformed = Counter("trimtab_malformed_objects_total", "Versions of objects that did not fit their type.", ["resource"])
dropped_events = Counter("trimtab_dropped_events_total", "Events that were refused, or that found the backlog full.")
