"""Where the webhooks for pods differ from those for jobs."""

from __future__ import annotations

from trimtab import Cache, Review
from trimtab.queue.api import keys
from trimtab.queue.jobs.cel import asks_anew, carries
from trimtab.queue.jobs.framework import Framework
from trimtab.queue.jobs.placement import ORIGIN_KEYS
from trimtab.queue.jobs.view import JobView
from trimtab.queue.jobs.webhook import JobWebhooks


class PodWebhooks(JobWebhooks):
    """A pod is queued for its own sake if the pod integration is on, and always for a parent that has marked it."""

    def concerns_us(self, cache: Cache) -> str:
        marked = carries("annotations", keys.SUSPENDING_PARENT)
        return f"{marked} || {super().concerns_us(cache)}" if self.kind.name in self.config.frameworks else marked

    def is_queued(self) -> str:
        return " || ".join(carries("labels", keys.MANAGED, obj) for obj in ("object", "oldObject"))

    def has_changed(self) -> str:
        """Many programs label and annotate pods, a network plug-in for one, and must not depend on us."""
        return " || ".join(asks_anew(field, but=ORIGIN_KEYS) for field in ("labels", "annotations"))

    async def prepare(self, review: Review[JobView], job: Framework) -> bool:
        if keys.SUSPENDING_PARENT not in job.annotations:
            if await self.has_queued_ancestor(review):
                return False
            await self.add_default_labels(review, job)
            if not (job.queue or self.config.manage_jobs_without_queue_name):
                return False
        job.prepare()
        return True

    async def needs_workload(self, review: Review[JobView], job: Framework) -> bool:
        return True
