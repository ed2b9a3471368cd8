"""The flags that kubectl has taught everybody, and what commands do with them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from trimtab.kube.text import printable

if TYPE_CHECKING:
    from trimtab.kube.client import Client

T = TypeVar("T")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


Kubeconfig = Annotated[Path | None, typer.Option("--kubeconfig", help="By default $KUBECONFIG, then ~/.kube/config.")]
KubeContext = Annotated[str | None, typer.Option("--context", help="The kubeconfig's context to use.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="By default that of the context.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Files = Annotated[list[Path] | None, typer.Option("--filename", "-f", help="A file, a folder, or - for stdin.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


def with_client(kubeconfig: Path | None, context: str | None, command: Callable[[Client], Awaitable[T]]) -> T:
    """Runs a command with the user's own rights."""
    import asyncio

    from trimtab.kube.client import Client
    from trimtab.kube.credentials import load_credentials

    async def connected() -> T:
        async with Client(load_credentials(kubeconfig, context)) as client:
            return await command(client)

    return asyncio.run(connected())


def print_data(value: object, output: Format) -> None:
    """Prints models or plain values as JSON or YAML."""
    import json

    from trimtab.kube.model import plain
    from trimtab.kube.yaml import dump_documents

    data = plain(value)
    typer.echo(dump_documents([data]).rstrip("\n") if output is Format.YAML else json.dumps(data, indent=2))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Prints columns as kubectl does."""
    lines = [[printable(cell).replace("\n", " ") for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
