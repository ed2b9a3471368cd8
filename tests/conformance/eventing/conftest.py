from pathlib import Path


def pytest_addoption(parser):
    add = parser.getgroup("eventing conformance").addoption
    add("--eventing-command", help="the program to check (default: trimtab from this checkout)")
    add("--eventing-log", choices=("sqlite", "kafka"), help="where trimtab keeps events (default: each in turn)")
    add("--eventing-manifests", type=Path, action="append", help="a folder to install first, such as Knative's CRDs")
