"""Pins each pod of a placed Workload to its domain, and lets it go to the scheduler."""

from __future__ import annotations

from contextlib import suppress

from trimtab import Context, Controller, NotFound, Right, together
from trimtab.kube.builtin.pods import Node, Pod
from trimtab.kube.model import Json
from trimtab.queue.api import Workload, keys
from trimtab.queue.api.topology import HOSTNAME
from trimtab.queue.metrics.history import History
from trimtab.queue.topology.controllers.members import HOSTS, pods_of, watch_pods
from trimtab.queue.topology.health import can_start_on, is_running
from trimtab.queue.topology.ranks import GATE, destinations, is_gated


def ungater() -> Controller[Workload]:
    controller = Controller(
        Workload,
        name="topology-ungater",
        watches=[watch_pods(lambda pod: None if pod.ended else pod.metadata.labels.get(keys.POD_SET)), Node],
        wake_if=lambda old, new, cache: is_running(new) and any(map(is_gated, pods_of(new, cache))),
        rights=[Right(Pod, "patch")],
    )

    @controller.reconcile
    async def ungate_pods(workload: Workload, ctx: Context[Workload]) -> None:
        async def ungate(pod: Pod, selector: dict[str, str]) -> None:
            def pinned(current: Pod) -> Json | None:
                others = [gate for gate in current.spec.scheduling_gates if gate != GATE]
                patch = {"spec": {"nodeSelector": selector, "schedulingGates": others or None}}
                return patch if is_gated(current) else None

            with suppress(NotFound):
                await ctx.writer.update_with(pod, pinned)
                in_group = keys.POD_GROUP in pod.metadata.labels
                ctx.use(History).gate_removed(keys.TOPOLOGY_GATE, workload, in_group)

        def must_wait(pod: Pod, host: str | None) -> bool:
            """Once pinned, it could not follow if that node were replaced."""
            if host is None or any(can_start_on(node, pod) for node in ctx.cluster.cache.lookup(HOSTS, host)):
                return False
            ctx.lookup(HOSTS, host)  # only these few nodes are worth a subscription
            return True

        pods = pods_of(workload, ctx.cluster.cache)
        if is_running(workload) and any(map(is_gated, pods)):
            placed = destinations(workload, pods)
            await together(ungate(pod, to) for pod, to in placed if not must_wait(pod, to.get(HOSTNAME)))

    return controller
