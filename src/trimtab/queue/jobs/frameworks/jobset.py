"""JobSet, and the shape that it shares with the kinds built on it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from trimtab.queue.jobs.document import Document
from trimtab.queue.jobs.framework import Framework, Role
from trimtab.queue.jobs.frameworks.batch import COMPLETION_INDEX, pods_at_once

JOB_INDEX = "jobset.sigs.k8s.io/job-index"
POD_TEMPLATE = "template.spec.template"


class ReplicatedJobs(Framework):
    """Named Job templates, each run several times, with a status that counts Jobs by name."""

    statuses_field = "status.replicatedJobsStatus"

    def replicated_jobs(self) -> list[Document]:
        return self.parts("spec.replicatedJobs")

    def roles(self) -> Iterator[Role]:
        for job in self.replicated_jobs():
            replicas = job.get("replicas", 1)
            yield Role(
                job.get("name", ""),
                job.path(POD_TEMPLATE),
                count=replicas * pods_at_once(job.part("template.spec")),
                template=job.mapping(POD_TEMPLATE),
                index_label=COMPLETION_INDEX,
                subgroup_label=JOB_INDEX,
                subgroups=replicas,
            )

    def _jobs(self, state: str) -> dict[str, int]:
        return {status.get("name", ""): status.get(state, 0) for status in self.parts(self.statuses_field)}

    @property
    def active(self) -> bool:
        return any(self._jobs("active").values())

    @property
    def ready(self) -> bool:
        wanted = sum(job.get("replicas", 1) for job in self.replicated_jobs())
        return sum(self._jobs("ready").values()) + sum(self._jobs("succeeded").values()) >= wanted

    def reclaimable(self) -> Mapping[str, int]:
        succeeded = self._jobs("succeeded")
        return {
            job.get("name", ""): succeeded.get(job.get("name", ""), 0) * pods_at_once(job.part("template.spec"))
            for job in self.replicated_jobs()
        }


class JobSet(ReplicatedJobs, api="jobset.x-k8s.io/v1alpha2"):
    succeeded_condition = "Completed"
    managed_by_field, own_controller = "spec.managedBy", "jobset.sigs.k8s.io/jobset-controller"
