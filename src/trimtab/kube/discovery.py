"""Asking the API server which kinds it serves."""

from __future__ import annotations

from functools import lru_cache
from urllib.parse import quote

import msgspec

from trimtab.kube.errors import ApiError, Forbidden, NotFound
from trimtab.kube.model import Model, decode
from trimtab.kube.resource import Api
from trimtab.kube.transport import Transport


class _Served(Model):
    name: str
    kind: str
    namespaced: bool
    short_names: tuple[str, ...] = ()


class _ServedList(Model):
    resources: tuple[_Served, ...] | None = None


class _Version(Model):
    version: str


class _Group(Model):
    versions: tuple[_Version, ...]


@lru_cache(maxsize=256)
def root_path(group: str, version: str) -> str:
    return f"/apis/{quote(group, safe='')}/{quote(version, safe='')}" if group else f"/api/{quote(version, safe='')}"


class Discovery:
    """Remembers what it has found, and asks again for what it has not, since a CRD can come at any time."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[tuple[str, str], Api] = {}
        self._chosen: dict[Api, Api] = {}

    async def kinds(self, api_version: str) -> list[Api]:
        """Everything that is served under a version such as `batch/v1`."""
        group, _, version = api_version.rpartition("/")
        try:
            served = decode(await self._transport.request("GET", root_path(group, version)), _ServedList)
        except (NotFound, msgspec.DecodeError):
            return []
        return [
            Api(group, version, entry.kind, entry.name, entry.namespaced, short_names=entry.short_names, external=True)
            for entry in served.resources or ()
            if "/" not in entry.name
        ]

    async def versions(self, group: str) -> list[str]:
        """The versions of a group, the preferred one first."""
        if not group:
            return ["v1"]
        try:
            found = decode(await self._transport.request("GET", f"/apis/{quote(group, safe='')}"), _Group)
        except (NotFound, msgspec.DecodeError):
            return []
        return [entry.version for entry in found.versions]

    async def find(self, api_version: str, kind: str) -> Api | None:
        if (api_version, kind) not in self._known:
            self._known |= {(api_version, api.kind): api for api in await self.kinds(api_version)}
        return self._known.get((api_version, kind))

    async def choose(self, api: Api) -> Api:
        """The first of a kind's versions that is served, or the kind itself if none is."""
        if (api.older_versions or api.conversions) and api not in self._chosen:
            for version in api.versions:
                if served := await self.find(f"{api.group}/{version}".lstrip("/"), api.kind):
                    self._chosen[api] = api if version != api.version and await self._answers(api) else served
                    break
        return self.chosen(api)

    async def _answers(self, api: Api) -> bool:
        """Discovery takes in the versions of a new CRD one by one, and may show an older one first."""
        try:
            await self._transport.request("GET", f"{root_path(api.group, api.version)}/{api.plural}", {"limit": "1"})
        except (NotFound, Forbidden):
            return False
        except ApiError as error:
            # A conversion webhook that is not up yet fails the list of a version that is served.
            if error.code != 500:
                raise
        return True

    def chosen(self, api: Api) -> Api:
        return self._chosen.get(api, api) if api.older_versions or api.conversions else api

    def forget(self, api: Api) -> None:
        self._chosen.pop(api, None)
        self._known = {name: known for name, known in self._known.items() if known.resource != api.resource}
