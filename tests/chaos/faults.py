"""What is done to a site. Each fault undoes itself, and leaves the recovery to the operators."""

import asyncio
import time
from contextlib import ExitStack

from tests.chaos.invariants import Freeze, Handover, guarded_writes
from trimtab.testing import eventually

PATIENCE = 120


async def stop_leader(site, pair, seconds):
    leader = await _let_the_mortal_lead(site, pair)
    signalled = time.monotonic()
    stopping = asyncio.create_task(asyncio.to_thread(leader.process.stop, PATIENCE))
    write = await _first_write(site, pair.survivor, signalled)
    site.handovers.append(Handover(pair.operator, write.answered_at - signalled, leader.lease_seconds))
    await stopping
    assert leader.process.exit_code == 0, f"{leader.name} ended with {leader.process.exit_code}"
    await site.start(leader)


async def kill_leader(site, pair, seconds):
    leader = await _let_the_mortal_lead(site, pair)
    await asyncio.to_thread(leader.process.kill)
    await site.start(leader)


async def freeze_leader(site, pair, seconds):
    """It wakes when the other is well into its work."""
    leader = await eventually(pair.leader, timeout=PATIENCE)
    leader.process.freeze()
    revision = await site.revision()
    await _first_write(site, pair.other(leader), time.monotonic())
    await asyncio.sleep(seconds)
    leader.freezes.append(Freeze(revision, time.monotonic()))
    leader.process.thaw()


async def cut_off_leader(site, pair, seconds):
    """Nothing that it sends is answered until the other has taken over."""
    leader = await eventually(pair.leader, timeout=PATIENCE)
    with leader.proxy.hang():
        await eventually(lambda: pair.leader() is not leader, timeout=PATIENCE)
        await asyncio.sleep(seconds)


async def silence_connections(site, pair, seconds):
    for replica in pair.replicas:
        replica.proxy.swallow()
    await asyncio.sleep(seconds)


async def answer_429(site, pair, seconds):
    await _with_connections_broken(pair, seconds, lambda proxy: proxy.answer(429, retry_after=1))


async def answer_410(site, pair, seconds):
    await _with_connections_broken(pair, seconds, lambda proxy: proxy.expire_watches(times=None))


async def lose_replies(site, pair, seconds):
    """Writes take effect, and their senders do not learn of it."""
    paths = "|".join(pair.mortal.leases.values())
    with ExitStack() as faults:
        for replica in pair.replicas:
            for method in ("POST", "PATCH", "DELETE"):
                faults.enter_context(replica.proxy.drop_reply(times=None, method=method, path=paths))
        await asyncio.sleep(seconds)


async def restart_api_server(site, seconds):
    await _restart(site.plane.processes["kube-apiserver"], site.plane.start, seconds)


async def restart_kafka(site, seconds):
    await _restart(site.kafka.process, site.kafka.start, seconds)


async def _restart(process, start, seconds):
    await asyncio.to_thread(process.kill)
    try:
        await asyncio.sleep(seconds)
    finally:
        await asyncio.to_thread(start)


async def _with_connections_broken(pair, seconds, inject):
    """Open watches would not meet the fault."""
    with ExitStack() as faults:
        for replica in pair.replicas:
            faults.enter_context(inject(replica.proxy))
            replica.proxy.cut()
        await asyncio.sleep(seconds)


async def _let_the_mortal_lead(site, pair):
    """Returns it once it is at work, and the other stands by."""
    if pair.leader() is not pair.mortal:
        site.note(f"cut_off_leader of {pair.operator}, so that {pair.mortal.name} leads")
        with pair.survivor.proxy.hang():
            await _first_write(site, pair.mortal, time.monotonic())
    since = time.monotonic()
    lease = next(iter(pair.survivor.leases))
    await eventually(
        lambda: any(r.at > since and r.status == 200 for r in pair.survivor.proxy.seen(path=lease)), timeout=PATIENCE
    )
    return pair.mortal


async def _first_write(site, replica, since):
    paths = next(iter(replica.leases.values()))
    earlier = sum(request.at < since for request in replica.proxy.requests)
    async with asyncio.timeout(PATIENCE):
        while not (writes := guarded_writes(replica.proxy.requests[earlier:], paths)):
            await site.loads[replica.operator].make_work()
            await asyncio.sleep(0.1)
    return writes[0]


OF_OPERATORS = (
    *(stop_leader, freeze_leader, kill_leader, cut_off_leader),
    *(silence_connections, answer_429, answer_410, lose_replies),
)
OF_SERVERS = (restart_api_server, restart_kafka)
