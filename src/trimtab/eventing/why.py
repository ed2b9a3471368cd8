"""Why a Trigger is not Ready, is behind, or does not get an event."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from trimtab import Client, Condition, Forbidden, Key, KubeError, Scope, UsageError, find_condition, holds
from trimtab.eventing.api.kinds import Broker, Trigger, TriggerStatus
from trimtab.eventing.api.names import subject_of
from trimtab.eventing.api.policies import EventPolicy, EventPolicyStatus
from trimtab.eventing.api.reports import BacklogReport
from trimtab.eventing.client import BrokerClient
from trimtab.eventing.delivery.routes import redacted
from trimtab.eventing.envelope import Envelope
from trimtab.eventing.routing.filters import FilterError, compile_filter
from trimtab.eventing.security.senders import Grant
from trimtab.kube.explanation import Explanation, Section


async def why_trigger(
    client: Client, name: str, namespace: str, events: Sequence[Envelope] = (), url: str | None = None
) -> Explanation:
    """`url` is as for a `BrokerClient`."""
    trigger = await client.get(Trigger, name, namespace)
    broker, reports, policies, caveats = None, [], [], []
    try:
        broker = await client.find(Broker, trigger.broker.name, trigger.broker.namespace)
        if broker and trigger.status and trigger.status.subscriber_uri:
            reports = await BrokerClient(client, broker, url).backlog()
    except Forbidden as error:
        caveats.append(f"Your rights are too narrow for its backlog, which takes get and patch on the Broker: {error}")
    except (KubeError, UsageError) as error:
        caveats.append(f"Its backlog: {error}")
    if broker and _is_guarded(broker):
        try:
            policies = [each for each in await client.list(EventPolicy, Scope(broker.namespace)) if each.covers(broker)]
        except KubeError as error:
            caveats.append(f"The EventPolicies of its Broker: {error}")
    listed_as = name if trigger.broker.namespace == namespace else str(trigger.key)
    backlog = next((report for report in reports if report.trigger == listed_as), None)
    return explain_trigger(trigger, broker, backlog, events, caveats, policies)


def explain_trigger(
    trigger: Trigger,
    broker: Broker | None,
    backlog: BacklogReport | None,
    events: Sequence[Envelope] = (),
    caveats: Sequence[str] = (),
    policies: Sequence[EventPolicy] = (),
) -> Explanation:
    """`policies` are those that apply to the Broker."""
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
                f"Broker {trigger.broker}", _unmet(broker.status.conditions) if broker and broker.status else []
            ),
            *Section.of("Backlog", list(_backlog(backlog)) if backlog else []),
            *Section.of("Likely cause", list(_causes(trigger, backlog.last_error or "")) if backlog else []),
            *Section.of("Who may send to its Broker", list(_senders(broker, policies)) if broker else []),
            *Section.of("Events", _verdicts(trigger, policies, events), most=len(events)),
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
    since = "by the replica that answered, since it started" if report.shared else "since the operator started"
    yield f"{report.owed} owed, {report.parked} parked, {report.delivered} delivered {since}"
    if report.last_error_time:
        yield f"last error, at {report.last_error_time:%Y-%m-%d %H:%M:%SZ}: {report.last_error}"
    if report.parked:
        command = f"trimtab events replay {report.broker} -t {report.trigger} -n {report.namespace}"
        yield f"to send the parked ones again: {command}"


def _causes(trigger: Trigger, error: str) -> Iterator[str]:
    """What lies behind a last error that has to do with tokens or certificates."""
    status = trigger.status or TriggerStatus()
    accounts = status.auth.accounts if status.auth else ()
    subject = subject_of(Key(trigger.namespace, accounts[0])) if accounts else None
    place, _, answer = error.partition(": ")
    audience = status.subscriber_audience if place == "subscriber" else status.dead_letter_sink_audience
    if place == "the reply was refused" and "may not send" in answer:
        yield "Its replies are sent under its own name: put this Trigger in `from` of an EventPolicy of the Broker"
    elif answer in ("answered 401", "answered 403") and not subject:
        yield f"The {place} may want a token, and none is sent while authentication-oidc is off"
    elif answer in ("answered 401", "answered 403") and not audience:
        yield f"The {place} may want a token, and none is sent as its destination has no audience"
    elif answer == "answered 401":
        yield f"The {place} does not accept a token for the audience {audience}"
    elif answer == "answered 403":
        yield f"The {place} does not allow {subject} to send this: see its EventPolicies"
    elif "CERTIFICATE_VERIFY_FAILED" in answer:
        yield f"Neither CACerts, a trust bundle nor the system vouches for the certificate of the {place}, by that name"
    elif "no token for" in answer:
        yield "The operator needs the API server, and the right to create serviceaccounts/token"


def _is_guarded(broker: Broker) -> bool:
    said = find_condition(broker.status.conditions, "EventPoliciesReady") if broker.status else None
    return said is not None and said.reason != "OIDCDisabled"


def _senders(broker: Broker, policies: Sequence[EventPolicy]) -> Iterator[str]:
    if not (broker.status and (address := broker.status.address)):
        return
    if broker.status.addresses and address.url.startswith("https:"):
        yield f"only over TLS, at {redacted(address.url)}"
    if address.audience:
        yield f"only with a token for the audience {address.audience}"
    said = find_condition(broker.status.conditions, "EventPoliciesReady")
    if said and said.reason == "DefaultAuthorizationMode":
        yield said.message
    for policy in sorted(policies, key=lambda each: each.name):
        status = policy.status or EventPolicyStatus()
        some = ", if its filters match" if policy.spec.filters else ""
        yield f"EventPolicy {policy.name} allows {', '.join(policy.resolved_subjects) or 'nobody'}{some}"
        yield from (f"EventPolicy {policy.name}: {line}" for line in _unmet(status.conditions)[:1])


def _verdicts(trigger: Trigger, policies: Sequence[EventPolicy], events: Sequence[Envelope]) -> list[str]:
    try:
        filter = compile_filter(*trigger.spec.filter_sources)
    except FilterError as error:
        return [f"the filter is not valid: {error}"] if events else []
    narrowing = {policy.name: Grant.of(policy).filter for policy in policies}

    def verdict(attributes: Mapping[str, str]) -> str:
        refusals = {name: each.rejection(attributes) if each else None for name, each in narrowing.items()}
        if refusals and all(refusals.values()):
            return "is refused by " + "; ".join(f"EventPolicy {name}, {clause}" for name, clause in refusals.items())
        return f"is rejected by {clause}" if (clause := filter.rejection(attributes)) else "matches"

    return [f"{event.attributes['id']} {verdict(event.attributes)}" for event in events]
