"""What a piece of work costs the subject and the control plane."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import psutil

from benchmarks.harness.comparison import Figures
from benchmarks.harness.subject import Subject, cpu_seconds
from trimtab.local.plane import ControlPlane

# Longer than the one-second periods over which controllers tend to gather their updates.
_QUIET_SECONDS = 1.5


async def quiet(subject: Subject) -> None:
    """Waits, for a minute at most, until the subject neither computes nor writes anything but its Lease."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        since, cpu = datetime.now(UTC), subject.cpu_seconds()
        await asyncio.sleep(_QUIET_SECONDS)
        if subject.cpu_seconds() - cpu < 0.2 * _QUIET_SECONDS and not _writes(subject.plane, since)[0]:
            return


@asynccontextmanager
async def metered(subject: Subject, objects: int) -> AsyncIterator[Figures]:
    """Adds the cost of the enclosed work on that many objects to the figures that it yields.

    It counts until the subject is quiet, so work that was put off is still paid for.
    """

    def read() -> dict[str, float]:
        return {
            "cpu_s": subject.cpu_seconds(),
            "plane_cpu_s": cpu_seconds(psutil.Process(each.pid) for each in subject.plane.processes.values()),
            "driver_cpu_s": time.process_time(),
        }

    figures: Figures = {"objects": objects}
    since, before = datetime.now(UTC), read()
    yield figures
    await quiet(subject)
    figures |= {name: value - before[name] for name, value in read().items()}
    writes, conflicts = _writes(subject.plane, since)
    figures |= {
        "peak_rss_mb": subject.peak_rss_mb(),
        "writes_per_object": writes.total() / objects,
        "conflicts_per_object": conflicts / objects,
        "writes": dict(writes.most_common()),
    }


def _writes(plane: ControlPlane, since: datetime) -> tuple[Counter[str], int]:
    """The subject's writes by verb and resource, Leases left out, and how many of them met a conflict."""
    writes: Counter[str] = Counter()
    conflicts = 0
    for record in plane.audited_writes():
        target = record.get("objectRef", {})
        if datetime.fromisoformat(record["stageTimestamp"]) >= since and target.get("resource") != "leases":
            resource = "/".join(target[part] for part in ("resource", "subresource") if part in target)
            writes[f"{record['verb']} {resource}"] += 1
            conflicts += record.get("responseStatus", {}).get("code") == 409
    return writes, conflicts
