"""The queue operator without its scheduler, so that a test decides when a Workload gets quota."""

import asyncio
from contextlib import suppress

import pytest
import pytest_asyncio

from tests.queue.api import samples
from trimtab import Client, Forbidden, Manager, Operator, Settings, load_credentials
from trimtab.queue import lifecycle, metrics, webhooks
from trimtab.queue.api import KINDS, ClusterQueue
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import (
    Duration,
    File,
    LocalQueueMetrics,
    Metrics,
    Retention,
    RetentionPolicies,
    Selector,
)
from trimtab.testing import eventually

CONFIG = Configuration(
    File(
        feature_gates={"PartialAdmission": False},
        metrics=Metrics(
            enable_cluster_queue_resources=True,
            local_queue_metrics=LocalQueueMetrics(enable=True, local_queue_selector=Selector.parse("!unreported")),
        ),
        object_retention_policies=RetentionPolicies(workloads=Retention(after_finished=Duration(hours=1))),
    )
)


@pytest.fixture(scope="module")
def plane(start_module_plane):
    """A server of its own, because webhooks stay registered."""
    return start_module_plane()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def manager(plane):
    parts = [*lifecycle.parts(CONFIG), *webhooks.parts(CONFIG), metrics.reporting(CONFIG, metrics.History(CONFIG))]
    operator = Operator(*parts, name="queue", crds=KINDS, settings=Settings(election=None))
    manager = Manager(operator, load_credentials(plane.subject_kubeconfig))
    running = asyncio.create_task(manager.run())
    await eventually(lambda: running.done() or manager.started.is_set())
    if running.done():
        running.result()
    yield manager
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(plane, manager):
    async with Client(load_credentials(plane.kubeconfig), field_manager="test") as client:

        async def webhooks_are_called():
            probe = {"metadata": {"name": "probe"}}
            if (await client.create_from(ClusterQueue, probe, dry_run=True)).metadata.finalizers:
                probe["spec"] = {"resourceGroups": [samples.group(nominalQuota=-1)]}
                with suppress(Forbidden):
                    await client.create_from(ClusterQueue, probe, dry_run=True)
                    return False
                return True
            return False

        await eventually(webhooks_are_called)
        yield client
