"""Spreads replays over the machine's cores."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing.queues import SimpleQueue
from typing import NamedTuple

from trimtab.queue.simulation.history import Job
from trimtab.queue.simulation.replay import Played, Replay, Run, Stuck
from trimtab.queue.simulation.setting import Setting

MOST_PROCESSES = 8
_PROGRESS_SECONDS = 0.1


class _Work(NamedTuple):
    settings: Sequence[Setting]
    jobs: Sequence[Job]
    resuming: bool
    done: SimpleQueue[int]


_work: _Work
"""Set in each worker. It comes with the fork, since pickling a history takes about as long as reading it."""


def play(
    settings: Sequence[Setting], jobs: Sequence[Job], resuming: bool, progress: Callable[[int], object]
) -> list[Played]:
    context, processes = multiprocessing.get_context("fork"), min(os.cpu_count() or 1, MOST_PROCESSES)
    work = _Work(settings, jobs, resuming, context.SimpleQueue())
    played = [Played(setting, jobs, [], []) for setting in settings]
    parts = [
        (side, part) for side, setting in enumerate(settings) for part in _dealt(setting.independent(jobs), processes)
    ]
    with ProcessPoolExecutor(min(processes, len(parts)), context, _begin, (work,)) as pool:
        futures = {pool.submit(_play_part, side, part): played[side] for side, part in parts}
        unfinished = set(futures)
        while unfinished:
            unfinished = wait(unfinished, _PROGRESS_SECONDS).not_done
            while not work.done.empty():
                progress(work.done.get())
    for future, whole in futures.items():
        runs, stuck = future.result()
        whole.runs.extend(runs)
        whole.stuck.extend(stuck)
    return played


def _dealt(groups: list[list[int]], hands: int) -> list[list[int]]:
    """Into parts of about the same size."""
    parts: list[list[int]] = [[] for _ in range(hands)]
    for group in sorted(groups, key=len, reverse=True):
        min(parts, key=len).extend(group)
    return [sorted(part) for part in parts if part]


def _begin(work: _Work) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _play_part(side: int, numbers: list[int]) -> tuple[list[Run], list[Stuck]]:
    return Replay(_work.settings[side], _work.jobs, _work.resuming).play(numbers, _work.done.put)
