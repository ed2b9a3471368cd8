import shlex
import sys
from pathlib import Path


def pytest_addoption(parser):
    add = parser.getgroup("kafka-users conformance").addoption
    addresses = "--probe-address :{port} --metrics-address :{port}"
    add(
        "--kafka-users-command",
        default=f"{shlex.quote(sys.executable)} -m trimtab run kafka-users {addresses}",
        help="the program to check, which must serve its metrics on the loopback port that {port} stands for",
    )
    add("--kafka-users-crd", type=Path, help="the CRD to install (default: ours, at the version of each scenario)")
