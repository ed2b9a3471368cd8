"""`trimtab queue record`: keeps the jobs that a cluster forgets."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trimtab import Cluster, Operator, Scope, Settings, Task, UsageError, get_logger
from trimtab.kube.model import encode
from trimtab.queue.api import Workload, states
from trimtab.queue.simulation.history import HEADER, check_header, job_of, was_superseded

log = get_logger("record")


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """For appending, to a new file or to an earlier recording."""
    try:
        file = path.open("a+b", buffering=0)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    with file:
        if file.tell():
            file.seek(0)
            check_header(file.readline(4096), str(path))
            file.seek(-1, os.SEEK_END)
            file.write(b"" if file.read(1) == b"\n" else b"\n")
        else:
            file.write(HEADER)
        yield file


def recorder(file: BinaryIO, namespace: str = "") -> Operator:
    """Writes each job when it ends, and those that have not when the recording does."""

    def write(workload: Workload, gone: bool = False) -> None:
        if not was_superseded(workload):
            file.write(encode(job_of(workload, time.time(), gone)) + b"\n")

    async def record(cluster: Cluster) -> None:
        ended = asyncio.Queue[tuple[Workload, bool]]()

        def changed(old: Workload | None, new: Workload | None) -> None:
            if old and states.is_finished(old):
                return
            if old and not new:
                ended.put_nowait((old, True))
            elif new and states.is_finished(new):
                ended.put_nowait((new, False))

        with cluster.cache.subscribe(Workload, changed):
            log.info("recording until interrupted", file=str(file.name))
            try:
                while True:
                    write(*await ended.get())
            except OSError as error:
                raise UsageError(f"cannot write {file.name}: {error.strerror}") from None
            except asyncio.CancelledError:
                while not ended.empty():
                    write(*ended.get_nowait())
                for workload in cluster.cache.list(Workload):
                    if not states.is_finished(workload):
                        write(workload)
                raise

    return Operator(
        Task("recorder", record, watches=[Workload]),
        name="queue-record",
        scopes={Workload: Scope(namespace)},
        settings=Settings(probes=None, metrics=None, election=None, events=False),
    )
