"""The choice between the two event logs, and what each asks of an installation."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

from trimtab import Installation, Json, get_logger
from trimtab.eventing.config.environment import Environment
from trimtab.eventing.delivery.kafka.settings import CLIENT_CONFIGURATION, PREFIX, KafkaSettings
from trimtab.eventing.delivery.log import EventLog
from trimtab.eventing.delivery.sqlite import SqliteLog

CLIENT_SECRET = "trimtab-eventing-kafka"

_logger = get_logger("eventing")


@asynccontextmanager
async def open_log(environment: Environment, cluster_uid: str) -> AsyncIterator[EventLog]:
    if settings := environment.kafka:
        from trimtab.eventing.delivery.kafka.log import KafkaLog

        async with KafkaLog.open(settings, cluster_uid, environment.limits.event_bytes) as kafka:
            _logger.info("the event log is on Kafka", servers=str(settings.endpoint), topics=f"{kafka.topics.name}.*")
            yield kafka
    else:
        path = environment.state / cluster_uid / "events.sqlite"
        async with SqliteLog.open(path) as sqlite:
            _logger.info("the event log is a file", path=str(path))
            yield sqlite


def with_log(installation: Installation, shell: Mapping[str, str]) -> Installation:
    """One replica with a volume, or three without if the shell names a Kafka.

    The Deployment gets the shell's settings for it, but the one that may hold a password comes from a Secret.
    """
    if not KafkaSettings.read(shell):
        return replace(installation, storage="10Gi")
    given = {name: value for name, value in shell.items() if name.startswith(PREFIX)}
    # Where a login was asked for, a Pod must not start without it.
    optional = not given.get(CLIENT_CONFIGURATION)
    source: Json = {"secretKeyRef": {"name": CLIENT_SECRET, "key": "client.properties", "optional": optional}}
    return replace(
        installation, replicas=3, environment={**installation.environment, **given, CLIENT_CONFIGURATION: source}
    )
