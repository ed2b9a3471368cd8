"""The fixtures that live in a test's event loop."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest_asyncio

if TYPE_CHECKING:
    from trimtab.kube.client import Client
    from trimtab.local.plane import ControlPlane
    from trimtab.runtime.operator import Operator
    from trimtab.testing.running import RunningOperator


@pytest_asyncio.fixture
async def client(plane: ControlPlane) -> AsyncIterator[Client]:
    """A client for `plane`, as its administrator."""
    from trimtab.kube.client import Client
    from trimtab.kube.credentials import load_credentials

    async with Client(load_credentials(plane.kubeconfig), field_manager="test") as connected:
        yield connected


@pytest_asyncio.fixture
async def run_operator(
    plane: ControlPlane, _webhooks_removed: None
) -> AsyncIterator[Callable[..., Awaitable[RunningOperator]]]:
    """`await run_operator(operator)` starts it in this process, as the plane's subject or with another `kubeconfig`.

    When the test ends it is stopped and its webhooks are removed. The test fails if the operator crashed, or
    changed a cached object in place.
    """
    from trimtab.testing.running import RunningOperator

    async with AsyncExitStack() as stack:

        async def run(operator: Operator, *, kubeconfig: Path | None = None, wait: bool = True) -> RunningOperator:
            running = RunningOperator(operator, kubeconfig or plane.subject_kubeconfig)
            stack.push_async_callback(running.stop)
            if wait:
                await running.started()
            return running

        yield run
