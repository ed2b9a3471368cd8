"""Declaring an operator: its parts, and how it sits in a cluster."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from trimtab.kube.errors import UsageError
from trimtab.kube.listing import Scope
from trimtab.kube.names import dns_label_fault
from trimtab.kube.resource import Resource
from trimtab.runtime.admission import Webhook
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.controller import Controller
from trimtab.runtime.election import Election
from trimtab.runtime.probes import Route
from trimtab.runtime.slots import Rate
from trimtab.runtime.webhooks import WebhookSettings


@dataclass(frozen=True)
class Launch:
    """What `trimtab run` tells a function that builds an operator."""

    config: Path | None = None
    plugins: Sequence[ModuleType] = ()
    """The files and modules that were named beside the operator."""
    in_cluster: bool = False
    namespace: str = "default"
    """That of the Pod, or of the kubeconfig's context."""


@dataclass(frozen=True, eq=False)
class Task:
    """Work that is not per object, such as a scheduler or a listener.

    It starts once `watches` can be read, starts again if it crashes, and is cancelled to stop it.
    """

    name: str
    run: Callable[[Cluster], Awaitable[None]]
    _: KW_ONLY
    watches: Sequence[type[Resource]] = ()
    leader: bool = True
    """Runs only while the Lease is held, afresh in each term. Otherwise it runs on every replica."""
    election: Election | None = None
    """A Lease of its own, in place of the operator's."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An address is `host:port`. Without a host, it is every interface in a cluster and loopback outside one."""

    probes: str | None = "auto"
    """`auto` is `:8081` in a cluster, and a free port outside one. None is off."""
    metrics: str | None = "auto"
    """`auto` is `:8080` in a cluster, and the port of the probes outside one."""
    webhooks: WebhookSettings = field(default_factory=WebhookSettings)
    election: Election | None = field(default_factory=Election)
    """With None, every part runs at once, so there must be only one replica."""
    field_manager: str = ""
    """Also the source of Events. By default the operator's name."""
    events: bool = True
    concurrent_writes: int = 24
    write_rate: Rate | None = None
    watch_seconds: float = 60
    """About how long a watch lasts before it is renewed, and so how long a dead connection can go unnoticed."""


Part = Controller[Any] | Webhook[Any] | Task | Route


class Operator:
    """Controllers, webhooks and tasks that share one cache and one writer.

    `crds` are the kinds to install where they are missing: by default those of the controllers, unless external.
    `scopes` narrows the cache of a kind to a namespace or a selector.
    `provide` holds the services for `ctx.use`: instances, or classes and functions that take nothing or the Cluster.
    A service that is an async context manager is entered for as long as the operator runs.
    """

    def __init__(
        self,
        *parts: Part,
        name: str = "",
        crds: Sequence[type[Resource]] | None = None,
        scopes: Mapping[type[Resource], Scope] | None = None,
        provide: Sequence[object] = (),
        settings: Settings | None = None,
    ) -> None:
        self.controllers = [part for part in parts if isinstance(part, Controller)]
        self.webhooks = [part for part in parts if isinstance(part, Webhook)]
        self.tasks = [part for part in parts if isinstance(part, Task)]
        self.routes = [part for part in parts if isinstance(part, Route)]
        if not all(isinstance(part, Controller | Webhook | Task | Route) for part in parts):
            raise UsageError("the parts of an operator are controllers, webhooks, tasks and routes")
        self.name = name or (f"{self.controllers[0].kind.api.plural}" if self.controllers else "operator")
        if fault := dns_label_fault(self.name):
            raise UsageError(f"the name of an operator, {self.name!r}, {fault}")
        defined = (controller.kind for controller in self.controllers if not controller.kind.api.external)
        self.crds = list(dict.fromkeys(defined if crds is None else crds))
        self.scopes = scopes or {}
        self.provide = provide
        self.settings = settings or Settings()

    @property
    def kinds(self) -> list[type[Resource]]:
        """All that its cache holds."""
        kinds = [kind for controller in self.controllers for kind in controller.kinds]
        kinds += [kind for webhook in self.webhooks for kind in webhook.watches]
        return list(dict.fromkeys(kinds + [kind for task in self.tasks for kind in task.watches]))
