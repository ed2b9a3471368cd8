"""Recording and exporting spans with the OpenTelemetry SDK. Only `tracing` imports this, and only when asked to."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Mapping, MutableMapping
from enum import Enum
from importlib.metadata import version
from types import TracebackType
from typing import Self

from opentelemetry import context, trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from trimtab.kube.errors import UsageError
from trimtab.runtime.logs import get_logger
from trimtab.runtime.tracing import Attributes, Span, SpanExport, SpanKind

FLUSH_SECONDS = 2
"""How long a stop waits for a collector."""
MAX_ATTRIBUTE_LENGTH = 512

log = get_logger("tracing")

_PROPAGATOR = TraceContextTextMapPropagator()


class Pipeline:
    """Spans wait in a bounded queue for a thread that sends them, so a slow collector costs spans and nothing else."""

    def __init__(self, service: str, export: SpanExport) -> None:
        sdk_log = logging.getLogger("opentelemetry")
        sdk_log.handlers, sdk_log.propagate = [_Discreet()], False
        ours = Resource.create({"service.name": service, "service.version": version("trimtab")})
        try:
            self._provider = TracerProvider(
                sampler=_sampler(export.sampling_rate),
                resource=ours.merge(OTELResourceDetector().detect()),
                shutdown_on_exit=False,
                span_limits=SpanLimits(max_span_attribute_length=MAX_ATTRIBUTE_LENGTH),
            )
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(export)))
        except ValueError as error:
            raise UsageError(f"an OTEL_* variable is not valid: {error}") from None
        self._tracer = self._provider.get_tracer("trimtab")
        # A daemon, because the SDK would wait half a minute for a collector that is gone.
        self._closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        log.info("exporting spans", protocol=export.protocol)

    def span(self, name: str, attributes: Attributes | None, kind: SpanKind, parent: Mapping[str, str] | None) -> Span:
        remote = None if parent is None else _PROPAGATOR.extract(parent, context.Context())
        return _Recorded(self._tracer.start_span(name, remote, trace.SpanKind[kind.upper()], attributes))

    def close(self) -> None:
        """Starts sending what is left."""
        self._closing.start()

    @property
    def busy(self) -> bool:
        return self._closing.ident is None or self._closing.is_alive()

    async def closed(self) -> None:
        await asyncio.to_thread(self._closing.join, FLUSH_SECONDS)


class _Recorded(Span):
    def __init__(self, span: trace.Span) -> None:
        self._span = span
        self._context = trace.set_span_in_context(span)

    def __enter__(self) -> Self:
        self._token = context.attach(self._context)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if isinstance(error, Exception):
            self.fail(type(error).__name__)
        context.detach(self._token)
        self._span.end()

    def note(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def fail(self, error_type: str) -> None:
        self._span.set_attribute("error.type", error_type)
        self._span.set_status(trace.StatusCode.ERROR)

    def answered(self, code: int | None) -> None:
        if code is not None:
            self._span.set_attribute("http.response.status_code", code)
        if code is None or code >= 300:
            self.fail(str(code or "NoAnswer"))

    def carry(self, headers: MutableMapping[str, str]) -> None:
        headers.pop("tracestate", None)  # it may belong to a parent that could not be read
        _PROPAGATOR.inject(headers, self._context)


class _Discreet(logging.Handler):
    """The SDK's complaints quote addresses and headers, where a collector's credentials are. We keep the wording."""

    def emit(self, record: logging.LogRecord) -> None:
        def harmless(value: object) -> object:
            if isinstance(value, int | float | Enum):
                return value
            return type(value).__name__ if isinstance(value, BaseException) else "(withheld)"

        record.args = tuple(map(harmless, record.args or ()))
        # A sender can cause a complaint about its `tracestate` with every request.
        emit = log.debug if record.name.startswith(("opentelemetry.trace", "opentelemetry.attributes")) else log.warning
        emit("OpenTelemetry reports a problem", error=record.getMessage())


def _sampler(rate: float | None) -> sampling.Sampler | None:
    """All and nothing hold whatever a parent decided."""
    if rate is None:
        return None
    return {0: sampling.ALWAYS_OFF, 1.0: sampling.ALWAYS_ON}.get(rate) or sampling.ParentBasedTraceIdRatio(rate)


def _exporter(export: SpanExport) -> SpanExporter:
    if export.protocol == "stdout":
        return ConsoleSpanExporter(formatter=lambda span: f"{span.to_json(indent=None)}\n")
    if export.protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc

        return OverGrpc(export.endpoint)
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp

    return OverHttp(export.endpoint)
