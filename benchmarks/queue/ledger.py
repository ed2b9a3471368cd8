"""Checks that speed was not bought by admitting too much."""

from collections import Counter

from benchmarks.queue.objects import Queue, Workload


class Ledger:
    """Replays the Workload watch, which is totally ordered, against the quotas."""

    def __init__(self) -> None:
        self.limits: Counter[str] = Counter()
        self.usage: Counter[str] = Counter()
        self.accounts: dict[str, list[str]] = {}
        self.charges: dict[str, str] = {}
        self.violations = 0

    def open(self, queue: Queue) -> None:
        self.accounts[queue.name] = [queue.name]
        self.limits[queue.name] = queue.nominal + queue.borrowing
        if queue.cohort:
            self.accounts[queue.name].append(queue.cohort)
            self.limits[queue.cohort] += queue.nominal

    def observe(self, seen: Workload, cpu: int) -> None:
        name, admission = seen.metadata.name, seen.status.admission
        queue = admission.cluster_queue if admission and not seen.holds("Finished") else ""
        before, self.charges[name] = self.charges.get(name, ""), queue
        if queue != before:
            for account in self.accounts.get(before, ()):
                self.usage[account] -= cpu
            for account in self.accounts.get(queue, ()):
                self.usage[account] += cpu
                self.violations += self.usage[account] > self.limits[account]
