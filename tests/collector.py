"""An OTLP receiver, over HTTP and gRPC, that keeps what it is sent."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc
from aiohttp import web
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp, trace_service_pb2_grpc as otlp_grpc

from trimtab import listening
from trimtab.testing import eventually


@dataclass(frozen=True)
class Received:
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    resource: dict


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector:
    def __init__(self):
        self.spans, self.headers, self.raw = [], [], b""

    @asynccontextmanager
    async def over_http(self):
        async def respond(request):
            if request.path != "/v1/traces":
                return web.Response(status=404)
            self._keep(otlp.ExportTraceServiceRequest.FromString(await request.content.read()), request.headers)
            return web.Response(content_type="application/x-protobuf")

        async with listening("collector", respond, "127.0.0.1", 0) as port:
            yield f"http://127.0.0.1:{port}"

    @asynccontextmanager
    async def over_grpc(self):
        server = grpc.aio.server()
        otlp_grpc.add_TraceServiceServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            await server.stop(None)

    async def Export(self, request, context):  # noqa: N802
        self._keep(request, context.invocation_metadata())
        return otlp.ExportTraceServiceResponse()

    async def find(self, name, count=1, **fields):
        def found():
            named = (span for span in self.spans if span.name == name)
            spans = [span for span in named if fields.items() <= vars(span).items()]
            return spans if len(spans) >= count else None

        return await eventually(found)

    def _keep(self, request, headers):
        self.raw += request.SerializeToString()
        self.headers.append({name.lower(): value for name, value in dict(headers).items()})
        for batch in request.resource_spans:
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                failed = span.status.code == span.status.STATUS_CODE_ERROR
                self.spans.append(
                    Received(span.name, *ids, failed, plain(span.attributes), plain(batch.resource.attributes))
                )
