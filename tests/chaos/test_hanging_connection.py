"""The eventing operator, while its connection to the API server hangs for longer than its Leases last."""

import asyncio

from tests.chaos.invariants import crashes, lost_events
from tests.chaos.load.base import is_ready
from tests.chaos.load.events import BROKERS, TRIGGERS, EventLoad, manifest
from tests.chaos.replicas import BROKER_LEASE, KNATIVE_NAMESPACE, TRIGGER_LEASE, EventingReplica
from trimtab.testing import eventually
from trimtab.testing.driver import Driver

LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{KNATIVE_NAMESPACE}/leases"
LEASE_SECONDS = 6


class Scene:
    def __init__(self, api, replica, load):
        self.api, self.replica, self.load = api, replica, load

    async def leases(self):
        return [(await self.api.call("GET", f"{LEASES}/{name}"))["spec"] for name in (BROKER_LEASE, TRIGGER_LEASE)]

    def holds_no_lease(self):
        lines = self.replica.process.output().splitlines()
        news = [[line for line in lines if lease in line][-1] for lease in (BROKER_LEASE, TRIGGER_LEASE)]
        return all("cannot be taken" in line for line in news)

    async def leases_are_renewed(self, before):
        return all(new["renewTime"] > old["renewTime"] for new, old in zip(await self.leases(), before, strict=True))

    async def create(self, name):
        await self.api.send("POST", BROKERS, manifest("Broker", name, {}))
        await self.api.send("POST", TRIGGERS, self.load.trigger(name, {}))

    async def readiness(self, name):
        return [is_ready(await self.api.call("GET", f"{collection}/{name}")) for collection in (BROKERS, TRIGGERS)]

    async def events_flow(self):
        before = len(self.load.arrived["all"])
        await eventually(lambda: len(self.load.arrived["all"]) > before + 5)

    async def hang_and_recover(self, name):
        with self.replica.proxy.hang():
            await eventually(self.holds_no_lease)
            before = await self.leases()
            await self.create(f"during-{name}")
            await self.events_flow()
            assert await self.readiness(f"during-{name}") == [False, False]
        await eventually(lambda: self.leases_are_renewed(before))
        await eventually(lambda: self.readiness(f"during-{name}"), equals=[True, True], timeout=120)
        await self.create(f"after-{name}")
        await eventually(lambda: self.readiness(f"after-{name}"), equals=[True, True], timeout=120)
        await self.events_flow()


async def test_it_stays_up_keeps_delivering_and_leads_again(start_plane, tmp_path):
    plane = start_plane()
    with EventingReplica("a", plane, None, tmp_path) as replica:
        await asyncio.to_thread(replica.start, LEASE_SECONDS)
        async with Driver(plane) as api, EventLoad(api, 1, [replica.ingress]).subscribing() as load:
            scene = Scene(api, replica, load)
            await load.set_up()
            producing, first = asyncio.create_task(load.produce()), await scene.leases()
            for name in ("first", "second"):
                await scene.hang_and_recover(name)
            load.winding_down = True
            await producing
            await eventually(lambda: list(lost_events(load.owed, load.arrived)), equals=[])
            terms = [(spec["holderIdentity"], spec["leaseDurationSeconds"]) for spec in await scene.leases()]
        assert terms == [(spec["holderIdentity"], LEASE_SECONDS) for spec in first]
        assert (load.unacknowledged, replica.process.running) == (0, True)
        assert list(crashes({replica.name: replica.process.output()})) == []
