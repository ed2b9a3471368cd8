"""The command line. Its modules parse, call and print, and import the rest only when a command runs."""

import sys

import typer

from trimtab.cli import events, kafka_users, queue
from trimtab.cli.local import down, env, status, up
from trimtab.cli.manifests import manifests
from trimtab.cli.run import run
from trimtab.cli.simulate import record, simulate
from trimtab.cli.top import top
from trimtab.cli.why import why
from trimtab.kube.errors import KubeError, UsageError
from trimtab.kube.text import printable

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(up)
app.command()(down)
app.command()(status)
app.command()(env)
app.command()(run)
app.command()(manifests)
app.command()(why)
app.command()(top)
queue.app.command()(simulate)
queue.app.command()(record)
app.add_typer(queue.app, name="queue")
app.add_typer(events.app, name="events")
app.add_typer(kafka_users.app, name="kafka-users")


@app.callback()
def trimtab() -> None:
    """Kubernetes operators in Python."""


def main() -> None:
    try:
        app(prog_name="trimtab")
    except (UsageError, KubeError, OSError) as error:
        sys.exit(printable(f"error: {error}"))
