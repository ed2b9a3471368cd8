"""The program that is measured. Its memory is read from /proc, so this needs Linux."""

import asyncio
import shlex
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from trimtab.local.plane import ControlPlane
from trimtab.local.process import Process

TRIMTAB = shlex.join([sys.executable, "-m", "trimtab"])


@contextmanager
def fresh_plane(**options: Any) -> Iterator[ControlPlane]:
    """An empty control plane that audits the subject's writes."""
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-benchmark-") as directory,
        ControlPlane(Path(directory), audit=True, **options) as plane,
    ):
        yield plane


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


class Subject:
    """A command line, run against `plane`. Leaving its `with` block stops it, if it was started."""

    def __init__(self, command: str, plane: ControlPlane, env: Mapping[str, str] | None = None) -> None:
        self.plane = plane
        self.process = Process("subject", plane.directory)
        self._command = shlex.split(command)
        own = {"KUBECONFIG": str(plane.subject_kubeconfig), "XDG_STATE_HOME": str(plane.directory / "state")}
        self._env = {**own, **(env or {})}
        self._launched = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.stop(grace=5)

    def start(self) -> None:
        self._launched = time.monotonic()
        self.process.start(self._command, env=self._env, cwd=Path.cwd())

    def processes(self) -> list[psutil.Process]:
        """Its process tree, less the launchers in `benchmarks/peers`, whose cost is not the peer's."""
        if not (pid := self.process.pid):
            return []
        root, found = psutil.Process(pid), []
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                if not any(word.startswith("benchmarks.peers.") for word in process.cmdline()[:3]):
                    found.append(process)
        return found

    def seconds_since_start(self) -> float:
        """Not counting the time that a launcher took to start the program proper."""
        elapsed = time.monotonic() - self._launched
        first = min(process.create_time() for process in self.processes())
        return elapsed - (first - psutil.Process(self.process.pid).create_time())

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.processes())

    def rss_mb(self) -> float:
        return self._memory("VmRSS")

    def peak_rss_mb(self) -> float:
        return self._memory("VmHWM")

    async def must_keep_running(self) -> None:
        """Raises when the subject ends. Run it beside the driver, in a task group."""
        while self.process.running:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        raise RuntimeError(f"the subject exited with {self.process.exit_code}: {self.process.output()[-1500:]}")

    def _memory(self, field: str) -> float:
        lines = (line for each in self.processes() for line in Path(f"/proc/{each.pid}/status").read_text().split("\n"))
        return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
