"""Events to every replica, a subscriber that often refuses them, and Triggers that come and go."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from tests.chaos.invariants import lost_events
from tests.chaos.load.base import FAILURES, Load, is_ready
from tests.conformance.eventing.subscribers import encode
from trimtab import listening
from trimtab.testing import eventually

VERSION = "eventing.knative.dev/v1"
BROKERS, TRIGGERS = (f"/apis/{VERSION}/namespaces/default/{plural}" for plural in ("brokers", "triggers"))
TYPES = ("order.placed", "order.paid", "parcel.sent")
# Each Trigger's filter, and the types that it lets through.
STEADY = {
    "all": ({}, TYPES),
    "orders": ({"filters": [{"prefix": {"type": "order."}}]}, TYPES[:2]),
    "parcels": ({"filters": [{"cesql": "type LIKE 'parcel.%'"}]}, TYPES[2:]),
}
PASSING_TRIGGERS = 4
PRODUCERS_PER_REPLICA = 2
REFUSAL_CHANCE = 0.05


class EventLoad(Load):
    pause = 1
    probe = f"{TRIGGERS}/probe"

    def __init__(self, api, seed, ingresses):
        super().__init__(api, seed)
        self.owed, self.arrived = defaultdict(set), defaultdict(set)
        self.unacknowledged = 0
        self._ingresses = ingresses

    @asynccontextmanager
    async def subscribing(self):
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(60)) as self._http,
            listening("the subscriber", self._receive, "127.0.0.1", 0) as self._port,
        ):
            yield self

    async def set_up(self):
        delivery = {"retry": 1000, "backoffPolicy": "linear", "backoffDelay": "PT0.05S"}
        await self.api.send("POST", BROKERS, manifest("Broker", "default", {"delivery": delivery}))
        for name, (spec, _) in (STEADY | {"probe": ({"filter": {"attributes": {"type": "none"}}}, ())}).items():
            await self.api.send("POST", TRIGGERS, self.trigger(name, spec))
        self._triggers = self.follow(TRIGGERS)
        for ingress in self._ingresses:
            await eventually(lambda ingress=ingress: self._reaches_every_trigger(ingress), timeout=120)

    def trigger(self, name, spec):
        subscriber = {"uri": f"http://127.0.0.1:{self._port}/{name}"}
        return manifest("Trigger", name, spec | {"broker": "default", "subscriber": subscriber})

    async def run(self):
        await asyncio.gather(super().run(), self.produce())

    def step(self):
        passing = [name for name in self._triggers if name.startswith("passing")]
        if self.winding_down:
            return
        if len(passing) < PASSING_TRIGGERS:
            yield "POST", TRIGGERS, self.trigger(self.new_name("passing"), {})
            return
        path = f"{TRIGGERS}/{self.random.choice(passing)}"
        edit = {"spec": {"filter": {"attributes": {"type": self.random.choice(TYPES)}}}}
        yield ("DELETE", path) if self.random.random() < 0.2 else ("PATCH", path, edit)

    async def produce(self):
        await asyncio.gather(*map(self._produce, self._ingresses * PRODUCERS_PER_REPLICA))

    async def _produce(self, ingress):
        while not self.winding_down:
            id, type = self.new_name("event"), self.random.choice(TYPES)
            if await self._send(ingress, id, type):
                for name in (name for name, (_, types) in STEADY.items() if type in types):
                    self.owed[name].add(id)
            else:
                self.unacknowledged += 1
            await asyncio.sleep(0.1)

    async def _send(self, ingress, id, type):
        headers, body = encode({"id": id, "type": type, "text": id, "repeat": 50})
        with suppress(*FAILURES):
            async with self._http.post(f"http://{ingress}/default/default", headers=headers, data=body) as response:
                return response.status == 202
        return False

    async def _receive(self, request):
        id, body = request.headers["ce-id"], await request.read()
        if self.random.random() < REFUSAL_CHANCE:
            return web.Response(status=503)
        if (name := request.path[1:]) in STEADY and body == id.encode() * 50:
            self.arrived[name].add(id)
        return web.Response(status=202)

    async def _reaches_every_trigger(self, ingress):
        """A Trigger is owed nothing from before a replica has heard of it."""
        for type in TYPES:
            await self._send(ingress, ingress, type)
        return all(ingress in self.arrived[name] for name in STEADY)

    def tally(self):
        return {"events acknowledged": len(self.owed["all"])}

    async def unsettled(self):
        objects = await self.items(BROKERS) | await self.items(TRIGGERS)
        return [*(name for name, obj in objects.items() if not is_ready(obj)), *lost_events(self.owed, self.arrived)]


def manifest(kind, name, spec):
    return {"apiVersion": VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
