"""`trimtab why`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.events import Url
from trimtab.cli.options import Format, Kubeconfig, KubeContext, Namespace, Output, print_data, with_client
from trimtab.cli.targets import ConfigOverride, kind_and_name, target
from trimtab.kube.errors import UsageError

if TYPE_CHECKING:
    from trimtab.kube.client import Client
    from trimtab.kube.explanation import Explanation


def why(
    words: Annotated[
        list[str],
        target("A Workload, a Trigger, a KafkaUser or a queued job.", "job", "workload", "trigger", "kafkauser"),
    ],
    event: Annotated[Path | None, typer.Option(help="Events as JSON or YAML, to try on a Trigger's filter.")] = None,
    config: ConfigOverride = None,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    url: Url = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Say why a job waits or was evicted, a Trigger is silent, or a KafkaUser is not ready."""
    import gc

    from trimtab.eventing.api.kinds import Trigger
    from trimtab.kafka_users.api import KafkaUser

    # Reading a cluster makes many objects and no garbage.
    gc.disable()
    kind, name = kind_and_name(words)
    if (event or url) and not Trigger.api.answers_to(kind):
        raise UsageError("--event and --url are for a Trigger")

    async def command(client: Client) -> Explanation:
        home = namespace or client.credentials.namespace
        if Trigger.api.answers_to(kind):
            from trimtab.eventing.compose import read_events
            from trimtab.eventing.why import why_trigger

            return await why_trigger(client, name, home, read_events(event) if event else (), url)
        if KafkaUser.api.answers_to(kind):
            from trimtab.kafka_users.why import why_user

            return await why_user(client, name, home)
        from trimtab.queue.why.jobs import why_queued

        return await why_queued(client, kind, name, home, config)

    explanation = with_client(kubeconfig, context, command)
    if output is Format.TABLE:
        typer.echo(explanation.text())
    else:
        print_data(explanation, output)
