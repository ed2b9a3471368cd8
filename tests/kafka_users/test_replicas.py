"""Two replicas that share a Lease."""

import asyncio
import base64
from contextlib import closing

import pytest

from tests.kafka_users.samples import binding, rule
from trimtab import NotLeading
from trimtab.kafka_users.admin import Admin
from trimtab.kafka_users.plan import Changes
from trimtab.kafka_users.settings import read_settings
from trimtab.kube.transport import write_fence
from trimtab.testing import consistently, eventually


async def test_a_leader_that_returns_trusts_nothing_from_its_last_term(site, broker, proxy):
    settings = {"TRIMTAB_LEASE_DURATION_MS": 4000, "CACHE_REFRESH_INTERVAL_MS": 600_000}
    await site.start(kubeconfig=proxy.kubeconfig, **settings)
    await site.ready("changed", acls=[rule("first", "Read")])
    await site.ready("deleted")
    with proxy.hang():
        await site.start(kubeconfig=site.plane.subject_kubeconfig, **settings)
        site.edit("changed", spec={"authorization": {"acls": [rule("second", "Read")]}})
        site.delete("deleted")
        await eventually(broker.acls, equals={binding("changed", "READ", "second")})
        await eventually(lambda: b"deleted" not in base64.b64decode(site.ledger()[0]["data"]["ledger.json"]))
        await site.operator.stop()
        site.edit("changed", spec={"authorization": {"acls": [rule("first", "Read")]}})
        await asyncio.to_thread(broker.set_password, "deleted", "now a stranger's")
    await eventually(broker.acls, equals={binding("changed", "READ", "first")})
    await consistently(broker.passwords, equals={"changed", "deleted"})


async def test_no_write_reaches_kafka_once_the_lease_has_passed_on(site, broker):
    def fence():
        raise NotLeading("too late")

    endpoint = read_settings(site.environment(via=broker.kafka.address("PLAINTEXT"))).endpoint
    with closing(Admin(endpoint)) as admin:
        write_fence.set(fence)
        with pytest.raises(NotLeading):
            await admin.apply("late", Changes(set_password=True), b"password")
        assert await admin.read() == {}
