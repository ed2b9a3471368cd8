"""What one worker has of one Workload, and the writes to that."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from trimtab import AlreadyExists, Json, Key, KubeError, NotFound, ObjectMeta, Resource, now, replace, together
from trimtab.kube.diff import merge_patch
from trimtab.kube.model import plain
from trimtab.queue.api import Workload, WorkloadStatus, conditions, keys, states, transitions
from trimtab.queue.jobs import Document
from trimtab.queue.jobs.podsets import same_pods
from trimtab.queue.jobs.view import JobView
from trimtab.queue.multikueue.subjects import COPY_OF, Subject
from trimtab.queue.multikueue.workers import Link


def _version(workload: Workload) -> str:
    return f"{workload.uid}/{workload.metadata.generation}"


class Site:
    """`copy` and `jobs` are as they were when this was made, so nothing newer is ever deleted through it."""

    def __init__(self, name: str, link: Link, key: Key, subject: Subject | None, view: type[JobView] | None) -> None:
        self.name = name
        self.link = link
        self.copy = link.cache.get(Workload, key)
        found = subject.members(view, link.cache) if subject and view and view in link.kinds else []
        self.jobs = {job.name: job for job in found}

    @property
    def runs(self) -> bool:
        """Whether a job is there that nobody has deleted."""
        return not all(job.deleting for job in self.jobs.values())

    def stands_for(self, workload: Workload) -> bool:
        """Whether the copy is of this very Workload, and differs from it in nothing that cannot be updated."""
        if (copy := self.copy) is None or copy.deleting:
            return False
        if (version := copy.metadata.annotations.get(COPY_OF)) == _version(workload):
            return True
        old, new = copy.spec, workload.spec
        return (
            (version is None or version.startswith(workload.uid))
            and (old.queue_name, len(old.pod_sets)) == (new.queue_name, len(new.pod_sets))
            and old.maximum_execution_time_seconds == new.maximum_execution_time_seconds
            and all(
                (was.count >= wanted.count if states.is_elastic(workload) else was.count == wanted.count)
                and same_pods(was, wanted)
                for was, wanted in zip(old.pod_sets, new.pod_sets, strict=True)
            )
        )

    async def offer(self, workload: Workload, origin: str) -> None:
        # With that label and no owner, the worker would take it for an orphan.
        labels = {key: value for key, value in workload.metadata.labels.items() if key != keys.JOB_UID}
        metadata = ObjectMeta(
            name=workload.name,
            namespace=workload.namespace,
            labels=labels | {keys.MULTIKUEUE_ORIGIN: origin},
            annotations=workload.metadata.annotations | {COPY_OF: _version(workload)},
        )
        await self.create(Workload, plain({"metadata": metadata, "spec": workload.spec}))

    async def create(self, kind: type[Resource], manifest: Json) -> None:
        key = Key(manifest["metadata"]["namespace"], manifest["metadata"]["name"])
        try:
            async with self.link.reaching():
                await self.link.writer.create_from(kind, manifest)
        except AlreadyExists:
            if self.link.cache.get(kind, key) is None:
                raise KubeError(f"a {kind.api.kind} {key} is there that this manager did not make") from None

    async def refresh(self, workload: Workload) -> None:
        """Passes on a new priority or a lower count. It goes by generation, so as not to fight the worker."""
        if self.copy is None or self.copy.metadata.annotations.get(COPY_OF) == _version(workload):
            return

        def edit(copy: Workload) -> Workload:
            pairs = zip(copy.spec.pod_sets, workload.spec.pod_sets, strict=True)
            spec = replace(
                copy.spec,
                pod_sets=tuple(replace(was, count=wanted.count) for was, wanted in pairs),
                priority=workload.spec.priority,
                priority_class_ref=workload.spec.priority_class_ref,
            )
            annotations = copy.metadata.annotations | {COPY_OF: _version(workload)}
            return replace(copy, spec=spec, metadata=replace(copy.metadata, annotations=annotations))

        async with self.link.reaching():
            await self.link.writer.update(self.copy, edit)

    async def edit(self, job: JobView, step: Callable[[Document], None]) -> None:
        def patch_for(current: JobView) -> Json:
            step(edited := Document(plain(current)))
            return merge_patch(plain(current), edited.data)

        async with self.link.reaching():
            await self.link.writer.update_with(job, patch_for)

    async def reread(self, job: JobView) -> JobView:
        async with self.link.reaching():
            found = await self.link.client.find(type(job), job.name, job.namespace)
        return found if found and found.uid == job.uid else job

    async def stop(self) -> None:
        """Has the worker stop the pods in its own way, and not start them again."""

        def edit(copy: Workload) -> WorkloadStatus | None:
            if not copy.spec.active:
                return None
            reason, message = "EvictedOnManagerCluster", "The manager has taken it back"
            return transitions.set_condition(copy, conditions.DEACTIVATION_TARGET, True, reason, message, now())

        assert self.copy
        async with self.link.reaching():
            with suppress(NotFound):
                await self.link.writer.update_status(self.copy, edit)

    async def delete(self, *jobs: JobView) -> None:
        async with self.link.reaching():
            await together(map(self.link.writer.delete, jobs))

    async def clear(self, *, with_jobs: bool) -> None:
        """The copy goes last, since it is what leads a restarted manager to the jobs."""
        if with_jobs and self.runs:
            await self.delete(*self.jobs.values())
        if self.copy:
            async with self.link.reaching():
                await self.link.writer.remove_finalizer(self.copy, keys.IN_USE)
                await self.link.writer.delete(self.copy)
