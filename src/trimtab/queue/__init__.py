"""Job queueing and quota: a replacement for Kueue."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab import Launch, Operator


def operator(launch: Launch) -> Operator:
    # Imported here, so that whoever wants only the kinds or the scheduler does not pay for the runtime.
    from trimtab import Installation, Operator
    from trimtab.queue import api, controllers, lifecycle, metrics, visibility, webhooks
    from trimtab.queue.checks import provisioning
    from trimtab.queue.config.settings import add_workers, configuration_for, settings_for
    from trimtab.queue.devices import check_selectors
    from trimtab.queue.jobs import assembly
    from trimtab.queue.roles import roles

    config = configuration_for(launch)
    check_selectors(config.resources.device_class_mappings)
    history = metrics.History(config)
    parts = [
        *controllers.parts(config),
        *lifecycle.parts(config),
        *webhooks.parts(config),
        *assembly.parts(config, launch.plugins),
        *provisioning.parts(config),
        *visibility.parts(config),
        metrics.reporting(config, history),
    ]
    add_workers(config, parts)
    return Operator(
        *parts,
        name="queue",
        crds=api.KINDS,
        scopes=assembly.SCOPES,
        provide=[history],
        settings=settings_for(config, launch),
        installation=Installation(
            services=visibility.services(config), roles=roles(config), more=visibility.manifests(config, launch)
        ),
    )
