"""`trimtab run`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from trimtab.cli.options import Kubeconfig, KubeContext
from trimtab.kube.errors import UsageError

Operators = Annotated[
    list[str], typer.Argument(metavar="OPERATOR...", help="queue, eventing, kafka-users, FILE.py or MODULE:NAME.")
]
Config = Annotated[Path | None, typer.Option(help="A Kueue Configuration file, for the queue operator.")]


def run(
    operators: Operators,
    config: Config = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="For queue: write nothing, and log where Kueue decides differently.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    webhook_url: Annotated[
        str | None, typer.Option(help="Where an API server on another machine can reach this process.")
    ] = None,
    probe_address: Annotated[str | None, typer.Option(help="host:port for /healthz and /readyz.")] = None,
    metrics_address: Annotated[str | None, typer.Option(help="host:port for /metrics.")] = None,
    log_level: Annotated[Literal["debug", "info", "warn", "error"] | None, typer.Option(help="[default: info]")] = None,
    log_format: Annotated[
        Literal["json", "text"] | None, typer.Option(help="By default text on a terminal, and JSON elsewhere.")
    ] = None,
) -> None:
    """Run operators in the foreground, until interrupted."""
    import gc
    import sys

    # Starting up makes many objects and no garbage.
    gc.disable()

    from trimtab.cli.loading import load_operators, overridden
    from trimtab.kube.credentials import load_credentials
    from trimtab.runtime.logs import configure_logs, set_log_level
    from trimtab.runtime.operator import Launch
    from trimtab.runtime.process import run_until_signalled

    if shadow and operators != ["queue"]:
        raise UsageError("--shadow is for the queue operator alone")
    configure_logs(readable=log_format == "text" if log_format else sys.stderr.isatty())
    credentials = load_credentials(kubeconfig, context)
    names = ["trimtab.queue.shadow"] if shadow else operators
    loaded = load_operators(names, Launch(config, (), credentials.in_cluster, credentials.namespace))
    if log_level:
        set_log_level(log_level)
    run_until_signalled(overridden(loaded, webhook_url, probe_address, metrics_address), credentials)
