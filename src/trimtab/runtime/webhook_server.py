"""Answering the API server's admission requests."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import msgspec
from aiohttp import web

from trimtab.kube.model import Json, Model, decode, encode
from trimtab.runtime import metrics
from trimtab.runtime.admission import AdmissionRequest, Denied, Review, Unreadable, Webhook
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.logs import get_logger

log = get_logger("admission")

# A review holds two versions of an object, and the API server takes 3 MiB for each.
MAX_REQUEST_BYTES = 7 * 2**20


class _AdmissionReview(Model):
    request: AdmissionRequest


class WebhookServer:
    def __init__(self, webhooks: Mapping[str, Webhook[Any]], cluster: Cluster) -> None:
        self._webhooks = webhooks
        self._cluster = cluster

    async def respond(self, request: web.BaseRequest) -> web.Response:
        path = request.path
        if path not in self._webhooks or request.method != "POST":
            return web.Response(status=404, text="no such webhook")
        started = time.perf_counter()
        with metrics.open_reviews.labels(path).track_inprogress():
            response = await self._answer(self._webhooks[path], request)
        metrics.reviews.labels(path, response.status).inc()
        metrics.review_seconds.labels(path).observe(time.perf_counter() - started)
        return response

    async def _answer(self, webhook: Webhook[Any], http_request: web.BaseRequest) -> web.Response:
        try:
            body = await http_request.clone(client_max_size=MAX_REQUEST_BYTES).read()
            request = decode(body, _AdmissionReview).request
        except web.HTTPRequestEntityTooLarge:
            return web.Response(status=413, text=f"an AdmissionReview has at most {MAX_REQUEST_BYTES} bytes")
        except (msgspec.DecodeError, RecursionError) as error:
            return web.Response(status=400, text=f"not an AdmissionReview: {error}")
        await self._cluster.cache.filled(webhook.watches)
        review = Review(webhook.kind, request, self._cluster)
        try:
            verdict = await _verdict(webhook, review)
        except Exception:
            # An HTTP error, so that the webhook's failure policy decides.
            log.exception("a webhook failed", webhook=http_request.path, namespace=request.namespace, name=request.name)
            return web.Response(status=500, text="the webhook failed; the operator's log says why")
        response = {"uid": request.uid, "warnings": review.warnings, **verdict}
        answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=encode(answer), content_type="application/json")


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
