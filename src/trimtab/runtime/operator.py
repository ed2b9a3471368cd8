"""Declaring an operator: its parts, and how it sits in a cluster."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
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
from trimtab.runtime.rights import Right
from trimtab.runtime.settings import Installation, Settings


@dataclass(frozen=True)
class Launch:
    """What `trimtab run` tells a function that builds an operator."""

    config: Path | None = None
    plugins: Sequence[ModuleType] = ()
    """The files and modules that were named beside the operator."""
    in_cluster: bool = False
    namespace: str = "default"
    """That of the Pod, or of the kubeconfig's context."""
    installing: bool = False
    """The operator will not run here: `trimtab manifests` wants to know what it needs."""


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
    """A Lease of its own, in place of the operator's. Of several buckets, a task goes with the first."""
    rights: Sequence[Right] = ()


Work = Controller[Any] | Task
Part = Work | Webhook[Any] | Route


class Operator:
    """Controllers, webhooks and tasks that share one cache and one writer.

    `crds` are the kinds to install where they are missing: by default those of the controllers, unless external.
    `scopes` narrows the cache of a kind to a namespace or a selector.
    `provide` holds the services for `ctx.use`: instances, or classes and functions that take nothing or the Cluster.
    A service that is an async context manager is entered for as long as the operator runs.
    `rights` and `installation` tell `trimtab manifests` what the parts do not.
    """

    def __init__(
        self,
        *parts: Part,
        name: str = "",
        crds: Sequence[type[Resource]] | None = None,
        scopes: Mapping[type[Resource], Scope] | None = None,
        provide: Sequence[object] = (),
        settings: Settings | None = None,
        rights: Sequence[Right] = (),
        installation: Installation | None = None,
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
        self.rights = rights
        self.installation = installation or Installation()

    @property
    def object_name(self) -> str:
        """The name of its Deployment, its webhook configurations and, by default, its Lease."""
        return f"trimtab-{self.name}"

    @property
    def webhook_service(self) -> str:
        return self.settings.webhooks.service or f"{self.object_name}-webhook"

    @property
    def webhook_secret(self) -> str:
        return self.settings.webhooks.secret or f"{self.object_name}-webhook"

    @property
    def converted_kinds(self) -> list[type[Resource]]:
        return [kind for kind in self.crds if kind.api.conversions]

    @property
    def serves_webhooks(self) -> bool:
        return bool(self.webhooks or self.converted_kinds)

    @property
    def work(self) -> list[Work]:
        return [*self.tasks, *self.controllers]

    def election_of(self, part: Work) -> Election | None:
        if self.settings.election and (isinstance(part, Controller) or part.leader):
            return part.election or self.settings.election
        return None

    @property
    def kinds(self) -> list[type[Resource]]:
        """All that its cache holds."""
        kinds = [kind for controller in self.controllers for kind in controller.kinds]
        kinds += [kind for webhook in self.webhooks for kind in webhook.watches]
        return list(dict.fromkeys(kinds + [kind for task in self.tasks for kind in task.watches]))
