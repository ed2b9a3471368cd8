"""Installing an operator's CRDs, without ever replacing somebody else's."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from trimtab.kube.builtin.cluster import CustomResourceDefinition
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, Conflict, Forbidden, Invalid, NotFound, Unreachable, UsageError
from trimtab.kube.model import Json, Model, T, decode
from trimtab.kube.resource import ObjectMeta, Resource
from trimtab.runtime.backoff import Backoff
from trimtab.runtime.logs import get_logger

log = get_logger("setup")

ESTABLISH_SECONDS = 30
MANAGED_BY = {"app.kubernetes.io/managed-by": "trimtab"}
SCHEMA_DIGEST = "trimtab.dev/schema"


class _ManagedFields(Model):
    manager: str = ""
    fields_v1: Json = {}


class _CrdMeta(ObjectMeta):
    managed_fields: tuple[_ManagedFields, ...] = ()

    def schema_managers(self) -> set[str]:
        return {entry.manager for entry in self.managed_fields if "f:versions" in entry.fields_v1.get("f:spec", {})}


class _Present(Model):
    metadata: _CrdMeta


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


def crd_manifest(kind: type[Resource]) -> Json:
    """The CRD, marked as ours."""
    from trimtab.runtime.crd import crd_for

    crd = crd_for(kind)
    digest = hashlib.sha256(msgspec.json.encode(crd["spec"], order="sorted")).hexdigest()[:24]
    return crd | {"metadata": crd["metadata"] | {"labels": MANAGED_BY, "annotations": {SCHEMA_DIGEST: digest}}}


async def install_crd(client: Client, kind: type[Resource]) -> bool:
    """Returns whether the CRD was missing, once it is served.

    A CRD that we did not make stays as it is: ours may be narrower, and would prune its users' data.
    """
    name = kind.api.resource
    try:
        try:
            present = decode(await client.get_metadata(CustomResourceDefinition, name), _Present).metadata
        except NotFound:
            with suppress(Conflict):
                await client.create_from(CustomResourceDefinition, crd_manifest(kind))
                log.info("installed a CRD", resource=name)
            await _await_served(client, kind)
            return True
        # Another installer that applies its CRD over ours leaves our marks on it, so they prove nothing alone.
        if SCHEMA_DIGEST not in present.annotations or present.schema_managers() - {client.field_manager}:
            return False
        crd = crd_manifest(kind)
        if crd["metadata"]["annotations"][SCHEMA_DIGEST] != present.annotations[SCHEMA_DIGEST]:
            crd["metadata"]["resourceVersion"] = present.resource_version
            with suppress(Conflict):  # another replica was quicker
                await client.patch(CustomResourceDefinition, name, "", crd)
                log.info("updated a CRD", resource=name)
    except Forbidden:
        log.debug("no right to manage a CRD, so it is left to whoever installs the operator", resource=name)
    except Invalid as error:
        raise UsageError(f"the CRD generated from {kind.__name__} was refused: {error}") from error
    return False


async def _await_served(client: Client, kind: type[Resource]) -> None:
    """A CRD whose names clash with another's is never served. Its informer says so, and keeps looking."""
    with suppress(TimeoutError):
        async with asyncio.timeout(ESTABLISH_SECONDS):
            backoff = Backoff(0.02, 0.5)
            while not await client.discovery.find(kind.api.api_version, kind.api.kind):
                await backoff.sleep()
