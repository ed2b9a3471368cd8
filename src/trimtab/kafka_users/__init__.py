"""A replacement for Strimzi's User Operator that removes only what it owns."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab import Launch, Operator


def operator(launch: Launch) -> Operator:
    """Configured, like Strimzi's, by the environment."""
    from trimtab import set_log_level
    from trimtab.kafka_users.assembly import assemble, assemble_for_manifests
    from trimtab.kafka_users.settings import read_settings

    if launch.installing:
        return assemble_for_manifests(os.environ, launch.namespace)
    settings = read_settings(os.environ)
    if settings.log_level:
        set_log_level(settings.log_level)
    return assemble(settings, in_cluster=launch.in_cluster)
