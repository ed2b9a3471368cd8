"""What no watch can tell: drift in Kafka, outages, the passing of time, and deletions while the operator was down."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

from trimtab import Cluster, Controller, Key, Priority, get_logger
from trimtab.kafka_users.api import KafkaUser, owner_name
from trimtab.kafka_users.controller import Users
from trimtab.kafka_users.strangers import find_strangers

log = get_logger("kafka-users")

OUTAGE_RETRY_SECONDS = 1
STRANGERS_LOGGED = 20


async def make_rounds(controller: Controller[KafkaUser], cluster: Cluster) -> None:
    """Lasts as long as this replica leads."""
    users = cluster.use(Users)
    try:
        await _keep_looking(controller, cluster, users)
    finally:
        users.kafka.forget()
        users.ledger.forget()


async def _keep_looking(controller: Controller[KafkaUser], cluster: Cluster, users: Users) -> None:
    settings, kafka = users.settings, users.kafka

    def wake(names: Iterable[str]) -> None:
        for name in names:
            cluster.wake(controller, Key(settings.namespace, name), Priority.LOW)

    strangers: set[str] = set()
    next_pass, first = time.monotonic() + settings.pass_interval, True
    while True:
        outage = kafka.outage
        drifted = await kafka.refresh(cluster.client)
        users.metrics.reachable.set(not kafka.outage)
        if kafka.outage != outage:
            _log_outage(kafka.outage)
        recorded, present = users.ledger.names(), {user.name for user in cluster.cache.list(KafkaUser)}
        if due := time.monotonic() >= next_pass:
            next_pass = time.monotonic() + settings.pass_interval
            users.metrics.begin_round()
        if due or kafka.outage != outage:
            wake(recorded | present)
        else:
            # At the start every user that is there has been woken already.
            wake(recorded - present if first else recorded.intersection(map(owner_name, drifted)))
        found = set(find_strangers(kafka.access, recorded | present, users.admin.own_name, settings))
        users.metrics.strangers.set(len(found))
        if new := sorted(found - strangers):
            log.warning("Kafka has users with no KafkaUser; they stay", count=len(new), first=new[:STRANGERS_LOGGED])
        strangers, first = found, False
        pause = OUTAGE_RETRY_SECONDS if kafka.outage else settings.refresh_interval
        await asyncio.sleep(min(pause, next_pass - time.monotonic()))


def _log_outage(cause: str | None) -> None:
    if cause:
        log.error("Kafka cannot be read, so no user is ready", error=cause)
    else:
        log.info("Kafka can be read again")
