"""The webhooks for every kind of job: one call when it is submitted, and one for an update that could matter."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from trimtab import Cache, Denied, Resource, Review, Selection, Webhook, replace
from trimtab.kube.builtin.pods import PriorityClass
from trimtab.kube.model import plain
from trimtab.queue.api import AdmissionCheck, ClusterQueue, LocalQueue, WorkloadPriorityClass, keys
from trimtab.queue.jobs import validation, workloads
from trimtab.queue.jobs.cel import asks_nothing, carries
from trimtab.queue.jobs.default_queues import DefaultQueues, has_default_queue
from trimtab.queue.jobs.document import Unqueueable
from trimtab.queue.jobs.framework import Framework, Missing
from trimtab.queue.jobs.integrations import Integrations, OwnerGone
from trimtab.queue.jobs.podsets import pod_sets, quote_fractions
from trimtab.queue.jobs.view import JobView
from trimtab.queue.webhooks.faults import gate_faults

MOST_LISTED_QUEUES = 500
"""A CEL expression is limited in length. Beyond this, the webhook is called where it need not be."""

_KINDS_READ: tuple[type[Resource], ...] = (
    LocalQueue,
    WorkloadPriorityClass,
    PriorityClass,
    ClusterQueue,
    AdmissionCheck,
)
_METADATA_CHANGED = (
    "object.metadata.?labels != oldObject.metadata.?labels"
    " || object.metadata.?annotations != oldObject.metadata.?annotations"
)


class JobWebhooks:
    """Requests are chosen by their content, never by who sends them, so no identity is a way past the queue."""

    def __init__(self, integrations: Integrations, default_queues: DefaultQueues, kind: type[Framework]) -> None:
        self.integrations = integrations
        self.default_queues = default_queues
        self.config = integrations.config
        self.kind = kind

    def parts(self) -> list[Webhook[Any]]:
        view, kinds = self.kind.view, (*_KINDS_READ, *self.kind.reads)
        return [
            Webhook(view, self._submitted, True, operations=["CREATE"], when=self._submissions, watches=kinds),
            Webhook(
                view,
                self._updated,
                self.kind.prepares_updates,
                operations=["UPDATE"],
                when=self._updates(),
                watches=kinds,
            ),
        ]

    def concerns_us(self, cache: Cache) -> str:
        """CEL for whether an object is, or is about to be, queued."""
        if self.config.manage_jobs_without_queue_name:
            return "true"
        return f"{carries('labels', keys.QUEUE_NAME)} || {self.default_queues.covering(cache)}"

    def _submissions(self, cache: Cache) -> Selection:
        conditions = {"queued": self.concerns_us(cache)}
        if harmless := self._harmless(cache):
            conditions["needs-review"] = f"!({harmless})"
        return Selection(self.config.managed_namespaces, conditions=conditions)

    def _harmless(self, cache: Cache) -> str | None:
        """CEL for a job that a review would neither change, refuse nor warn about, if there can be such a job."""
        queues = cache.list(LocalQueue)
        if not self.kind.submitted_in_order or not 0 < len(queues) <= MOST_LISTED_QUEUES:
            return None
        if self.config.enabled("WorkloadPriorityClassDefaulting") or any(map(_dispatches, cache.list(AdmissionCheck))):
            return None
        queue = f"request.namespace + '/' + object.metadata.?labels[?'{keys.QUEUE_NAME}'].orValue('')"
        return " && ".join(
            [
                self.kind.submitted_in_order,
                asks_nothing("object.metadata.?annotations"),
                asks_nothing("object.metadata.?labels", but=keys.QUEUE_NAME),
                f"{queue} in {json.dumps(sorted(str(each.key) for each in queues))}",
            ]
        )

    def is_queued(self) -> str:
        """CEL for whether an object that is being updated is queued, before or after."""
        if self.config.manage_jobs_without_queue_name:
            return "true"
        return " || ".join(carries("labels", keys.QUEUE_NAME, obj) for obj in ("object", "oldObject"))

    def has_changed(self) -> str:
        """CEL for whether an update could be refused."""
        return f"{_METADATA_CHANGED} || {self.kind.spec_changed}"

    def _updates(self) -> Selection:
        conditions = {"queued": self.is_queued(), "changed": self.has_changed()}
        return Selection(self.config.managed_namespaces, conditions=conditions)

    async def _submitted(self, review: Review[JobView]) -> None:
        job = self.kind(review.draft, self.config, review.cluster.cache.get)
        with _denying():
            queued = await self.prepare(review, job)
            self._judge(review, job, None, queued)

    async def _updated(self, review: Review[JobView]) -> None:
        cache = review.cluster.cache
        job, old = (self.kind(data, self.config, cache.get) for data in (review.draft, review.old_json or {}))
        if review.obj.deleting:  # nothing may stand in the way of its finalizers
            return
        with _denying():
            # A job can always be stopped, whatever else is wrong with it.
            if _only_stops(job, self.kind(plain(old.data), self.config, cache.get)):
                return
            queued = await (self.prepare(review, job) if job.prepares_updates else self.needs_workload(review, job))
            self._judge(review, job, old, queued)

    async def prepare(self, review: Review[JobView], job: Framework) -> bool:
        """Fills in the defaults and holds the job back, if it is to be queued. Says whether it is."""
        if job.exempt:
            return False
        if not self.integrations.can_queue(review.obj.metadata.controller):
            await self.add_default_labels(review, job)
        if queued := await self.needs_workload(review, job):
            job.prepare()
            with suppress(Missing):
                quote_fractions(job)
        if review.operation == "CREATE":
            self._hand_to_multikueue(review, job)
            if job.elastic and job.can_be_elastic:
                job.gate_pods()
        return queued

    async def add_default_labels(self, review: Review[JobView], job: Framework) -> None:
        if not job.queue and await has_default_queue(review):
            job.merge("metadata.labels", {keys.QUEUE_NAME: keys.DEFAULT_LOCAL_QUEUE})
        defaulting = self.config.enabled("WorkloadPriorityClassDefaulting") and not job.priority_class
        if defaulting and review.cluster.cache.get(WorkloadPriorityClass, keys.DEFAULT_PRIORITY_CLASS):
            job.merge("metadata.labels", {keys.PRIORITY_CLASS: keys.DEFAULT_PRIORITY_CLASS})

    async def needs_workload(self, review: Review[JobView], job: Framework) -> bool:
        wanted = bool(job.queue) or self.config.manage_jobs_without_queue_name
        return wanted and not job.exempt and not await self.has_queued_ancestor(review)

    async def has_queued_ancestor(self, review: Review[JobView]) -> bool:
        metadata = replace(review.obj.metadata, namespace=review.namespace)
        with suppress(OwnerGone):
            return await self.integrations.queued_ancestor(review.cluster, metadata) is not None
        return False

    def _hand_to_multikueue(self, review: Review[JobView], job: Framework) -> None:
        """A job that will run in another cluster must not be run by this cluster's controller as well."""
        cache = review.cluster.cache
        local = cache.get(LocalQueue, job.queue, review.namespace)
        queue = cache.get(ClusterQueue, local.spec.cluster_queue) if local else None
        checks = (cache.get(AdmissionCheck, rule.name) for rule in (queue.spec.check_rules if queue else ()))
        dispatched = self.config.enabled("MultiKueue") and any(map(_dispatches, checks))
        if dispatched and job.managed_by_field and job.find(job.managed_by_field) in (None, job.own_controller):
            job.put(job.managed_by_field, keys.MULTIKUEUE_CONTROLLER)

    def _judge(self, review: Review[JobView], job: Framework, old: Framework | None, queued: bool) -> None:
        faults = [*validation.label_faults(job), *gate_faults(job.annotations, old.annotations if old else None)]
        if old and not job.exempt:
            default = review.cluster.cache.get(LocalQueue, keys.DEFAULT_LOCAL_QUEUE, review.namespace)
            faults += validation.change_faults(job, old, has_default_queue=default is not None)
        if queued or (old and old.queue and not job.exempt):
            faults += [*job.faults(), *job.change_faults(old), *self._shape_faults(review, job, old)]
        if faults:
            raise Denied(*faults)
        moved = (old is None or old.queue != job.queue) and keys.SUSPENDING_PARENT not in job.annotations
        if queued and moved and (fault := workloads.queue_fault(review.cluster.cache, job.queue, review.namespace)):
            review.warn(fault)

    def _shape_faults(self, review: Review[JobView], job: Framework, old: Framework | None) -> Iterator[str]:
        try:
            wanted = pod_sets(job)
            yield from validation.shape_faults(wanted, whole=job.is_whole)
            if old is None or old.priority_class != job.priority_class:
                workloads.priority_of(review.cluster.cache, job, wanted)
        except Missing as missing:  # it may be on its way, in the same `kubectl apply`
            review.warn(str(missing))


def _dispatches(check: AdmissionCheck | None) -> bool:
    return check is not None and check.spec is not None and check.spec.controller_name == keys.MULTIKUEUE_CONTROLLER


def _only_stops(job: Framework, old: Framework) -> bool:
    """Whether the update is the next step of a stop, and nothing besides. That step is taken on `old`."""
    if old.suspended:
        return False
    with suppress(Missing, Unqueueable):
        old.stop(())
    return (job.labels, job.annotations, job.find("spec")) == (old.labels, old.annotations, old.find("spec"))


@contextmanager
def _denying() -> Iterator[None]:
    try:
        yield
    except Unqueueable as fault:
        raise Denied(str(fault)) from None
