"""Giving Workloads back to Kueue.

Kueue clears a field of a status by leaving it out of a server-side apply, which removes only what its own field
manager owns. So it could never take back quota that we have reserved, until those fields are made over to it.
"""

from __future__ import annotations

import asyncio
from dataclasses import replace
from itertools import chain

from trimtab import ApiError, Client, Conflict, Json, Model, NotFound, ObjectMeta, Resource, UsageError
from trimtab.kube.model import decode
from trimtab.queue.api import Workload, states
from trimtab.queue.config.settings import FIELD_MANAGER

KUEUE_MANAGER = "kueue-admission"
AT_ONCE = 16

_CLEARED_BY_KUEUE = frozenset(
    f"f:{name}"
    for name in (
        "admission",
        "requeueState",
        "resourceRequests",
        "unhealthyNodes",
        "clusterName",
        "nominatedClusterNames",
    )
)


class _Managed(ObjectMeta):
    managed_fields: tuple[Json, ...] = ()


class _Metadata(Model):
    metadata: _Managed


async def hand_back(client: Client) -> int:
    """Returns how many Workloads it changed. Only their `managedFields` change, and a second run changes none."""
    listing = await client.list(Workload)
    unfinished = chain((workload for workload in listing if not states.is_finished(workload)), listing.malformed)

    async def work() -> int:
        return sum([await _hand_back(client, workload) for workload in unfinished])

    return sum(await asyncio.gather(*(work() for _ in range(AT_ONCE))))


async def _hand_back(client: Client, workload: Resource) -> bool:
    while True:
        try:
            stored = decode(await client.get_metadata(Workload, workload.name, workload.namespace), _Metadata).metadata
            entries = list(stored.managed_fields)
            if changed := _make_over(entries):
                await _require_conversion(client, workload, entries)
                patch = {"metadata": {"resourceVersion": stored.resource_version, "managedFields": entries}}
                await client.patch(Resource.served_as(Workload.api), workload.name, workload.namespace, patch)
            return changed
        except Conflict:
            continue
        except NotFound:
            return False


async def _require_conversion(client: Client, workload: Resource, entries: list[Json]) -> None:
    """The API server drops all `managedFields` if it cannot convert the object to each version that they name."""
    for api_version in {entry["apiVersion"] for entry in entries} - {client.api(Workload).api_version}:
        older = Resource.served_as(replace(Workload.api, version=api_version.partition("/")[2], conversions=()))
        try:
            await client.get_metadata(older, workload.name, workload.namespace)
        except NotFound:
            continue
        except ApiError as error:
            raise UsageError(
                f"Workload {workload.key} was also written as {api_version}, so handing it back needs the conversion "
                f"webhook. Run this while trimtab or Kueue is up ({error})"
            ) from error


def _make_over(entries: list[Json]) -> bool:
    changed = False
    for ours in [entry for entry in entries if _writes_status(entry, FIELD_MANAGER, "Update")]:
        owned = ours["fieldsV1"].get("f:status", {})
        if moved := {name: owned.pop(name) for name in _CLEARED_BY_KUEUE & owned.keys()}:
            theirs = next((entry for entry in entries if _writes_status(entry, KUEUE_MANAGER, "Apply")), None)
            if theirs is None:
                entries.append(theirs := ours | {"manager": KUEUE_MANAGER, "operation": "Apply", "fieldsV1": {}})
            _unite(theirs["fieldsV1"], {"f:status": moved})
            changed = True
    return changed


def _writes_status(entry: Json, manager: str, operation: str) -> bool:
    return (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (manager, operation, "status")


def _unite(fields: Json, more: Json) -> None:
    for name, below in more.items():
        _unite(fields.setdefault(name, {}), below)
