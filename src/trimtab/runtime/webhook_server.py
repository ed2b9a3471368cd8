"""Answering the API server's admission and conversion requests."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from aiohttp import web

from trimtab.kube.conversion import Unconvertible, converted
from trimtab.kube.model import Json, Model, decode, encode
from trimtab.kube.resource import Resource
from trimtab.runtime import metrics
from trimtab.runtime.admission import AdmissionRequest, Denied, Review, Unreadable, Webhook
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.logs import get_logger
from trimtab.runtime.webhook_entries import CONVERSION_PATH, TIMEOUT_SECONDS

log = get_logger("admission")

# A review holds two versions of an object, and the API server takes 3 MiB for each.
MAX_REVIEW_BYTES = 7 * 2**20
# The API server sends a whole list at once.
MAX_CONVERSION_BYTES = 512 * 2**20
CONVERSIONS_PER_TURN = 100


class _AdmissionReview(Model):
    request: AdmissionRequest


class _ConversionRequest(Model):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: tuple[msgspec.Raw, ...] = ()


class _ConversionReview(Model):
    request: _ConversionRequest


class WebhookServer:
    def __init__(
        self,
        webhooks: Mapping[str, Webhook[Any]],
        converts: Sequence[type[Resource]],
        cluster: Cluster,
        reselect: Callable[[], None],
    ) -> None:
        self._webhooks = webhooks
        self._converts = {(kind.api.group, kind.api.kind): kind.api for kind in converts}
        self._cluster = cluster
        self._reselect = reselect

    async def respond(self, request: web.BaseRequest) -> web.Response:
        path = request.path
        converting = path == CONVERSION_PATH and bool(self._converts)
        if request.method != "POST" or not (converting or path in self._webhooks):
            return web.Response(status=404, text="no such webhook")
        started, limit = time.perf_counter(), MAX_CONVERSION_BYTES if converting else MAX_REVIEW_BYTES
        span = self._cluster.tracer.span(f"webhook {path}", kind="server", parent=request.headers)
        with metrics.open_reviews.labels(path).track_inprogress(), span:
            try:
                body = await request.clone(client_max_size=limit).read()
                response = await (self._convert(body) if converting else self._admit(path, body))
            except web.HTTPRequestEntityTooLarge:
                response = web.Response(status=413, text=f"a request has at most {limit} bytes")
            except (msgspec.DecodeError, RecursionError) as error:
                response = web.Response(status=400, text=f"not a review: {error}")
            except ConnectionError:
                response = web.Response(status=400, text="the review broke off")
            span.answered(response.status)
        metrics.reviews.labels(path, response.status).inc()
        metrics.review_seconds.labels(path).observe(time.perf_counter() - started)
        return response

    async def _convert(self, body: bytes) -> web.Response:
        """One object at a time, so that a long list takes little memory and holds up nothing else."""
        request = decode(body, _ConversionReview).request
        group, _, version = request.desired.rpartition("/")
        response: Json = {"uid": request.uid, "result": {"status": "Success"}, "convertedObjects": []}
        for count, raw in enumerate(request.objects, 1):
            obj = decode(raw, Json)
            try:
                if not (api := self._converts.get((group, obj.get("kind", "")))) or version not in api.versions:
                    raise Unconvertible(f"is not converted to {request.desired} here")
                response["convertedObjects"].append(msgspec.Raw(encode(converted(api, obj, version))))
            except Unconvertible as error:
                message = f"{obj.get('kind')} {decode(raw, Resource).key} {error}"
                log.error("a conversion failed", error=message)
                response = {"uid": request.uid, "result": {"status": "Failure", "message": message}}
                break
            if count % CONVERSIONS_PER_TURN == 0:
                await asyncio.sleep(0)
        return _answer("apiextensions.k8s.io/v1", "ConversionReview", response)

    async def _admit(self, path: str, body: bytes) -> web.Response:
        webhook, request = self._webhooks[path], decode(body, _AdmissionReview).request
        review = Review(webhook.kind, request, self._cluster, self._reselect)
        try:
            # The API server has given up by then, and reviews that hang would pile up.
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._cluster.cache.filled(webhook.watches)
                verdict = await _verdict(webhook, review)
        except Exception:
            # An HTTP error, so that the webhook's failure policy decides.
            log.exception("a webhook failed", webhook=path, namespace=request.namespace, name=request.name)
            return web.Response(status=500, text="the webhook failed; the operator's log says why")
        response = {"uid": request.uid, "warnings": review.warnings, **verdict}
        return _answer("admission.k8s.io/v1", "AdmissionReview", response)


def _answer(api_version: str, kind: str, response: Json) -> web.Response:
    body = encode({"apiVersion": api_version, "kind": kind, "response": response})
    return web.Response(body=body, content_type="application/json")


async def _verdict(webhook: Webhook[Any], review: Review[Any]) -> Json:
    try:
        await webhook.review(review)
    except Denied as denial:
        # What was stored unreadable must remain editable, or its finalizers could never be removed.
        if isinstance(denial, Unreadable) and review.operation != "CREATE" and review.old is None:
            review.warn(f"this object cannot be read: {denial}")
            return {"allowed": True}
        return {"allowed": False, "status": {"code": 403, "reason": "Forbidden", "message": str(denial)}}
    if webhook.mutates and (patch := review.patch()):
        return {"allowed": True, "patchType": "JSONPatch", "patch": encode(patch)}
    return {"allowed": True}
