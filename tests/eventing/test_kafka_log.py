"""What is particular to the log on Kafka. Another client library looks at the topics and meddles with them."""

import asyncio
import threading
import time
import tracemalloc
import uuid
from contextlib import AsyncExitStack, closing, suppress

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition, admin
from msgspec.structs import replace

from tests.eventing.logs import backlog_of, drain, event, fill, kafka_log, taken
from trimtab import Key, UsageError
from trimtab.eventing.delivery.kafka.records import retry_tier
from trimtab.eventing.delivery.kafka.settings import PREFIX, KafkaSettings
from trimtab.eventing.delivery.log import LogUnavailable
from trimtab.testing import consistently, eventually

SECONDS = 60


class Outsider:
    def __init__(self, kafka):
        self.servers = kafka.address("PLAINTEXT")
        self._options = {"bootstrap.servers": self.servers, "log_level": 0}
        self.admin = admin.AdminClient(self._options)

    def done(self, futures):
        return [future.result(SECONDS) for future in futures.values()]

    def offsets(self, topic):
        """The first and the next."""
        with closing(Consumer(self._options | {"group.id": "outsider"})) as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, 0), SECONDS)

    def write(self, topic, value, key=None):
        producer = Producer(self._options)
        producer.produce(topic, value, key, partition=0)
        assert producer.flush(SECONDS) == 0

    def configure(self, topic, name, value):
        entry = admin.ConfigEntry(name, value, incremental_operation=admin.AlterConfigOpType.SET)
        self.done(
            self.admin.incremental_alter_configs([admin.ConfigResource("topic", topic, incremental_configs=[entry])])
        )

    def setting(self, topic, name):
        return self.done(self.admin.describe_configs([admin.ConfigResource("topic", topic)]))[0][name].value


@pytest.fixture
def outsider(kafka):
    return Outsider(kafka)


@pytest.fixture
def open_log(outsider):
    return kafka_log(outsider.servers, PARTITIONS="1")


def finish_all(backlog, finished):
    def work(_=0):
        while delivery := backlog.take():
            finished.append(int(delivery.event.attributes["id"]))
            backlog.finish(delivery)

    backlog.on_ready = work
    work()


async def refusal(open_log):
    with pytest.raises(UsageError) as refused:
        async with open_log():
            pass
    return str(refused.value)


async def test_replicas_share_the_work_and_each_knows_all_backlogs(outsider):
    open_log, shares = kafka_log(outsider.servers), ([], [])
    async with open_log() as first, open_log() as second:
        await eventually(lambda: all(log._share.partitions for log in (first, second)), timeout=SECONDS)
        await eventually(lambda: len(first._share.partitions) + len(second._share.partitions), equals=5)
        backlog_of(first, "idle")
        for number in range(60):
            await first.append(event(number), [backlog_of(first), backlog_of(first, "b")])
        await eventually(lambda: "uid-idle" in second)
        await eventually(lambda: [backlog_of(log).owed.events for log in (first, second)], equals=[60, 60])
        for log in (first, second):
            while delivery := backlog_of(log).take():
                backlog_of(log).park(delivery)
        tallies = [tally for log in (first, second) for tally in (backlog_of(log).owed, backlog_of(log).parked)]
        await eventually(lambda: [tally.events for tally in tallies], equals=[0, 60, 0, 60])
        other = next(log for log in (first, second) if (log.topics.parked, 0) not in log._share.partitions)
        assert await backlog_of(other).replay() == 60
        await eventually(lambda: [tally.events for tally in tallies], equals=[60, 0, 60, 0])
        for log, share in zip((first, second), shares, strict=True):
            finish_all(backlog_of(log, "b"), share)
        await eventually(lambda: sorted(shares[0] + shares[1]), equals=list(range(60)))
        assert all(shares)


async def test_a_tail_sees_what_another_replica_takes_in_and_nothing_is_copied_without_one(open_log, outsider):
    broker, seen = Key("ns", "default"), []
    async with open_log() as first, open_log() as second:
        second.show(broker, event("unwatched"))
        async with first.watch(broker, seen.append):
            await eventually(lambda: second._ledger.watched)
            first.show(broker, event("own"))
            second.show(Key("ns", "other"), event("elsewhere"))
            second.show(broker, event("wanted"))
            await eventually(lambda: seen, equals=[event("wanted")])
            await eventually(lambda: outsider.offsets(first.topics.tail), equals=(0, 2))
            assert seen == [event("wanted")]


async def test_a_stalled_trigger_holds_up_no_other_and_its_backlog_stays_in_kafka(open_log):
    async with open_log() as log:
        stalled, brisk, finished = backlog_of(log), backlog_of(log, "b"), []
        finish_all(brisk, finished)
        await fill(log, [stalled, brisk], 2000, size=4000)
        tracemalloc.start()
        await fill(log, [stalled, brisk], 10000, size=4000)
        await eventually(lambda: len(finished), equals=12000, timeout=SECONDS)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert kept < 8 * 2**20 < 40 * 2**20 < stalled.owed.bytes
    async with open_log() as log:
        await drain(backlog_of(log), 12000)
        assert backlog_of(log, "b").owed.events == 0


async def test_two_thousand_triggers_need_no_more_connections_or_threads_than_one(open_log, kafka):
    def in_use():
        port = int(kafka.address("PLAINTEXT").rpartition(":")[2])
        return sum(each.raddr[1:] == (port,) for each in psutil.Process().net_connections()), threading.active_count()

    async with open_log() as log:
        await fill(log, [backlog_of(log)], 3000)
        await drain(backlog_of(log), 3000)
        connections, threads = in_use()
        backlogs = [backlog_of(log, f"t{number}") for number in range(2000)]
        await asyncio.gather(*(log.append(event(number), [backlog]) for number, backlog in enumerate(backlogs)))
        for backlog in backlogs:
            backlog.defer(await taken(backlog), time.time() + 2)
        assert [(await taken(backlog)).event for backlog in backlogs] == [event(number) for number in range(2000)]
        assert in_use() <= (connections + 2, threads)


async def test_only_what_nobody_needs_is_trimmed_and_one_old_event_does_not_keep_the_rest(
    open_log, outsider, monkeypatch
):
    monkeypatch.setattr("trimtab.eventing.delivery.kafka.upkeep.TRIM_SECONDS", 0)

    async def start_after_compacting():
        await log.compact()
        return outsider.offsets(log.topics.events)[0]

    async def pass_some_traffic():
        await fill(log, [brisk], 200, size=1000)
        await drain(brisk, 200)
        return await start_after_compacting()

    async with open_log() as log:
        stalled, brisk = backlog_of(log), backlog_of(log, "b")
        await log.append(event("first"), [brisk])
        await log.append(event("old"), [stalled])
        await drain(brisk, 1)
        await eventually(pass_some_traffic, equals=1)
        await consistently(start_after_compacting, equals=1, seconds=0.5)
        monkeypatch.setattr("trimtab.eventing.delivery.kafka.upkeep.SWEEP_BYTES", 100_000)
        while await pass_some_traffic() == 1:
            pass
    async with open_log() as log:
        assert (await taken(backlog_of(log))).event == event("old")


async def sweep_twice(log, monkeypatch, traffic):
    """The second sweep moves what is from before the first."""
    monkeypatch.setattr("trimtab.eventing.delivery.kafka.upkeep.SWEEP_BYTES", 100_000)
    monkeypatch.setattr("trimtab.eventing.delivery.kafka.upkeep.TRIM_SECONDS", 0)
    for _ in range(2):
        await log.append(event("traffic", 200_000), [busy := backlog_of(log, "busy")])
        await traffic(busy, await taken(busy))
        await log.compact()


async def test_one_parked_event_does_not_keep_what_has_expired_after_it(open_log, outsider, monkeypatch):
    async def park(backlog, number):
        await log.append(event(number), [backlog])
        before = backlog.parked.events
        backlog.park(await taken(backlog))
        await eventually(lambda: (backlog.owed.events, backlog.parked.events), equals=(0, before + 1))

    async def expired(busy, delivery):
        await park(quiet, quiet.parked.events)
        busy.park(delivery)
        await eventually(lambda: busy.expire(0, 0), equals=1)
        await park(quiet, quiet.parked.events)

    async def all_the_old_is_gone():
        await log.compact()
        return outsider.offsets(log.topics.parked)[0] >= 8

    async with open_log() as log:
        quiet, replayed = backlog_of(log), backlog_of(log, "b")
        await park(replayed, "replayed")
        await replayed.replay()
        await eventually(lambda: replayed.owed.events, equals=1)
        await sweep_twice(log, monkeypatch, expired)
        await eventually(all_the_old_is_gone)
    async with open_log() as log:
        assert (await taken(backlog_of(log, "b"))).event == event("replayed")
        await eventually((quiet := backlog_of(log)).replay, equals=4)
        assert [(await taken(quiet)).event for _ in range(4)] == [event(number) for number in range(4)]


async def test_a_retry_that_is_moved_does_not_wait_behind_a_later_one(open_log, monkeypatch):
    async def retried(busy, delivery):
        busy.defer(delivery, 0)
        await drain(busy, 1)

    async with open_log() as log:
        await fill(log, [backlog := backlog_of(log)], 2)
        later, sooner = await taken(backlog), await taken(backlog)
        with monkeypatch.context() as one_queue:
            one_queue.setattr("trimtab.eventing.delivery.kafka.backlog.retry_tier", lambda _: retry_tier(3600))
            backlog.defer(later, time.time() + 3600)
            backlog.defer(sooner, time.time())
        await sweep_twice(log, monkeypatch, retried)
        assert (await taken(backlog)).event == sooner.event


async def test_a_large_event_is_in_memory_once_for_all_its_triggers_and_is_copied_for_a_few_at_a_time(open_log):
    async with open_log() as log:
        backlogs = [backlog_of(log, f"t{number}") for number in range(40)]
        await log.append(event(1, 2**20), backlogs)
        deliveries = [await taken(backlog) for backlog in backlogs]
        assert len({id(delivery.event.data) for delivery in deliveries}) == 1
        tracemalloc.start()
        for backlog, delivery in zip(backlogs, deliveries, strict=True):
            backlog.park(delivery)
        copied, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert copied < 30 * 2**20
        await eventually(lambda: all(each.parked.events > each.owed.events for each in backlogs), timeout=SECONDS)


async def test_a_late_checkpoint_of_an_owner_in_between_does_not_outrank_the_present_one(open_log):
    async with open_log() as log:
        share, ledger, place = log._share, log._ledger, (log.topics.events, 0)
        await log.append(event(1), [backlog := backlog_of(log)])
        delivery, partition = await taken(backlog), share.partitions[place]
        late = replace(partition.checkpoint(), epoch=await ledger.new_epoch())
        share.on_partitions_assigned(())
        await eventually(lambda: share._reassigned, equals=False)
        await ledger.save({partition.place: late})
        await ledger.catch_up()
        backlog.finish(delivery)
        await eventually(lambda: ledger.checkpoints[place].bookmarks, equals=[])


async def test_events_that_somebody_else_deletes_are_reported_and_the_rest_flow(open_log, outsider, caplog):
    async with open_log() as log:
        for number in range(3):
            await log.append(event(number), [backlog_of(log)])
        await eventually(lambda: backlog_of(log).owed.events, equals=3)
    outsider.done(outsider.admin.delete_records([TopicPartition(log.topics.events, 0, 2)]))
    outsider.write(log.topics.events, b"not ours")
    async with open_log() as log:
        await log.append(event(3), [backlog := backlog_of(log)])
        finish_all(backlog, finished := [])
        await eventually(lambda: (sorted(finished), backlog.owed.events), equals=([2, 3], 0))
    said = {record.message: record.fields for record in caplog.records if record.levelname == "ERROR"}
    assert said["Kafka no longer has events that were owed"]["events"] == 2
    assert said["a record that trimtab did not write is skipped"]["offset"] == 3


async def test_a_topic_that_was_deleted_and_made_again_is_read_from_its_start(open_log, outsider):
    async with open_log() as log:
        for number in range(3):
            await log.append(event(number), [backlog_of(log)])
        await drain(backlog_of(log), 3)
    outsider.done(outsider.admin.delete_topics([log.topics.events]))
    await eventually(lambda: log.topics.events not in outsider.admin.list_topics(timeout=SECONDS).topics)
    async with open_log() as log:
        for number in range(3, 8):
            await log.append(event(number), [backlog_of(log)])
        finish_all(backlog_of(log), finished := [])
        await eventually(lambda: sorted(finished), equals=[3, 4, 5, 6, 7])


@pytest.mark.parametrize(("fail", "recover"), [("freeze", "thaw"), ("kill", "start")])
async def test_an_outage_refuses_events_and_loses_none(kafka, fail, recover):
    async def accepted(number):
        with suppress(LogUnavailable):
            await log.append(event(number), [backlog])
            return True

    async with kafka_log(kafka.address("PLAINTEXT"), CLIENT_CONFIGURATION="request.timeout.ms=3000")() as log:
        backlog = backlog_of(log)
        await eventually(lambda: accepted(1), timeout=SECONDS)
        failed = await taken(backlog)
        await asyncio.to_thread(getattr(kafka.process, fail))
        try:
            backlog.defer(failed, time.time())
            with pytest.raises(LogUnavailable, match=kafka.address("PLAINTEXT")):
                await log.append(event(2), [backlog])
            probing = asyncio.create_task(accepted(2))
            await asyncio.sleep(0.1)
            assert log.append(event(2), [backlog]).exception()
        finally:
            await asyncio.to_thread(kafka.start if recover == "start" else kafka.process.thaw)
        await probing
        await eventually(lambda: accepted(3), timeout=SECONDS)
        finish_all(backlog, finished := [])
        await eventually(lambda: set(finished) - {2}, equals={1, 3}, timeout=SECONDS)


async def test_topics_that_could_lose_events_or_are_of_another_version_are_refused(outsider):
    cluster = uuid.uuid4().hex
    open_log = kafka_log(outsider.servers, cluster, TOPIC_PREFIX="team-a")
    async with open_log() as log:
        assert log.topics.events == f"team-a.{cluster}.events"
    assert "needs max.message.bytes=" in await refusal(
        kafka_log(outsider.servers, cluster, 2**25, TOPIC_PREFIX="team-a")
    )
    outsider.write(log.topics.state, b"99", b"version")
    assert "has version 99" in await refusal(open_log)
    outsider.configure(log.topics.retries, "retention.ms", "1000")
    await eventually(lambda: outsider.setting(log.topics.retries, "retention.ms"), equals="1000")
    assert "retention.ms=1000, and loses events" in await refusal(open_log)


async def test_a_certificate_logs_in_and_a_broker_that_is_not_trusted_is_refused(kafka, tmp_path):
    identity = tmp_path / "identity.pem"
    identity.write_bytes(b"".join((kafka.directory / f"operator.{part}").read_bytes() for part in ("crt", "key")))

    def trusting(authority):
        lines = ["security.protocol=SSL", f"ssl.truststore.location={authority}", f"ssl.keystore.location={identity}"]
        return kafka_log(kafka.address("MTLS"), CLIENT_CONFIGURATION="\r\n".join(lines))

    async with trusting(kafka.cluster_ca)() as log:
        await fill(log, [backlog_of(log)], 1)
        await drain(backlog_of(log), 1)
    assert "certificate verify failed" in await refusal(trusting(kafka.directory / "clients-ca.crt"))


async def test_a_password_and_rights_on_the_prefix_are_enough_and_no_password_is_shown(
    kafka, outsider, caplog, monkeypatch
):
    monkeypatch.setattr("trimtab.eventing.delivery.kafka.upkeep.TRIM_SECONDS", 0)
    caplog.set_level("DEBUG", "trimtab")

    def logging_in(password, prefix="granted"):
        login = f'sasl.jaas.config=ScramLoginModule required username="event-log" password="{password}";'
        text = f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n{login}"
        return kafka_log(kafka.address("SCRAM"), CLIENT_CONFIGURATION=text, TOPIC_PREFIX=prefix, PARTITIONS="1")

    async def trimmed():
        await log.compact()
        return outsider.offsets(log.topics.events) == (1, 2)

    scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
    user = admin.UserScramCredentialUpsertion("event-log", scram, b"hunter2")
    outsider.done(outsider.admin.alter_user_scram_credentials([user]))
    rights = [
        ("group", "read"),
        *(("topic", verb) for verb in ["create", "read", "write", "delete", "describe_configs"]),
    ]
    acls = [
        admin.AclBinding(kind, "granted.", "prefixed", "User:event-log", "*", verb, "allow") for kind, verb in rights
    ]
    outsider.done(outsider.admin.create_acls(acls))
    async with AsyncExitStack() as stack:

        async def opened():
            with suppress(UsageError):  # until the broker has heard of the user
                return await stack.enter_async_context(logging_in("hunter2")())

        log = await eventually(opened, timeout=SECONDS)
        for number in range(2):
            await log.append(event(number), [backlog_of(log)])
        await drain(backlog_of(log), 2)
        await eventually(trimmed)
    refusals = [await refusal(logging_in("hunter3")), await refusal(logging_in("hunter2", "other"))]
    assert "cannot log in to Kafka" in refusals[0]
    assert "authorization failed" in refusals[1].lower()
    assert "hunter" not in str([refusals, [vars(record) for record in caplog.records]])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"BOOTSTRAP_SERVERS": "me:se,cret@kafka:9092"}, "is not valid: an address with a user's name is not"),
        ({"BOOTSTRAP_SERVERS": "kafka"}, "BOOTSTRAP_SERVERS is not valid: 'kafka' is not HOST:PORT"),
        ({"BOOTSTRAP_SERVERS": "", "PARTITIONS": "3"}, f"PARTITIONS is set, so {PREFIX}BOOTSTRAP_SERVERS must be too"),
        ({"PARTITIONS": "0"}, "PARTITIONS is not valid"),
        ({"TOPIC_PREFIX": "a/b"}, "TOPIC_PREFIX is not valid"),
        ({"CLIENT_CONFIGURATION": "ssl.key.password=hunter2"}, "ssl.key.password is not supported"),
    ],
)
def test_a_bad_setting_is_named(variables, message):
    with pytest.raises(UsageError, match=message) as refused:
        KafkaSettings.read({PREFIX + name: text for name, text in ({"BOOTSTRAP_SERVERS": "a:1"} | variables).items()})
    assert "hunter2" not in str(refused.value)
