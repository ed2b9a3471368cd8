"""`trimtab up`, `down`, `status` and `env`."""

from __future__ import annotations

import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.options import Format, Output, print_data, print_table
from trimtab.kube.errors import UsageError

if TYPE_CHECKING:
    from trimtab.local.cluster import LocalCluster


def _cluster() -> LocalCluster:
    if not (find_spec("psutil") and find_spec("rattler")):
        raise UsageError("the local cluster is an extra: install 'trimtab[local]'")
    from trimtab.local.cluster import LocalCluster

    return LocalCluster()


def _describe_kafka(cluster: LocalCluster) -> None:
    if cluster.has_kafka():
        kafka = cluster.kafka
        typer.echo(f"Kafka takes SCRAM-SHA-512 passwords at {kafka.address('SCRAM')}", err=True)
        typer.echo(f"Kafka takes certificates at {kafka.address('MTLS')}; its CA is {kafka.cluster_ca}", err=True)


def up(
    config: Annotated[
        Path | None, typer.Option(help="A Kueue Configuration for the queue operator. It is kept for later runs.")
    ] = None,
    kafka: Annotated[
        bool | None, typer.Option(help="Also run a Kafka broker and the kafka-users operator. Kept for later runs.")
    ] = None,
) -> None:
    """Start a local cluster with the operators on it, or repair the one that is there."""
    cluster = _cluster()
    cluster.up(queue_config=config, kafka=kafka)
    _describe_kafka(cluster)
    typer.echo(f'The cluster is ready at {cluster.plane().url}. To use it: eval "$(trimtab env)"', err=True)


def down() -> None:
    """Stop the local cluster. Its data is kept."""
    cluster = _cluster()
    stopped = cluster.down()
    typer.echo(f"Stopped. The data is kept in {cluster.directory}" if stopped else "Nothing is running.", err=True)


def status(output: Output = Format.TABLE) -> None:
    """Show the processes of the local cluster. Exits with 1 unless all are ready."""
    cluster = _cluster()
    components = cluster.status()
    if output is Format.TABLE:
        rows = [[each.name, each.state, str(each.pid or "-"), str(each.port or "-"), each.log] for each in components]
        print_table(["NAME", "STATE", "PID", "PORT", "LOG"], rows)
        _describe_kafka(cluster)
    else:
        print_data(components, output)
    if any(each.state != "ready" for each in components):
        typer.echo("Not all is ready; `trimtab up` starts what has stopped.", err=True)
        raise typer.Exit(1)


def env() -> None:
    """Print the shell commands that point kubectl at the local cluster: eval "$(trimtab env)"."""
    cluster = _cluster()
    for name, value in cluster.environment().items():
        typer.echo(f"export {name}={shlex.quote(value)}")
    typer.echo(f'export PATH={shlex.quote(str(cluster.bin))}:"$PATH"')
