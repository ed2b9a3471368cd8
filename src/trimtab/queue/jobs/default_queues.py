"""The namespaces that have a default LocalQueue, where a job without the queue label is reviewed too."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Hashable, Iterable
from typing import Any

from trimtab import ApiError, Backoff, Cache, Denied, Index, ObjectMeta, Review, Selection, Webhook
from trimtab.kube.selectors import LabelSelector
from trimtab.queue.api import LocalQueue, Workload, keys
from trimtab.queue.config import Configuration

MOST_LISTED_NAMESPACES = 1000
"""A CEL expression is limited in length. Beyond this, the jobs of every namespace are reviewed."""
EXPECTED_FOR_SECONDS = 60
"""Longer than the API server takes over a creation, which something else may still refuse."""

_PROBE_LABELS = {"trimtab.dev/probe": "default-queue"}
_PROBE_ANSWER = "jobs without a queue label are reviewed in this namespace"


def _name(queue: LocalQueue) -> Iterable[Hashable]:
    return [queue.name]


_BY_NAME = Index(LocalQueue, _name)


class DefaultQueues:
    """A new default LocalQueue is held up until the API server sends us its namespace's jobs, so none can miss it."""

    def __init__(self, config: Configuration) -> None:
        self._config = config
        self._expected: dict[str, object] = {}

    def parts(self) -> list[Webhook[Any]]:
        named = {"default": f"object.metadata.name == '{keys.DEFAULT_LOCAL_QUEUE}'"}
        new_queues = Selection(self._config.managed_namespaces, conditions=named)
        return [
            Webhook(LocalQueue, self._make_way, False, operations=["CREATE"], when=new_queues),
            # It mutates so that it is registered in one object with the webhooks for jobs, and takes effect with them.
            Webhook(Workload, _answer_probe, True, operations=["CREATE"], when=self._probes, watches=[LocalQueue]),
        ]

    def covering(self, cache: Cache) -> str:
        """CEL for a request in a namespace that has one, or is about to."""
        present = {queue.namespace for queue in cache.lookup(_BY_NAME, keys.DEFAULT_LOCAL_QUEUE)}
        self._expected = {name: attempt for name, attempt in self._expected.items() if name not in present}
        names = sorted(present.union(self._expected))
        return "true" if len(names) > MOST_LISTED_NAMESPACES else f"request.namespace in {json.dumps(names)}"

    def _probes(self, cache: Cache) -> Selection:
        return Selection(
            objects=LabelSelector(match_labels=_PROBE_LABELS), conditions={"covered": self.covering(cache)}
        )

    async def _make_way(self, review: Review[LocalQueue]) -> None:
        if review.dry_run:
            return
        namespace, attempt, backoff = review.namespace, object(), Backoff(0.02, 0.5)

        def give_up() -> None:
            if self._expected.get(namespace) is attempt:
                del self._expected[namespace]
                review.reselect()

        asyncio.get_running_loop().call_later(EXPECTED_FOR_SECONDS, give_up)
        while True:
            self._expected[namespace] = attempt
            # Each time round, since another replica may have registered what it knows over it.
            review.reselect()
            await backoff.sleep()
            if await _is_covered(review):
                return


async def _answer_probe(review: Review[Workload]) -> None:
    raise Denied(_PROBE_ANSWER)


async def _is_covered(review: Review[LocalQueue]) -> bool:
    """The API server goes by a registration some time after it has stored it, and only a request shows when."""
    probe = Workload(metadata=ObjectMeta(name="probe", namespace=review.namespace, labels=_PROBE_LABELS))
    try:
        await review.cluster.client.create(probe, dry_run=True)
    except ApiError as refusal:
        return _PROBE_ANSWER in str(refusal)
    return False


async def has_default_queue(review: Review[Any]) -> bool:
    """A job can reach us before the watch has brought the queue, so only the server can say there is none."""
    cache, place = review.cluster.cache, (keys.DEFAULT_LOCAL_QUEUE, review.namespace)
    if cache.get(LocalQueue, *place):
        return True
    if queue := await review.cluster.client.find(LocalQueue, *place):
        cache.absorb(LocalQueue, queue)
    return queue is not None
