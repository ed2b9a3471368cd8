"""`trimtab kafka-users`."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.options import (
    Files,
    Format,
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    print_data,
    print_table,
    with_client,
)
from trimtab.kube.errors import UsageError
from trimtab.kube.text import printable

if TYPE_CHECKING:
    from trimtab.kafka_users.admin import Admin
    from trimtab.kafka_users.survey import Survey
    from trimtab.kube.client import Client

app = typer.Typer(
    no_args_is_help=True,
    help="Kafka's users. These commands read the operator's STRIMZI_* variables, and use your own Kubernetes rights.",
)

Bootstrap = Annotated[
    str | None, typer.Option("--bootstrap-server", help="By default $STRIMZI_KAFKA_BOOTSTRAP_SERVERS.")
]


@app.command()
def plan(
    files: Files = None,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    bootstrap: Bootstrap = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print what the operator would change in Kafka and in Secrets. Exits with 1 if a user would fail."""
    from trimtab.kube.yaml import read_manifests

    manifests = [manifest for file in files or () for manifest in read_manifests(file)]
    survey = _survey(namespace, bootstrap, kubeconfig, context)
    steps = list(survey.steps_after(manifests) if files else survey.steps())
    if output is not Format.TABLE:
        print_data(steps, output)
    elif steps:
        print_table(["USER", "ACTION", "TARGET", "DETAIL"], [[s.user, s.action, s.target, s.detail] for s in steps])
    else:
        _say("Nothing would change.")
    if any(step.action == "fail" for step in steps):
        raise typer.Exit(1)


@app.command()
def rotate(
    name: Annotated[str, typer.Argument(help="A KafkaUser.")],
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the operator; 0 only asks.")] = 60,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Give a user a new password, or a new key and certificate."""
    from trimtab.kafka_users import rotation

    secret = with_client(
        kubeconfig, context, lambda client: rotation.rotate(client, _namespace(namespace, client), name, timeout)
    )
    typer.echo(f"The Secret {secret} has a new credential." if secret else f"Asked the operator to rotate {name}.")


@app.command("import")
def import_users(
    names: Annotated[list[str] | None, typer.Argument(help="Names in Kafka. By default all strangers.")] = None,
    new_passwords: Annotated[
        bool, typer.Option("--new-passwords", help="Have passwords generated, which locks out the present ones.")
    ] = False,
    namespace: Namespace = None,
    bootstrap: Bootstrap = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print KafkaUser YAML for the users that Kafka has and that have no KafkaUser."""
    from trimtab.kafka_users.errors import InvalidUser
    from trimtab.kafka_users.strangers import as_kafka_user
    from trimtab.kube.yaml import dump_documents

    survey, users = _survey(namespace, bootstrap, kubeconfig, context), []
    for name in _chosen(survey, names):
        try:
            users.append(as_kafka_user(name, survey.kafka, survey.settings, new_password=new_passwords))
        except InvalidUser as error:
            _say(f"Left out {name}: {error}.")
    typer.echo(dump_documents(user.manifest() | {"apiVersion": survey.api_version} for user in users), nl=False)
    if not users:
        _say("There is no user to import.")
    elif any(user.password_reference for user in users):
        _say("Kafka cannot tell passwords. Each SCRAM user waits for its own in the Secret NAME-imported-password.")


@app.command()
def strangers(
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    bootstrap: Bootstrap = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """List the users in Kafka that have no KafkaUser. The operator never removes them."""
    found = _survey(namespace, bootstrap, kubeconfig, context).strangers().items()
    if output is not Format.TABLE:
        rows = [
            {"name": name, "passwords": sorted(has.mechanisms), "acls": sorted(has.acls), "quotas": has.quotas}
            for name, has in found
        ]
        print_data(rows, output)
    elif found:
        print_table(
            ["NAME", "PASSWORD", "ACLS", "QUOTAS"],
            [[n, ",".join(sorted(a.mechanisms)) or "<none>", str(len(a.acls)), str(len(a.quotas))] for n, a in found],
        )
    else:
        _say("Kafka has no strangers.")


@app.command()
def prune(
    names: Annotated[list[str] | None, typer.Argument(help="Names in Kafka, as `strangers` lists them.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every stranger.")] = False,
    namespace: Namespace = None,
    bootstrap: Bootstrap = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Remove the passwords, ACLs and quotas of strangers. This cannot be undone."""
    from trimtab.kafka_users.batching import all_of

    if everyone == bool(names):
        raise UsageError("give either the names to remove or --all")

    async def remove(survey: Survey, admin: Admin) -> None:
        if everyone and not survey.users:
            raise UsageError(
                f"the namespace {survey.settings.namespace} has no KafkaUser, so --all would remove every user of"
                " this Kafka; check the namespace, or give names"
            )

        async def erase(name: str) -> None:
            await admin.erase(name, survey.kafka[name])
            typer.echo(printable(f"removed {name}"))

        await all_of(*map(erase, _chosen(survey, names)))

    _survey(namespace, bootstrap, kubeconfig, context, then=remove)


def _namespace(given: str | None, client: Client) -> str:
    return given or os.environ.get("STRIMZI_NAMESPACE") or client.credentials.namespace


def _survey(
    namespace: str | None,
    bootstrap: str | None,
    kubeconfig: Path | None,
    context: str | None,
    then: Callable[[Survey, Admin], Awaitable[None]] | None = None,
) -> Survey:
    from contextlib import closing

    from trimtab.kafka_users.admin import Admin
    from trimtab.kafka_users.settings import read_settings
    from trimtab.kafka_users.survey import Survey

    async def take(client: Client) -> Survey:
        flags = {"STRIMZI_NAMESPACE": _namespace(namespace, client), "STRIMZI_KAFKA_BOOTSTRAP_SERVERS": bootstrap}
        settings = read_settings(os.environ | {name: value for name, value in flags.items() if value}, need_ca=False)
        with closing(Admin(settings.endpoint, acls=settings.acls_supported)) as admin:
            survey = await Survey.take(client, admin, settings)
            if then:
                await then(survey, admin)
            return survey

    return with_client(kubeconfig, context, take)


def _chosen(survey: Survey, names: list[str] | None) -> list[str]:
    found = survey.strangers()
    for name in names or ():
        if name not in found:
            cause = "has a KafkaUser, is ignored or is the operator" if name in survey.kafka else "is not in Kafka"
            raise UsageError(f"{name} is no stranger: it {cause}")
    return list(dict.fromkeys(names or found))


def _say(message: str) -> None:
    typer.echo(printable(message), err=True)
