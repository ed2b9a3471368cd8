"""One case's view of the subject: starting it, and giving it Brokers and Triggers."""

import asyncio
from contextlib import suppress

import psutil

from benchmarks.eventing.load import Producer, event_numbers
from benchmarks.harness import Subject
from benchmarks.harness.subject import cpu_seconds
from trimtab import ApiError, Json
from trimtab.local.kafka import Kafka
from trimtab.testing import eventually
from trimtab.testing.driver import Driver

API = "/apis/eventing.knative.dev/v1/namespaces/default"
PATIENCE = 240


def is_ready(obj: Json) -> bool:
    conditions = obj.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def wanting(kind: str, url: str) -> Json:
    return {"subscriber": {"uri": url}, "filter": {"attributes": {"type": kind}}}


class Run:
    def __init__(self, api: Driver, subject: Subject, scale: float, kafka: Kafka | None) -> None:
        self.subject = subject
        self.scale = scale
        self.kafka = kafka
        self._api = api

    def kafka_cpu_seconds(self) -> float:
        return cpu_seconds([psutil.Process(self.kafka.process.pid)]) if self.kafka else 0

    def disk_mb(self) -> float:
        """Kafka's includes what earlier runs have left."""
        directory = self.kafka.directory / "data" if self.kafka else self.subject.plane.directory / "state"
        return sum(file.stat().st_blocks * 512 for file in directory.rglob("*")) / 2**20

    async def start(self) -> None:
        """Returns once the subject both defaults Brokers and validates them."""

        async def admits() -> bool:
            with suppress(ApiError):
                if "delivery" not in (await self._create("Broker", "probe", {}, query="?dryRun=All"))["spec"]:
                    return False
                try:
                    await self._create("Broker", "probe", {"delivery": {"retry": -1}}, query="?dryRun=All")
                except ApiError as error:
                    return error.code < 500
            return False

        await eventually(admits, timeout=PATIENCE)

    async def broker(self, triggers: dict[str, Json], spec: Json | None = None, annotations: Json | None = None) -> str:
        """The address of a Broker that takes events, with its Triggers Ready."""

        async def address() -> str | None:
            broker = await self._api.call("GET", f"{API}/brokers/default")
            return broker["status"]["address"]["url"] if is_ready(broker) else None

        await self._create("Broker", "default", spec or {}, annotations)
        url: str = await eventually(address, timeout=PATIENCE)
        await self.taking_events(url)
        await self.triggers(triggers)
        await asyncio.sleep(0.5)  # a data plane may learn of the last Trigger a moment after it is Ready
        return url

    async def triggers(self, specs: dict[str, Json]) -> None:
        """Creates them one after another, and returns when all are Ready."""
        waiting, done = set(specs), asyncio.Event()

        def observe(trigger: Json, _: bool) -> None:
            if is_ready(trigger):
                waiting.discard(trigger["metadata"]["name"])
            if not waiting:
                done.set()

        if specs:
            await self._api.follow(f"{API}/triggers", Json, observe).wait()
            for name, spec in specs.items():
                await self._create("Trigger", name, {"broker": "default"} | spec)
            await done.wait()

    async def taking_events(self, url: str) -> None:
        async def accepted() -> bool:
            with suppress(OSError):
                producer = await Producer.connect(url)
                answer = await producer.send(next(event_numbers))
                producer.transport.close()
                return answer
            return False

        await eventually(accepted, timeout=PATIENCE)

    async def _create(self, kind: str, name: str, spec: Json, annotations: Json | None = None, query: str = "") -> Json:
        metadata = {"name": name, "annotations": annotations or {}}
        body = {"apiVersion": "eventing.knative.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}
        created: Json = await self._api.call("POST", f"{API}/{kind.lower()}s{query}", body)
        return created
