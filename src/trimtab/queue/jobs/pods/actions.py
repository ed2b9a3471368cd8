"""The writes to one pod."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from trimtab import Context, Json, NotFound, Priority, now
from trimtab.kube.model import plain
from trimtab.queue.api import keys
from trimtab.queue.jobs.document import Document
from trimtab.queue.jobs.frameworks.pod import TERMINATION_TARGET
from trimtab.queue.jobs.view import JobView


async def terminate(ctx: Context[Any], pod: JobView, reason: str, message: str) -> None:
    """Deletes a pod, after saying why in a condition that a Job's failure policy can match."""

    def patch_for(current: JobView) -> Json | None:
        present = Document(plain(current.status)).sequence("conditions")
        if any(condition["type"] == TERMINATION_TARGET for condition in present):
            return None
        condition = {"type": TERMINATION_TARGET, "status": "True", "reason": reason, "message": message}
        return {"status": {"conditions": [*present, condition | {"lastTransitionTime": now()}]}}

    with suppress(NotFound):
        pod = await ctx.writer.update_with(pod, patch_for, subresource="status", priority=Priority.URGENT)
        await ctx.writer.delete(pod, priority=Priority.URGENT)
        ctx.cluster.events.emit(pod, "Stopped", message)


async def release(ctx: Context[Any], pod: JobView) -> None:
    if keys.POD_FINALIZER in pod.metadata.finalizers:
        await ctx.writer.remove_finalizer(pod, keys.POD_FINALIZER)
