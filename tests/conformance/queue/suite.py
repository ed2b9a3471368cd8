"""Runs many scenarios side by side, because each spends most of its time waiting to see that nothing changes."""

import asyncio
import itertools
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from tests.conformance.queue.cluster import Cluster
from tests.conformance.queue.kinds import STUBS, stub_crd
from tests.conformance.queue.player import Player
from tests.conformance.queue.pulse import Pulse
from tests.conformance.queue.stand_ins import sweep_workloads
from tests.conformance.queue.subject import Subject
from tests.installed import require_no_refusal
from trimtab.testing.driver import Driver

# A plane has one subject at a time, and so one configuration. A second lets the small groups pass the large one.
PLANES = 2


@dataclass(frozen=True)
class Options:
    command: str
    crds: Path | None
    v1beta1: bool
    record: bool
    parallel: int
    patience: float


class Suite:
    def __init__(self, scenarios, options, start_plane):
        self._options, self._start_plane = options, start_plane
        self._outcomes = {scenario: asyncio.Future() for scenario in scenarios}
        self._numbers = itertools.count()
        groups = defaultdict(list)
        for scenario in scenarios:
            groups[scenario.group].append(scenario)
        self._groups = sorted(groups.values(), key=len)
        self._running = asyncio.create_task(self._run())

    async def failure_of(self, scenario):
        """Waits for the scenario. None means that it passed."""
        outcome = self._outcomes[scenario]
        await asyncio.wait([outcome, self._running], return_when=asyncio.FIRST_COMPLETED)
        if not outcome.done():
            self._running.result()
        return outcome.result()

    async def close(self):
        self._running.cancel()
        await asyncio.wait([self._running])

    async def _run(self):
        async with asyncio.TaskGroup() as lanes:
            for _ in self._groups[:PLANES]:
                lanes.create_task(self._lane(self._prepare_plane()))

    def _prepare_plane(self):
        plane = self._start_plane()
        plane.apply(*map(stub_crd, STUBS), *filter(None, [self._options.crds]))
        return plane

    async def _lane(self, plane):
        async with Driver(plane) as driver:
            cluster = Cluster(driver, self._options.v1beta1)
            while self._groups:
                group = self._groups.pop()
                subject = Subject(self._options.command, plane, cluster, group[0].config)
                try:
                    await self._play_group(group, cluster, subject)
                finally:
                    await subject.stop()

    async def _play_group(self, group, cluster, subject):
        try:
            await subject.start()
        except AssertionError as error:
            for scenario in group:
                self._fail(scenario, f"the subject did not start: {error}", subject)
            return
        await sweep_workloads(cluster)
        slots = asyncio.Semaphore(self._options.parallel)
        # Other scenarios may hold up the scheduler on purpose, or restart it.
        pulse = Pulse(cluster) if self._options.record and all(each.generated for each in group) else None

        async def play(scenario):
            async with slots:
                await self._play(scenario, cluster, subject, pulse)

        async with pulse.beating() if pulse else nullcontext():
            await asyncio.gather(*map(play, group))

    async def _play(self, scenario, cluster, subject, pulse):
        prefix = f"s{next(self._numbers):03}x-"
        player = Player(scenario, prefix, cluster, subject, self._options.patience, pulse)
        try:
            await player.play(self._options.record)
            require_no_refusal(subject.process)
        except Exception as error:
            reason = error if isinstance(error, AssertionError) else repr(error)
            self._fail(scenario, f"{reason}\n($ stood for {prefix})", subject)
        else:
            if self._options.record:
                scenario.write()
            self._outcomes[scenario].set_result(None)
        await player.clean_up()

    def _fail(self, scenario, reason, subject):
        last_lines = "\n".join(subject.process.output().splitlines()[-10:])
        self._outcomes[scenario].set_result(f"{reason}\n\nThe end of {subject.process.log}:\n{last_lines}")
