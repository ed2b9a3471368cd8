import socket
import subprocess
import sys

import pytest

from tests.collector import Collector
from tests.runtime.widgets import Copier, Widget
from trimtab import LabelSelector, Selection, SpanExport, Tracer, UsageError, Waiting, validating
from trimtab.runtime.tracing import chosen_export
from trimtab.testing import eventually

OWN = SpanExport("grpc", "http://own.invalid", 0.5)


@pytest.fixture(params=["http/protobuf"])
async def collector(request, monkeypatch):
    collector = Collector()
    async with collector.over_grpc() if request.param == "grpc" else collector.over_http() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
        yield collector


async def test_a_pass_is_a_span_that_tells_how_it_ended_and_quotes_no_error(collector, start, widgets, logs):
    async def then(widget, ctx):
        with ctx.cluster.tracer.span(f"inside {widget.name}"):
            pass
        if widget.name == "broken":
            raise RuntimeError("the password is hunter2")
        if widget.name == "waiting":
            raise Waiting("NoParts", "hunter2 is not there yet")

    await start(controller := Copier(then))
    passes = {}
    for name in ("sound", "broken", "waiting"):
        await widgets.create(name)
        inner = (await collector.find(f"inside {name}"))[0]
        [passes[name]] = await collector.find(f"reconcile {controller.name}", id=inner.parent, parent="")
        assert passes[name].attributes.items() >= {"namespace": widgets.namespace, "name": name}.items()
    assert [span.failed for span in passes.values()] == [False, True, False]
    assert passes["broken"].attributes["error.type"] == "RuntimeError"
    assert passes["waiting"].attributes["reason"] == "NoParts"
    assert passes["broken"].attributes["reconcileID"] in [line.get("reconcileID") for line in logs]
    assert passes["sound"].resource["service.name"] == "trimtab-widgets"
    assert b"hunter2" not in collector.raw


async def test_a_webhook_call_is_a_span(collector, start, widgets, namespace):
    here = Selection(namespaces=LabelSelector(match_labels={"kubernetes.io/metadata.name": namespace}))

    @validating(Widget, when=here)
    async def inspect(review):
        review.warn("seen")

    await start(inspect)
    await widgets.create(spec={"parts": ["hunter2"]})

    async def traced():
        await widgets.edit(spec={"size": len(collector.headers) + 1})
        return [span for span in collector.spans if span.name.startswith("webhook /")]

    span = (await eventually(traced))[0]
    assert (span.failed, span.attributes["http.response.status_code"]) == (False, 200)
    assert b"hunter2" not in collector.raw


@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
async def test_the_standard_variables_apply_and_a_stop_sends_what_is_left(collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "renamed")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue")
    async with (tracer := Tracer()).exporting("ours"):
        for flags in ("00", "01"):
            with tracer.span("last", parent={"traceparent": f"00-{'a' * 30}{flags}-{'b' * 16}-{flags}"}):
                pass
    [span] = await collector.find("last")
    assert (span.trace, span.parent, span.resource["service.name"]) == ("a" * 30 + "01", "b" * 16, "renamed")
    assert collector.headers[0]["x-tenant"] == "blue"


async def test_a_collector_that_is_gone_is_reported_without_its_credentials(monkeypatch, logs):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}/?token=hunter2"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", address)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: hunter2")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1.5")
        async with (tracer := Tracer()).exporting("ours"):
            with tracer.span("lost"):
                pass
        await eventually(lambda: "Failed to export" in str(logs))
    assert "hunter2" not in str(logs)


def test_opentelemetry_is_not_imported_unless_it_is_configured():
    code = "import sys, trimtab.runtime.manager, trimtab.eventing.assembly; trimtab.Tracer().configure(None)"
    subprocess.run([sys.executable, "-c", f"{code}; sys.exit('opentelemetry' in sys.modules)"], check=True, env={})


@pytest.mark.parametrize(
    ("own", "variables", "expected"),
    [
        (None, {"SERVICE_NAME": "a", "EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        (None, {"TRACES_EXPORTER": "otlp"}, SpanExport("http/protobuf")),
        (None, {"TRACES_EXPORTER": "console"}, SpanExport("stdout")),
        (None, {"EXPORTER_OTLP_ENDPOINT": "x", "EXPORTER_OTLP_TRACES_PROTOCOL": "grpc"}, SpanExport("grpc")),
        (OWN, {}, OWN),
        (OWN, {"SDK_DISABLED": "True"}, None),
        (OWN, {"TRACES_EXPORTER": "none"}, None),
        (OWN, {"EXPORTER_OTLP_ENDPOINT": "x", "TRACES_SAMPLER": "always_on"}, SpanExport("grpc")),
        (SpanExport("stdout"), {}, SpanExport("stdout")),
    ],
)
def test_variables_overrule_an_operators_own_settings(own, variables, expected):
    assert chosen_export(own, {f"OTEL_{name}": value for name, value in variables.items()}) == expected


@pytest.mark.parametrize("name", ["OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"])
def test_what_we_cannot_export_to_is_refused_by_name(name):
    with pytest.raises(UsageError, match=name):
        chosen_export(OWN, {name: "zipkin"})
