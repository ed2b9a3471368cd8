"""Run as a process of its own. It signs each status with SIGNATURE, and fails on a negative size."""

import os

from tests.runtime.widgets import Copier, Widget
from trimtab import Election, Operator, Scope, Settings

NAMESPACE = os.environ["NAMESPACE"]


async def sign(widget, ctx):
    ctx.log.info("signing", size=widget.spec.size)
    if widget.spec.size < 0:
        raise RuntimeError("negative \x1b[2J")
    ctx.status.note = os.environ["SIGNATURE"]


election = Election("a", NAMESPACE, duration=2, renew_deadline=1.5, retry_period=0.2)
operator = Operator(Copier(sign), scopes={Widget: Scope(NAMESPACE)}, settings=Settings(election=election))
