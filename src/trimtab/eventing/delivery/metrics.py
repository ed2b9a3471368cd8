"""Metrics per Broker and Trigger. They are plain integers until a scrape, because every event touches them."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from trimtab.eventing.delivery.exchange import Exchange

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
_OUTCOMES = ("delivered", "dead_lettered", "parked", "expired")


@dataclass(slots=True)
class TriggerCounts:
    delivered: int = 0
    dead_lettered: int = 0
    parked: int = 0
    expired: int = 0
    stray_answers: int = 0
    looping_replies: int = 0
    codes: defaultdict[int | None, int] = field(default_factory=lambda: defaultdict(int))
    durations: list[int] = field(default_factory=lambda: [0] * (len(_BUCKETS) + 1))
    seconds: float = 0

    def attempted(self, code: int | None, seconds: float) -> None:
        self.codes[code] += 1
        self.durations[bisect_left(_BUCKETS, seconds)] += 1
        self.seconds += seconds


class ExchangeMetrics(Collector):
    def __init__(self, exchange: Exchange, identity: dict[str, str], enabled: Callable[[], bool]) -> None:
        self._exchange = exchange
        self._identity = identity
        self._enabled = enabled

    def collect(self) -> Iterator[Metric]:
        if not self._enabled():
            return
        yield InfoMetricFamily("trimtab_eventing", "METRICS_DOMAIN and POD_NAME", self._identity)
        received = CounterMetricFamily(
            "trimtab_broker_events", "Events sent to a Broker, by its answer", labels=("namespace", "broker", "code")
        )
        for key, hub in list(self._exchange.hubs.items()):
            for code, count in list(hub.answers.items()):
                received.add_metric((*key, str(code)), count)
        yield received
        yield from self._triggers()

    def _triggers(self) -> Iterator[Metric]:
        labels = ("namespace", "broker", "trigger")

        def counter(name: str, text: str, label: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"trimtab_trigger_{name}", text, labels=(*labels, label))

        def gauge(unit: str) -> GaugeMetricFamily:
            text = f"The {unit} that the log keeps for a Trigger"
            return GaugeMetricFamily(f"trimtab_trigger_backlog_{unit}", text, labels=(*labels, "state"))

        outcomes = counter("events", "Events that a Trigger is done with", "outcome")
        attempts = counter("attempts", "Requests to a subscriber, by its answer", "code")
        dropped = counter("dropped_replies", "Answers with a body that was not routed", "reason")
        events, size = gauge("events"), gauge("bytes")
        durations = HistogramMetricFamily("trimtab_trigger_attempt_seconds", "Time to an answer", labels=labels)
        for lane in list(self._exchange.lanes.values()):
            names, counts = (*lane.route.broker, lane.route.name), lane.counts
            for outcome in _OUTCOMES:
                outcomes.add_metric((*names, outcome), getattr(counts, outcome))
            for code, count in list(counts.codes.items()):
                attempts.add_metric((*names, str(code or "none")), count)
            dropped.add_metric((*names, "not_an_event"), counts.stray_answers)
            dropped.add_metric((*names, "hop_limit"), counts.looping_replies)
            for state, tally in (("owed", lane.backlog.owed), ("parked", lane.backlog.parked)):
                events.add_metric((*names, state), tally.events)
                size.add_metric((*names, state), tally.bytes)
            buckets = zip((*map(str, _BUCKETS), "+Inf"), accumulate(counts.durations), strict=True)
            durations.add_metric(names, list(buckets), counts.seconds)
        yield from (outcomes, attempts, dropped, events, size, durations)
