"""Reading each panel's rows from the cluster, with the user's own rights."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trimtab import Client, Key, KubeError, NotFound, Scope, UsageError, find_condition
from trimtab.cli.top.rows import Row, quota_rows, text
from trimtab.eventing.api.kinds import Trigger
from trimtab.eventing.api.reports import BacklogReport
from trimtab.eventing.client import backlogs
from trimtab.eventing.why import why_trigger
from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.why import explain_user, why_user
from trimtab.kube.resource import R
from trimtab.queue.api import ClusterQueue, Cohort
from trimtab.queue.why.jobs import why_queued
from trimtab.queue.why.listing import workload_rows
from trimtab.queue.why.snapshot import Snapshot

MOST_ROWS = 500
"""In a panel. Each queue's first waiters are among them before any queue's later ones."""


class Reading(NamedTuple):
    rows: list[Row]
    remark: str = ""


class Panel(NamedTuple):
    title: str
    columns: tuple[str, ...]
    read: Callable[[], Awaitable[Reading]]


def panels(client: Client, namespace: str = "", config: Path | None = None, url: str | None = None) -> list[Panel]:
    return [
        Panel("Quota", ("COHORT / QUEUE", "WAITING", "RUNNING", "RESOURCE", "USAGE", "", ""), partial(_quota, client)),
        Panel("Waiting", ("JOB", "QUEUE", "PLACE", "PRIORITY", "REASON"), partial(_waiting, client, namespace, config)),
        Panel(
            "Triggers",
            ("TRIGGER", "BROKER", "EVENTS/S", "OWED", "PARKED", "TROUBLE"),
            _Triggers(client, namespace, url).read,
        ),
        Panel("Kafka users that are not ready", ("USER", "STATE", "REASON"), partial(_users, client, namespace)),
    ]


async def _listed(client: Client, kind: type[R], namespace: str = "") -> list[R]:
    """Nothing, where the kind is not installed."""
    with suppress(NotFound):
        return sorted(await client.list(kind, Scope(namespace), stale=True), key=lambda obj: obj.key)
    return []


async def _quota(client: Client) -> Reading:
    return Reading(quota_rows(await _listed(client, ClusterQueue), await _listed(client, Cohort)))


async def _waiting(client: Client, namespace: str, config: Path | None) -> Reading:
    snapshot = await Snapshot.take(client, namespace or client.credentials.namespace, config)
    listed = await asyncio.to_thread(workload_rows, snapshot, time.time(), namespace)
    waiting = [each for each in listed if each.state not in ("Admitted", "Finished")]
    shown = sorted(waiting, key=lambda each: each.position or 0)[:MOST_ROWS]
    rows = []
    for each in sorted(shown, key=lambda each: each.cluster_queue):
        cells = (
            text(f"{each.namespace} ", "dim") + text(each.job or each.name),
            *map(text, (each.cluster_queue or each.local_queue, each.position or "", each.priority, each.reason)),
        )
        why = partial(why_queued, client, "workload", each.name, each.namespace, config)
        rows.append(Row(f"{each.namespace}/{each.name}", cells, why))
    return _first(rows, len(waiting), *snapshot.caveats)


async def _users(client: Client, namespace: str) -> Reading:
    rows = [
        Row(
            str(user.key),
            (text(user.key), text(found.state, "red"), text(found.summary)),
            partial(why_user, client, user.name, user.namespace),
        )
        for user in await _listed(client, KafkaUser, namespace)
        if (found := explain_user(user, None)).state != "Ready"
    ]
    return _first(rows, len(rows))


class _Triggers:
    def __init__(self, client: Client, namespace: str, url: str | None) -> None:
        self._client, self._namespace, self._url = client, namespace, url
        self._earlier: dict[Key, BacklogReport] = {}
        self._read_at = 0.0

    async def read(self) -> Reading:
        triggers, reports, remark = await _listed(self._client, Trigger, self._namespace), {}, ""
        try:
            for report in await backlogs(self._client, self._namespace, self._url) if triggers else ():
                reports[Key(report.namespace, report.trigger)] = report
        except (KubeError, UsageError) as error:
            remark = f"no backlogs: {error}"
        triggers.sort(key=lambda trigger: -reports[trigger.key].owed if trigger.key in reports else 0)
        now = time.monotonic()
        rows = [self._row(trigger, reports.get(trigger.key), now - self._read_at) for trigger in triggers[:MOST_ROWS]]
        self._earlier, self._read_at = reports, now
        return _first(rows, len(triggers), remark)

    def _row(self, trigger: Trigger, report: BacklogReport | None, seconds: float) -> Row:
        ready = find_condition(trigger.status.conditions, "Ready") if trigger.status else None
        trouble = "not ready" if ready is None else "" if ready.status == "True" else ready.message or ready.reason
        figures: tuple[object, ...] = ("", "", "")
        if report:
            earlier = self._earlier.get(trigger.key)
            rate = f"{max(0, report.delivered - earlier.delivered) / seconds:,.1f}" if earlier else ""
            figures = rate, f"{report.owed:,}", f"{report.parked:,}"
            trouble = trouble or (report.last_error or "" if report.owed or report.parked else "")
        cells = (*map(text, (trigger.key, trigger.spec.broker, *figures)), text(trouble, "red"))
        why = partial(why_trigger, self._client, trigger.name, trigger.namespace, url=self._url)
        return Row(str(trigger.key), cells, why)


def _first(rows: list[Row], total: int, *remarks: str) -> Reading:
    count = f"{MOST_ROWS} of {total:,}" if total > MOST_ROWS else ""
    return Reading(rows[:MOST_ROWS], "; ".join(filter(None, (count, *remarks))))
