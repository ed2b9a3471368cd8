"""An operator that runs inside a test."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

from trimtab.kube.credentials import load_credentials
from trimtab.kube.model import encode
from trimtab.kube.resource import Resource
from trimtab.runtime.manager import Manager
from trimtab.runtime.operator import Operator

START_SECONDS = 120


class RunningOperator:
    """`cluster` is the handle that its passes get, and `urls` tells where its probes and metrics are."""

    def __init__(self, operator: Operator, kubeconfig: Path) -> None:
        self.manager = Manager(operator, load_credentials(kubeconfig))
        self.cluster = self.manager.cluster
        self._as_cached: list[tuple[Resource, bytes]] = []
        self._task = asyncio.create_task(self._run())
        self._stopped = False

    @property
    def urls(self) -> dict[str, str]:
        return self.manager.urls

    async def started(self) -> None:
        """Waits until its CRDs and webhooks are in place and its cache is filled. Raises what stops it sooner."""
        waiting = asyncio.create_task(self.manager.started.wait())
        await asyncio.wait([waiting, self._task], timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        if self._task.done():
            await self.stop()
        if not self.manager.started.is_set():
            raise AssertionError(f"the operator did not start: {'; '.join(self.cluster.health.not_ready())}")

    async def stop(self) -> None:
        """Stops it as a signal would. Its webhooks stay registered."""
        if self._stopped:
            return
        self._stopped = True
        self._task.cancel()
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.result()
        for obj, before in self._as_cached:
            if (after := encode(obj)) != before:
                raise AssertionError(
                    f"the cached {obj.api.kind} {obj.key} was changed in place; copy what you want to change\n"
                    f"before: {before.decode()}\nafter:  {after.decode()}"
                )

    async def _run(self) -> None:
        cache, kinds = self.cluster.cache, self.manager.operator.kinds
        async with cache:
            cache.start(kinds)
            # Subscribing before the operator does lets us see each object before it can.
            with ExitStack() as subscriptions:
                for kind in kinds:
                    subscriptions.enter_context(cache.subscribe(kind, self._remember))
                await self.manager.run()

    def _remember(self, _: Resource | None, new: Resource | None) -> None:
        if new:
            self._as_cached.append((new, encode(new)))
