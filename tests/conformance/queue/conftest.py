import shlex
import sys
from pathlib import Path


def pytest_addoption(parser):
    add = parser.getgroup("queue conformance").addoption
    add(
        "--queue-command",
        default=f"{shlex.quote(sys.executable)} -m trimtab run queue --config {{config}}",
        help="the program to check; {config} stands for its Configuration file",
    )
    add("--queue-crds", type=Path, help="a folder of CRDs to install first (default: the program installs its own)")
    add("--queue-v1beta1", action="store_true", help="write and read Kueue's kinds as v1beta1")
    add("--queue-record", action="store_true", help="rewrite the expectations from what the program does")
    add("--queue-parallel", type=int, default=8, help="scenarios at a time on one program; 1 is slower and stricter")
    add("--queue-patience", type=float, default=40, help="seconds that a step may take")
