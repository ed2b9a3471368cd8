"""The operator removes what is its own, and nothing else."""

import asyncio
import json
from base64 import b64decode

from tests.kafka_users.installing import VERSIONS, serve_kafka_users
from tests.kafka_users.samples import binding, rule
from trimtab import Key
from trimtab.kafka_users.controller import Users
from trimtab.kafka_users.ledger import PAGE_SIZE
from trimtab.kube.builtin.core import Secret
from trimtab.testing import eventually

OFTEN = {"FULL_RECONCILIATION_INTERVAL_MS": 100}
FULL = {"acls": [rule("orders", "Read")], "quotas": {"producerByteRate": 1024}}
PAUSED = {"annotations": {"strimzi.io/pause-reconciliation": "true"}}
NOTHING = {"acls": set(), "quotas": {}, "scram": set()}


def recorded(site):
    pages = (json.loads(b64decode(page["data"]["ledger.json"])) for page in site.ledger())
    return {name for page in pages for name in page["users"]}


def lose_the_ledger(site):
    names = [page["metadata"]["name"] for page in site.ledger()]
    for name in names:
        site.plane.request("DELETE", f"{site.secrets}/{name}")
    return names


def make_by_hand(broker, name):
    broker.add_acls(binding(name, "READ", "t"))
    broker.set_quotas(name, {"consumer_byte_rate": 5})
    broker.set_password(name, "by hand")


async def test_strangers_and_their_namesake_secrets_stay_and_so_does_the_operators_login(site, broker):
    make_by_hand(broker, "db")
    broker.add_acls(*(binding(name, "READ", "t") for name in ("CN=db,O=x", "*", "ANONYMOUS")))
    broker.add_acls(("User:op=1,2", "ALLOW", "ALL", "CLUSTER", "LITERAL", "kafka-cluster", "*"))
    broker.set_password("op=1,2", 'pä"ss')
    secret, before = site.create_secret("db", {"password": "the database's"}), broker.state()
    login = (
        'security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=M required username="op=1,2" '
    )
    await site.start(
        via=broker.kafka.address("SCRAM"), KAFKA_ADMIN_CLIENT_CONFIGURATION=login + """password='pä"ss';""", **OFTEN
    )
    await site.ready("app", **FULL)
    site.delete("app")
    await eventually(lambda: recorded(site), equals=set())
    await site.periodic_passes()
    await eventually(broker.state, equals=before)
    assert site.secret("db") == secret
    await eventually(lambda: site.metric("trimtab_kafka_strangers"), equals=2)


async def test_a_wrong_selector_or_a_lost_label_deletes_nothing(site, broker):
    await site.start(**OFTEN)
    data = await site.ready("app", **FULL)
    await site.logs_in("app")
    before = broker.state()
    site.edit("app", metadata={"labels": None})
    await site.periodic_passes()
    await site.operator.stop()
    await site.start(LABELS="strimzi.io/cluster=typo", **OFTEN)
    await site.periodic_passes()
    assert (broker.state(), site.data("app")) == (before, data)


async def test_a_foreign_secret_is_not_overwritten_and_kafka_gets_no_password(site, broker):
    secret = site.create_secret("app", {"ca.key": "precious"})
    await site.start()
    site.create("app", **FULL)
    await site.settled("app", "NotReady", "the Secret app exists and is not this user's")
    assert broker.state() == NOTHING
    site.delete("app")
    await eventually(lambda: recorded(site), equals=set())
    assert site.secret("app") == secret


async def test_deleting_a_user_that_never_took_effect_spares_its_namesake_in_kafka(site, broker):
    for name in ("clashes", "waits", "unwritable", "paused"):
        make_by_hand(broker, name)
    await eventually(lambda: [len(part) for part in broker.state().values()], equals=[4, 4, 4])
    before = broker.state()
    site.create_secret("clashes", {"password": "the database's"})
    site.create("clashes")
    site.create("waits", password_from="nowhere")
    site.create("unwritable", template={"secret": {"metadata": {"labels": {"not a key": "x"}}}})
    site.create("paused", metadata=PAUSED)
    await site.start(**OFTEN)
    await eventually(lambda: site.user("paused")["status"])
    for name in ("clashes", "waits", "unwritable"):
        await site.settled(name, "NotReady")
        site.delete(name)
    site.delete("paused")
    await site.periodic_passes(2)
    assert (broker.state(), site.ledger()) == (before, [])


async def test_users_taken_over_while_paused_or_failing_are_erased_all_the_same(site, broker):
    site.create_secret("vault", {"password": "given"})
    await site.start()
    await site.ready("paused", None, **FULL)
    await site.ready("fails", password_from="vault", **FULL)
    site.edit("paused", metadata=PAUSED)
    site.plane.request("DELETE", f"{site.secrets}/vault")
    await site.settled("paused", "ReconciliationPaused")
    await site.settled("fails", "NotReady")
    await site.operator.stop()
    lose_the_ledger(site)
    await site.start()
    await eventually(lambda: recorded(site), equals={"paused", "fails"})
    site.delete("paused")
    site.delete("fails")
    await eventually(broker.state, equals=NOTHING)


async def test_a_user_deleted_just_after_the_ledger_was_lost_cannot_log_in(site):
    await site.start(FULL_RECONCILIATION_INTERVAL_MS=10**9)
    data = await site.ready("app")
    await site.logs_in("app")
    [page] = lose_the_ledger(site)
    await eventually(lambda: site.operator.cluster.cache.get(Secret, Key(site.namespace, page)) is None)
    site.delete("app")
    await site.logs_in("app", data, expected=False)


async def test_a_secret_that_cannot_be_written_leaves_no_lost_password_in_kafka(site, broker):
    await site.start()
    site.create("app", template={"secret": {"metadata": {"labels": {"not a key": "x"}}}})
    await site.settled("app", "NotReady", "not a key")
    assert broker.state() == NOTHING


async def test_secrets_restored_before_their_users_cost_nothing(site, broker):
    await site.start()
    data = await site.ready("app", **FULL)
    await site.logs_in("app")
    await site.operator.stop()
    before, backup = broker.state(), [site.secret("app"), *site.ledger()]
    site.delete("app")
    for secret in backup:
        site.plane.request("DELETE", f"{site.secrets}/{secret['metadata']['name']}")
        del secret["metadata"]["resourceVersion"]
        site.plane.request("POST", site.secrets, secret)
    await site.start(**OFTEN)
    await site.periodic_passes()
    assert (broker.state(), site.data("app")) == (before, data)
    assert await site.ready("app", **FULL) == data


async def test_a_user_deleted_while_the_operator_was_down_goes_with_all_under_its_names(site, broker):
    await site.start()
    data = await site.ready("app", **FULL)
    await site.ready("external", "tls-external", **FULL)
    await site.operator.stop()
    broker.add_acls(binding("app", "WRITE", "by-hand"), binding("CN=app", "WRITE", "by-hand"))
    broker.set_password("app", "weaker", "SCRAM_SHA_256")
    site.delete("app")
    site.delete("external")
    await site.start()
    await eventually(broker.state, equals=NOTHING)
    await eventually(lambda: broker.passwords("SCRAM_SHA_256"), equals=set())
    await site.logs_in("app", data, expected=False)
    assert site.secret("app") is None


async def test_a_name_is_free_again_once_its_user_has_been_erased(site, broker):
    await site.start(**OFTEN)
    await site.ready("app", **FULL)
    site.delete("app")
    await eventually(lambda: recorded(site), equals=set())
    make_by_hand(broker, "app")
    before = broker.state()
    await site.periodic_passes(2)
    assert broker.state() == before


async def test_a_kind_that_is_not_served_is_not_taken_for_deleted_users(site, broker):
    await site.start(**OFTEN)
    data = await site.ready("app", **FULL)
    await site.logs_in("app")
    before = broker.state()
    await serve_kafka_users(site.plane)
    await eventually(lambda: site.metric("strimzi_reconciliations_failed_total"))
    assert (broker.state(), site.data("app")) == (before, data)
    await serve_kafka_users(site.plane, *VERSIONS)
    await eventually(lambda: site.metric("strimzi_resources"), equals=1)


async def test_a_user_that_is_being_deleted_gets_no_new_secret(site):
    await site.start(**OFTEN)
    await site.ready("app", metadata={"finalizers": ["example.org/hold"]})
    site.delete("app")
    await site.periodic_passes()
    site.plane.request("DELETE", f"{site.secrets}/app")
    await site.periodic_passes()
    assert site.secret("app") is None


async def test_a_page_from_a_later_version_is_neither_trusted_nor_overwritten(site, broker):
    await site.start()
    await site.ready("old")
    await site.operator.stop()
    [page] = site.ledger()
    name, later = page["metadata"]["name"], {"version": 2, "uid": page["metadata"]["uid"], "users": ["old"]}
    # Another name would lose the ledgers that are out there.
    assert name == "trimtab-kafka-users-0739386e20-0"
    site.edit_secret(name, stringData={"ledger.json": json.dumps(later)})
    site.delete("old")
    await site.start(**OFTEN)
    await site.ready("new")
    await site.periodic_passes()
    assert json.loads(site.data(name)["ledger.json"]) == later
    await eventually(broker.passwords, equals={"old", "new"})


async def test_the_ledger_holds_twenty_thousand_of_the_longest_names(site, monkeypatch):
    await site.start()
    cluster = site.operator.cluster
    ledger, names = cluster.use(Users).ledger, {f"{number:0253}" for number in range(20_000)}
    # These have no KafkaUser, and a round that found them would erase them.
    monkeypatch.setattr(cluster, "wake", lambda *_: None)
    await asyncio.gather(*map(ledger.claim, names))
    assert recorded(site) == names
    assert len(site.ledger()) == 20_000 / PAGE_SIZE
    await asyncio.gather(*map(ledger.release, names))
    assert recorded(site) == set()
