"""Times `trimtab queue simulate` on a generated history, from the start of the process to its report."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

API = "kueue.x-k8s.io/v1beta2"
QUOTA = 64
CPUS, PODS, MEAN_SECONDS = (1, 2, 4, 8), (1, 1, 2, 4), 1800


def queues(count: int, per_cohort: int, preempting: bool) -> str:
    flavor = {"name": "standard", "resources": [{"name": "cpu", "nominalQuota": QUOTA}]}
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}]}
    if preempting:
        spec["preemption"] = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    objects = [("ResourceFlavor", "standard", {})]
    objects += [("ClusterQueue", f"q{n}", spec | {"cohortName": f"c{n // per_cohort}"}) for n in range(count)]
    return "\n".join(
        json.dumps({"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec})
        for kind, name, spec in objects
    )


def history(jobs: int, queues: int, load: float) -> str:
    """Poisson arrivals that ask for `load` of all quota, with some queues three times as busy as others."""
    chance, now, rows = random.Random(1), 0.0, ["queue,submitted,duration,priority,pods,cpu"]
    work = sum(CPUS) / len(CPUS) * sum(PODS) / len(PODS) * MEAN_SECONDS
    for queue in chance.choices(range(queues), [1 + n % 3 for n in range(queues)], k=jobs):
        now += chance.expovariate(load * queues * QUOTA / work)
        seconds, priority = chance.expovariate(1 / MEAN_SECONDS), chance.choice((0, 0, 0, 100))
        rows.append(f"q{queue},{now:.0f},{seconds:.0f},{priority},{chance.choice(PODS)},{chance.choice(CPUS)}")
    return "\n".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--queues", type=int, default=100)
    parser.add_argument("--per-cohort", type=int, default=10)
    parser.add_argument("--load", type=float, default=0.9)
    parser.add_argument("--no-preemption", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "queues.json").write_text(queues(options.queues, options.per_cohort, not options.no_preemption))
        Path(folder, "jobs.csv").write_text(history(options.jobs, options.queues, options.load))
        command = [
            sys.executable,
            "-m",
            "trimtab",
            "queue",
            "simulate",
            "-fqueues.json",
            "--history=jobs.csv",
            "-ojson",
        ]
        began = time.perf_counter()
        printed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
        seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    total = json.loads(printed)["total"]["before"]
    figures = {"seconds": round(seconds, 1), "cpuSeconds": round(used.ru_utime + used.ru_stime, 1)}
    figures |= {"peakRssMb": used.ru_maxrss // 1024, **{key: total[key] for key in ("jobs", "preempted")}}
    print(json.dumps(figures | {"waitP95Seconds": total["waitP95Seconds"]}))


if __name__ == "__main__":
    main()
