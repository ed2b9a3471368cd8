"""Keeping a scheduler informed of all that the cache holds."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from trimtab import Cache, Key, Malformed, Resource
from trimtab.queue.controllers.turns import Turn
from trimtab.queue.scheduler import Intake


@asynccontextmanager
async def feeding(intake: Intake, cache: Cache, news: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
    """Takes in what there is before the block, and each change during it, calling `news` after each."""

    def changed(old: Resource | None, new: Resource | None) -> None:
        intake.observe(old, new)
        news()

    def unreadable(kind: type[Resource], key: Key, malformed: Malformed | None) -> None:
        intake.unreadable(kind, key, malformed)
        news()

    with ExitStack() as subscriptions:
        for kind in intake.kinds:
            subscriptions.enter_context(cache.subscribe(kind, changed, partial(unreadable, kind), replay=False))
            await _take_in(intake, cache, kind)
        yield


async def _take_in(intake: Intake, cache: Cache, kind: type[Resource]) -> None:
    turn = Turn()
    for obj in cache.list(kind):
        # One that has changed meanwhile has come through the subscription.
        if cache.get(kind, obj.key) is obj:
            intake.observe(None, obj)
        await turn.give_way()
    for key, malformed in cache.malformed(kind).items():
        intake.unreadable(kind, key, malformed)
