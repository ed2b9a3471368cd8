"""The typed client. It goes straight to the API server: operators read the cache and write through the writer."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Literal, Self
from urllib.parse import quote

import msgspec

from trimtab.kube.conversion import converted, downgraded_patch, upgraded
from trimtab.kube.credentials import Credentials
from trimtab.kube.discovery import Discovery, root_path
from trimtab.kube.errors import Expired, Invalid, NotFound
from trimtab.kube.listing import EVERYTHING, Change, Listing, Malformed, Page, Scope, read_change, read_item, read_page
from trimtab.kube.model import Json, decode, encode, plain
from trimtab.kube.resource import Api, R, Resource
from trimtab.kube.transport import Transport

PAGE_SIZE = 500
WATCH_GRACE_SECONDS = 5

Patch = Json | Sequence[Json]
"""A dictionary is a merge patch, and a list is a JSON patch."""
Propagation = Literal["Background", "Foreground", "Orphan"]

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_quoted = lru_cache(maxsize=1024)(partial(quote, safe=""))


class Client:
    """Use it as `async with Client(load_credentials()) as client`."""

    def __init__(
        self,
        credentials: Credentials,
        *,
        field_manager: str = "trimtab",
        observe: Callable[[str, str], None] | None = None,
    ) -> None:
        self.credentials = credentials
        self.field_manager = field_manager
        self.transport = Transport(credentials, "trimtab", observe)
        self.discovery = Discovery(self.transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.close()

    def api(self, kind: type[Resource]) -> Api:
        """The version at which a kind with several turned out to be served."""
        return self.discovery.chosen(kind.api)

    async def path(self, kind: type[Resource], namespace: str = "", *names: str) -> str:
        """The URL path of a collection, an object or its subresource."""
        api = await self.discovery.choose(kind.api)
        if api.namespaced and names and not namespace:
            raise NotFound(404, "NotFound", f"the {api.kind} {names[0]!r} needs a namespace to be found in")
        segments = ("namespaces", namespace) if api.namespaced and namespace else ()
        path = root_path(api.group, api.version)
        for segment in (*segments, api.plural, *names):
            # Such a name would address another path: without one, a delete takes the whole collection.
            if segment in ("", ".", "..") or "/" in segment:
                raise NotFound(404, "NotFound", f"no {api.kind} can be found under the name {segment!r}")
            path += "/" + _quoted(segment)
        return path

    async def get(self, kind: type[R], name: str, namespace: str = "") -> R:
        return decode(await self.get_json(kind, name, namespace), kind)

    async def find(self, kind: type[R], name: str, namespace: str = "") -> R | None:
        try:
            return await self.get(kind, name, namespace)
        except NotFound:
            return None

    async def get_json(self, kind: type[Resource], name: str, namespace: str = "", subresource: str = "") -> bytes:
        """The whole object, with the fields that the type does not declare."""
        path = await self._object_path(kind, namespace, name, subresource)
        return upgraded(kind.api, await self.transport.request("GET", path))

    async def get_metadata(self, kind: type[Resource], name: str, namespace: str = "", *, stale: bool = False) -> bytes:
        """The JSON of an object with nothing but its metadata. With `stale`, from the server's watch cache."""
        path, params = await self.path(kind, namespace, name), {"resourceVersion": "0"} if stale else None
        return await self.transport.request("GET", path, params, accept=_METADATA_ONLY)

    async def list(self, kind: type[R], scope: Scope = EVERYTHING, *, stale: bool = False) -> Listing[R]:
        """With `stale`, from the server's watch cache, which is much quicker and may lag."""
        # The watch cache ignores the limit. But while it is cold, a list without one is told to come back in a second.
        params = {"limit": str(PAGE_SIZE), **({"resourceVersion": "0"} if stale else {})}
        try:
            return await self._list(kind, scope, params)
        except Expired:
            # The pages took longer than the server keeps history, and would again.
            return await self._list(kind, scope, {})

    async def _list(self, kind: type[R], scope: Scope, params: dict[str, str]) -> Listing[R]:
        listing = Listing[R]()
        while True:
            page = await self._page(kind, scope, params)
            for count, raw in enumerate(page.items or (), 1):
                item = read_item(raw, kind)
                if isinstance(item, Malformed):
                    listing.malformed.append(item)
                else:
                    listing.items.append(item)
                if count % PAGE_SIZE == 0:
                    await asyncio.sleep(0)
            listing.version = page.metadata.version
            if not page.metadata.token:
                return listing
            params = {"limit": str(PAGE_SIZE), "continue": page.metadata.token}

    async def latest_version(self, kind: type[Resource], scope: Scope = EVERYTHING) -> str:
        return (await self._page(kind, Scope(scope.namespace, scope.name), {"limit": "1"})).metadata.version

    async def _page(self, kind: type[Resource], scope: Scope, params: dict[str, str]) -> Page:
        path = await self.path(kind, scope.namespace)
        return read_page(await self.transport.request("GET", path, scope.params() | params))

    async def watch(
        self, kind: type[R], scope: Scope = EVERYTHING, *, since: str, seconds: int = 60
    ) -> AsyncGenerator[Change[R]]:
        """The changes after the version `since`, for one connection of at most `seconds`."""
        params = {"watch": "1", "allowWatchBookmarks": "1", "resourceVersion": since, "timeoutSeconds": str(seconds)}
        path = await self.path(kind, scope.namespace)
        async with self.transport.stream(path, scope.params() | params, seconds + WATCH_GRACE_SECONDS) as chunks:
            unfinished = b""
            async for chunk in chunks:
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    yield read_change(line, kind)

    async def create(self, obj: R, *, dry_run: bool = False) -> R:
        return await self.create_from(type(obj), _fields(obj), dry_run=dry_run)

    async def create_from(self, kind: type[R], manifest: Json, *, dry_run: bool = False) -> R:
        """Creates an object that has more fields than its type declares."""
        namespace = manifest.get("metadata", {}).get("namespace", "")
        if kind.api.namespaced and not namespace:
            raise Invalid(422, "Invalid", f"a new {kind.api.kind} needs a namespace")
        path = await self.path(kind, namespace)
        body = self._as_served(kind, manifest)
        return await self._write("POST", kind, path, body, "application/json", {"dryRun": "All"} if dry_run else {})

    async def patch(self, kind: type[R], name: str, namespace: str, patch: Patch, *, subresource: str = "") -> R:
        """Unguarded, unless the patch itself carries a resourceVersion."""
        path = await self._object_path(kind, namespace, name, subresource)
        if older := self._converts_to(kind):
            patch = downgraded_patch(kind.api, await self.get_json(kind, name, namespace), patch, older)
        media = "application/merge-patch+json" if isinstance(patch, dict) else "application/json-patch+json"
        return await self._write("PATCH", kind, path, encode(patch), media, {})

    async def apply(self, obj: R, *, subresource: str = "", field_manager: str = "") -> R:
        """Server-side apply, taking over any field that another manager has set."""
        return await self.apply_from(type(obj), _fields(obj), subresource=subresource, field_manager=field_manager)

    async def apply_from(self, kind: type[R], manifest: Json, *, subresource: str = "", field_manager: str = "") -> R:
        metadata = manifest["metadata"]
        path = await self._object_path(kind, metadata.get("namespace", ""), metadata["name"], subresource)
        params = {"force": "true", "fieldManager": field_manager or self.field_manager}
        body = self._as_served(kind, manifest)
        return await self._write("PATCH", kind, path, body, "application/apply-patch+yaml", params)

    async def delete(
        self,
        obj: R,
        *,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
        if_unchanged: bool = False,
    ) -> R | None:
        """Deletes this very object and no successor of the same name. Returns it while something holds it back."""
        guards = {"uid": obj.uid, "resourceVersion": obj.metadata.resource_version if if_unchanged else ""}
        options = {
            "preconditions": {name: value for name, value in guards.items() if value},
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_seconds,
        }
        path = await self.path(type(obj), obj.namespace, obj.name)
        reply = await self.transport.request("DELETE", path, body=encode(options))
        # The reply is a Status or the object, as each kind sees fit.
        return decode(upgraded(obj.api, reply), type(obj)) if decode(reply, Resource).deleting else None

    async def _write(
        self, method: str, kind: type[R], path: str, body: bytes, media: str, params: Mapping[str, str]
    ) -> R:
        params = {"fieldManager": self.field_manager, **params}
        return decode(upgraded(kind.api, await self.transport.request(method, path, params, body, media)), kind)

    async def _object_path(self, kind: type[Resource], namespace: str, name: str, subresource: str) -> str:
        return await self.path(kind, namespace, name, *filter(None, [subresource]))

    def _as_served(self, kind: type[Resource], manifest: Json) -> bytes:
        manifest = manifest | {"apiVersion": self.api(kind).api_version, "kind": kind.api.kind}
        if older := self._converts_to(kind):
            manifest = converted(kind.api, plain(manifest), older, source=kind.api.version)
        return encode(manifest)

    def _converts_to(self, kind: type[Resource]) -> str | None:
        """The served version, if it has another shape than the type."""
        served = self.api(kind).version
        return served if any(conversion.version == served for conversion in kind.api.conversions) else None


def _fields(obj: Resource) -> Json:
    """The top level of an object, with all but the metadata left encoded."""
    return decode(encode(obj), dict[str, msgspec.Raw]) | {"metadata": plain(obj.metadata)}
