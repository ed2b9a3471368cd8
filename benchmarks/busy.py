"""How promptly a live queue operator answers a webhook while its scheduler is at its busiest.

All the queues share one cohort under fair sharing, and Workloads ask for far more than its quota. The operator starts
on that, and has its flavor edited again and again, which makes it reconsider every queue and every waiter.
"""

import argparse
import asyncio
import base64
import json
import ssl
import time
from itertools import count
from pathlib import Path

import aiohttp

from benchmarks.harness import TRIMTAB, Figures, Subject, percentiles
from benchmarks.queue.objects import KUEUE, VERSION, WORKLOADS, Queue, workload
from benchmarks.queue.staging import UNLIMITED_QPS, configuration, staged
from trimtab import Json
from trimtab.testing.driver import Driver

WRITERS = 16
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
EDIT_SECONDS, CALL_SECONDS = 10, 0.02


async def fill(api: Driver, queues: int, workloads: int) -> None:
    flavor = {"apiVersion": VERSION, "kind": "ResourceFlavor", "metadata": {"name": "default"}}
    objects = [(f"{KUEUE}/resourceflavors", flavor)]
    for queue in (Queue(f"q{number}", nominal=1, cohort="all", borrowing=8) for number in range(queues)):
        objects.append((f"{KUEUE}/clusterqueues", queue.cluster_queue()))
        objects.append((f"{KUEUE}/namespaces/default/localqueues", queue.local_queue()))
    objects += [(WORKLOADS, workload(f"w{n}", f"q{n % queues}", 2 + n % 7)) for n in range(workloads)]

    async def create(first: int) -> None:
        for path, obj in objects[first::WRITERS]:
            await api.send("POST", path, obj)

    await asyncio.gather(*map(create, range(WRITERS)))


async def workload_webhook(api: Driver) -> Json:
    while True:
        for hook in (hook for each in (await api.call("GET", WEBHOOKS))["items"] for hook in each.get("webhooks", ())):
            if "workloads" in hook["rules"][0]["resources"]:
                return dict(hook["clientConfig"])
        await asyncio.sleep(0.2)


async def keep_editing(api: Driver) -> None:
    for number in count():
        await asyncio.sleep(EDIT_SECONDS)
        await api.send("PATCH", f"{KUEUE}/resourceflavors/default", {"spec": {"nodeLabels": {"edit": str(number)}}})


def computed(subject: Subject) -> float:
    """The CPU seconds of its main thread. Unlike a latency, this does not depend on what else the machine runs."""
    return int(Path(f"/proc/{subject.process.pid}/schedstat").read_text().split()[0]) / 1e9


async def measure(subject: Subject, options: argparse.Namespace) -> Figures:
    review = {"request": {"uid": "probe", "operation": "CREATE", "object": workload("probe", "q0", 1)}}
    latencies, stalls = [], []
    async with Driver(subject.plane) as api, aiohttp.ClientSession() as session, asyncio.TaskGroup() as tasks:
        await fill(api, options.queues, options.workloads)
        subject.start()
        helpers = [tasks.create_task(subject.must_keep_running())]
        hook = await workload_webhook(api)
        trust = ssl.create_default_context(cadata=base64.b64decode(hook["caBundle"]).decode())
        helpers.append(tasks.create_task(keep_editing(api)))
        ends = time.monotonic() + options.seconds
        while (began := time.monotonic()) < ends:
            before = computed(subject)
            async with session.post(hook["url"], json=review, ssl=trust) as response:
                assert (await response.json())["response"]["allowed"]
            latencies.append(time.monotonic() - began)
            stalls.append(computed(subject) - before)
            await asyncio.sleep(CALL_SECONDS)
        for helper in helpers:
            helper.cancel()
    return {
        "calls": len(latencies),
        "latency": percentiles(latencies) | {"max_ms": 1000 * max(latencies)},
        "operator_cpu_during_call": percentiles(stalls) | {"max_ms": 1000 * max(stalls)},
        "cpu_s": subject.cpu_seconds(),
        "peak_rss_mb": subject.peak_rss_mb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queues", type=int, default=2_000)
    parser.add_argument("--workloads", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    config = configuration(False, UNLIMITED_QPS)
    config["fairSharing"] = {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
    with staged(f"{TRIMTAB} run queue --config {{config}}", config, None) as subject:
        print(json.dumps(asyncio.run(measure(subject, options))))


if __name__ == "__main__":
    main()
