"""`trimtab queue`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trimtab.cli.options import (
    AllNamespaces,
    Format,
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    print_data,
    print_table,
    with_client,
)
from trimtab.cli.targets import ConfigOverride, kind_and_name, target
from trimtab.kube.errors import UsageError
from trimtab.kube.text import printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from trimtab.kube.client import Client
    from trimtab.kube.model import Model
    from trimtab.kube.resource import Resource

app = typer.Typer(no_args_is_help=True, help="List queues and what waits in them, and stop or resume them.")

Stoppable = Annotated[
    list[str], target("A ClusterQueue, a LocalQueue or a Workload.", "clusterqueue", "localqueue", "workload")
]


@app.command("list")
def list_objects(
    kind: Annotated[str, typer.Argument(help="workloads, localqueues or clusterqueues.")] = "workloads",
    queue: Annotated[str | None, typer.Option("--queue", "-q", help="Only of this LocalQueue or ClusterQueue.")] = None,
    state: Annotated[
        Literal["pending", "reserved", "admitted", "evicted", "inactive", "finished", "all"] | None,
        typer.Option(help="Of Workloads. By default all but the finished."),
    ] = None,
    config: ConfigOverride = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """List Workloads in their order and with why they wait, or queues with what they hold."""
    import time

    from trimtab.kube.listing import Scope
    from trimtab.queue.api import ClusterQueue, LocalQueue, Workload
    from trimtab.queue.why import listing
    from trimtab.queue.why.snapshot import Snapshot

    async def command(client: Client) -> Sequence[Model]:
        home = "" if all_namespaces else namespace or client.credentials.namespace
        if Workload.api.answers_to(kind):
            snapshot = await Snapshot.take(client, home, config)
            if Workload in snapshot.denied and not snapshot.all(Workload):
                await client.latest_version(Workload, Scope(home))  # raises if that is for want of rights
            for caveat in snapshot.caveats:
                typer.echo(printable(caveat), err=True)
            return [
                row
                for row in listing.workload_rows(snapshot, time.time(), home)
                if queue in (None, row.local_queue, row.cluster_queue)
                and (state in ("all", row.state.lower()) if state else row.state != "Finished")
            ]
        if state:
            raise UsageError("--state is for workloads")
        if LocalQueue.api.answers_to(kind):
            rows = listing.local_queue_rows(await client.list(LocalQueue, Scope(home)))
            return [row for row in rows if queue in (None, row.name, row.cluster_queue)]
        if ClusterQueue.api.answers_to(kind):
            return listing.cluster_queue_rows(await client.list(ClusterQueue, Scope(name=queue or "")))
        raise UsageError(f"expected workloads, localqueues or clusterqueues, not {kind!r}")

    rows = with_client(kubeconfig, context, command)
    if output is not Format.TABLE:
        print_data(rows, output)
    elif rows:
        fields = [name for name in rows[0].__struct_fields__ if all_namespaces or name != "namespace"]
        header = [name.replace("_", "").upper() for name in fields]
        print_table(header, [[_cell(getattr(row, name)) for name in fields] for row in rows])
    else:
        typer.echo("Nothing to list.", err=True)


@app.command()
def stop(
    words: Stoppable,
    drain: Annotated[bool, typer.Option("--drain", help="Also evict what runs in the queue.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Have a queue admit nothing more, or take a Workload out of its queue, evicting it if it runs."""
    _set_policy(words, "HoldAndDrain" if drain else "Hold", namespace, kubeconfig, context)


@app.command()
def resume(
    words: Stoppable, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: KubeContext = None
) -> None:
    """Undo `stop`."""
    _set_policy(words, "None", namespace, kubeconfig, context)


@app.command("hand-back")
def hand_back(kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Make reservations over to Kueue, before switching back to it."""
    from trimtab.queue import handback

    typer.echo(f"{with_client(kubeconfig, context, handback.hand_back)} Workloads handed back")


def _set_policy(
    words: list[str], policy: str, namespace: str | None, kubeconfig: Path | None, context: str | None
) -> None:
    from trimtab.queue.api import ClusterQueue, LocalQueue, Workload

    typed, name = kind_and_name(words)
    kinds: tuple[type[Resource], ...] = (ClusterQueue, LocalQueue, Workload)
    kind = next((each for each in kinds if each.api.answers_to(typed)), None)
    if kind is None:
        raise UsageError(f"expected a clusterqueue, a localqueue or a workload, not {typed!r}")
    patch = {"spec": {"active": policy == "None"} if kind is Workload else {"stopPolicy": policy}}
    with_client(
        kubeconfig, context, lambda client: client.patch(kind, name, namespace or client.credentials.namespace, patch)
    )
    outcome = "resumed" if policy == "None" else "stopped"
    if kind is not Workload and policy != "None":
        outcome += "; what runs in it goes on" if policy == "Hold" else "; what runs in it is being evicted"
    typer.echo(printable(f"{kind.api.kind} {name} {outcome}"))


def _cell(value: object) -> str:
    text = " ".join(map(str, value)) if isinstance(value, tuple) else "" if value is None else str(value)
    return text or "-"
