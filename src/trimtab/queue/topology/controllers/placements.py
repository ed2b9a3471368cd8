"""Changes the placement of a Workload that holds quota: after a node is lost, or once its nodes are provisioned."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from trimtab import Cache, Context, Controller, Index, Key, NotFound, Priority, Right, Watch, now, together
from trimtab.kube.builtin.pods import Node, Pod, Toleration
from trimtab.kube.model import Json
from trimtab.queue.api import ResourceFlavor, Workload, WorkloadStatus, conditions, reasons, states, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler import Intake, Scheduler
from trimtab.queue.topology import Demand, Misfit, Placement
from trimtab.queue.topology.controllers.members import HOSTS, hostname, pods_of, watch_pods
from trimtab.queue.topology.health import diagnose, hosts_of, is_running, pinned_host, strays
from trimtab.queue.topology.revisions import awaits_placement, with_placement, with_unhealthy

SETTLE_SECONDS = 1.0
"""Nodes fail together or come back at once, so a replacement waits this long for the whole picture."""
RETRY = timedelta(seconds=2)

_TENANTS = Index(Workload, hosts_of)


class _Term(NamedTuple):
    scheduler: Scheduler
    intake: Intake
    wake: Callable[[], None]


class Placements:
    def __init__(self, config: Configuration) -> None:
        self._config = config
        self._replaces = config.enabled("TASFailedNodeReplacement")
        self._term: _Term | None = None
        self._scheduling = asyncio.Event()
        self._lost_at: dict[Key, float] = {}
        self._newly_tainted: dict[Key, set[str]] = {}
        self.controller = Controller(
            Workload,
            name="topology-placements",
            watches=[Watch(Node, self._tenants, replay=False), watch_pods(_whereabouts), ResourceFlavor],
            wake_if=_needs_a_look,
            rights=[Right(Workload, "patch", subresource="status"), Right(Pod, "patch", subresource="status")],
        )
        self.controller.reconcile(self._reconcile)
        self.controller.gone(self._forget)

    @contextmanager
    def through(self, scheduler: Scheduler, intake: Intake, wake: Callable[[], None]) -> Iterator[None]:
        """Only the scheduler knows what room is free, so revisions wait for this block."""
        self._term = _Term(scheduler, intake, wake)
        self._scheduling.set()
        try:
            yield
        finally:
            self._term, self._scheduling = None, asyncio.Event()

    def _tenants(self, old: Node | None, new: Node | None, cache: Cache) -> Iterator[Key]:
        if _condition(old) == _condition(new):
            return
        tainted = old and new and any(taint.repels and taint not in old.spec.taints for taint in new.spec.taints)
        for host in {hostname(node) for node in (old, new) if node}:
            for workload in cache.lookup(_TENANTS, host):
                if tainted:
                    self._newly_tainted.setdefault(workload.key, set()).add(host)
                yield workload.key

    async def _forget(self, key: Key, ctx: Context[Workload]) -> None:
        self._lost_at.pop(key, None)
        self._newly_tainted.pop(key, None)

    async def _reconcile(self, workload: Workload, ctx: Context[Workload]) -> None:
        if not is_running(workload):
            await self._forget(workload.key, ctx)
        if awaits_placement(workload):
            await self._place_late(workload, ctx)
        elif is_running(workload) and self._replaces:
            await self._check_nodes(workload, ctx)
        elif self._replaces:
            await together(_fail(pod, ctx) for pod in strays(workload, pods_of(workload, ctx.cluster.cache)))

    async def _place_late(self, workload: Workload, ctx: Context[Workload]) -> None:
        def place(term: _Term, demands: Sequence[Demand], held: Placement) -> Placement | Misfit:
            placed = {claim.pod_set for claim in held.claims}
            found = term.scheduler.datacenter.place([each for each in demands if each.name not in placed])
            return found if isinstance(found, Misfit) else Placement.of(held.claims + found.claims)

        if misfit := await self._revise(workload, ctx, place):
            ctx.event("SecondPassFailed", f"Its checks have passed, but {misfit.summary}", warning=True)
            ctx.requeue(after=RETRY)

    async def _check_nodes(self, workload: Workload, ctx: Context[Workload]) -> None:
        cache = ctx.cluster.cache
        found = diagnose(
            workload,
            pods_of(workload, cache),
            lambda host: next(iter(cache.lookup(HOSTS, host)), None),
            lru_cache(lambda pod_set: tuple(_tolerations(workload, pod_set, cache))),
            self._newly_tainted.get(workload.key, set()),
            self._config,
            now(),
        )
        if found.due:
            ctx.requeue(after=found.due - now())
        if len(found.lost) > 1:
            return await _evict(workload, ctx, f"It has lost the nodes {', '.join(sorted(found.lost)[:8])}")
        if found.lost or workload.status.unhealthy_nodes:
            workload = await _write(workload, ctx, lambda current: with_unhealthy(current, found.lost))
        await together(_fail(pod, ctx) for pod in found.stranded)
        if not found.lost:
            self._lost_at.pop(workload.key, None)
        elif (wait := self._lost_at.setdefault(workload.key, time.monotonic()) + SETTLE_SECONDS - time.monotonic()) > 0:
            ctx.requeue(after=timedelta(seconds=wait))
        else:
            await self._replace(workload, ctx, *found.lost)
        return None

    async def _replace(self, workload: Workload, ctx: Context[Workload], host: str) -> None:
        def move(term: _Term, demands: Sequence[Demand], held: Placement) -> Placement | Misfit:
            return term.scheduler.datacenter.replace_host(demands, held, host)

        misfit = await self._revise(workload, ctx, move)
        if not misfit:
            del self._lost_at[workload.key]
            self._newly_tainted.get(workload.key, set()).discard(host)
            ctx.event("NodeReplaced", f"The pods of the node {host} have been given another place")
        elif self._config.enabled("TASFailedNodeReplacementFailFast"):
            await _evict(workload, ctx, f"It has lost the node {host}, and {misfit}")
        else:
            ctx.event("SecondPassFailed", f"It has lost the node {host}, and {misfit.summary}", warning=True)
            ctx.requeue(after=RETRY)

    async def _revise(
        self,
        workload: Workload,
        ctx: Context[Workload],
        find: Callable[[_Term, Sequence[Demand], Placement], Placement | Misfit],
    ) -> Misfit | None:
        """The scheduler is told of the new place before the write, so that it gives that room to nobody else."""
        while (term := self._term) is None:
            await self._scheduling.wait()
        demands = term.intake.node_demands(workload)
        held = term.scheduler.placement(workload.key)
        found = demands if isinstance(demands, Misfit) else find(term, demands, held)
        if isinstance(found, Misfit):
            return found
        try:
            with term.scheduler.relocating(workload.key, found):
                await _write(workload, ctx, lambda current: with_placement(current, found, now()))
        finally:
            term.wake()
        return None


def _needs_a_look(old: Workload | None, new: Workload, cache: Cache) -> bool:
    return (
        is_running(new) or awaits_placement(new) or bool((old and is_running(old)) or strays(new, pods_of(new, cache)))
    )


async def _write(workload: Workload, ctx: Context[Workload], edit: Callable[[Workload], WorkloadStatus]) -> Workload:
    """What was decided for one admission does not hold for another, nor for one that is being taken back."""

    def if_unchanged(current: Workload) -> WorkloadStatus | None:
        ended = states.is_evicted(current) or states.is_finished(current)
        return None if ended or current.status.admission != workload.status.admission else edit(current)

    return await ctx.writer.update_status(workload, if_unchanged, priority=Priority.URGENT)


async def _evict(workload: Workload, ctx: Context[Workload], message: str) -> None:
    reason = reasons.NODE_FAILURES
    workload = await _write(workload, ctx, lambda current: transitions.evict(current, reason, message, now()))
    if (eviction := states.condition_if(workload, conditions.EVICTED)) and eviction.reason == reason:
        ctx.event(f"EvictedDueTo{reason}", message)


async def _fail(pod: Pod, ctx: Context[Workload]) -> None:
    """Its owner then makes another, which is pinned to the right node."""
    message = f"The node {pinned_host(pod)}, to which it was pinned, is not one that its Workload can use"

    def failed(current: Pod) -> list[Json] | None:
        condition = {
            "type": "TerminatedByKueue",
            "status": "True",
            "reason": "UnschedulableOnAssignedNode",
            "message": message,
            "lastTransitionTime": now(),
        }
        path, value = ("/-", condition) if current.status.conditions else ("", [condition])
        patch: list[Json] = [
            {"op": "add", "path": "/status/phase", "value": "Failed"},
            {"op": "add", "path": f"/status/conditions{path}", "value": value},
        ]
        return patch if pinned_host(current) else None

    with suppress(NotFound):
        await ctx.writer.update_with(pod, failed, subresource="status")
        ctx.cluster.events.emit(pod, "PodTerminatedByKueue", message)


def _tolerations(workload: Workload, name: str, cache: Cache) -> Iterator[Toleration]:
    """Those of the template, and those that admission has added to it."""
    status = workload.status
    for pod_set in workload.spec.pod_sets:
        if pod_set.name == name:
            yield from pod_set.pod.spec.tolerations
    for given in status.admission.pod_set_assignments if status.admission else ():
        for flavor in (cache.get(ResourceFlavor, each) for each in given.flavors.values() if given.name == name):
            yield from flavor.spec.tolerations if flavor else ()
    for update in states.pod_set_updates(workload, name):
        yield from update.tolerations


def _condition(node: Node | None) -> object:
    return node and (hostname(node), node.ready, node.spec.taints)


def _whereabouts(pod: Pod) -> object:
    return None if pod.ended or pod.deleting else pod.spec.node_name or pinned_host(pod)
