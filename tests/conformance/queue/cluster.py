"""The checker's side of the API server."""

from contextlib import suppress

from tests.conformance.queue.kinds import KINDS, KUEUE, url
from tests.conformance.queue.older import OLDER_KUEUE, as_v1beta1
from trimtab.kube.errors import ApiError, Conflict


class Cluster:
    """Requests, and a mirror of every kind."""

    def __init__(self, driver, v1beta1=False):
        self._driver, self._v1beta1 = driver, v1beta1
        self.deleted = set()
        self._mirrors = {kind: {} for kind in KINDS}
        for kind in KINDS:
            driver.follow(self._path(url(kind)), dict, lambda obj, gone, kind=kind: self._reflect(kind, obj, gone))

    def call(self, method, path, body=None):
        return self._driver.call(method, self._path(path), as_v1beta1(body) if self._v1beta1 else body)

    def _path(self, path):
        return path.replace(KUEUE, OLDER_KUEUE) if self._v1beta1 else path

    def owned(self, kind, prefix):
        field = "namespace" if KINDS[kind].namespaced else "name"
        return [obj for obj in self._mirrors[kind].values() if obj["metadata"][field].startswith(prefix)]

    async def edit_status(self, path, edit):
        while True:
            obj = await self.call("GET", path)
            edit(obj.setdefault("status", {}))
            with suppress(Conflict):
                return await self.call("PUT", f"{path}/status", obj)

    async def delete(self, path):
        await self.call("DELETE", f"{path}?propagationPolicy=Background")

    def _reflect(self, kind, obj, gone):
        uid = obj["metadata"]["uid"]
        if "flavorUsage" in obj.get("status", {}):
            obj["status"]["flavorsUsage"] = obj["status"].pop("flavorUsage")
        if gone:
            self._mirrors[kind].pop(uid, None)
            self.deleted.add(uid)
        else:
            self._mirrors[kind][uid] = obj


async def is_rejected(request):
    try:
        await request
    except ApiError as error:
        if error.code not in (400, 403, 422):  # an unreachable webhook is a 500, which is no verdict
            raise
        return True
    return False
