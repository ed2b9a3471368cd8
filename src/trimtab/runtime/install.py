"""Installing an operator's CRDs, without ever replacing somebody else's."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import reduce

import msgspec

from trimtab.kube.builtin.cluster import CustomResourceDefinition
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, Conflict, Forbidden, Invalid, NotFound, Unreachable, UsageError
from trimtab.kube.model import Json, Model, T, decode, plain
from trimtab.kube.resource import ObjectMeta, Resource
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.logs import get_logger
from trimtab.runtime.webhook_entries import Endpoint

log = get_logger("setup")

ESTABLISH_SECONDS = 30
MANAGED_BY = {"app.kubernetes.io/managed-by": "trimtab"}
SCHEMA_DIGEST = "trimtab.dev/schema"


class _ManagedFields(Model):
    manager: str = ""
    fields_v1: Json = {}


class StoredCrd(ObjectMeta):
    """What the metadata says of a CRD. Its schema can be more than a megabyte, so we leave that unread."""

    managed_fields: tuple[_ManagedFields, ...] = ()

    def _managers(self, *path: str) -> set[str]:
        return {
            entry.manager
            for entry in self.managed_fields
            if f"f:{path[-1]}" in reduce(lambda fields, name: fields.get(f"f:{name}", {}), path[:-1], entry.fields_v1)
        }

    @property
    def generated(self) -> bool:
        """Whether the schema is ours. Whoever applies another over it leaves our annotation, but not as theirs."""
        return bool(self._managers("spec", "versions") & self._managers("metadata", "annotations", SCHEMA_DIGEST))

    def installed_by(self, manager: str) -> bool:
        return self.generated and self._managers("spec", "versions") == {manager}

    @property
    def converts_by_webhook(self) -> bool:
        return bool(self._managers("spec", "conversion", "webhook"))


class _Metadata(Model):
    metadata: StoredCrd


async def persistently(purpose: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeats a step of the start for as long as the API server is away or overloaded."""
    backoff = Backoff(0.2, 10)
    while True:
        try:
            return await attempt()
        except (Unreachable, ApiError) as error:
            if isinstance(error, ApiError) and error.code < 500 and error.code != 429:
                raise UsageError(f"cannot {purpose}: {error}") from error
            log.warning(f"cannot {purpose} yet", error=str(error))
            await backoff.sleep()


def crd_manifest(kind: type[Resource], endpoint: Endpoint | None) -> Json:
    """The CRD, marked as ours, with every version that the kind converts to."""
    from trimtab.runtime.crd import crd_for

    crd = crd_for(kind)
    for conversion in kind.api.conversions:
        shape = conversion.shape
        older = plain(crd_for(shape if isinstance(shape, type) else kind)["spec"]["versions"][0])
        if not isinstance(shape, type):
            shape(older)
        crd["spec"]["versions"].append(older | {"name": conversion.version, "storage": False})
    digest = hashlib.sha256(msgspec.json.encode(crd["spec"], order="sorted")).hexdigest()[:24]
    if endpoint and kind.api.conversions:
        crd["spec"]["conversion"] = endpoint.conversion()
    return crd | {"metadata": crd["metadata"] | {"labels": MANAGED_BY, "annotations": {SCHEMA_DIGEST: digest}}}


async def stored_crd(client: Client, kind: type[Resource]) -> StoredCrd | None:
    # The watch cache spares the server from decoding the schema, but only a current read can say that there is none.
    for stale in (True, False):
        with suppress(NotFound):
            found = await client.get_metadata(CustomResourceDefinition, kind.api.resource, stale=stale)
            return decode(found, _Metadata).metadata
    return None


async def install_crd(client: Client, kind: type[Resource], endpoint: Endpoint | None) -> bool:
    """Returns whether the kind can be read now, where it may not have been before.

    The schema of a CRD that we did not install stays as it is: ours may be narrower, and would prune users' data.
    """
    name = kind.api.resource
    try:
        if not (stored := await stored_crd(client, kind)):
            with suppress(Conflict):  # another replica was quicker
                await client.create_from(CustomResourceDefinition, crd_manifest(kind, endpoint))
                log.info("installed a CRD", resource=name)
            await _await_served(client, kind)
            return True
        if stored.installed_by(client.field_manager):
            crd = crd_manifest(kind, endpoint)
            if crd["metadata"]["annotations"][SCHEMA_DIGEST] != stored.annotations[SCHEMA_DIGEST]:
                crd["metadata"]["resourceVersion"] = stored.resource_version
                with suppress(Conflict):
                    await client.patch(CustomResourceDefinition, name, "", crd)
                    log.info("updated a CRD", resource=name)
        return bool(endpoint and kind.api.conversions and await direct_conversion(client, kind, endpoint, stored))
    except Forbidden:
        log.debug("no right to manage a CRD, so it is left to whoever installs the operator", resource=name)
    except Invalid as error:
        raise UsageError(f"the CRD generated from {kind.__name__} was refused: {error}") from error
    return False


async def direct_conversion(
    client: Client, kind: type[Resource], endpoint: Endpoint, stored: StoredCrd | None = None
) -> bool:
    """Points a CRD's conversion webhook at us, whoever installed it. One that has none gets none."""
    stored = stored or await stored_crd(client, kind)
    if not stored or not stored.converts_by_webhook:
        return False
    conversion = endpoint.conversion()
    conversion["webhook"]["clientConfig"] = {"url": None, "service": None} | conversion["webhook"]["clientConfig"]
    await client.patch(CustomResourceDefinition, kind.api.resource, "", {"spec": {"conversion": conversion}})
    return True


async def _await_served(client: Client, kind: type[Resource]) -> None:
    """A CRD whose names clash with another's is never served. Its informer says so, and keeps looking."""
    with suppress(TimeoutError):
        async with asyncio.timeout(ESTABLISH_SECONDS):
            backoff = Backoff(0.02, 0.5)
            while not await client.discovery.find(kind.api.api_version, kind.api.kind):
                await backoff.sleep()
