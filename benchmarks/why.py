"""How long `trimtab why` takes, start-up included, for the last of many Workloads that wait in one queue."""

import argparse
import asyncio
import json
import resource
import statistics
import subprocess
import sys
import time

from benchmarks.harness import fresh_plane
from benchmarks.queue.objects import VERSION, WORKLOADS, Queue, workload
from trimtab.local.plane import ControlPlane
from trimtab.queue.api import KINDS
from trimtab.runtime.crd import crd_for
from trimtab.testing.driver import Driver

WRITERS = 16


async def fill(plane: ControlPlane, count: int) -> None:
    queue = Queue("main", nominal=0)
    plane.apply(*map(crd_for, KINDS))
    flavor = {"apiVersion": VERSION, "kind": "ResourceFlavor", "metadata": {"name": "default"}}
    plane.apply(flavor, queue.cluster_queue(), queue.local_queue())
    async with Driver(plane) as driver:

        async def create(first: int) -> None:
            for number in range(first, count, WRITERS):
                await driver.send("POST", WORKLOADS, workload(f"w{number}", "main", 1 + number % 8))

        await asyncio.gather(*map(create, range(WRITERS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with fresh_plane() as plane:
        asyncio.run(fill(plane, options.workloads))
        command = [sys.executable, "-m", "trimtab", "why", f"workload/w{options.workloads - 1}"]
        seconds, cpu_before = [], sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for _ in range(options.runs):
            began = time.perf_counter()
            answer = subprocess.check_output([*command, f"--kubeconfig={plane.kubeconfig}"], text=True)
            seconds.append(time.perf_counter() - began)
        cpu = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before) / options.runs
    print(answer, file=sys.stderr)
    print(json.dumps({"workloads": options.workloads, "seconds": statistics.median(seconds), "cpu_seconds": cpu}))


if __name__ == "__main__":
    main()
