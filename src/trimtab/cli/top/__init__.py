"""`trimtab top`."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.events import Url
from trimtab.cli.options import Kubeconfig, KubeContext, with_client
from trimtab.cli.targets import ConfigOverride
from trimtab.kube.errors import UsageError

if TYPE_CHECKING:
    from trimtab.kube.client import Client


def top(
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="By default all.")] = "",
    interval: Annotated[float, typer.Option(min=0.1, help="Seconds between two readings, at the least.")] = 2,
    config: ConfigOverride = None,
    url: Url = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Watch quotas, waiting jobs, Triggers and Kafka users. Enter says why."""
    if not find_spec("textual"):
        raise UsageError("top is an extra: install 'trimtab[top]'")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("top needs a terminal; in a script, use `trimtab queue list` and `trimtab events backlog`")
    from trimtab.cli.top.panels import panels
    from trimtab.cli.top.screen import Top
    from trimtab.queue.config import load

    load(config)

    async def command(client: Client) -> int:
        app = Top(panels(client, namespace, config, url), client.credentials.server, interval)
        await app.run_async()
        return app.return_code or 0

    raise typer.Exit(with_client(kubeconfig, context, command))
