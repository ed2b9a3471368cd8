"""Several operators on one Kafka, as processes."""

import asyncio
import itertools
import json
from collections import defaultdict
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest
from aiohttp import web

from tests.conformance.eventing.stage import Stage
from tests.conformance.eventing.subscribers import encode
from trimtab import Client, listening, load_credentials
from trimtab.eventing.api.kinds import Broker
from trimtab.eventing.client import BrokerClient
from trimtab.local.ports import free_port
from trimtab.local.process import Process
from trimtab.testing import eventually

PATIENCE = 120


class Replica:
    def __init__(self, stage, name, variables):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.process = stage.process = Process(name, stage.plane.directory)
        self.variables = variables | {"POD_NAME": name, "TRIMTAB_EVENTING_ADDRESS": address}
        self.acknowledged = set()

    def partitions(self):
        """How many it last said that it delivers from."""
        lines = [line for line in self.process.output().splitlines() if "delivering from the event log" in line]
        return json.loads(lines[-1])["partitions"] if lines else 0


@pytest.mark.timeout(600)
async def test_killing_one_of_three_under_load_and_freezing_another_loses_no_acknowledged_event(
    start_module_plane, kafka
):
    numbers, arrived, refused = itertools.count(), defaultdict(set), set()

    async def subscriber(request):
        id, body = request.headers["ce-id"], await request.read()
        if request.path == "/flaky" and int(id) % 3 == 0 and id not in refused:
            refused.add(id)
            return web.Response(status=503)
        await asyncio.sleep(0.02)  # so that a kill always finds attempts under way
        if request.path == "/broken":
            return web.Response(status=400)
        if body == id.encode() * 50:
            arrived[request.path].add(id)
        return web.Response(status=202)

    async def produce(replica):
        while True:
            id = str(next(numbers))
            headers, body = encode({"id": id, "text": id, "repeat": 50})
            with suppress(aiohttp.ClientError):
                async with stage.http.post(f"{replica.url}/shop/default", headers=headers, data=body) as response:
                    if response.status == 202:
                        replica.acknowledged.add(id)
            await asyncio.sleep(0.05)

    async def all_take_more(*replicas):
        counts = {replica: len(replica.acknowledged) + 50 for replica in replicas}
        await eventually(lambda: all(len(each.acknowledged) > counts[each] for each in replicas), timeout=PATIENCE)

    async def all_so_far_arrive():
        acknowledged = set().union(*(replica.acknowledged for replica in replicas))

        def missing():
            return [len(acknowledged - arrived[path]) for path in ("/steady", "/flaky", "/letters")]

        await eventually(missing, equals=[0, 0, 0], timeout=PATIENCE)

    async def shares_are(*expected):
        await eventually(lambda: sorted(each.partitions() for each in alive), equals=[*expected], timeout=PATIENCE)

    async with AsyncExitStack() as stack:
        stage = await stack.enter_async_context(Stage(start_module_plane(), patience=PATIENCE))
        sink = f"http://127.0.0.1:{await stack.enter_async_context(listening('a sink', subscriber, '127.0.0.1', 0))}"
        shared = {
            "TRIMTAB_EVENTING_KAFKA_BOOTSTRAP_SERVERS": kafka.address("PLAINTEXT"),
            "TRIMTAB_EVENTING_URL": "http://broker.invalid",
        }
        replicas = []
        for name in ("first", "second", "third"):
            replicas.append(replica := Replica(stage, name, shared))
            stack.callback(replica.process.kill)
            await stage.start(**replica.variables)
        case = await stage.player("shop")
        delivery = {"retry": 9, "backoffPolicy": "exponential", "backoffDelay": "PT0.5S"}
        await case.step_brokers({"default": {"delivery": delivery | {"deadLetterSink": {"uri": f"{sink}/letters"}}}})
        await case.step_triggers(
            {name: {"subscriber": {"uri": f"{sink}/{name}"}} for name in ("steady", "flaky", "broken")}
        )
        first, second, third = alive = list(replicas)
        await shares_are(4, 4, 5)
        client = await stack.enter_async_context(Client(load_credentials(stage.kubeconfig)))
        broker = await client.get(Broker, "default", "shop")
        for replica in replicas:  # each has its own watch on the Triggers

            async def known(replica=replica):
                return len(await BrokerClient(client, broker, replica.url).backlog())

            await eventually(known, equals=3)

        async with asyncio.TaskGroup() as group:
            producers = [group.create_task(produce(replica)) for replica in replicas for _ in range(4)]
            async with BrokerClient(client, broker, first.url).tail() as lines:
                await all_take_more(first, second, third)
                async for line in lines:
                    if json.loads(line)["id"] in third.acknowledged:
                        break
            await asyncio.to_thread(alive.pop(0).process.kill)
            await all_take_more(second, third)
            await all_so_far_arrive()
            await shares_are(6, 7)

            second.process.freeze()
            await all_take_more(third)
            await all_so_far_arrive()
            second.process.thaw()
            await shares_are(6, 7)
            await all_take_more(second, third)
            for producer in producers:
                producer.cancel()
        await all_so_far_arrive()
        assert refused

        async def backlogs():
            reports = await BrokerClient(client, broker, second.url).backlog()
            return [(report.owed, report.parked, report.shared) for report in reports]

        await eventually(backlogs, equals=[(0, 0, True)] * 3)
        assert not any("no longer has" in replica.process.output() for replica in replicas)
