"""The fixtures. pytest loads this module in every run, so each imports what it needs only when it is used."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from trimtab.local.plane import ControlPlane
    from trimtab.local.process import Process
    from trimtab.testing.proxy import FaultProxy

_PROCESSES = pytest.StashKey[list["Process"]]()
_LOG_LINES_SHOWN = 80


def pytest_configure(config: pytest.Config) -> None:
    # pytest loads us wherever trimtab is installed, also without the extra that brings pytest-asyncio.
    if config.pluginmanager.hasplugin("asyncio"):
        config.pluginmanager.import_plugin("trimtab.testing.async_fixtures")


@contextmanager
def _planes(temporary: pytest.TempPathFactory) -> Iterator[Callable[..., ControlPlane]]:
    from trimtab.local.plane import ControlPlane

    with ExitStack() as running:

        def start(**options: Any) -> ControlPlane:
            directory = temporary.mktemp("plane")
            # pytest keeps its recent folders, and etcd reserves over 100 MB in each.
            running.callback(shutil.rmtree, directory / "etcd", ignore_errors=True)
            return running.enter_context(ControlPlane(directory, **options))

        yield start


@pytest.fixture(scope="session")
def plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    """A real API server that all tests share. No controller runs on it, so nothing is garbage-collected."""
    with _planes(tmp_path_factory) as start:
        yield start(audit=True)


@pytest.fixture
def start_plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., ControlPlane]]:
    """Starts an API server for this test alone. It takes the options of `ControlPlane`."""
    with _planes(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., ControlPlane]]:
    """As `start_plane`, for a module that overrides `plane` with a server of its own."""
    with _planes(tmp_path_factory) as start:
        yield start


@pytest.fixture
def namespace(plane: ControlPlane) -> str:
    """The name of a new namespace."""
    name: str = plane.request("POST", "/api/v1/namespaces", {"metadata": {"generateName": "test-"}})["metadata"]["name"]
    return name


@pytest.fixture
def proxy(plane: ControlPlane, tmp_path: Path) -> Iterator[FaultProxy]:
    """A proxy in front of `plane` that records requests and injects faults."""
    from trimtab.testing.proxy import FaultProxy

    with FaultProxy(plane, tmp_path) as running:
        yield running


@pytest.fixture
def _webhooks_removed(plane: ControlPlane) -> Iterator[None]:
    """Registrations outlive their operator, and would refuse the writes of later tests."""
    paths = [
        f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations" for kind in ("mutating", "validating")
    ]

    def registered() -> set[str]:
        return {f"{path}/{item['metadata']['name']}" for path in paths for item in plane.request("GET", path)["items"]}

    before = registered()
    yield
    if plane.is_ready():
        for path in registered() - before:
            plane.request("DELETE", path)


@pytest.fixture
def trimtab_run(
    plane: ControlPlane, tmp_path: Path, request: pytest.FixtureRequest, _webhooks_removed: None
) -> Iterator[Callable[..., Process]]:
    """Starts `trimtab run ARGUMENTS` as the plane's subject, or with another `kubeconfig`, and with `env` added.

    The process is stopped when the test ends, and its log is shown if the test fails.
    """
    from trimtab.local.process import Process

    started = request.node.stash.setdefault(_PROCESSES, [])

    def run(*arguments: str | Path, kubeconfig: Path | None = None, env: Mapping[str, str] | None = None) -> Process:
        process = Process(f"trimtab-{len(started) + 1}", tmp_path)
        started.append(process)
        own = {"KUBECONFIG": str(kubeconfig or plane.subject_kubeconfig), "XDG_STATE_HOME": str(tmp_path / "state")}
        command = [sys.executable, "-m", "trimtab", "run", *arguments]
        process.start(command, env={**own, **(env or {})}, cwd=Path.cwd())
        return process

    yield run
    for process in started:
        process.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for process in item.stash.get(_PROCESSES, []):
            report.sections.append((str(process.log), "\n".join(process.output().splitlines()[-_LOG_LINES_SHOWN:])))
    return report
