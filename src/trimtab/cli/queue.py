"""`trimtab queue`."""

from __future__ import annotations

import typer

app = typer.Typer(no_args_is_help=True, help="List queues and what waits in them, and stop or resume them.")
