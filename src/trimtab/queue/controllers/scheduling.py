"""One term of the scheduler. Its state comes from the cache alone, so a new leader starts right."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from trimtab import Cluster, Right, Task
from trimtab.queue.api import Workload
from trimtab.queue.config import Configuration
from trimtab.queue.controllers.decisions import Decisions
from trimtab.queue.controllers.explanations import Explanations
from trimtab.queue.controllers.feed import feeding
from trimtab.queue.controllers.statuses import Statuses
from trimtab.queue.controllers.turns import Turn
from trimtab.queue.metrics import History
from trimtab.queue.scheduler import Intake, Scheduler, kinds_for
from trimtab.queue.topology.controllers import Placements


def scheduling(config: Configuration, statuses: Statuses, placements: Placements) -> Task:
    async def run(cluster: Cluster) -> None:
        await Term(config, cluster, statuses, placements).run()

    rights = [Right(Workload, "patch", subresource="status")]
    return Task("scheduler", run, watches=kinds_for(config), rights=rights)


class Term:
    def __init__(self, config: Configuration, cluster: Cluster, statuses: Statuses, placements: Placements) -> None:
        self._cluster, self._statuses, self._placements = cluster, statuses, placements
        self._scheduler = Scheduler(config)
        self._intake = Intake(config, self._scheduler, deferring=True)
        self._news = asyncio.Event()

    async def run(self) -> None:
        cluster, scheduler = self._cluster, self._scheduler
        cluster.use(History).scheduler = scheduler
        async with feeding(self._intake, cluster.cache, self._news.set):
            with self._placements.through(scheduler, self._intake, self._news.set):
                async with asyncio.TaskGroup() as tasks:
                    decisions = Decisions(cluster, scheduler, self._intake, tasks, self._news.set)
                    explanations = Explanations(cluster, scheduler, self._intake, decisions)
                    tasks.create_task(explanations.run())
                    tasks.create_task(self._statuses.follow(cluster, scheduler, self._news.set))
                    while True:
                        await self._decide(decisions, explanations)
                        await self._wait_for_news()

    async def _decide(self, decisions: Decisions, explanations: Explanations) -> None:
        def publish() -> None:
            decisions.send()
            explanations.nudge()
            self._statuses.nudge()

        began, sent, rounds, turn = time.perf_counter(), decisions.reservations, 0, Turn()
        while True:
            while self._intake.behind:
                self._intake.catch_up()
                await turn.give_way()
            if not self._scheduler.advance(time.time()):
                break
            rounds += 1
            if turn.over:
                publish()
                await turn.give_way()
        self._news.clear()
        publish()
        if rounds:
            self._cluster.use(History).attempted(decisions.reservations > sent, time.perf_counter() - began)

    async def _wait_for_news(self) -> None:
        seconds = self._scheduler.next_due - time.time()
        with suppress(TimeoutError):
            async with asyncio.timeout(max(0, seconds) if seconds < float("inf") else None):
                await self._news.wait()
