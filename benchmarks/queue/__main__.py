"""Measures a Kueue-compatible controller from outside, each case on a fresh API server.

    python -m benchmarks.queue --runs 3 --crds CHECKOUT/config/components/crd/bases \\
        --versus 'python -m benchmarks.peers.kueue BINARY CHECKOUT --config {config}'

BINARY is Kueue 0.19 and CHECKOUT its source. Both subjects get the same CRDs and the same Configuration, whose
path takes the place of {config}. The cases are described in cases.py and topology.py. A run fails if quota is
ever exceeded.
"""

import argparse
import asyncio
import sys
from pathlib import Path

import uvloop

from benchmarks.harness import TRIMTAB, Figures, Subject, compare, parser
from benchmarks.queue import cases, topology
from benchmarks.queue.run import Run
from benchmarks.queue.staging import UNLIMITED_QPS, configuration, staged
from trimtab.testing.driver import Driver

CASES = cases.CASES | topology.CASES
HIGHER_IS_BETTER = ("admissions_per_s", "jobs_per_s")
LOWER_IS_BETTER = ("drain_s", "first_admission_s", "p50_ms", "p99_ms")
COSTS = ("writes_per_object", "cpu_s", "plane_cpu_s", "peak_rss_mb")


async def drive(case: str, subject: Subject, scale: float) -> Figures:
    async with Driver(subject.plane) as api, asyncio.timeout(240 * max(1, scale)), asyncio.TaskGroup() as tasks:
        run = Run(api, subject, scale)

        async def guard() -> None:
            await run.launched.wait()
            await subject.must_keep_running()

        guarding = tasks.create_task(guard())
        figures = await CASES[case](run)
        guarding.cancel()
    if run.ledger.violations:
        raise RuntimeError(f"quota was exceeded {run.ledger.violations} times")
    return figures


def measure(options: argparse.Namespace, case: str, side: str) -> Figures:
    qps = options.versus_qps if side == "versus" and options.versus_qps else options.qps
    with staged(getattr(options, side), configuration(options.stock, qps), options.crds) as subject:
        return uvloop.run(drive(case, subject, options.scale))


def main() -> int:
    arguments = parser(__doc__, command=f"{TRIMTAB} run queue --config {{config}}", cases=CASES)
    arguments.add_argument("--crds", type=Path, help="a folder of CRDs (default: those that trimtab generates)")
    arguments.add_argument("--stock", action="store_true", help="keep the QPS, workers and gates that Kueue ships with")
    arguments.add_argument("--qps", type=int, default=UNLIMITED_QPS, help="client rate limit (default: in effect none)")
    arguments.add_argument("--versus-qps", type=int, help="a limit for --versus alone; Kueue is faster when paced")
    options = arguments.parse_args()
    return compare(
        options,
        lambda case, side: measure(options, case, side),
        higher_is_better=HIGHER_IS_BETTER,
        lower_is_better=LOWER_IS_BETTER + COSTS,
    )


if __name__ == "__main__":
    sys.exit(main())
