"""An operator that stands in for the kubelet of every Node with the label `trimtab.dev/simulated: "true"`."""

from datetime import UTC, datetime

from trimtab import (
    Context,
    Controller,
    Json,
    Launch,
    Model,
    ObjectMeta,
    Operator,
    Quantity,
    Scope,
    Settings,
    now,
    replace,
)
from trimtab.kube.builtin.pods import Node, NodeCondition, NodeStatus, Pod, PodStatus
from trimtab.local.pod_life import INTERRUPTED, Moment, moment_of, script_of, status_at

NAME = "simulated-nodes"
SIMULATED = "trimtab.dev/simulated"
CAPACITY = {"cpu": Quantity(16), "memory": Quantity("64Gi"), "pods": Quantity(110)}
NOT_READY = "node.kubernetes.io/not-ready"


class ContainerStatus(Model):
    restart_count: int = 0


class ReportedStatus(PodStatus):
    container_statuses: tuple[ContainerStatus, ...] = ()


class BoundPod(Pod):
    status: ReportedStatus = ReportedStatus()


def simulated_node(name: str) -> Node:
    labels = {SIMULATED: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    return Node(metadata=ObjectMeta(name=name, labels=labels | {"node-role.kubernetes.io/simulated": ""}))


nodes = Controller(Node)
pods = Controller(BoundPod, watches=[Node], while_deleting=True)


@nodes.reconcile
async def keep_ready(node: Node, ctx: Context[Node]) -> None:
    """There are no heartbeats, because the local cluster runs no controller that would miss them."""
    node = await ctx.writer.update_status(node, _ready_status)
    await ctx.writer.update(node, _untainted)


def _ready_status(node: Node) -> NodeStatus:
    status = node.status
    if not node.ready:
        ready = NodeCondition(
            type="Ready", status="True", reason="Simulated", message="runs no containers", last_transition_time=now()
        )
        status = replace(status, conditions=(*(each for each in status.conditions if each.type != "Ready"), ready))
    capacity = CAPACITY | status.capacity
    return replace(status, capacity=capacity, allocatable=capacity | status.allocatable)


def _untainted(node: Node) -> Node:
    """The API server taints every new node as not ready."""
    taints = tuple(taint for taint in node.spec.taints if taint.key != NOT_READY)
    return replace(node, spec=replace(node.spec, taints=taints))


@pods.reconcile
async def play(pod: BoundPod, ctx: Context[BoundPod]) -> None:
    if not ctx.get(Node, pod.spec.node_name):
        return
    if pod.deleting:
        await ctx.writer.delete(await _report(pod, INTERRUPTED, ctx), grace_seconds=0)
    elif not pod.ended:
        try:
            script = script_of(pod)
        except ValueError as error:
            # Failing the pod would have its owner make another just like it, again and again.
            ctx.event("InvalidSimulation", str(error), warning=True)
            return
        present = datetime.now(UTC)
        moment = moment_of(pod, script, present if pod.status.start_time else now())
        await _report(pod, moment, ctx)
        if moment.next_change:
            ctx.requeue(after=moment.next_change - present)


async def _report(pod: BoundPod, moment: Moment, ctx: Context[BoundPod]) -> BoundPod:
    def patch_for(current: BoundPod) -> Json | None:
        restarts = {each.restart_count for each in current.status.container_statuses}
        unchanged = moment.exit_code is None and current.ready and restarts == {moment.restarts}
        return None if current.ended or unchanged else {"status": status_at(current, moment, now())}

    return await ctx.writer.update_with(pod, patch_for, subresource="status")


def operator(_: Launch) -> Operator:
    return Operator(
        nodes,
        pods,
        name=NAME,
        scopes={Node: Scope(labels=f"{SIMULATED}=true"), BoundPod: Scope(fields="spec.nodeName!=")},
        settings=Settings(election=None),
    )
