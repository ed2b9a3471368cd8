from pathlib import Path

from tests.conformance.queue.subject import TRIMTAB


def pytest_addoption(parser):
    add = parser.getgroup("queue conformance").addoption
    add(
        "--queue-command",
        default=TRIMTAB,
        help="the program to check; {config} stands for its Configuration file",
    )
    add("--queue-crds", type=Path, help="a folder of CRDs to install first (default: those of trimtab's manifests)")
    add("--queue-v1beta1", action="store_true", help="write and read Kueue's kinds as v1beta1")
    add("--queue-record", action="store_true", help="rewrite the expectations from what the program does")
    add("--queue-parallel", type=int, default=8, help="scenarios at a time on one program; 1 is slower and stricter")
    add("--queue-patience", type=float, default=40, help="seconds that a step may take")
