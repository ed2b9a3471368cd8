"""The admission webhooks of Kueue's own kinds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from trimtab import Denied, Part, Resource, Review, Selection, Webhook, mutating, validating
from trimtab.queue.api import ClusterQueue, Cohort, ResourceFlavor, Workload, keys
from trimtab.queue.config import Configuration
from trimtab.queue.webhooks.faults import Faults
from trimtab.queue.webhooks.quotas import cluster_queue_faults, cohort_faults, flavor_faults
from trimtab.queue.webhooks.workloads import COULD_BE_FAULTY, workload_faults

R = TypeVar("R", bound=Resource)

MOST_FAULTS_SHOWN = 20

_NEW_SPEC = "oldObject == null || object.metadata.generation != oldObject.metadata.generation"
_HAS_MINIMUM = "object.?spec.?podSets.orValue([]).exists(pods, has(pods.minCount))"


def parts(config: Configuration) -> list[Part]:
    faults_of_workload = partial(workload_faults, may_shrink=config.enabled("ElasticJobsViaWorkloadSlices"))
    return [
        _protecting(ClusterQueue),
        _protecting(ResourceFlavor),
        _refusing(ClusterQueue, cluster_queue_faults, _NEW_SPEC),
        _refusing(Cohort, cohort_faults, _NEW_SPEC),
        _refusing(ResourceFlavor, flavor_faults, _NEW_SPEC),
        _refusing(Workload, faults_of_workload, COULD_BE_FAULTY, subresources=("", "status")),
        *([] if config.enabled("PartialAdmission") else [_all_or_nothing]),
    ]


@mutating(Workload, operations=["CREATE"], when=Selection(conditions={"partial": _HAS_MINIMUM}))
async def _all_or_nothing(review: Review[Workload]) -> None:
    for pod_set in review.draft["spec"]["podSets"]:
        pod_set.pop("minCount", None)


def _protecting(kind: type[R]) -> Webhook[R]:
    @mutating(kind, operations=["CREATE"])
    async def add_finalizer(review: Review[R]) -> None:
        """It runs before the schema is checked, and leaves it to that to refuse a malformed object."""
        metadata = review.draft["metadata"]
        if keys.IN_USE not in (finalizers := metadata.get("finalizers") or []):
            metadata["finalizers"] = [*finalizers, keys.IN_USE]

    return add_finalizer


def _refusing(
    kind: type[R], faults_of: Callable[[R, R | None], Faults], when: str, subresources: Sequence[str] = ("",)
) -> Webhook[R]:
    @validating(kind, when=Selection(conditions={"could-be-faulty": when}), subresources=subresources)
    async def validate(review: Review[R]) -> None:
        if faults := list(islice(faults_of(review.obj, review.old), MOST_FAULTS_SHOWN)):
            raise Denied(*faults)

    return validate
