"""Why a Trigger is not Ready, is behind, or does not get an event."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trimtab import Client, Condition, Forbidden, KubeError, UsageError, holds
from trimtab.eventing.api.kinds import Broker, Trigger, TriggerStatus
from trimtab.eventing.api.reports import BacklogReport
from trimtab.eventing.client import BrokerClient
from trimtab.eventing.delivery.routes import redacted
from trimtab.eventing.envelope import Envelope
from trimtab.eventing.routing.filters import FilterError, compile_filter
from trimtab.kube.explanation import Explanation, Section


async def why_trigger(
    client: Client, name: str, namespace: str, events: Sequence[Envelope] = (), url: str | None = None
) -> Explanation:
    """`url` is as for a `BrokerClient`."""
    trigger = await client.get(Trigger, name, namespace)
    broker, reports, caveats = None, [], []
    try:
        broker = await client.find(Broker, trigger.spec.broker, namespace)
        if broker and trigger.status and trigger.status.subscriber_uri:
            reports = await BrokerClient(client, broker, url).backlog()
    except Forbidden as error:
        caveats.append(f"Your rights are too narrow for its backlog, which takes get and patch on the Broker: {error}")
    except (KubeError, UsageError) as error:
        caveats.append(f"Its backlog: {error}")
    backlog = next((report for report in reports if report.trigger == name), None)
    return explain_trigger(trigger, broker, backlog, events, caveats)


def explain_trigger(
    trigger: Trigger,
    broker: Broker | None,
    backlog: BacklogReport | None,
    events: Sequence[Envelope] = (),
    caveats: Sequence[str] = (),
) -> Explanation:
    status = trigger.status or TriggerStatus()
    ready, unmet = holds(status.conditions, "Ready"), _unmet(status.conditions)
    if not status.conditions:
        summary = "No controller has looked at it yet"
    elif not ready:
        summary = unmet[0] if unmet else "It is not Ready, and its conditions name no cause"
    elif backlog and (backlog.owed or backlog.parked):
        summary = f"Events for {redacted(status.subscriber_uri or '')}: {backlog.owed} owed, {backlog.parked} parked"
    else:
        summary = f"It delivers to {redacted(status.subscriber_uri or '')}"
    if status.conditions and status.observed_generation != trigger.metadata.generation:
        caveats = [*caveats, "Its status is older than its spec"]
    return Explanation(
        subject=f"Trigger {trigger.key}",
        state="Ready" if ready else "NotReady",
        summary=summary,
        sections=(
            *Section.of("Conditions that do not hold", unmet),
            *Section.of(
                f"Broker {trigger.spec.broker}", _unmet(broker.status.conditions) if broker and broker.status else []
            ),
            *Section.of("Backlog", list(_backlog(backlog)) if backlog else []),
            *Section.of("Events", _verdicts(trigger, events), most=len(events)),
        ),
        caveats=tuple(caveats),
    )


def _unmet(conditions: Sequence[Condition]) -> list[str]:
    """Those that failed come before those that were not reached."""
    unmet = sorted((each for each in conditions if each.status != "True"), key=lambda each: each.status != "False")
    return [
        ": ".join(filter(None, (f"{each.type} is {each.status}", each.reason, each.message)))
        for each in unmet
        if each.type != "Ready"
    ]


def _backlog(report: BacklogReport) -> Iterator[str]:
    yield f"{report.owed} owed, {report.parked} parked, {report.delivered} delivered since the operator started"
    if report.last_error_time:
        yield f"last error, at {report.last_error_time:%Y-%m-%d %H:%M:%SZ}: {report.last_error}"
    if report.parked:
        command = f"trimtab events replay {report.broker} -t {report.trigger} -n {report.namespace}"
        yield f"to send the parked ones again: {command}"


def _verdicts(trigger: Trigger, events: Sequence[Envelope]) -> list[str]:
    try:
        filter = compile_filter(*trigger.spec.filter_sources)
    except FilterError as error:
        return [f"the filter is not valid: {error}"] if events else []
    rejections = ((event.attributes["id"], filter.rejection(event.attributes)) for event in events)
    return [f"{id} is rejected by {clause}" if clause else f"{id} matches" for id, clause in rejections]
