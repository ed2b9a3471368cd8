"""What the cases are made of: queues, Workloads and their owners."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from benchmarks.harness import Subject, quiet
from benchmarks.queue.ledger import Ledger
from benchmarks.queue.objects import KUEUE, VERSION, WORKLOADS, Meta, Queue, Workload, condition, workload
from trimtab.kube.errors import Conflict
from trimtab.kube.model import Json
from trimtab.testing.driver import Driver


@dataclass
class Tracked:
    """A Workload as the watch last showed it."""

    cpu: int = 1
    latest: Workload = field(default_factory=lambda: Workload(metadata=Meta()))
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def until(self, test: Callable[[Workload], bool]) -> None:
        while not test(self.latest):
            self.changed.clear()
            await self.changed.wait()


class Run:
    """One subject on one control plane."""

    def __init__(self, api: Driver, subject: Subject, scale: float) -> None:
        self.api, self.subject, self.scale = api, subject, scale
        self.ledger = Ledger()
        self.workloads: dict[str, Tracked] = {}
        self.admitted = asyncio.Event()
        self.launched = asyncio.Event()
        self.evictions = 0

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    async def follow_workloads(self) -> None:
        await self.api.follow(WORKLOADS, Workload, self._observe).wait()

    def _observe(self, seen: Workload, _gone: bool) -> None:
        tracked = self.workloads.setdefault(seen.metadata.name, Tracked())  # a Job's asks for 1 CPU
        if seen.holds("Admitted") and not tracked.latest.holds("Admitted"):
            self.admitted.set()
        tracked.latest = seen
        tracked.changed.set()
        self.ledger.observe(seen, tracked.cpu)

    async def add_queues(self, *queues: Queue) -> None:
        flavor = {"apiVersion": VERSION, "kind": "ResourceFlavor", "metadata": {"name": "default"}}
        await self.api.send("POST", f"{KUEUE}/resourceflavors", flavor)
        for queue in (*queues, Queue("probe", 1)):
            self.ledger.open(queue)
            await self.api.send("POST", f"{KUEUE}/clusterqueues", queue.cluster_queue())
            await self.api.send("POST", f"{KUEUE}/namespaces/default/localqueues", queue.local_queue())

    async def submit(self, name: str, queue: str, cpu: int, priority: int = 0) -> Tracked:
        tracked = self.workloads[name] = Tracked(cpu)
        await self.api.send("POST", WORKLOADS, workload(name, queue, cpu, priority))
        return tracked

    async def submit_admitted(self, name: str, queue: str, cpu: int) -> None:
        await self.submit(name, queue, cpu)
        assignment = {"name": "main", "count": 1, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": str(cpu)}}
        status = {
            "admission": {"clusterQueue": queue, "podSetAssignments": [assignment]},
            "conditions": [condition(kind, True, kind) for kind in ("QuotaReserved", "Admitted")],
        }
        await self.api.send("PATCH", f"{WORKLOADS}/{name}/status", {"status": status})

    def launch(self) -> None:
        self.subject.start()
        self.launched.set()

    async def start(self) -> None:
        """Starts the subject, and waits until it has admitted a probe and has nothing left to do."""
        await self.submit("probe", "probe", 1)
        await self.follow_workloads()
        self.launch()
        await self.workloads["probe"].until(lambda seen: seen.holds("Admitted"))
        await quiet(self.subject)

    async def amend(self, tracked: Tracked, *conditions: Json, **status: None) -> None:
        """Sets conditions on the version last seen, and waits for the next version even if that lost a race."""
        seen, replaced = tracked.latest, {c["type"] for c in conditions}
        kept = [c for c in seen.status.conditions if c["type"] not in replaced]
        patch = {
            "metadata": {"resourceVersion": seen.metadata.resource_version},
            "status": {**status, "conditions": [*kept, *conditions]},
        }
        with suppress(Conflict):
            await self.api.send("PATCH", f"{WORKLOADS}/{seen.metadata.name}/status", patch)
        await tracked.until(lambda now: now.metadata.resource_version != seen.metadata.resource_version)

    async def live(self, name: str, queue: str, cpu: int, priority: int, runtime: float) -> float:
        """Plays a Workload's owner from creation to finish. Returns the wait for the first admission."""
        created, waits = time.monotonic(), []
        tracked = await self.submit(name, queue, cpu, priority)
        while not tracked.latest.holds("Finished"):
            await tracked.until(lambda seen: seen.holds("Admitted"))
            waits.append(time.monotonic() - created)
            with suppress(TimeoutError):
                await asyncio.wait_for(tracked.until(lambda seen: seen.holds("Evicted")), runtime)
            while not (tracked.latest.holds("Evicted") or tracked.latest.holds("Finished")):
                await self.amend(tracked, condition("Finished", True, "Succeeded"))
            self.evictions += not tracked.latest.holds("Finished")
            while tracked.latest.holds("Evicted") and self.ledger.charges[name]:
                released = condition("QuotaReserved", False, "Pending"), condition("Admitted", False, "NoReservation")
                await self.amend(tracked, *released, condition("Requeued", True, "Preempted"), admission=None)
        return waits[0]
