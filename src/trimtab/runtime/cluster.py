"""The handle on a running operator that passes, tasks and webhooks share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import CollectorRegistry

from trimtab.kube.client import Client
from trimtab.kube.model import T
from trimtab.kube.resource import Key
from trimtab.runtime.access import Access
from trimtab.runtime.cache import Cache
from trimtab.runtime.events import Recorder
from trimtab.runtime.health import Health
from trimtab.runtime.priority import Priority
from trimtab.runtime.tracing import Tracer
from trimtab.runtime.writer import Writer


@dataclass
class Cluster:
    client: Client
    cache: Cache
    writer: Writer
    events: Recorder
    health: Health
    access: Access
    metrics: CollectorRegistry = field(default_factory=CollectorRegistry)
    """The operator's own collectors. They are served together with the process-wide ones."""
    tracer: Tracer = field(default_factory=Tracer)
    services: list[Any] = field(default_factory=list)
    queues: dict[object, list[Callable[[Key, Priority], None]]] = field(default_factory=dict)

    def use(self, service: type[T]) -> T:
        """The instance that the operator's `provide` has made."""
        for instance in self.services:
            if isinstance(instance, service):
                return instance
        raise LookupError(f"{service.__name__} is not provided: name it in the operator's `provide`")

    def wake(self, controller: object, key: Key, priority: Priority = Priority.NORMAL) -> None:
        """Asks for a pass. On a standby that does nothing, since a new leader passes over everything."""
        for add in self.queues.get(controller, ()):
            add(key, priority)
