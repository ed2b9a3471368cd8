"""`trimtab events`."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options
from trimtab.cli.options import Format, Kubeconfig, KubeContext, Namespace, with_client
from trimtab.kube.errors import UsageError
from trimtab.kube.text import printable

if TYPE_CHECKING:
    from trimtab.eventing.api.reports import BacklogReport
    from trimtab.eventing.client import BrokerClient
    from trimtab.eventing.envelope import Envelope
    from trimtab.kube.client import Client

app = typer.Typer(no_args_is_help=True, help="Send events to a Broker, watch them, and replay those that failed.")

BrokerName = Annotated[str, typer.Argument(metavar="[BROKER]")]
TriggerName = Annotated[str | None, typer.Option("--trigger", "-t", help="Only this Trigger.")]
Url = Annotated[str | None, typer.Option(help="Reach the Broker here, as through a port-forward: http://HOST:PORT.")]


@app.command()
def send(
    broker: BrokerName = "default",
    type: Annotated[str | None, typer.Option(help="The event's type.")] = None,
    attribute: Annotated[
        list[str] | None, typer.Option("--attribute", "-a", help="NAME=VALUE: id, source, subject or any other.")
    ] = None,
    data: Annotated[str, typer.Option("--data", "-d", help="The data, or @FILE for a file's bytes.")] = "",
    files: Annotated[
        list[Path] | None, typer.Option("--filename", "-f", help="Whole events as JSON or YAML, or - for stdin.")
    ] = None,
    service_account: Annotated[
        str | None, typer.Option(metavar="[NAMESPACE/]NAME", help="Send as this account, if the Broker wants a token.")
    ] = None,
    token_file: Annotated[Path | None, typer.Option(help="Send with the token in this file, or - for stdin.")] = None,
    namespace: Namespace = None,
    url: Url = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Send events, and print the id of each once the Broker has it."""
    from trimtab.eventing.compose import read_events, read_file
    from trimtab.kube.resource import Key

    if files and (type or attribute or data):
        raise UsageError("give either -f, or --type with its attributes and data")
    events = [each for file in files for each in read_events(file)] if files else [_typed(type, attribute or [], data)]
    if service_account and token_file:
        raise UsageError("give either --service-account or --token-file")
    given = read_file(token_file).decode("utf-8-sig", errors="replace").strip() if token_file else None

    async def command(client: Client) -> None:
        target = await _broker(client, broker, namespace, url)
        home, _, name = (service_account or "").rpartition("/")
        token = target.token_of(Key(home or namespace or client.credentials.namespace, name)) if name else None
        for event in events:
            await target.send(event, await token.current() if token else given)
            typer.echo(printable(event.attributes["id"]))

    with_client(kubeconfig, context, command)


@app.command()
def tail(
    broker: BrokerName = "default",
    trigger: TriggerName = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many events.")] = None,
    namespace: Namespace = None,
    url: Url = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print the events that a Broker takes in from now on, one line of JSON each."""

    async def command(client: Client) -> None:
        printed = 0
        async with (await _broker(client, broker, namespace, url)).tail(trigger) as events:
            typer.echo(f"waiting for events at the Broker {printable(broker)}", err=True)
            async for event in events:
                if not isinstance(event, bytes):
                    typer.echo(f"missed {event.events} events, which came faster than they were read", err=True)
                    continue
                typer.echo(_for_terminal(event.decode()))
                if (printed := printed + 1) == count:
                    return
        raise UsageError("the tail has ended: it lasts an hour, or until the Broker or the operator goes")

    with suppress(KeyboardInterrupt):
        with_client(kubeconfig, context, command)


@app.command()
def backlog(
    broker: Annotated[str | None, typer.Argument(help="By default every Broker of the namespace.")] = None,
    trigger: TriggerName = None,
    namespace: Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    output: options.Output = Format.TABLE,
    url: Url = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show what each Trigger is owed, what is parked, and the last error."""
    from trimtab.eventing.client import backlogs

    async def command(client: Client) -> list[BacklogReport]:
        if broker:
            return await (await _broker(client, broker, namespace, url)).backlog(trigger)
        reports = await backlogs(client, "" if all_namespaces else namespace or client.credentials.namespace, url)
        return [report for report in reports if trigger in (None, report.trigger)]

    reports = sorted(with_client(kubeconfig, context, command), key=lambda r: (r.namespace, r.broker, r.trigger))
    if output is not Format.TABLE:
        options.print_data(reports, output)
    elif reports:
        header = ["NAMESPACE", "BROKER", "TRIGGER", "OWED", "PARKED", "DELIVERED", "LAST ERROR"]
        first = 0 if all_namespaces else 1
        options.print_table(header[first:], [_row(report)[first:] for report in reports])
        if reports[0].shared:
            typer.echo("OWED and PARKED count all replicas, the rest only the one that answered", err=True)
    else:
        typer.echo("no Trigger is subscribed", err=True)


@app.command()
def replay(
    broker: BrokerName = "default",
    trigger: TriggerName = None,
    namespace: Namespace = None,
    url: Url = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Deliver parked events again, with all their retries."""

    async def command(client: Client) -> dict[str, int]:
        return await (await _broker(client, broker, namespace, url)).replay(trigger)

    counts = sorted(with_client(kubeconfig, context, command).items())
    options.print_table(["TRIGGER", "REPLAYED"], [[name, str(count)] for name, count in counts])


async def _broker(client: Client, name: str, namespace: str | None, url: str | None) -> BrokerClient:
    from trimtab.eventing.api.kinds import Broker
    from trimtab.eventing.client import BrokerClient

    return BrokerClient(client, await client.get(Broker, name, namespace or client.credentials.namespace), url)


def _typed(type: str | None, pairs: list[str], data: str) -> Envelope:
    from trimtab.eventing.compose import compose, read_file

    attributes = {"type": type} if type else {}
    for pair in pairs:
        name, sign, value = pair.partition("=")
        if not sign:
            raise UsageError(f"--attribute {pair} is not NAME=VALUE")
        attributes[name] = value
    if "type" not in attributes:
        raise UsageError("give --type, or -f with whole events")
    return compose(attributes, read_file(Path(data[1:])) if data.startswith("@") else os.fsencode(data))


def _row(report: BacklogReport) -> list[str]:
    error = f"{report.last_error_time:%Y-%m-%d %H:%M:%SZ} {report.last_error}" if report.last_error_time else "<none>"
    counts = map(str, (report.owed, report.parked, report.delivered))
    return [report.namespace, report.broker, report.trigger, *counts, error]


def _for_terminal(line: str) -> str:
    """The same JSON, with what could drive a terminal escaped. A raw tab can only be white space."""
    line = line.replace("\t", " ")
    return line if printable(line) == line else "".join(c if printable(c) == c else f"\\u{ord(c):04x}" for c in line)
