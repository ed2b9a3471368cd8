"""From the job that a user names to its Workloads, and what to say if it has none."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from trimtab import (
    Api,
    Client,
    Forbidden,
    LabelSelector,
    Malformed,
    Model,
    NotFound,
    ObjectMeta,
    OwnerReference,
    Resource,
    Scope,
    UsageError,
    replace,
)
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.builtin.pods import Pod
from trimtab.kube.explanation import Explanation, Section
from trimtab.kube.listing import read_item
from trimtab.kube.model import decode
from trimtab.queue.api import Workload, keys
from trimtab.queue.jobs.framework import Framework
from trimtab.queue.jobs.frameworks import BUILT_IN
from trimtab.queue.jobs.frameworks.serving import Deployment
from trimtab.queue.jobs.integrations import MOST_ANCESTORS
from trimtab.queue.jobs.view import JobView
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.standing import state_of
from trimtab.queue.why.workloads import explain_workload

_SHORT_NAMES = {"po": "pod", "deploy": "deployment", "sts": "statefulset", "lws": "leaderworkerset"}
_MOST_TELLING = ("Pending", "Evicted", "Reserved", "Inactive", "Admitted", "Finished")


class _Selecting(Model):
    selector: LabelSelector


class _Event(Resource, api="v1", kind="Event", external=True):
    message: str = ""


async def why_queued(
    client: Client, kind: str, name: str, namespace: str, config_file: Path | None = None
) -> Explanation:
    """`kind` is as a user types it. Raises `UsageError` if there is no such object."""
    snapshot, kind = await Snapshot.take(client, namespace, config_file), _SHORT_NAMES.get(kind, kind)
    if Workload.api.answers_to(kind):
        workload = snapshot.get(Workload, name, namespace) or await _one_workload(client, name, namespace)
        snapshot.objects[Workload][workload.key] = workload  # the list may be older than it
        return explain_workload(snapshot, workload, time.time())
    candidates = [each for each in snapshot.all(Workload) if each.namespace == namespace]
    framework = next((each for each in BUILT_IN if each.view.api.answers_to(kind)), None)
    try:
        if framework is None:
            raise UsageError(f"no Workload that you can see in {namespace} belongs to a {kind} called {name}")
        job = await client.get(framework.view, name, namespace)
    except (UsageError, Forbidden, NotFound):
        # A kind that a plug-in brings, or that the user may not read, is still named by its Workloads.
        owned = [(owner, each) for each in candidates for owner in each.metadata.owner_references if owner.name == name]
        if not (owned := [(owner, each) for owner, each in owned if _api_of(owner).answers_to(kind)]):
            raise
        return _explain(snapshot, f"{owned[0][0].kind} {namespace}/{name}", [each for _, each in owned])
    if found := await _workloads_of(client, job, candidates):
        return _explain(snapshot, f"{job.api.kind} {job.key}", found)
    return await _without_workload(client, snapshot, framework, job)


async def _one_workload(client: Client, name: str, namespace: str) -> Workload:
    """For one that the list lacks, because it is new or malformed, or the user may only get it."""
    found = read_item(await client.get_json(Workload, name, namespace), Workload)
    if isinstance(found, Malformed):
        raise UsageError(f"the Workload {found.key} cannot be read: {found.error}")
    return found


def _api_of(owner: OwnerReference) -> Api:
    group, _, version = owner.api_version.rpartition("/")
    return Api(group, version, owner.kind, f"{owner.kind.lower()}s")


def _explain(snapshot: Snapshot, subject: str, workloads: list[Workload]) -> Explanation:
    workloads.sort(key=lambda each: (_MOST_TELLING.index(state_of(each)), each.name))
    explanation = explain_workload(snapshot, workloads[0], time.time())
    others = Section.of("Its other Workloads", [f"{each.name}: {state_of(each)}" for each in workloads[1:]])
    subject = f"{subject} (Workload {workloads[0].name})"
    return replace(explanation, subject=subject, sections=(*explanation.sections, *others))


async def _workloads_of(client: Client, job: JobView, candidates: list[Workload]) -> list[Workload]:
    """Its own, or those of its pods, or else those of the nearest owner that has any."""
    subjects: list[Resource] = [job]
    if isinstance(job, Deployment.view):
        selector = decode(job.spec, _Selecting).selector
        pods = await client.list(Pod, Scope(job.namespace, labels=f"{keys.MANAGED}=true"))
        subjects += (pod for pod in pods if selector.matches(pod.metadata.labels))
    for _ in range(MOST_ANCESTORS):
        uids = {each.uid for each in subjects}
        marks = subjects[0].metadata.labels | subjects[0].metadata.annotations
        named = marks.get(keys.PREBUILT_WORKLOAD) or marks.get(keys.POD_GROUP)
        found = [
            each
            for each in candidates
            if each.name == named or any(owner.uid in uids for owner in each.metadata.owner_references)
        ]
        if found or not (parent := await _parent(client, subjects[0])):
            return found
        subjects = [parent]
    return []


async def _parent(client: Client, child: Resource) -> Resource | None:
    """If it cannot be read, as much of it as the child tells."""
    if not (owner := child.metadata.controller):
        return None
    with suppress(Forbidden, NotFound):
        if api := await client.discovery.find(owner.api_version, owner.kind):
            return await client.get(Resource.served_as(api), owner.name, child.namespace)
    return Resource(metadata=ObjectMeta(name=owner.name, uid=owner.uid))


async def _without_workload(
    client: Client, snapshot: Snapshot, framework: type[Framework], job: JobView
) -> Explanation:
    config, warnings = snapshot.config, []
    state, summary = "Unknown", "It names a queue, but has no Workload that you can see"
    if not (job.metadata.labels.get(keys.QUEUE_NAME) or config.manage_jobs_without_queue_name):
        state, summary = "NotQueued", f"It has no label {keys.QUEUE_NAME}, so no queue holds it back"
    elif Workload not in snapshot.denied:
        with suppress(Forbidden):
            about_it = Scope(job.namespace, fields=f"involvedObject.uid={job.uid},type=Warning")
            warnings = [event.message for event in await client.list(_Event, about_it)]
        namespace = snapshot.get(Namespace, job.namespace)
        state, summary = "NoWorkload", "It names a queue, but the operator has made no Workload for it"
        if namespace and not config.managed_namespaces.matches(namespace.metadata.labels):
            summary += ": managedJobsNamespaceSelector leaves its namespace out"
        elif framework.name not in config.frameworks:
            summary += f": integrations.frameworks does not list {framework.name}"
    return Explanation(
        subject=f"{job.api.kind} {job.key}",
        state=state,
        summary=summary,
        sections=Section.of("Warnings", warnings),
        caveats=snapshot.caveats,
    )
