"""Which frameworks are on, and so which objects are ours to queue."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from trimtab import Cluster, ObjectMeta, OwnerReference, Resource, Right, UsageError
from trimtab.kube.model import plain
from trimtab.queue.api import keys
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.framework import Framework
from trimtab.queue.jobs.view import view_of

MOST_ANCESTORS = 10


class OwnerGone(Exception):
    """The garbage collector is about to delete the object or to orphan it."""


def _identity(kind: type[Resource]) -> tuple[str, str]:
    return kind.api.api_version, kind.api.kind


def external_identity(name: str, section: str = "integrations") -> tuple[str, str]:
    kind, version, group = (*name.split(".", 2), "", "")[:3]
    if not (kind and version and group):
        raise UsageError(f"{section}.externalFrameworks: {name!r} must look like Kind.version.group")
    return f"{group}/{version}", kind


class Integrations:
    """`built_in` frameworks are on if the configuration names them, and `plugged` ones always."""

    def __init__(
        self, config: Configuration, built_in: Iterable[type[Framework]], plugged: Sequence[type[Framework]] = ()
    ) -> None:
        known = {framework.name: framework for framework in (*built_in, *plugged)}
        for name in config.frameworks:
            if name not in known:
                hint = "".join(f"; did you mean {close}?" for close in get_close_matches(name, known, 1))
                raise UsageError(f"integrations.frameworks: there is no framework {name!r}{hint}")
        self.config = config
        self.enabled = {name: known[name] for name in (*config.frameworks, *(each.name for each in plugged))}
        self._external = set(map(external_identity, config.external_frameworks))
        self._cached = {_identity(framework.view): framework for framework in self.enabled.values()}
        for _, kind in self._external & self._cached.keys():
            raise UsageError(f"integrations: {kind} cannot be both a framework and an external framework")
        # Ownership is followed through these too, on the way to an owner that is queued.
        owners: list[type[Resource]] = [kind for each in known.values() for kind in (each.view, *each.intermediaries)]
        owners += (view_of(*each) for each in self._external)
        self._passable = set(map(_identity, owners))
        self.rights = [Right(kind, "get") for kind in owners]

    def wants(self, metadata: ObjectMeta) -> bool:
        return self.config.manage_jobs_without_queue_name or bool(metadata.labels.get(keys.QUEUE_NAME))

    def can_queue(self, owner: OwnerReference | None) -> bool:
        identity = (owner.api_version, owner.kind) if owner else None
        return identity in self._cached or identity in self._external

    async def queued_ancestor(self, cluster: Cluster, metadata: ObjectMeta) -> Resource | None:
        """The highest owner that is queued, whose Workload then covers this object. Raises `OwnerGone`."""
        highest, namespace = None, metadata.namespace
        for _ in range(MOST_ANCESTORS):
            owner = metadata.controller
            if owner is None or (owner.api_version, owner.kind) not in self._passable:
                break
            parent = await self._owner(cluster, owner, namespace)
            if parent is None:
                raise OwnerGone
            if parent.uid != owner.uid:
                break
            framework = self._cached.get((owner.api_version, owner.kind))
            exempt = framework is not None and framework(plain(parent), self.config, cluster.cache.get).exempt
            if self.can_queue(owner) and self.wants(parent.metadata) and not exempt:
                highest = parent
            metadata = parent.metadata
        return highest

    async def _owner(self, cluster: Cluster, owner: OwnerReference, namespace: str) -> Resource | None:
        """A child can reach us before the watch has brought its parent, so only the server can say there is none."""
        framework = self._cached.get((owner.api_version, owner.kind))
        kind: type[Resource] | None = framework.view if framework else None
        if kind is None:
            api = await cluster.client.discovery.find(owner.api_version, owner.kind)
            kind = Resource.served_as(api) if api else None
        elif (cached := cluster.cache.get(kind, owner.name, namespace)) and cached.uid == owner.uid:
            return cached
        return await cluster.client.find(kind, owner.name, namespace) if kind else None
