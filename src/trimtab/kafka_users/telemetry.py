"""The metrics and the health endpoints of Strimzi's User Operator."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from trimtab import Cluster, Conflict, Route
from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.settings import UserSettings


class Metrics:
    def __init__(
        self, registry: CollectorRegistry, settings: UserSettings, users: Callable[[], Collection[KafkaUser]]
    ) -> None:
        labels = {"kind": KafkaUser.api.kind, "namespace": settings.namespace, "selector": settings.selector_text}

        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"strimzi_reconciliations{name}", meaning, labels, registry=registry).labels(**labels)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, labels, registry=registry).labels(**labels)

        self._started = counter("", "Passes over a KafkaUser.")
        self._succeeded = counter("_successful", "Passes that ended well.")
        self._failed = counter("_failed", "Passes that failed.")
        self._rounds = counter("_periodical", "Periodic rounds over all KafkaUsers.")
        counter("_locked", "Always 0, because no pass waits for a lock.")
        counter("_already_enqueued", "Always 0, because the work queue merges repeats without counting them.")
        self._seconds = Histogram(
            "strimzi_reconciliations_duration_seconds",
            "How long a pass took.",
            labels,
            registry=registry,
            buckets=(1, 5, 10, 30, 60, 120, 300),
        ).labels(**labels)
        self._longest = self._longest_before = 0.0
        longest = gauge("strimzi_reconciliations_duration_seconds_max", "The longest pass of this round and the last.")
        longest.set_function(lambda: max(self._longest, self._longest_before))
        gauge("strimzi_resources", "KafkaUsers that the selector matches.").set_function(lambda: len(users()))
        paused = gauge("strimzi_resources_paused", "KafkaUsers that are paused.")
        paused.set_function(lambda: sum(user.paused for user in users()))
        self.reachable = gauge("trimtab_kafka_reachable", "1 if the last read of Kafka succeeded.")
        self.strangers = gauge("trimtab_kafka_strangers", "Names in Kafka that no KafkaUser accounts for.")

    def begin_round(self) -> None:
        self._rounds.inc()
        self._longest, self._longest_before = 0.0, self._longest

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Around one pass. One that was overtaken by a newer version has neither succeeded nor failed."""
        self._started.inc()
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            self._failed.inc(not isinstance(error, Conflict))
            raise
        else:
            self._succeeded.inc()
        finally:
            self._seconds.observe(seconds := time.monotonic() - started)
            self._longest = max(self._longest, seconds)


def _verdict(faults: list[str]) -> web.Response:
    return web.json_response({"status": "not-ok" if faults else "ok"}, status=500 if faults else 200)


async def _healthy(_: web.BaseRequest, cluster: Cluster) -> web.Response:
    return _verdict(cluster.health.not_live())


async def _ready(_: web.BaseRequest, cluster: Cluster) -> web.Response:
    return _verdict(cluster.health.not_ready())


# Neither looks at Kafka: restarting the operator would not bring it back.
HEALTH_ROUTES = (Route("/healthy", _healthy), Route("/ready", _ready))
