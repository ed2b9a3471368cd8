"""The paths of the visibility API."""

from __future__ import annotations

import re

from aiohttp import web

from trimtab import Api, ApiError, Cluster, Json, Key, KubeError, get_logger, on_path, on_resource
from trimtab.kube.builtin.cluster import UserInfo
from trimtab.kube.model import encode
from trimtab.queue.api import ClusterQueue, LocalQueue
from trimtab.queue.visibility.callers import FrontProxy
from trimtab.queue.visibility.lineup import Lineup
from trimtab.queue.visibility.names import GROUP, VERSIONS

log = get_logger("visibility")

DEFAULT_LIMIT = 1000
MAX_LIMIT = 100_000

_PENDING = re.compile(
    rf"/apis/{re.escape(GROUP)}/(?P<version>{'|'.join(VERSIONS)})"
    r"/(?:clusterqueues|namespaces/(?P<namespace>[^/]+)/localqueues)/(?P<name>[^/]+)/pendingworkloads"
)


def _discovery() -> dict[str, Json]:
    versions = [{"groupVersion": f"{GROUP}/{version}", "version": version} for version in VERSIONS]
    group = {"name": GROUP, "versions": versions, "preferredVersion": versions[0]}
    resources = [
        {"name": api.plural + suffix, "singularName": "", "namespaced": api.namespaced, "kind": kind, "verbs": verbs}
        for api in (ClusterQueue.api, LocalQueue.api)
        for suffix, kind, verbs in (("", api.kind, []), ("/pendingworkloads", "PendingWorkloadsSummary", ["get"]))
    ]
    documents: dict[str, Json] = {f"/apis/{GROUP}": {"kind": "APIGroup", "apiVersion": "v1", **group}}
    for name in (version["groupVersion"] for version in versions):
        header = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": name}
        documents[f"/apis/{name}"] = header | {"resources": resources}
    return documents


class VisibilityApi:
    def __init__(self, cluster: Cluster, lineup: Lineup, front_proxy: FrontProxy) -> None:
        self._cluster, self._lineup, self._front_proxy = cluster, lineup, front_proxy
        self._discovery = _discovery()

    async def respond(self, request: web.BaseRequest) -> web.Response:
        try:
            code, answer = 200, await self._answer(request)
        except ApiError as error:
            code, answer = error.code, {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": error.code}
            answer |= {"reason": error.reason, "message": str(error)}
        return web.Response(status=code, body=encode(answer), content_type="application/json")

    async def _answer(self, request: web.BaseRequest) -> Json:
        asked = _PENDING.fullmatch(request.path)
        if not asked:
            await self._authorise(request, on_path("get", request.path), request.path)
            if request.path not in self._discovery:
                raise ApiError(404, "NotFound", "only the subresource pendingworkloads is served")
            return self._discovery[request.path]
        key = Key(asked["namespace"] or "", asked["name"])
        served = (LocalQueue if key.namespace else ClusterQueue).api
        api = Api(GROUP, asked["version"], served.kind, served.plural)
        action = on_resource("get", api, key.namespace, key.name, "pendingworkloads")
        await self._authorise(request, action, f"{api.plural}/pendingworkloads of {key}")
        offset, limit = max(_number(request, "offset"), 0), min(_number(request, "limit") or DEFAULT_LIMIT, MAX_LIMIT)
        items = await self._lineup.pending(self._cluster_queue(key), key if key.namespace else None, offset, limit)
        return {"kind": "PendingWorkloadsSummary", "apiVersion": api.api_version, "metadata": {}, "items": items}

    def _cluster_queue(self, key: Key) -> str:
        cache = self._cluster.cache
        if key.namespace and (local := cache.get(LocalQueue, key)):
            return local.spec.cluster_queue
        if not key.namespace and cache.get(ClusterQueue, key):
            return key.name
        raise ApiError(404, "NotFound", f"there is no {'LocalQueue' if key.namespace else 'ClusterQueue'} {key}")

    async def _authorise(self, request: web.BaseRequest, action: Json, what: str) -> None:
        if request.method != "GET":
            raise ApiError(405, "MethodNotAllowed", "this API can only be read")
        try:
            user: UserInfo | None = await self._front_proxy.caller(request, self._cluster.access)
            allowed = user and await self._cluster.access.allows(user, action)
        except KubeError as error:
            log.error("a caller's rights cannot be checked", error=str(error))
            raise ApiError(503, "ServiceUnavailable", "the caller's rights cannot be checked now") from error
        if not user:
            raise ApiError(401, "Unauthorized", "the caller is not known")
        if not allowed:
            raise ApiError(403, "Forbidden", f"{user.username} may not get {what} in {GROUP}")


def _number(request: web.BaseRequest, name: str) -> int:
    text = request.query.get(name, "0")
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise ApiError(400, "BadRequest", f"{name} must be a whole number")
    return int(text)
