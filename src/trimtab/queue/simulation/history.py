"""Jobs as they were submitted, and the file in which `trimtab queue record` keeps them."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec

from trimtab import Meta, Model, UsageError, replace
from trimtab.kube.builtin.pods import Container, PodTemplateSpec
from trimtab.kube.model import decode, encode
from trimtab.queue.api import PodSet, Workload, conditions, reasons, states

FORMAT, VERSION = "trimtab.dev/job-history", 1
LAST_MOMENT = 32_503_680_000
"""The year 3000, in seconds since 1970."""
LONGEST_RUN = 10 * 365 * 86400
USUAL_SECONDS = 3600
"""How long a job is taken to run where none has been seen to end."""


class Job(Model, gc=False):
    uid: str = ""
    namespace: str = ""
    name: str
    queue: str
    submitted: Annotated[float, Meta(ge=0, le=LAST_MOMENT)]
    seconds: Annotated[float, Meta(ge=0, le=LONGEST_RUN)] = 0
    """How long it runs once it is admitted."""
    ended: bool = True
    """If it was not seen to run to its end, `seconds` is only the least that it needs."""
    priority: int | None = 0
    priority_class: str = ""
    """A WorkloadPriorityClass, whose value goes before `priority`. Without that, the class has to exist."""
    time_limit: int | None = None
    pod_sets: tuple[PodSet, ...]


class History(NamedTuple):
    jobs: list[Job]
    notes: tuple[str, ...] = ()
    """What had to be assumed or left out."""


class Header(Model):
    format: str
    version: int


HEADER = encode(Header(format=FORMAT, version=VERSION)) + b"\n"


def job_of(workload: Workload, now: float, gone: bool = False) -> Job:
    """Only its last run counts, since earlier ones were cut short by the queues that are now in question."""
    spec, created = workload.spec, workload.metadata.creation_timestamp
    admitted, finished = states.since(workload, conditions.ADMITTED), states.since(workload, conditions.FINISHED)
    named = spec.priority_class_ref
    return Job(
        uid=workload.uid,
        namespace=workload.namespace,
        name=workload.name,
        queue=spec.queue_name,
        submitted=created.timestamp() if created else now,
        seconds=max(0, (finished.timestamp() if finished else now) - admitted.timestamp()) if admitted else 0,
        ended=bool(admitted and (finished or gone)),
        priority=workload.priority,
        priority_class=named.name if named and named.kind == "WorkloadPriorityClass" else "",
        time_limit=spec.maximum_execution_time_seconds,
        pod_sets=tuple(replace(each, template=_essentials(bytes(each.template))) for each in spec.pod_sets),
    )


def was_superseded(workload: Workload) -> bool:
    """Another Workload took its place before it ever ran, so counting both would count the job twice."""
    finished = states.condition_if(workload, conditions.FINISHED)
    return finished is not None and finished.reason == reasons.OUT_OF_SYNC and not states.is_admitted(workload)


def history_of(workloads: Iterable[Workload], now: float) -> History:
    return History([job_of(workload, now) for workload in workloads if not was_superseded(workload)])


@lru_cache(maxsize=1024)
def _essentials(template: bytes) -> msgspec.Raw:
    """What scheduling reads of a template. Commands, variables and annotations may hold secrets, and stay behind."""
    try:
        pod = decode(template, PodTemplateSpec).spec
    except msgspec.ValidationError:
        return msgspec.Raw(b'{"spec":"unreadable"}')
    pod = replace(pod, containers=_bare(pod.containers or ()), init_containers=_bare(pod.init_containers))
    return msgspec.Raw(encode({"spec": pod}))


def _bare(containers: Iterable[Container]) -> tuple[Container, ...]:
    return tuple(
        Container(name=each.name, resources=each.resources, restart_policy=each.restart_policy) for each in containers
    )


def check_header(line: str | bytes, source: str) -> None:
    try:
        header = msgspec.json.decode(line, type=Header)
    except msgspec.DecodeError:
        header = None
    if header is None or header.format != FORMAT:
        raise UsageError(f"{source} was not written by `trimtab queue record`")
    if header.version != VERSION:
        raise UsageError(f"{source} is a recording of version {header.version}, and this trimtab reads {VERSION}")


def read_recording(text: str, source: str) -> History:
    """A later line about a job replaces an earlier one."""
    header, *lines = text.lstrip().split("\n")
    check_header(header, source)
    jobs: dict[str, Job] = {}
    notes = []
    for number, line in enumerate(lines, 2):
        if line.strip() in ("", header.strip()):
            continue
        try:
            job = decode(line.encode(), Job)
        except (msgspec.DecodeError, RecursionError) as error:
            if "truncated" not in str(error):
                raise UsageError(f"{source}, line {number}: {error}") from None
            notes.append(f"Line {number} of {source} was cut off as it was written, and is left out.")
        else:
            jobs[job.uid or str(number)] = job
    return History(list(jobs.values()), tuple(notes))


def completed(history: History) -> History:
    """In the order of submission, and with a duration for every job."""
    jobs = sorted(history.jobs, key=lambda job: job.submitted)
    if not (unknown := sum(not job.ended for job in jobs)):
        return History(jobs, history.notes)
    known: dict[tuple[str, str] | None, list[float]] = defaultdict(list)
    for job in jobs:
        for group in ((job.namespace, job.queue), None) if job.ended else ():
            known[group].append(job.seconds)
    medians = {group: statistics.median(seconds) for group, seconds in known.items()}

    def estimated(job: Job) -> Job:
        usual = medians.get((job.namespace, job.queue), medians.get(None, USUAL_SECONDS))
        return replace(job, seconds=max(job.seconds, usual))

    guess = "the median of its queue" if medians else "an hour"
    note = f"{unknown:,} of the jobs were not seen to end. Each runs for {guess}, or as long as it had run already."
    return History([job if job.ended else estimated(job) for job in jobs], (*history.notes, note))
