"""Objects that a pass declares: applied only when they differ, and pruned when no longer declared."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from trimtab.kube.diff import covers
from trimtab.kube.errors import NotFound
from trimtab.kube.listing import Malformed, read_item
from trimtab.kube.model import plain
from trimtab.kube.resource import Key, OwnerReference, R, Resource
from trimtab.runtime.cache import by_owner
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.outcomes import Stalled, Waiting
from trimtab.runtime.priority import Priority

DIGEST = "trimtab.dev/applied"
"""Names the controller and the fields that it last applied, or one that is no longer declared would go unnoticed.

It says nothing of their values, from which a weak password in a Secret could be guessed.
"""


def owner_reference(cluster: Cluster, owner: Resource) -> OwnerReference:
    """The reference that makes `owner` an object's controller."""
    api = cluster.client.api(type(owner))
    return OwnerReference(
        api_version=api.api_version,
        kind=api.kind,
        name=owner.name,
        uid=owner.uid,
        controller=True,
        block_owner_deletion=True,
    )


class Children:
    def __init__(self, cluster: Cluster, controller: str, kinds: Sequence[type[Resource]], priority: Priority) -> None:
        self._cluster = cluster
        self._prefix = f"{controller}:"
        self._kinds = kinds
        self._priority = priority
        # The server may respell what it is given, so that a child never seems to cover it.
        self._respelt: dict[str, tuple[str, str]] = {}

    async def apply(self, owner: Resource, child: R) -> tuple[R, bool]:
        """Returns the child as the server has it, and whether that took a request."""
        kind = type(child)
        if kind not in self._kinds:
            raise LookupError(f"{kind.__name__} cannot be applied: name it in the controller's `owns`")
        child = self._owned(owner, child)
        wanted = plain(child)
        wanted.pop("status", None)
        digest = self._prefix + _digest(_outline(wanted))
        if live := await self._live(owner, child):
            settled = self._respelt.get(live.uid) == (live.metadata.resource_version, _digest(wanted))
            if live.metadata.annotations.get(DIGEST) == digest and (settled or covers(plain(live), wanted)):
                return live, False
        # With the UID, an apply cannot land on a stranger that has taken the name.
        annotations = child.metadata.annotations | {DIGEST: digest}
        metadata = replace(child.metadata, annotations=annotations, uid=live.uid if live else "")
        applied = await self._cluster.writer.apply(replace(child, metadata=metadata), priority=self._priority)
        if not covers(plain(applied), wanted):
            self._respelt[applied.uid] = applied.metadata.resource_version, _digest(wanted)
        return applied, True

    async def prune(self, owner: Resource, kept: Collection[tuple[type[Resource], Key]]) -> None:
        for kind in self._kinds:
            for child in self._cluster.cache.lookup(by_owner(kind), owner.uid):
                ours = child.metadata.annotations.get(DIGEST, "").startswith(self._prefix) and _controls(owner, child)
                if ours and (kind, child.key) not in kept:
                    await self._cluster.writer.delete(child, priority=self._priority)

    def forget(self, child: Resource) -> None:
        self._respelt.pop(child.uid, None)

    def _owned(self, owner: Resource, child: R) -> R:
        namespace = (child.namespace or owner.namespace) if child.api.namespaced else ""
        if owner.namespace and namespace != owner.namespace:
            raise ValueError(f"{child.api.kind} {child.name} must be in the namespace of its owner, {owner.namespace}")
        references = (owner_reference(self._cluster, owner),)
        return replace(child, metadata=replace(child.metadata, namespace=namespace, owner_references=references))

    async def _live(self, owner: Resource, child: R) -> R | None:
        """The child as it is. The cache may lag or be narrowed, so only the server can say that a name is free."""
        kind = type(child)
        live: R | Malformed | None = self._cluster.cache.get(kind, child.key)
        try:
            live = live or read_item(await self._cluster.client.get_json(kind, child.name, child.namespace), kind)
        except NotFound:
            return None
        name = f"{kind.api.kind} {child.name}"
        if not _controls(owner, live):
            former = live.metadata.controller
            if former and former.name == owner.name and former.is_a(type(owner)):
                raise Waiting("NameTaken", f"{name} belongs to an earlier {owner.api.kind} of this name, and is to go")
            raise Stalled("NameTaken", f"{name} exists already, and does not belong to this {owner.api.kind}")
        if live.deleting:
            raise Waiting("Terminating", f"{name} is being deleted")
        return None if isinstance(live, Malformed) else live


def _outline(value: object) -> object:
    if isinstance(value, dict):
        return {name: _outline(item) for name, item in value.items()}
    return [_outline(item) for item in value] if isinstance(value, list) else None


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:24]


def _controls(owner: Resource, child: Resource) -> bool:
    controller = child.metadata.controller
    return controller is not None and controller.uid == owner.uid
