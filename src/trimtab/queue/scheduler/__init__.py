"""Who gets quota, who has to give it up, and why the rest wait. Pure: no I/O, and no clock of its own.

    scheduler = Scheduler(config)
    intake = Intake(config, scheduler)
    for obj in objects:
        intake.observe(None, obj)
    scheduler.settle(now)
    scheduler.take_reservations(now), scheduler.take_preemptions(), scheduler.reason(key)

`docs/scheduling.md` describes the design.
"""

from trimtab.queue.scheduler.engine import Reserve, Scheduler
from trimtab.queue.scheduler.intake import KINDS, Intake, kinds_for
from trimtab.queue.scheduler.passes import Preempt

__all__ = ["KINDS", "Intake", "Preempt", "Reserve", "Scheduler", "kinds_for"]
