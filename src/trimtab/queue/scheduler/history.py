"""What each LocalQueue has used lately, by which admission fair sharing orders them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from trimtab.kube.resource import Key
from trimtab.queue.api import LocalQueue
from trimtab.queue.config.sections import AdmissionFairSharing
from trimtab.queue.scheduler.amounts import Slot, quantity_of

Amounts = Iterable[tuple[Slot, int]]


class Consumption:
    """A moving average of usage, in each resource's own unit."""

    def __init__(self, settings: AdmissionFairSharing) -> None:
        self._settings = settings
        self.weight = 1.0
        self.average: dict[str, float] = {}
        self.sampled_at: float | None = None
        self._planned: Counter[Slot] = Counter()
        self._reserved: dict[Key, Amounts] = {}
        self._score: float | None = None

    def follow(self, queue: LocalQueue) -> None:
        """Takes its weight and, the first time, the average that the last leader left in its status."""
        self.weight = float(queue.spec.fair_sharing.weight) if queue.spec.fair_sharing else 1.0
        stored = queue.status.fair_sharing and queue.status.fair_sharing.admission_fair_sharing_status
        if stored and self.sampled_at is None:
            self.average = {resource: float(used) for resource, used in stored.consumed_resources.items()}
            self.sampled_at, self._score = stored.last_update.timestamp(), None

    @property
    def score(self) -> float:
        """The lower goes first."""
        if self._score is None:
            weights, average = self._settings.resource_weights, self._with_entry_fee(self._planned.items())
            self._score = sum(weights.get(resource, 1) * used for resource, used in sorted(average.items()))
        return self._score / self.weight if self.weight > 0 else math.inf

    def plan(self, usage: Amounts, sign: int) -> None:
        """An admission counts at once, or one LocalQueue could take everything between two samples."""
        for slot, amount in usage:
            self._planned[slot] += sign * amount
        self._score = None

    def reserve(self, workload: Key, usage: Amounts) -> None:
        """It goes on counting as a plan does, and only once, however often its checks send it back."""
        self.forget(workload)
        self._reserved[workload] = tuple(usage)
        self.plan(self._reserved[workload], 1)

    def confirm(self, workload: Key) -> None:
        """It is admitted, so what it reserved joins the average."""
        if usage := self._reserved.get(workload):
            self.admit(usage)
        self.forget(workload)

    def forget(self, workload: Key) -> None:
        if usage := self._reserved.pop(workload, None):
            self.plan(usage, -1)

    def admit(self, usage: Amounts) -> None:
        self.average, self._score = self._with_entry_fee(usage), None

    def sample(self, usage: Amounts, now: float) -> None:
        rate = self._rate(now - self.sampled_at) if self.sampled_at is not None else 0
        self.average = {resource: used * (1 - rate) for resource, used in self.average.items()}
        self.average = self._plus(usage, rate) if self._settings.usage_half_life_time else {}
        self.sampled_at, self._score = now, None

    def _rate(self, seconds: float) -> float:
        half_life = self._settings.usage_half_life_time.total_seconds()
        return 1 - math.pow(0.5, max(0, seconds) / half_life) if half_life else 0

    def _with_entry_fee(self, usage: Amounts) -> dict[str, float]:
        return self._plus(usage, self._rate(self._settings.usage_sampling_interval.total_seconds()))

    def _plus(self, usage: Amounts, rate: float) -> dict[str, float]:
        total = dict(self.average)
        for (_, resource), amount in usage:
            total[resource] = total.get(resource, 0) + rate * float(quantity_of(resource, amount))
        return total
