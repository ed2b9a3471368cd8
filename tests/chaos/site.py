"""Two replicas of each operator under load, and a record of what is done to them."""

import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, closing

from tests.chaos import faults
from tests.chaos.load.events import EventLoad
from tests.chaos.load.queue import QueueLoad
from tests.chaos.load.users import UserLoad
from tests.chaos.replicas import USERS_NAMESPACE, EventingReplica, Pair, QueueReplica, UsersReplica
from tests.kafka_users.broker import Broker
from trimtab.testing import eventually
from trimtab.testing.driver import Driver

# The first leaders hold these. A standby that acts at all has then been handed the Lease, however slow the machine.
FIRST_LEASE_SECONDS = 600


class Site:
    def __init__(self, plan, plane, kafka, directory):
        self.plan, self.plane, self.kafka = plan, plane, kafka
        self.pairs = [
            Pair(*(kind(letter, plane, kafka, directory) for letter in "ab"))
            for kind in (QueueReplica, EventingReplica, UsersReplica)
        ]
        self.replicas = [replica for pair in self.pairs for replica in pair.replicas]
        self.loads = {}
        self.handovers = []
        self.memory = defaultdict(list)
        self._began = time.monotonic()

    def note(self, news):
        print(f"{time.monotonic() - self._began:6.1f} s  {news}", flush=True)

    @asynccontextmanager
    async def running(self):
        async with AsyncExitStack() as stack:
            self._api = await stack.enter_async_context(Driver(self.plane))
            broker = stack.enter_context(closing(Broker(self.kafka)))
            broker.empty()
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": USERS_NAMESPACE}}
            self.plane.apply(namespace, *self.kafka.secrets(USERS_NAMESPACE))
            for replica in self.replicas:
                stack.enter_context(replica)
            ingresses = [replica.ingress for replica in self.replicas if replica.operator == "eventing"]
            self.loads = {
                "queue": QueueLoad(self._api, self.plan.seed),
                "eventing": await stack.enter_async_context(
                    EventLoad(self._api, self.plan.seed, ingresses).subscribing()
                ),
                "kafka-users": UserLoad(self._api, self.plan.seed, broker),
            }
            await asyncio.gather(*map(self._set_up, self.pairs))
            self.note("all are ready, and the load begins")
            async with asyncio.TaskGroup() as group:
                work = [self._measure_memory(), *(load.run() for load in self.loads.values())]
                tasks = list(map(group.create_task, work))
                yield
                for task in tasks:
                    task.cancel()

    async def _set_up(self, pair):
        await asyncio.to_thread(pair.mortal.start, FIRST_LEASE_SECONDS)
        await eventually(pair.leader, timeout=faults.PATIENCE)
        await self.start(pair.survivor)
        await self.loads[pair.operator].set_up()

    async def start(self, replica):
        await asyncio.to_thread(replica.start, self.plan.lease_seconds)

    async def revision(self):
        return int((await self._api.call("GET", "/api/v1/namespaces?limit=1"))["metadata"]["resourceVersion"])

    async def _measure_memory(self):
        while True:
            for pair in self.pairs:
                size = pair.survivor.memory()
                assert size, f"{pair.survivor.name} has ended"
                self.memory[pair.survivor.name].append(size)
            await asyncio.sleep(0.5)

    async def strike(self, step):
        pairs = [pair for pair in self.pairs if pair.operator in step.operators]
        async with asyncio.TaskGroup() as group:
            for fault in step.faults:
                if fault in faults.OF_SERVERS:
                    self.note(fault.__name__)
                    group.create_task(fault(self, step.seconds))
                    continue
                self.note(f"{fault.__name__} of {', '.join(pair.operator for pair in pairs)}")
                for pair in pairs:
                    group.create_task(fault(self, pair, step.seconds))
        await asyncio.sleep(step.calm)

    def tally(self):
        return {what: count for load in self.loads.values() for what, count in load.tally().items()}

    async def settle(self):
        """Winds the load down, and returns what has not converged in the end."""
        await eventually(lambda: all(self.tally().values()), timeout=faults.PATIENCE)
        self.note("the faults and the load end")
        for load in self.loads.values():
            load.winding_down = True
        deadline = time.monotonic() + 1.5 * faults.PATIENCE
        while (left := await self._unsettled()) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self.note("some things have not converged" if left else "all has converged")
        for operator in ("queue", "kafka-users"):
            await self.loads[operator].mark_the_end()
        return [f"not converged: {each}" for each in left]

    async def _unsettled(self):
        left = [f"{each.name} is not ready" for each in self.replicas if not await asyncio.to_thread(each.is_ready)]
        return left + [each for load in self.loads.values() for each in await load.unsettled()]
