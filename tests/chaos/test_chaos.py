"""Faults under load. `make chaos` runs the long form; see docs/failures.md."""

import asyncio
import random

import pytest

from tests.chaos import invariants
from tests.chaos.history import KEEP_HISTORY, read_histories
from tests.chaos.load.queue import QUEUES, QueueLoad
from tests.chaos.load.users import UserLoad
from tests.chaos.plans import long_plan, short_plan
from tests.chaos.site import Site


@pytest.fixture
def plan(pytestconfig):
    if not (minutes := pytestconfig.getoption("chaos_minutes", None)):
        return short_plan()
    seed = pytestconfig.getoption("chaos_seed")
    return long_plan(random.randrange(10**6) if seed is None else seed, minutes)


@pytest.mark.timeout(0)  # the plan has its own
async def test_nothing_is_lost_exceeded_or_written_twice(plan, start_plane, kafka, tmp_path):
    plane = start_plane(apiserver_flags=[KEEP_HISTORY])
    print(f"\nseed {plan.seed}; the logs are in {tmp_path}, {plane.directory} and {kafka.directory}")
    site = Site(plan, plane, kafka, tmp_path)
    async with asyncio.timeout(plan.timeout), site.running():
        for step in plan.steps:
            await site.strike(step)
        wrong = await site.settle()
    wrong += violations(site)
    report(site)
    assert not wrong, f"with seed {plan.seed}:\n" + "\n".join(wrong)


def violations(site):
    workloads, credentials = read_histories(site.plane, QueueLoad.collections, UserLoad.collections)
    site.note(f"replayed {len(workloads)} versions of Workloads and Jobs, and {len(credentials)} of users and Secrets")
    yield from invariants.exceeded_quotas(workloads, QUEUES)
    yield from invariants.unasked_credential_changes(credentials)
    for pair in site.pairs:
        freezes = {replica.name: replica.freezes for replica in pair.replicas}
        for lease, paths in pair.mortal.leases.items():
            yield from invariants.writes_without_the_lease(pair.requests(), lease, paths, freezes)
    yield from invariants.growing_memory(site.memory, site.plan.allowed_growth_mib)
    yield from invariants.slow_handovers(site.handovers)
    yield from invariants.crashes({replica.name: replica.process.output() for replica in site.replicas})


def report(site):
    print(", ".join(f"{count} {what}" for what, count in site.tally().items()))
    for pair in site.pairs:
        paths = "|".join(pair.mortal.leases.values())
        writes = " and ".join(str(len(invariants.guarded_writes(sent, paths))) for sent in pair.requests().values())
        handovers = ", ".join(f"{each.seconds:.2f}" for each in site.handovers if each.operator == pair.operator)
        memory = ", ".join(f"{size:.0f}" for size in invariants.memory_quarters(site.memory[pair.survivor.name]))
        print(f"{pair.operator}: {writes} writes; handovers took {handovers} s; MiB by quarter of the run: {memory}")
