"""A long-running program with a log, which a later run of trimtab can find again."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from trimtab.kube.errors import UsageError
from trimtab.runtime.files import write_private

# The system reuses process ids, so a process counts as ours only if its environment says so.
_MARK = "TRIMTAB_PID_FILE"

# Leaves a shell behind that kills the process group once the starter's end of stdin closes,
# which happens however the starter dies.
_TETHER = 'exec 3<&0 </dev/null; ( (trap "" TERM; read _ <&3; kill -KILL 0) & ); exec "$@" 3<&-'


class ProcessFailed(UsageError):
    """A program ended, or did not become ready. The message names its log."""


class Process:
    """The program called `name`, whose log and pid file are in `directory`. It need not be running."""

    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self.directory = directory.resolve()
        self.log = self.directory / f"{name}.log"
        self._pid_file = self.directory / f"{name}.pid"
        self._child: subprocess.Popen[bytes] | None = None

    def start(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        detached: bool = False,
    ) -> None:
        """Starts it unless it is running, with `env` laid over our environment and by default in `directory`.

        Unless it is `detached`, it never outlives the calling process.
        """
        if self.running:
            return
        self.kill()
        self.directory.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command if detached else ["/bin/sh", "-c", _TETHER, self.name, *command],
                stdin=subprocess.DEVNULL if detached else subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=cwd or self.directory,
                env={**os.environ, **(env or {}), _MARK: str(self._pid_file)},
                start_new_session=True,
            )
        write_private(self._pid_file, b"%d" % self._child.pid)

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        if self._child:
            return self._child.pid if self._child.poll() is None else None
        try:
            pid = int(self._pid_file.read_bytes())
            return pid if psutil.Process(pid).environ().get(_MARK) == str(self._pid_file) else None
        except (OSError, ValueError, psutil.Error):
            return None

    @property
    def running(self) -> bool:
        return self.pid is not None

    @property
    def exit_code(self) -> int | None:
        """Known only to the object that started it, once it has ended."""
        return self._child.poll() if self._child else None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        """Polls `ready`, for which an `OSError` means not yet. Raises `ProcessFailed` if the program ends first."""
        deadline = time.monotonic() + timeout
        while self.running:
            with suppress(OSError):
                if ready():
                    return
            if time.monotonic() > deadline:
                raise ProcessFailed(f"{self.name} was not ready after {timeout:g} s; read {self.log}")
            time.sleep(0.05)
        last_words = self.output().strip().rpartition("\n")[2][:300]
        raise ProcessFailed(f"{self.name} has stopped; read {self.log}, which ends: {last_words}")

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def stop(self, grace: float = 20) -> None:
        """Asks it to end, and after `grace` seconds kills it. Its children end too."""
        if pid := self.pid:
            with suppress(psutil.NoSuchProcess):
                leader = psutil.Process(pid)
                family = [leader, *leader.children(recursive=True)]
                if grace:
                    leader.terminate()
                    leader.resume()
                    _wait_for_end([leader], grace)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                _wait_for_end(family, 30)
        if self._child:
            self._child.communicate()
        self._pid_file.unlink(missing_ok=True)

    def kill(self) -> None:
        self.stop(grace=0)

    def _signal(self, number: signal.Signals) -> None:
        if pid := self.pid:
            os.kill(pid, number)


def _wait_for_end(processes: list[psutil.Process], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _alive(process: psutil.Process) -> bool:
    try:
        # In a container nobody may reap an orphan. A zombie holds no port or file once its last thread is gone.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False
