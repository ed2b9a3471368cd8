"""`trimtab queue simulate` and `trimtab queue record`."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options
from trimtab.cli.options import Format, Kubeconfig, KubeContext, with_client
from trimtab.cli.targets import ConfigOverride
from trimtab.kube.errors import UsageError
from trimtab.kube.text import printable

if TYPE_CHECKING:
    from trimtab.kube.client import Client
    from trimtab.kube.resource import Resource
    from trimtab.queue.simulation.report import Report
    from trimtab.queue.why.snapshot import Snapshot


def simulate(
    files: Annotated[
        list[Path] | None, typer.Option("--filename", "-f", help="The queues as they are. By default the cluster's.")
    ] = None,
    change: Annotated[
        list[Path] | None, typer.Option(help="Objects that are added, or replace those of the same name.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(help="A CSV file or a recording. By default the Workloads beside the queues.")
    ] = None,
    config: ConfigOverride = None,
    new_config: Annotated[Path | None, typer.Option(help="The Configuration after the change.")] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="A preempted job goes on where it was, and does not start again.")
    ] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page with plots to this file.")] = None,
    output: options.Output = Format.TABLE,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="For objects in files that have none.")
    ] = "default",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Replay a history of jobs on virtual time, to see what a change to the queues would do."""
    import gc

    from trimtab.queue.api import Workload
    from trimtab.queue.config import load
    from trimtab.queue.simulation.history import completed, history_of
    from trimtab.queue.simulation.inputs import read_history, read_objects
    from trimtab.queue.simulation.parallel import play
    from trimtab.queue.simulation.report import compare
    from trimtab.queue.simulation.setting import Setting

    # Most of what a replay makes lasts to its end, and the default would walk over it again and again.
    gc.set_threshold(200_000, 50, 50)
    past = read_history(history) if history else None
    objects, changes = read_objects(files or (), namespace), read_objects(change or (), namespace)
    configuration, caveats = load(config), tuple[str, ...]()
    if not files or not (past or any(isinstance(obj, Workload) for obj in objects)):
        snapshot, present = with_client(kubeconfig, context, lambda client: _read_cluster(client, config))
        objects = [*objects, *snapshot.all(Workload)] if files else present
        configuration, caveats = snapshot.config, snapshot.caveats
    jobs, notes = completed(past or history_of((obj for obj in objects if isinstance(obj, Workload)), time.time()))
    if not jobs:
        raise UsageError(f"{history} holds no job" if history else "there is no Workload to replay; give a --history")
    settings = [Setting(configuration, objects, jobs)]
    if change or new_config:
        settings.append(Setting(load(new_config) if new_config else configuration, [*objects, *changes], jobs))
    length = len(settings) * len(jobs)
    with typer.progressbar(length=length, label="Replaying", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        replays = play(settings, jobs, checkpoints, bar.update)
    _show(compare(replays, (*caveats, *notes)), output, html)


def record(
    file: Annotated[Path, typer.Argument(help="A new file, or a recording to add to.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="By default all.")] = "",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Keep a history of the cluster's jobs for `simulate`, until interrupted."""
    from trimtab.kube.credentials import load_credentials
    from trimtab.queue.simulation.recorder import opened, recorder
    from trimtab.runtime.logs import configure_logs
    from trimtab.runtime.process import run_until_signalled

    configure_logs(readable=sys.stderr.isatty())
    credentials = load_credentials(kubeconfig, context)
    with opened(file) as recording:
        run_until_signalled([recorder(recording, namespace)], credentials)


async def _read_cluster(client: Client, config: Path | None) -> tuple[Snapshot, list[Resource]]:
    from contextlib import suppress

    from trimtab.kube.errors import Forbidden, NotFound
    from trimtab.queue.api import WorkloadPriorityClass
    from trimtab.queue.why.snapshot import Snapshot

    snapshot = await Snapshot.take(client, config_file=config)
    if not snapshot.suffices:
        raise UsageError(snapshot.caveats[0])
    objects = [obj for of_kind in snapshot.objects.values() for obj in of_kind.values()]
    with suppress(Forbidden, NotFound):
        objects += await client.list(WorkloadPriorityClass)
    return snapshot, objects


def _show(report: Report, output: Format, html: Path | None) -> None:
    from trimtab.queue.simulation import table
    from trimtab.queue.simulation.page import page

    if output is Format.TABLE:
        rows = [table.row(each) for each in (*report.queues, report.total)]
        options.print_table([title.upper() for title in table.HEADER], rows)
        for note in report.notes:
            typer.echo(printable(f"note: {note}").replace("\n", " "), err=True)
    else:
        options.print_data(report, output)
    if html:
        try:
            html.write_text(page(report), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {html}: {error.strerror}") from None
