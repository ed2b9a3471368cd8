"""Spans. Until somebody says where they should go, none is made and OpenTelemetry is not even imported."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping, MutableMapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from types import TracebackType
from typing import TYPE_CHECKING, Literal, Self

from trimtab.kube.errors import UsageError

if TYPE_CHECKING:
    from trimtab.runtime.otel import Pipeline

Attributes = Mapping[str, str | int]
SpanKind = Literal["internal", "server", "client", "producer", "consumer"]

_OTLP = ("http/protobuf", "grpc")


@dataclass(frozen=True)
class SpanExport:
    """Where spans go. What is None is left to the `OTEL_*` variables and their defaults."""

    protocol: str
    """`http/protobuf`, `grpc` or `stdout`."""
    endpoint: str | None = None
    sampling_rate: float | None = None


class Span:
    """A block that is timed. This base is the span that nobody records."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        """An exception fails the span. Only its class is told, since a message may quote anything."""

    def note(self, attributes: Attributes) -> None:
        pass

    def fail(self, error_type: str) -> None:
        pass

    def answered(self, code: int | None) -> None:
        """Notes an HTTP status, or that none came. Any but a 2xx fails the span."""

    def carry(self, headers: MutableMapping[str, str]) -> None:
        """Sets `traceparent` and `tracestate`, so that whoever gets these headers continues from this span."""


NO_SPAN = Span()


class Tracer:
    """One operator's spans. On a hot path, look at `on` before working out names and attributes."""

    def __init__(self) -> None:
        self.on = False
        self._service = ""
        self._export: SpanExport | None = None
        self._pipeline: Pipeline | None = None
        self._pipelines: list[Pipeline] = []

    def span(
        self,
        name: str,
        attributes: Attributes | None = None,
        *,
        kind: SpanKind = "internal",
        parent: Mapping[str, str] | None = None,
    ) -> Span:
        """A child of the span around it, or else of the one that the headers in `parent` name, if they name one."""
        return self._pipeline.span(name, attributes, kind, parent) if self._pipeline else NO_SPAN

    def configure(self, wanted: SpanExport | None) -> None:
        """For an operator that has settings of its own. It takes effect at once; `OTEL_*` variables overrule it."""
        export = chosen_export(wanted, os.environ)
        if export == self._export:
            return
        retired, self._pipeline = self._pipeline, self._open(export) if export else None
        self._export, self.on = export, export is not None
        if retired:
            retired.close()

    @asynccontextmanager
    async def exporting(self, service: str) -> AsyncIterator[None]:
        self._service = service
        self.configure(None)
        try:
            yield
        finally:
            if self._pipeline:
                self._pipeline.close()
            for pipeline in self._pipelines:
                await pipeline.closed()

    def _open(self, export: SpanExport) -> Pipeline:
        from trimtab.runtime.otel import Pipeline

        self._pipelines = [
            *(pipeline for pipeline in self._pipelines if pipeline.busy),
            Pipeline(self._service, export),
        ]
        return self._pipelines[-1]


def chosen_export(wanted: SpanExport | None, environment: Mapping[str, str]) -> SpanExport | None:
    """What remains of an operator's own settings beside the standard variables. Raises UsageError."""

    def variable(*names: str) -> str:
        return next(filter(None, (environment.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")

    exporter = variable("TRACES_EXPORTER")
    if exporter == "none" or variable("SDK_DISABLED") == "true":
        return None
    if exporter not in ("", "otlp", "console"):
        raise UsageError(f"OTEL_TRACES_EXPORTER is {exporter!r}, and not otlp, console or none")
    has_endpoint = variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if not (wanted or exporter or has_endpoint):
        return None
    export = wanted or SpanExport(_OTLP[0])
    if variable("TRACES_SAMPLER"):
        export = replace(export, sampling_rate=None)
    if exporter == "console" or (export.protocol == "stdout" and not exporter and not has_endpoint):
        return SpanExport("stdout", None, export.sampling_rate)
    protocol = variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if protocol and protocol not in _OTLP:
        raise UsageError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}, and not http/protobuf or grpc")
    protocol = protocol or (export.protocol if export.protocol in _OTLP else _OTLP[0])
    return SpanExport(protocol, None if has_endpoint else export.endpoint, export.sampling_rate)
