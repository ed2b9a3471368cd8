"""MultiKueue: an admission check that runs each job in whichever other cluster has room for it."""

from __future__ import annotations

from trimtab import Part
from trimtab.queue.jobs.integrations import Integrations
from trimtab.queue.multikueue import clusters
from trimtab.queue.multikueue.dispatch import Dispatching


def parts(integrations: Integrations) -> list[Part]:
    """Raises `UsageError` for a faulty entry of `multiKueue.externalFrameworks`."""
    if not integrations.config.enabled("MultiKueue"):
        return []
    dispatching = Dispatching(integrations)
    return [
        dispatching.controller,
        dispatching.task,
        clusters.connecting(dispatching.workers, integrations.config),
        clusters.announcing(),
    ]
