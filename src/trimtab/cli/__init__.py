"""The command line. Its modules parse, call and print, and import the rest only when a command runs."""

import sys

import typer

from trimtab.kube.errors import KubeError, UsageError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def trimtab() -> None:
    """Kubernetes operators in Python."""


def main() -> None:
    try:
        app(prog_name="trimtab")
    except (UsageError, KubeError) as error:
        sys.exit(f"error: {error}")
