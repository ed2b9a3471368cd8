"""The loads that are measured."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from benchmarks.harness import Figures, metered, percentiles, quiet
from benchmarks.queue.objects import JOBS, KUEUE, Job, Queue, job
from benchmarks.queue.run import Run

T = TypeVar("T")
CONCURRENCY = 16


async def in_parallel(calls: Iterable[Awaitable[object]]) -> None:
    shared = iter(calls)

    async def worker() -> None:
        for call in shared:
            await call

    await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))


async def after(delay: float, work: Callable[..., Awaitable[T]], *args: object) -> T:
    await asyncio.sleep(delay)
    return await work(*args)


async def backlog(run: Run) -> Figures:
    """A held ClusterQueue with room for all of its pending Workloads is released."""
    names = [f"w{i}" for i in range(run.scaled(3000))]
    await run.add_queues(Queue("main", len(names), held=True))
    await in_parallel(run.submit(name, "main", 1) for name in names)
    await run.start()
    async with metered(run.subject, len(names)) as figures:
        began = time.monotonic()
        await run.api.send("PATCH", f"{KUEUE}/clusterqueues/main", {"spec": {"stopPolicy": "None"}})
        for name in names:
            await run.workloads[name].until(lambda seen: seen.holds("Admitted"))
        figures["admissions_per_s"] = len(names) / (time.monotonic() - began)
    return figures


async def cohorts(run: Run) -> Figures:
    """The shape of Kueue's own scheduler benchmark, at a tenth of its length: borrowing and preemption."""
    queues = [Queue(f"q{i}", 20, cohort=f"cohort{i % 5}", borrowing=100) for i in range(30)]
    classes = {  # count per queue, seconds between arrivals, (CPUs, priority, seconds of runtime)
        "small": (run.scaled(35), 0.1, (1, 50, 0.2)),
        "medium": (run.scaled(10), 0.5, (5, 100, 0.5)),
        "large": (run.scaled(5), 1.2, (20, 200, 1.0)),
    }
    await run.add_queues(*queues)
    await run.start()
    async with metered(run.subject, len(queues) * sum(count for count, _, _ in classes.values())) as figures:
        began = time.monotonic()
        lives = {
            size: asyncio.gather(
                *(
                    after(
                        (i + place / len(queues)) * interval, run.live, f"{size}-{queue.name}-{i}", queue.name, *shape
                    )
                    for place, queue in enumerate(queues)
                    for i in range(count)
                )
            )
            for size, (count, interval, shape) in classes.items()
        }
        waits = dict(zip(lives, await asyncio.gather(*lives.values()), strict=True))
        figures["drain_s"] = time.monotonic() - began
    demand = sum(count * cpu * runtime for count, _, (cpu, _, runtime) in classes.values())
    figures |= {"ideal_drain_s": demand / queues[0].nominal, "evictions": run.evictions}
    return figures | {f"mean_wait_{size}_s": sum(seconds) / len(seconds) for size, seconds in waits.items()}


async def jobs(run: Run) -> Figures:
    """From creating a batch Job to seeing it unsuspended: at 10 a second, then as fast as they come."""
    steady, burst = 150, run.scaled(1000)
    running: dict[str, asyncio.Event] = {}

    def observe(seen: Job, _gone: bool) -> None:
        if not seen.spec.suspend:
            running[seen.metadata.name].set()

    async def create(name: str) -> None:
        running[name] = asyncio.Event()
        await run.api.send("POST", JOBS, job(name, "main"))

    async def latency(name: str) -> float:
        created = time.monotonic()
        await create(name)
        await running[name].wait()
        return time.monotonic() - created

    await run.add_queues(Queue("main", 1 + steady + burst))
    await run.start()
    await run.api.follow(JOBS, Job, observe).wait()
    await latency("warm-up")
    latencies = await asyncio.gather(*(after(i / 10, latency, f"steady-{i}") for i in range(steady)))
    await quiet(run.subject)
    async with metered(run.subject, burst) as figures:
        began = time.monotonic()
        await in_parallel(create(f"burst-{i}") for i in range(burst))
        for unsuspended in running.values():
            await unsuspended.wait()
        figures["jobs_per_s"] = burst / (time.monotonic() - began)
        figures |= percentiles(latencies)
    if sum(tracked.latest.holds("Admitted") for tracked in run.workloads.values()) <= len(running):
        raise RuntimeError("a Job was unsuspended without an admitted Workload")
    return figures


async def blocked(run: Run) -> Figures:
    """Small Workloads come and go, 10 a second, behind thousands (of 100 sizes) that do not fit."""
    churn = 200
    await run.add_queues(Queue("main", 1000))
    await run.submit_admitted("resident", "main", 600)
    await in_parallel(run.submit(f"big-{i}", "main", 500 + i % 100) for i in range(run.scaled(3000)))
    await run.start()
    async with metered(run.subject, churn) as figures:
        lives = (after(i / 10, run.live, f"small-{i}", "main", 1, 0, 0.2) for i in range(churn))
        figures |= percentiles(await asyncio.gather(*lives))
    return figures


async def restart(run: Run) -> Figures:
    """The subject starts on a nearly full ClusterQueue with a long backlog. Ten more fit."""
    pending = run.scaled(10_000)
    await run.add_queues(Queue("main", 210))
    await in_parallel(run.submit_admitted(f"running-{i}", "main", 1) for i in range(200))
    await in_parallel(run.submit(f"w{i}", "main", 1) for i in range(pending))
    await run.follow_workloads()
    run.admitted.clear()
    async with metered(run.subject, pending) as figures:
        run.launch()
        await run.admitted.wait()
        figures["first_admission_s"] = run.subject.seconds_since_start()
        while run.ledger.usage["main"] < min(210, 200 + pending):
            run.admitted.clear()
            await run.admitted.wait()
    return figures


CASES = {case.__name__: case for case in (backlog, cohorts, jobs, blocked, restart)}
