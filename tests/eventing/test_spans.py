import pytest

from tests.collector import Collector
from tests.conformance.eventing.stage import Stage
from trimtab import SpanExport
from trimtab.eventing.config.tracing import read_tracing
from trimtab.testing import eventually

TRACE, SENDER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{SENDER}-01"


async def test_an_event_keeps_its_trace_through_the_log_a_retry_and_a_reply(start_plane):
    collector = Collector()
    async with Stage(start_plane()) as stage, collector.over_http() as url:
        await stage.start(OTEL_BSP_SCHEDULE_DELAY="20")
        case = await stage.player()
        secret_address = f"{stage.subscribers.url.replace('//', '//me:hunter2@')}/{case.namespace}/a/hunter2?k=hunter2"
        triggers = {
            "a": {"filter": {"attributes": {"type": "order"}}, "subscriber": {"uri": secret_address}},
            "b": {"filter": {"attributes": {"type": "receipt"}}},
        }
        await case.play([{"brokers": {"default": {}}}, {"triggers": triggers}])
        await case.step_answer({"a": [503, {"reply": {"type": "receipt"}}]})
        tracing = {"tracing-protocol": "http/protobuf", "tracing-endpoint": url, "tracing-sampling-rate": "1"}
        await stage.configure("config-observability", tracing)
        await eventually(lambda: "exporting spans" in stage.process.output())

        headers = {"traceparent": TRACEPARENT, "tracestate": "shop=1", "baggage": "plan=hunter2"}
        event = {"id": "e1", "type": "order", "source": "/?k=hunter2", "text": "hunter2", "headers": headers}
        await case.step_send([event])
        broker, a, b = (f"{name}.{case.namespace}" for name in ("broker:default", "trigger:a", "trigger:b"))
        [accepted] = await collector.find(broker, trace=TRACE, parent=SENDER)
        refused, taken = await collector.find(a, 2, trace=TRACE, parent=accepted.id)
        [reply] = await collector.find(broker, trace=TRACE, parent=accepted.id)
        await collector.find(b, trace=TRACE, parent=reply.id)
        assert accepted.attributes.items() >= {"cloudevents.id": "e1", "kn.broker.name": "default"}.items()
        assert (refused.failed, refused.attributes["error.type"], taken.failed) == (True, "503", False)
        deliveries = stage.subscribers.inboxes[case.namespace, "a"].deliveries
        for span, delivery in zip((refused, taken), deliveries, strict=True):
            assert delivery.view["headers"].items() >= (headers | {"traceparent": f"00-{TRACE}-{span.id}-01"}).items()
        assert b"hunter2" not in collector.raw

        await stage.configure("config-observability", dict.fromkeys(tracing))

        async def passed_on_untouched():
            await case.step_send([{"id": "e2", "type": "receipt", "headers": headers}])
            return stage.subscribers.inboxes[case.namespace, "b"].deliveries[-1].view["headers"]["traceparent"]

        await eventually(passed_on_untouched, equals=TRACEPARENT)


def read(protocol, endpoint="", rate=""):
    return read_tracing({"tracing-protocol": protocol, "tracing-endpoint": endpoint, "tracing-sampling-rate": rate})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (("",), None),
        (("stdout",), SpanExport("stdout", None, 1)),
        (("grpc", "otel:4317", "0.1"), SpanExport("grpc", "https://otel:4317", 0.1)),
        (("http/protobuf", "http://otel:4318"), SpanExport("http/protobuf", "http://otel:4318/v1/traces", 0)),
        (("http/protobuf", "http://otel/in", "1"), SpanExport("http/protobuf", "http://otel/in", 1)),
    ],
)
def test_config_observability_means_what_it_does_in_knative(settings, expected):
    assert read(*settings) == expected


@pytest.mark.parametrize(
    "settings", [("zipkin",), ("grpc",), ("none", "http://otel"), ("grpc", "otel:x"), ("grpc", "otel:1", "nan")]
)
def test_a_wrong_key_is_named(settings):
    with pytest.raises(ValueError, match="tracing-"):
        read(*settings)
