"""The controllers and webhooks for the frameworks that are on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import ModuleType

from trimtab import Part, Resource, Scope
from trimtab.queue import multikueue
from trimtab.queue.api import keys
from trimtab.queue.config import Configuration
from trimtab.queue.jobs import elastic, plugins
from trimtab.queue.jobs.default_queues import DefaultQueues
from trimtab.queue.jobs.frameworks import BUILT_IN
from trimtab.queue.jobs.frameworks.pod import Pod
from trimtab.queue.jobs.frameworks.serving import Grouped, Serving
from trimtab.queue.jobs.integrations import Integrations
from trimtab.queue.jobs.pods.group import pod_groups
from trimtab.queue.jobs.pods.lone import lone_pods
from trimtab.queue.jobs.pods.webhook import PodWebhooks
from trimtab.queue.jobs.reconciler import job_controller
from trimtab.queue.jobs.serving import parent_controller
from trimtab.queue.jobs.webhook import JobWebhooks

SCOPES: dict[type[Resource], Scope] = {
    Pod.view: Scope(labels=f"{keys.MANAGED}=true"),
    elastic.AdmittedPod: Scope(labels=keys.POD_SET),
}


def parts(config: Configuration, modules: Sequence[ModuleType] = ()) -> list[Part]:
    """Raises `UsageError` for a framework that is not known, or a plug-in that brings nothing."""
    plugged = plugins.collect(modules)
    integrations = Integrations(config, BUILT_IN, plugged.frameworks)
    return [*_parts(integrations), *multikueue.parts(integrations), *plugged.parts]


def _parts(integrations: Integrations) -> Iterator[Part]:
    config, frameworks = integrations.config, integrations.enabled.values()
    default_queues = DefaultQueues(config)
    if frameworks:
        yield from default_queues.parts()
    for framework in frameworks:
        if framework is Pod:
            continue
        yield from JobWebhooks(integrations, default_queues, framework).parts()
        if issubclass(framework, Grouped):
            yield parent_controller(integrations, framework)
        elif not issubclass(framework, Serving):
            yield job_controller(integrations, framework)
    if any(issubclass(framework, Pod | Serving) for framework in frameworks):
        yield from PodWebhooks(integrations, default_queues, Pod).parts()
        yield lone_pods(integrations)
        yield pod_groups(config)
    if config.enabled("ElasticJobsViaWorkloadSlices") and any(framework.can_be_elastic for framework in frameworks):
        yield elastic.ungater()
