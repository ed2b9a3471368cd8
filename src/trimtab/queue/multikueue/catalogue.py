"""The kinds of job that can be dispatched."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from trimtab import READ, Context, Right, Scope, UsageError
from trimtab.queue.jobs import Framework, Role, view_of
from trimtab.queue.jobs.frameworks.pod import Pod
from trimtab.queue.jobs.frameworks.serving import Serving
from trimtab.queue.jobs.integrations import Integrations, external_identity
from trimtab.queue.jobs.view import JobView
from trimtab.queue.multikueue.carriers import carrier_for
from trimtab.queue.multikueue.subjects import Subject


class Custom(Framework):
    """A kind that another program queues. All that we know of it is that it has `spec.managedBy`."""

    managed_by_field = "spec.managedBy"

    def roles(self) -> Iterable[Role]:
        """That program makes its Workload, so we never look for its pods."""
        return ()

    @property
    def elastic(self) -> bool:
        return False


class Catalogue:
    def __init__(self, integrations: Integrations) -> None:
        config, enabled = integrations.config, list(integrations.enabled.values())
        if any(issubclass(framework, Serving) for framework in enabled):
            enabled.append(Pod)
        self._known = {(each.view.api.api_version, each.view.api.kind): each for each in enabled if carrier_for(each)}
        self.cached = [framework.view for framework in self._known.values()]
        """The job controllers watch these anyway."""
        self._custom: set[tuple[str, str]] = set()
        for entry in config.file.multi_kueue.external_frameworks:
            identity = external_identity(entry.name, "multiKueue")
            if identity in self._known or identity in self._custom:
                raise UsageError(f"multiKueue.externalFrameworks: {entry.name} is named twice, or is built in")
            if config.enabled("MultiKueueAdaptersForCustomJobs"):
                self._custom.add(identity)

    @property
    def rights(self) -> list[Right]:
        custom = [view_of(*identity) for identity in sorted(self._custom)]
        statuses = (Right(view, "patch", subresource="status") for view in (*self.cached, *custom))
        return [*statuses, *(Right(view, READ) for view in custom)]

    async def find(self, ctx: Context[Any], subject: Subject) -> type[Framework] | None:
        identity = subject.api_version, subject.kind
        undiscovered = identity in self._custom and identity not in self._known
        if undiscovered and (api := await ctx.cluster.client.discovery.find(*identity)):
            self._known.setdefault(identity, type(api.kind, (Custom,), {"view": JobView.served_as(api)}))
        return self._known.get(identity)

    async def originals(self, ctx: Context[Any], framework: type[Framework], subject: Subject) -> list[JobView]:
        if not issubclass(framework, Custom):
            return subject.members(framework.view, ctx)
        namespace, name = subject.key.namespace, subject.key.name
        found = await ctx.follow(framework.view, name, namespace, within=Scope(namespace))
        return [found] if found else []
