"""`trimtab manifests`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trimtab.cli.options import Kubeconfig, KubeContext, with_client
from trimtab.cli.run import Config, Operators
from trimtab.kube.errors import KubeError, UsageError

if TYPE_CHECKING:
    from trimtab.kube.client import Client
    from trimtab.kube.resource import Resource


def manifests(
    operators: Operators,
    config: Config = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Where to run. By default each in that of its upstream.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="Built from the Dockerfile. [default: trimtab:VERSION]")] = None,
    crds: Annotated[
        Literal["missing", "all", "none"], typer.Option(help="`missing` asks the cluster, and leaves others' CRDs out.")
    ] = "missing",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print what installs operators, for `kubectl apply --server-side -f -`."""
    from importlib.metadata import version

    from trimtab.cli.loading import load_for_installation
    from trimtab.kube.model import plain
    from trimtab.kube.yaml import dump_documents
    from trimtab.runtime.manifests import Manifests

    loaded = load_for_installation(operators, config, namespace, image or f"trimtab:{version('trimtab')}")
    kinds = [kind for operator, _, _ in loaded for kind in operator.crds]
    left_out = kinds if crds == "none" else []
    if crds == "missing" and kinds:
        left_out = _foreign(kinds, kubeconfig, context)
    documents = [plain(document) for entry in loaded for document in Manifests(*entry).all(without_crds=left_out)]
    typer.echo(dump_documents([d for number, d in enumerate(documents) if d not in documents[:number]]), nl=False)


def _foreign(kinds: list[type[Resource]], kubeconfig: Path | None, context: str | None) -> list[type[Resource]]:
    from trimtab.runtime.install import stored_crd

    async def look(client: Client) -> list[type[Resource]]:
        return [kind for kind in kinds if (crd := await stored_crd(client, kind)) and not crd.generated]

    try:
        foreign = with_client(kubeconfig, context, look)
    except (UsageError, KubeError) as error:
        raise UsageError(f"cannot see which CRDs the cluster has ({error}); give --crds all or --crds none") from error
    if foreign:
        names = ", ".join(kind.api.resource for kind in foreign)
        typer.echo(f"Left out, since the cluster has somebody else's definition, which stays: {names}", err=True)
    return foreign
