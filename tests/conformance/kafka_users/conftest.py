from pathlib import Path


def pytest_addoption(parser):
    add = parser.getgroup("kafka-users conformance").addoption
    add(
        "--kafka-users-command",
        help="another program to check, which must serve its metrics on the loopback port that {port} stands for",
    )
    add("--kafka-users-crd", type=Path, help="the CRD to install (default: ours, at the version of each scenario)")
