"""Which workers are asked for room."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from trimtab.queue.api import Workload, conditions, states
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import ALL_AT_ONCE, INCREMENTAL, IncrementalDispatcher

ROUND = timedelta(minutes=5)


class Nomination(NamedTuple):
    clusters: tuple[str, ...]
    widens_in: timedelta | None = None


def nominate(
    workload: Workload, clusters: Sequence[str], down: Collection[str], config: Configuration, at: datetime
) -> Nomination:
    """`clusters` are those of the MultiKueueConfig. Rounds are counted from the status, so a restart loses none."""
    section, so_far = config.file.multi_kueue, workload.status.nominated_cluster_names
    if section.dispatcher_name == ALL_AT_ONCE:
        return Nomination(tuple(name for name in clusters if name not in down))
    if section.dispatcher_name != INCREMENTAL:
        return Nomination(so_far)
    configured = config.enabled("MultiKueueIncrementalDispatcherConfig")
    step = (section.incremental_dispatcher_config if configured else IncrementalDispatcher()).step_size
    ordered = clusters if config.enabled("MultiKueueIncrementalDispatcherRespectConfigOrder") else sorted(clusters)
    passed = (check.last_transition_time for check in states.checks_in(workload, "Ready"))
    began = max([states.since(workload, conditions.QUOTA_RESERVED) or at, *passed])
    rounds_over, into_round = divmod(max(at - began, timedelta(0)), ROUND)
    # A worker that is down takes no place in a round, and one that has been asked stays asked.
    due = [name for name in ordered if name not in down][: step * (rounds_over + 1)]
    asked = tuple(name for name in ordered if name in due or name in so_far)
    return Nomination(asked, ROUND - into_round if len(asked) < len(clusters) else None)
