"""Quiet when idle, and sound through drift, outages and crashes."""

import asyncio
import random

import aiohttp
import pytest

from tests.kafka_users.samples import binding, rule
from trimtab.kafka_users.controller import Users
from trimtab.kafka_users.plan import Acl, Changes
from trimtab.testing import eventually

IMPATIENT = {"KAFKA_ADMIN_CLIENT_CONFIGURATION": "request.timeout.ms=1500\ndefault.api.timeout.ms=300"}


async def test_an_idle_hour_writes_nothing_but_each_password_once(site, tap):
    names, interval = [f"app-{number}" for number in range(32)], 100
    for name in names:
        site.create(name, acls=[rule(name, "Read", "Write")], quotas={"consumerByteRate": 4096})
    await site.start(
        kubeconfig=site.plane.subject_kubeconfig,
        via=tap.address,
        FULL_RECONCILIATION_INTERVAL_MS=interval,
        TRIMTAB_SCRAM_REWRITE_INTERVAL_MS=30 * interval,
    )
    for name in names:
        await site.settled(name)

    def kubernetes_writes():
        return sum(write["objectRef"].get("namespace") == site.namespace for write in site.plane.audited_writes())

    await site.periodic_passes()
    writes, started = kubernetes_writes(), asyncio.get_running_loop().time()
    assert (tap.items["acls"], tap.items["quotas"]) == (64, 32)
    tap.items.clear()
    await site.periodic_passes(30)
    await eventually(lambda: tap.items["scram"] >= 32)
    # Strimzi writes each password 30 times an hour or more. A busy machine stretches this test's hour.
    hours = (asyncio.get_running_loop().time() - started) / (30 * interval / 1000)
    assert tap.items["scram"] <= 32 * (int(hours) + 1)
    assert (kubernetes_writes(), tap.items["acls"], tap.items["quotas"]) == (writes, 0, 0)


async def test_a_restart_changes_no_secret_and_no_status(site, tap):
    await site.start(via=tap.address)
    await site.ready("by-password", acls=[rule("t", "Read")])
    await site.ready("by-certificate", "tls", quotas={"requestPercentage": 50})
    await site.operator.stop()
    before = [site.plane.request("GET", path)["items"] for path in (site.users, site.secrets)]
    await eventually(lambda: all(site.broker.state().values()))
    tap.items.clear()
    await site.start(via=tap.address, FULL_RECONCILIATION_INTERVAL_MS=100)
    await site.periodic_passes()
    assert [site.plane.request("GET", path)["items"] for path in (site.users, site.secrets)] == before
    await eventually(lambda: tap.items, equals={"scram": 1})


async def test_drift_is_repaired_with_no_periodic_pass(site, broker):
    await site.start(FULL_RECONCILIATION_INTERVAL_MS=10**9, CACHE_REFRESH_INTERVAL_MS=100)
    await site.ready("app", acls=[rule("t", "Read")], quotas={"producerByteRate": 1024})
    wanted = {"acls": {binding("app", "READ", "t")}, "quotas": {"app": {"producer_byte_rate": 1024}}, "scram": {"app"}}
    await eventually(broker.state, equals=wanted)
    broker.empty()
    broker.add_acls(binding("app", "WRITE", "t"))
    broker.set_quotas("app", {"request_percentage": 1})
    await eventually(broker.state, equals=wanted)
    await site.logs_in("app")


async def test_what_no_kafka_user_could_say_does_not_stop_the_operator(site, broker):
    broker.set_password("legacy", "secret", "SCRAM_SHA_256")
    broker.set_quotas("app", {"producer_byte_rate": 7}, client_id="one-client")
    await site.start(CACHE_REFRESH_INTERVAL_MS=100)
    users = site.operator.cluster.use(Users)
    await site.ready("first")
    exotic = {
        Acl("ALLOW", "DESCRIBE", "DELEGATION_TOKEN", "LITERAL", "t", "*"),
        Acl("ALLOW", "15", "TRANSACTIONAL_ID", "LITERAL", "t", "*"),
    }
    await users.admin.apply("legacy", Changes(add_acls=frozenset(exotic)))
    await eventually(lambda: users.kafka.access["legacy"].acls, equals=exotic)
    await site.ready("app", None)
    assert "app" not in users.kafka.access
    broker.set_quotas("app", {"producer_byte_rate": None}, client_id="one-client")
    await users.admin.erase("legacy", users.kafka.access["legacy"])


async def test_one_bad_item_fails_only_its_user_and_is_retried_alone(site, broker, tap):
    for number in range(20):
        site.create(f"app-{number}", quotas={"producerByteRate": number})
    await site.start(via=tap.address)
    failure = await site.settled("app-0", "NotReady", "producer_byte_rate must be greater than 0")
    assert failure["reason"] == "ExecutionException"
    for number in range(1, 20):
        await site.settled(f"app-{number}")
    await eventually(lambda: tap.items["quotas"] > 22)
    assert tap.items["scram"] == 20
    await site.logs_in("app-0")
    site.edit("app-0", spec={"quotas": None})
    await site.settled("app-0")


async def test_a_user_with_more_acls_than_one_batch_holds(site, broker):
    await site.start()
    operations = ["Read", "Write", "Create", "Delete", "Alter", "Describe", "AlterConfigs", "DescribeConfigs"]
    await site.ready("app", None, acls=[rule(f"t{number}", *operations) for number in range(150)])
    await eventually(lambda: len(broker.acls()), equals=1200)
    site.delete("app")
    await eventually(broker.acls, equals=set())


@pytest.mark.parametrize("silently", [False, True])
async def test_an_outage_shows_in_the_status_and_ends_by_itself(site, broker, tap, silently):
    await site.start(via=tap.address, CACHE_REFRESH_INTERVAL_MS=100, **IMPATIENT)
    kept = await site.ready("stays")
    await site.ready("leaves")
    tap.silent = silently
    if not silently:
        tap.close()
    await site.settled("stays", "NotReady", f"Kafka at {tap.address} is not reachable")
    site.create("comes")
    site.delete("leaves")
    await site.settled("comes", "NotReady", "is not reachable")
    for path in ("/healthy", "/ready"):
        async with aiohttp.request("GET", site.operator.urls[path]) as response:
            assert (response.status, await response.json()) == (200, {"status": "ok"})
    tap.silent = False
    if not silently:
        await tap.open()
    await site.settled("stays")
    await site.settled("comes")
    await eventually(broker.passwords, equals={"stays", "comes"})
    assert site.data("stays") == kept


async def test_a_bad_identity_shows_in_the_status_until_its_secret_is_mended(site):
    name = "local-user-operator-certs"
    good = site.secret(name)["data"]
    site.edit_secret(name, stringData={"entity-operator.key": "damaged"})
    await site.start()
    site.create("app")
    await site.settled("app", "NotReady", "must hold a PEM key in entity-operator.key")
    site.edit_secret(name, data=good)
    await site.settled("app")


async def test_a_broker_that_is_not_trusted_is_not_used(site):
    await site.start(CLUSTER_CA_CERT_SECRET_NAME="local-clients-ca-cert", **IMPATIENT)
    site.create("app")
    await site.settled("app", "NotReady", "CERTIFICATE_VERIFY_FAILED")


async def test_a_listener_that_never_answers_the_handshake_is_given_up(site, tap):
    tap.silent = True
    await site.start(KAFKA_BOOTSTRAP_SERVERS=tap.address, **IMPATIENT)
    site.create("app")
    await site.settled("app", "NotReady", "is not reachable")


async def test_a_rejected_login_is_named_without_its_password(site, broker):
    login = 'sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=M required username="nobody" password="hunter2";'
    await site.start(
        via=broker.kafka.address("SCRAM"), KAFKA_ADMIN_CLIENT_CONFIGURATION=f"security.protocol=SASL_PLAINTEXT\n{login}"
    )
    site.create("app")
    assert "hunter2" not in str(await site.settled("app", "NotReady", "rejects the operator's login"))


async def test_acls_are_left_alone_where_they_are_not_managed(site, broker):
    broker.add_acls(binding("app", "READ", "t"))
    await site.start(ACLS_ADMIN_API_SUPPORTED="false")
    await site.ready("app")
    await eventually(broker.passwords, equals={"app"})
    site.delete("app")
    await eventually(broker.passwords, equals=set())
    assert broker.acls() == {binding("app", "READ", "t")}


async def test_pausing_resuming_and_the_metrics(site, broker):
    await site.start()
    site.create("app", metadata={"annotations": {"strimzi.io/pause-reconciliation": "true"}})
    await eventually(lambda: site.user("app")["status"]["observedGeneration"], equals=0)
    assert (await site.metric("strimzi_resources"), await site.metric("strimzi_resources_paused")) == (1, 1)
    assert site.secret("app") is None
    site.edit("app", metadata={"annotations": None})
    await site.settled("app")
    assert await site.metric("strimzi_resources_paused") == 0
    assert await site.metric("strimzi_reconciliations_successful_total") >= 2
    assert await site.metric("strimzi_reconciliations_failed_total") == 0
    assert await site.metric("strimzi_reconciliations_duration_seconds_max") > 0


async def test_kill_9_at_random_moments_leaves_no_password_that_fails(site, broker, trimtab_run):
    dice, names, seen = random.Random(4), [f"app-{number}" for number in range(12)], set()
    site.create_secret("vault", {"password": "password-0"})

    def start():
        addresses = ("--probe-address", ":0", "--metrics-address", ":0")
        env = site.environment(LOG_LEVEL="DEBUG")
        return trimtab_run("kafka-users", *addresses, kubeconfig=site.kubeconfig, env=env)

    for index, name in enumerate(names):
        site.create(name, password_from="vault" if index % 3 == 0 else None, acls=[rule(name, "Read")])
    logs = ""
    for life in range(1, 7):
        process = start()
        await site.ready(f"witness-{life}", None)
        process.freeze()
        site.edit_secret("vault", stringData={"password": f"password-{life}"})
        for name in dice.sample(names, 6):
            site.plane.request("DELETE", site.secrets + f"?fieldSelector=metadata.name={name}")
        site.create(f"brief-{life}", acls=[rule("brief", "Read")])
        process.thaw()
        await asyncio.sleep(dice.uniform(0, 0.15))
        process.kill()
        site.delete(f"brief-{life}")
        logs += process.output()
        seen |= {data["password"].decode() for name in names if (data := site.data(name))}
    start()
    await eventually(lambda: site.data("app-0")["password"], equals=b"password-6")
    for name in names:
        await eventually(lambda: site.data(name))  # noqa: B023
        await site.logs_in(name)
    await eventually(broker.passwords, equals=set(names))
    await eventually(broker.acls, equals={binding(name, "READ", name) for name in names})
    assert "changing Kafka" in logs
    assert not [password for password in seen if password in logs]
