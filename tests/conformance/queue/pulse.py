"""Tells a subject that has nothing to do from one that has not got round to it."""

import asyncio
import itertools
import secrets
from contextlib import asynccontextmanager

from tests.conformance.queue.conditions import condition
from tests.conformance.queue.kinds import manifest, url
from tests.conformance.queue.scenario import expand
from trimtab.testing import eventually


class Pulse:
    """Keeps submitting Workloads to a queue of its own, which has no quota.

    A beat ends when the scheduler has turned one down and the queue's status counts it. That takes a second,
    and longer the further the subject, the API server or the checker has fallen behind.
    """

    def __init__(self, cluster):
        self.beats = 0
        self._cluster, self._name = cluster, f"pulse-{secrets.token_hex(3)}"

    @asynccontextmanager
    async def beating(self):
        await self._create("Namespace", self._name, {})
        await self._create("ClusterQueue", self._name, {"namespaceSelector": {}})
        await self._create("LocalQueue", self._name, {"clusterQueue": self._name})
        async with asyncio.TaskGroup() as tasks:
            beating = tasks.create_task(self._beat())
            yield
            beating.cancel()

    async def _beat(self):
        pod_sets = [{"name": "main", "count": 1, "template": {"spec": {"requests": {"cpu": 1}}}}]
        for number in itertools.count():
            # Kueue does not try a Workload that is like one it has just turned down, hence the priority.
            await self._create(
                "Workload", f"w{number}", {"queueName": self._name, "priority": number, "podSets": pod_sets}
            )
            if number and number % 2 == 0:
                for old in number - 2, number - 1:
                    await self._cluster.delete(url("Workload", self._name, f"w{old}"))
            await asyncio.sleep(1)
            await eventually(self._progress, equals=(1 + number % 2,) * 2, timeout=300)
            self.beats += 1

    def _progress(self):
        [queue] = self._cluster.owned("ClusterQueue", self._name) or [{}]
        tried = [each for each in self._cluster.owned("Workload", self._name) if condition(each, "QuotaReserved")]
        return queue["status"].get("pendingWorkloads"), len(tried)

    async def _create(self, kind, name, spec):
        body = expand(manifest(kind, {"metadata": {"name": name}, "spec": spec}))
        await self._cluster.call("POST", url(kind, self._name), body)
