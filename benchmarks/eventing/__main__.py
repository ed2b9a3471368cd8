"""Measures a Knative broker from outside, each case on a fresh API server.

    python -m benchmarks.peers.knative --isolated python -m benchmarks.eventing --runs 3 --knative CHECKOUT \\
        --versus 'python -m benchmarks.peers.knative BIN_DIR CHECKOUT'

CHECKOUT is the source of Knative Eventing 1.22, whose CRDs and config maps both subjects get. The cases are
described in cases.py. With --versus, those that are out of Knative's reach run only if they are named.
With --kafka, trimtab keeps its log on a Kafka that shares this machine. Its CPU time is given apart, its memory not.
"""

import argparse
import asyncio
import resource
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks.eventing.cases import BEYOND_KNATIVE, COMPARED
from benchmarks.eventing.run import Run
from benchmarks.harness import TRIMTAB, Figures, Subject, compare, fresh_plane, parser
from trimtab.local.kafka import Kafka
from trimtab.testing.driver import Driver

CASES = COMPARED | BEYOND_KNATIVE
MANIFESTS = ("core/resources", "core/configmaps", "channels/in-memory-channel/resources")
LATENCIES = ("p50_ms", "p99_ms", "ready_s", "restart_s")
COSTS = ("cpu_us_per_delivery", "rss_mb", "idle_rss_mb", "cpu_s", "writes_per_object")


async def drive(case: str, subject: Subject, scale: float, kafka: Kafka | None) -> Figures:
    async with Driver(subject.plane) as api, asyncio.timeout(600 * max(1, scale)):
        subject.start()
        run = Run(api, subject, scale, kafka)
        await run.start()
        return await CASES[case](run)


def measure(options: argparse.Namespace, case: str, side: str, kafka: Kafka | None) -> Figures:
    env = {"TRIMTAB_EVENTING_KAFKA_BOOTSTRAP_SERVERS": kafka.address("PLAINTEXT")} if kafka else {}
    with fresh_plane() as plane, Subject(getattr(options, side), plane, env) as subject:
        if options.knative:
            plane.kubectl("create", "namespace", "knative-eventing")
            folders = (f"--filename={options.knative / 'config' / folder}" for folder in MANIFESTS)
            plane.kubectl("create", "--validate=false", *folders)
            plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        return uvloop.run(drive(case, subject, options.scale, kafka))


def main() -> int:
    arguments = parser(__doc__, command=f"{TRIMTAB} run eventing", cases=CASES)
    arguments.add_argument("--knative", type=Path, metavar="CHECKOUT", help="install its CRDs and config maps first")
    arguments.add_argument("--kafka", action="store_true", help="give --command a Kafka for its log")
    options = arguments.parse_args()
    if options.versus:
        options.all_cases = list(COMPARED)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        kafka = None
        if options.kafka:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="trimtab-benchmark-"))
            kafka = stack.enter_context(Kafka(Path(directory), anonymous=True))
        return compare(
            options,
            lambda case, side: measure(options, case, side, kafka if side == "command" else None),
            higher_is_better=("delivered_per_s",),
            lower_is_better=LATENCIES + COSTS,
        )


if __name__ == "__main__":
    sys.exit(main())
