from datetime import UTC, datetime

from trimtab.eventing.api.kinds import Trigger
from trimtab.eventing.api.policies import EventPolicy
from trimtab.eventing.api.reports import BacklogReport
from trimtab.eventing.compose import compose, read_events
from trimtab.eventing.why import explain_trigger
from trimtab.kube.model import convert


def trigger(*conditions, **spec):
    status = {
        "subscriberUri": "http://sink",
        "conditions": [dict(zip(("type", "status", "reason", "message"), each, strict=False)) for each in conditions],
    }
    metadata = {"name": "orders", "namespace": "shop"}
    return convert({"metadata": metadata, "spec": {"broker": "default", **spec}, "status": status}, Trigger)


def test_the_condition_that_failed_comes_before_those_not_reached():
    conditions = [("DependencyReady", "Unknown"), ("Ready", "False"), ("BrokerReady", "False", "Gone", "no Broker")]
    explanation = explain_trigger(trigger(*conditions), None, None)
    assert (explanation.state, explanation.summary) == ("NotReady", "BrokerReady is False: Gone: no Broker")


def test_the_backlog_and_the_last_error():
    counts = {"owed": 3, "owed_bytes": 1, "parked": 2, "parked_bytes": 1, "delivered": 7}
    failure = {"last_error": "answered 500", "last_error_time": datetime(2026, 1, 2, tzinfo=UTC)}
    report = BacklogReport(namespace="shop", broker="default", trigger="orders", **counts, **failure)
    explanation = explain_trigger(trigger(("Ready", "True")), None, report)
    assert explanation.summary == "Events for http://sink: 3 owed, 2 parked"
    assert "  last error, at 2026-01-02 00:00:00Z: answered 500" in explanation.text().splitlines()


def test_the_clause_that_rejects_an_event(tmp_path):
    documents = (
        f"specversion: '1.0'\r\nid: {id}\r\nsource: /s\r\ntype: {type}\r\n"
        for id, type in (("e1", "invoice.sent"), ("e2", "order.placed"))
    )
    (file := tmp_path / "events.yaml").write_bytes("---\r\n".join(documents).encode("utf-8-sig"))
    picky = trigger(("Ready", "True"), filters=[{"prefix": {"type": "order."}}])
    assert explain_trigger(picky, None, None, read_events(file)).sections[-1].lines == (
        "e1 is rejected by spec.filters[0].prefix.type: 'invoice.sent' should start with 'order.'",
        "e2 matches",
    )


def test_the_policy_that_refuses_an_event():
    orders = convert({"metadata": {"name": "p"}, "spec": {"filters": [{"exact": {"type": "order"}}]}}, EventPolicy)
    events = [compose({"id": type, "type": type}, b"") for type in ("refund", "order")]
    assert explain_trigger(trigger(("Ready", "True")), None, None, events, policies=[orders]).sections[-1].lines == (
        "refund is refused by EventPolicy p, spec.filters[0].exact.type: 'refund' should be 'order'",
        "order matches",
    )
