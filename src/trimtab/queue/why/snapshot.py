"""A cluster's queues and Workloads at one moment, as far as the user may read them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trimtab import Client, Forbidden, Key, LabelSelector, Malformed, NotFound, Resource, Scope, UsageError
from trimtab.kube.builtin.core import ConfigMap, Namespace
from trimtab.kube.builtin.pods import Node, Pod
from trimtab.kube.listing import Listing
from trimtab.kube.resource import R
from trimtab.kube.yaml import load_documents
from trimtab.queue.api import AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, Workload
from trimtab.queue.config import DEFAULT_NAMESPACE, Configuration, load
from trimtab.queue.config.reading import read_configuration
from trimtab.queue.devices import DEVICE_KINDS
from trimtab.queue.scheduler import KINDS, Intake, Scheduler, kinds_for
from trimtab.queue.scheduler.engine import GRACE_SECONDS

_CONFIG_MAPS = {"trimtab-queue": "config.yaml", "kueue-manager-config": "controller_manager_config.yaml"}
_ALL_KINDS = (*DEVICE_KINDS, *KINDS)
_FOR_TOPOLOGIES = (Node, Pod)


@dataclass
class Snapshot:
    config: Configuration
    objects: dict[type[Resource], dict[Key, Any]] = field(default_factory=lambda: {kind: {} for kind in _ALL_KINDS})
    malformed: list[tuple[type[Resource], Malformed]] = field(default_factory=list)
    denied: set[type[Resource]] = field(default_factory=set)
    """The kinds that the user may not list in the whole cluster."""
    config_caveat: str | None = None

    @classmethod
    def of(cls, config: Configuration, objects: Iterable[Resource]) -> Snapshot:
        """Objects of kinds that no decision depends on are left out."""
        snapshot = cls(config)
        for obj in objects:
            if type(obj) in snapshot.objects:
                snapshot.objects[type(obj)][obj.key] = obj
        return snapshot

    @classmethod
    async def take(cls, client: Client, namespace: str = "", config_file: Path | None = None) -> Snapshot:
        """Of a kind that is denied, it has what the user may read in `namespace`."""
        snapshot = cls(load(config_file))
        reads = [snapshot._list(client, kind, namespace) for kind in KINDS if kind not in _FOR_TOPOLOGIES]
        await asyncio.gather(*reads, *([] if config_file else [snapshot._read_config(client)]))
        further = [kind for kind in kinds_for(snapshot.config) if kind not in KINDS]
        further += _FOR_TOPOLOGIES if snapshot._has_topologies else ()
        await asyncio.gather(*(snapshot._list(client, kind, namespace) for kind in further))
        return snapshot

    def all(self, kind: type[R]) -> list[R]:
        return list(self.objects[kind].values())

    def get(self, kind: type[R], name: str, namespace: str = "") -> R | None:
        return self.objects[kind].get(Key(namespace, name))

    @property
    def suffices(self) -> bool:
        """Whether the user may read enough for the scheduler to come to the operator's decisions."""
        specs = [queue.spec for queue in self.all(ClusterQueue)]
        matters: dict[type[Resource], bool] = {
            **dict.fromkeys((Workload, LocalQueue, ClusterQueue, ResourceFlavor, *DEVICE_KINDS), True),
            **dict.fromkeys((Topology, *_FOR_TOPOLOGIES), self._has_topologies),
            Cohort: any(spec.cohort_name for spec in specs),
            AdmissionCheck: any(spec.check_rules for spec in specs),
            Namespace: any(spec.namespace_selector not in (None, LabelSelector()) for spec in specs),
        }
        return not any(matters.get(kind) for kind in self.denied)

    @property
    def _has_topologies(self) -> bool:
        return any(flavor.spec.topology_name for flavor in self.all(ResourceFlavor))

    @property
    def caveats(self) -> tuple[str, ...]:
        denied = ", ".join(kind.api.resource for kind in _ALL_KINDS if kind in self.denied)
        narrow = denied and f"Your rights are too narrow to list these in the whole cluster: {denied}"
        return tuple(filter(None, (narrow, self.config_caveat)))

    def scheduler(self, grace: float = GRACE_SECONDS) -> tuple[Scheduler, Intake]:
        """A new one that has been told all this, and has decided nothing yet."""
        scheduler = Scheduler(self.config, grace)
        intake = Intake(self.config, scheduler)
        for kind in kinds_for(self.config):
            for obj in self.objects[kind].values():
                intake.observe(None, obj)
        for kind, malformed in self.malformed:
            intake.unreadable(kind, malformed.key, malformed)
        return scheduler, intake

    async def _list(self, client: Client, kind: type[Resource], namespace: str) -> None:
        listing = Listing[Resource]()
        try:
            listing = await client.list(kind)
        except NotFound:
            pass
        except Forbidden:
            self.denied.add(kind)
            with suppress(Forbidden, NotFound):
                if kind is Namespace and namespace:
                    listing.items.append(await client.get(Namespace, namespace))
                elif kind.api.namespaced and namespace:
                    listing = await client.list(kind, Scope(namespace))
        self.objects[kind] = {obj.key: obj for obj in listing}
        self.malformed += [(kind, each) for each in listing.malformed]

    async def _read_config(self, client: Client) -> None:
        for name, entry in _CONFIG_MAPS.items():
            source = f"ConfigMap {DEFAULT_NAMESPACE}/{name}"
            try:
                found = await client.find(ConfigMap, name, DEFAULT_NAMESPACE)
                if found and entry in found.data:
                    self.config = Configuration(read_configuration(load_documents(found.data[entry], source), source))
                    self.config_caveat = None
                    return
            except (Forbidden, UsageError) as error:
                cause = f"you may not read the {source}" if isinstance(error, Forbidden) else error
                self.config_caveat = f"The default Configuration is assumed, unless you give --config: {cause}"
