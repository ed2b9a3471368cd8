"""Puts the load of Kueue's own scalability runner on each subject.

    python -m benchmarks.queue.scalability RUNNER CHECKOUT --scale 0.2 \\
        --versus 'python -m benchmarks.peers.kueue BINARY CHECKOUT --config {config}'

RUNNER is the program in CHECKOUT/test/performance/scheduler/runner, and a case is one of the folders in `configs`
beside it. --scale multiplies how many Workloads each queue gets. The waits and evictions are the runner's figures.
"""

import argparse
import asyncio
import json
import os
import sys
from datetime import datetime
from pathlib import Path

import uvloop

from benchmarks.harness import TRIMTAB, Figures, Subject, compare, metered, parser
from benchmarks.queue.run import Run
from benchmarks.queue.staging import configuration, staged
from trimtab.kube.model import Json
from trimtab.kube.yaml import read_documents
from trimtab.testing.driver import Driver

CASES = ("baseline", "large-scale", "tas")


def scaled_load(file: Path, scale: float) -> tuple[Json, int]:
    """The runner's configuration, and how many Workloads it makes."""
    [load], total = read_documents(file), 0
    for cohort in load["cohorts"]:
        for queues in cohort["queuesSets"]:
            for batch in queues["workloadsSets"]:
                batch["count"] = max(1, round(batch["count"] * scale))
                total += cohort["count"] * queues["count"] * batch["count"] * len(batch["workloads"])
    return load, total


def summarised(summary: Json) -> Figures:
    queues, classes = summary["clusterQueueClasses"].values(), summary["workloadClasses"]
    first = min(datetime.fromisoformat(each["firstEventTime"]) for each in queues)
    last = max(datetime.fromisoformat(each["lastEventTime"]) for each in queues)
    return {
        "drain_s": (last - first).total_seconds(),
        "evictions": sum(each["totalEvictions"] for each in classes.values()),
        **{f"mean_wait_{name}_s": each["averageTimeToAdmissionMs"] / 1000 for name, each in classes.items()},
    }


async def drive(options: argparse.Namespace, case: str, subject: Subject) -> Figures:
    folder, configs = subject.plane.directory, options.checkout / "test/performance/scheduler/configs"
    load, workloads = scaled_load(configs / case / "generator.yaml", options.scale)
    (folder / "load.json").write_text(json.dumps(load))
    await await_subject(subject)
    async with metered(subject, workloads) as figures:
        runner = await asyncio.create_subprocess_exec(
            options.runner,
            *(f"--o={folder}", f"--generatorConfig={folder}/load.json", "--zap-log-level=error"),
            *("--qps=1000", "--burst=2000", "--timeout=30m"),
            env=os.environ | {"KUBECONFIG": str(subject.plane.kubeconfig)},
            stderr=asyncio.subprocess.PIPE,
        )
        complaints = (await runner.communicate())[1]
        if runner.returncode:
            raise RuntimeError(f"the runner failed: {complaints[-1500:].decode(errors='replace')}")
    return summarised(read_documents(folder / "summary.yaml")[0]) | figures


async def await_subject(subject: Subject) -> None:
    """The probe goes again, since the runner waits for every Workload that it sees to finish."""
    async with Driver(subject.plane) as api, asyncio.timeout(120):
        run = Run(api, subject, 1)
        await run.add_queues()
        await run.start()
    subject.plane.kubectl("delete", "workloads,localqueues,clusterqueues,resourceflavors", "--all")


def main() -> int:
    arguments = parser(__doc__, command=f"{TRIMTAB} run queue --config {{config}}", cases=CASES)
    arguments.add_argument("runner", type=Path)
    arguments.add_argument("checkout", type=Path)
    arguments.set_defaults(all_cases=["baseline"])
    options = arguments.parse_args()

    def measure(case: str, side: str) -> Figures:
        crds = options.checkout / "config/components/crd/bases"
        with staged(getattr(options, side), configuration(), crds) as subject:
            return uvloop.run(drive(options, case, subject))

    return compare(options, measure, lower_is_better=("drain_s", "cpu_s", "plane_cpu_s", "peak_rss_mb"))


if __name__ == "__main__":
    sys.exit(main())
