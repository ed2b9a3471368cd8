"""`trimtab run queue --shadow`: watches another program schedule, and says where trimtab would differ."""

from __future__ import annotations

from functools import partial

from trimtab import Launch, Operator, Settings, Task
from trimtab.queue.config import load
from trimtab.queue.scheduler import KINDS
from trimtab.queue.shadow.watching import watch

PATIENCE_SECONDS = 15.0


def operator(launch: Launch, patience: float = PATIENCE_SECONDS) -> Operator:
    """It has no part that writes. Of the Configuration it takes the rules, and leaves the ports and the Lease."""
    load(launch.config)
    return Operator(
        Task("shadow", partial(watch, launch.config, patience), watches=KINDS),
        name="queue-shadow",
        settings=Settings(election=None, events=False),
    )
