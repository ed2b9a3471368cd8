"""What is refused, whatever the framework."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy

from trimtab.kube.model import plain
from trimtab.kube.names import dns_subdomain_fault
from trimtab.queue.api import PodSet, keys
from trimtab.queue.api.workload import MAX_POD_SETS
from trimtab.queue.jobs.document import Unqueueable
from trimtab.queue.jobs.framework import Framework
from trimtab.queue.jobs.topology import arrangement_faults


def label_faults(job: Framework) -> Iterator[str]:
    kind = job.view.api.kind
    if keys.QUEUE_NAME in job.labels and (fault := dns_subdomain_fault(job.queue)):
        yield f"{keys.QUEUE_NAME} {fault}"
    if job.prebuilt_workload and (fault := dns_subdomain_fault(job.prebuilt_workload)):
        yield f"{keys.PREBUILT_WORKLOAD} {fault}"
    if job.prebuilt_workload and not job.can_be_prebuilt:
        yield f"{keys.PREBUILT_WORKLOAD} is not supported for a {kind}"
    if job.elastic and not job.can_be_elastic:
        yield f"{keys.ELASTIC_JOB} is not supported for a {kind}"
    if keys.MAX_EXECUTION_SECONDS in job.labels and job.max_seconds is None:
        yield f"{keys.MAX_EXECUTION_SECONDS} must be a number of seconds from 1 up"


def refuse_faulty(job: Framework) -> None:
    """For a job that no webhook has seen: it is older than its integration, or than the choice of its namespace."""
    if faults := [*label_faults(job), *job.faults()]:
        raise Unqueueable("; ".join(faults))


def shape_faults(pod_sets: Sequence[PodSet], whole: bool) -> Iterator[str]:
    """What would keep its Workload from being created or placed."""
    if not 1 <= len(pod_sets) <= MAX_POD_SETS:
        yield f"a queued job has 1 to {MAX_POD_SETS} sets of pods, and this one has {len(pod_sets)}"
    for name, times in Counter(pod_set.name for pod_set in pod_sets).items():
        if times > 1:
            yield f"two sets of pods have the name {name!r}"
    if whole:
        yield from arrangement_faults(pod_sets)


def change_faults(job: Framework, old: Framework, has_default_queue: bool) -> Iterator[str]:
    running = not job.suspended
    if running and job.queue != old.queue:
        yield f"{keys.QUEUE_NAME} cannot change while the job runs"
    elif has_default_queue and old.queue and not job.queue:
        yield f"{keys.QUEUE_NAME} cannot be removed in a namespace with a default LocalQueue"
    if running and job.prebuilt_workload != old.prebuilt_workload and not old.elastic:
        yield f"{keys.PREBUILT_WORKLOAD} cannot change while the job runs"
    limit_changed = job.labels.get(keys.MAX_EXECUTION_SECONDS) != old.labels.get(keys.MAX_EXECUTION_SECONDS)
    if limit_changed and (running or not old.suspended):
        yield f"{keys.MAX_EXECUTION_SECONDS} cannot change while the job runs"
    if running and job.priority_class and not old.priority_class:
        yield f"{keys.PRIORITY_CLASS} cannot be added while the job runs"
    if old.priority_class and not job.priority_class:
        yield f"{keys.PRIORITY_CLASS} can be changed, but not removed"
    if job.elastic != old.elastic:
        yield f"{keys.ELASTIC_JOB} cannot change"
    elif job.elastic and job.can_be_elastic and running and not _is_gated(job):
        yield f"each pod template of a running elastic job needs the scheduling gate {keys.ELASTIC_GATE}"


def _is_gated(job: Framework) -> bool:
    gated = copy(job)
    gated.data = plain(job.data)
    gated.gate_pods()
    return bool(gated.data == job.data)
