"""The argument KIND/NAME: reading it, and completing it in a shell."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trimtab.cli.options import with_client
from trimtab.kube.errors import KubeError, UsageError

if TYPE_CHECKING:
    from trimtab.kube.client import Client

ConfigOverride = Annotated[
    Path | None, typer.Option("--config", help="The queue operator's Configuration. By default from its ConfigMap.")
]

_COMPLETION_SECONDS = 3


def kind_and_name(words: list[str]) -> tuple[str, str]:
    """As with kubectl, a space does for the slash."""
    parts = "/".join(words).split("/")
    if len(parts) != 2 or not all(parts):
        raise UsageError(f"expected KIND/NAME, not {' '.join(words)!r}")
    return parts[0].lower(), parts[1]


def target(help: str, *kinds: str) -> Any:
    """The argument, which completes to these kinds and then to the names in the cluster."""

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        kind, slash, _ = incomplete.partition("/")
        matching = [kind] if slash else [each for each in kinds if each.startswith(kind)]
        if len(matching) != 1:
            return [f"{each}/" for each in matching]
        return [f"{matching[0]}/{name}" for name in _names(matching[0], ctx.params)]

    return typer.Argument(metavar="KIND/NAME", help=help, autocompletion=complete)


def _names(kind: str, flags: dict[str, Any]) -> list[str]:
    import asyncio

    from trimtab.eventing.api.kinds import Trigger
    from trimtab.kafka_users.api import KafkaUser
    from trimtab.kube.listing import Scope
    from trimtab.kube.resource import Resource
    from trimtab.queue.api import KINDS
    from trimtab.queue.jobs.frameworks import BUILT_IN

    known: list[type[Resource]] = [Trigger, KafkaUser, *KINDS, *(each.view for each in BUILT_IN)]
    found = next((each for each in known if each.api.answers_to(kind)), None)
    if found is None:
        return []

    async def names(client: Client) -> list[str]:
        async with asyncio.timeout(_COMPLETION_SECONDS):
            scope = Scope(flags.get("namespace") or client.credentials.namespace)
            return [each.name for each in await client.list(found, scope, stale=True)]

    try:
        kubeconfig = flags.get("kubeconfig")
        return with_client(Path(kubeconfig) if kubeconfig else None, flags.get("context"), names)
    except (UsageError, KubeError, TimeoutError):
        return []
