"""Measures a Strimzi-compatible user operator from outside: a fresh API server for each run, and one broker for all.

    python -m benchmarks.kafka_users --runs 3 --crd CHECKOUT/install/user-operator/04-Crd-kafkauser.yaml \\
        --versus 'java -XX:+UseSerialGC -Xmx256m -cp "LIB/*" io.strimzi.operator.user.Main'

Both subjects get the same CRD and environment, and reach Kafka over mutual TLS. Strimzi's queues are enlarged so
that it drops no work. Every user has four ACLs and two quotas, and a run fails unless Kafka holds them in the end.

  scram    1,000 SCRAM users are created while the subject runs; from the first request until all are Ready
  tls      the same with 200 TLS users, and a 4096-bit CA as Strimzi makes them
  backlog  1,000 SCRAM users are there already; from the subject's start until all are Ready
  single   40 SCRAM users, one at a time; from each request until Ready
  idle     32 Ready SCRAM users through the 30 periodic passes of an hour; records that Kafka has to append
  floor    no subject: the driver itself makes the API server's writes for `scram`, and Kafka's for `single`
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import msgspec
import uvloop
from kafka import KafkaAdminClient

from benchmarks.harness import TRIMTAB, Figures, Subject, compare, fresh_plane, metered, parser, percentiles, quiet
from trimtab import Json, replace
from trimtab.kafka.endpoint import Endpoint, read_addresses
from trimtab.kafka_users.admin import Admin
from trimtab.kafka_users.api import KafkaUser, KafkaUserStatus
from trimtab.kafka_users.batching import all_of
from trimtab.kafka_users.credentials import key_pem
from trimtab.kafka_users.plan import NO_ACCESS, changes, declared_access
from trimtab.kube.model import convert
from trimtab.local.kafka import CLUSTER_LABEL, Kafka
from trimtab.local.kafka_certificates import Identity, new_identity
from trimtab.runtime.crd import crd_for
from trimtab.testing.driver import Driver

USERS = "/apis/kafka.strimzi.io/v1/namespaces/default/kafkausers"
SECRETS = "/api/v1/namespaces/default/secrets"
ENVIRONMENT = {"STRIMZI_WORK_QUEUE_SIZE": "50000", "STRIMZI_BATCH_QUEUE_SIZE": "50000"}
IDLE_INTERVAL = 0.5
IN_FLIGHT = 16
LOWER_IS_BETTER = ("ready_s", "p50_ms", "p99_ms", "kafka_records", "cpu_s", "peak_rss_mb")


def user(name: str, login: str = "scram-sha-512") -> Json:
    acls = [
        {"resource": {"type": "topic", "name": f"{name}.", "patternType": "prefix"}, "operations": ["Read", "Write"]},
        {"resource": {"type": "topic", "name": "shared"}, "operations": ["Read"]},
        {"resource": {"type": "group", "name": name}, "operations": ["Read"]},
    ]
    return {
        "apiVersion": "kafka.strimzi.io/v1",
        "kind": "KafkaUser",
        "metadata": {"name": name, "labels": CLUSTER_LABEL},
        "spec": {
            "authentication": {"type": login},
            "authorization": {"type": "simple", "acls": acls},
            "quotas": {"producerByteRate": 2**20, "consumerByteRate": 2**21},
        },
    }


class _Named(msgspec.Struct):
    name: str


class _Seen(msgspec.Struct):
    metadata: _Named
    status: KafkaUserStatus | None = None


class Run:
    def __init__(self, api: Driver, subject: Subject, broker: Kafka, admin: Admin, scale: float) -> None:
        self.api, self.subject, self.broker, self.admin, self.scale = api, subject, broker, admin, scale
        self.ready: dict[str, asyncio.Event] = {}
        self.started = asyncio.Event()

    def observe(self, seen: _Seen, _gone: bool) -> None:
        if seen.status and any(condition.type == "Ready" for condition in seen.status.conditions):
            self.ready[seen.metadata.name].set()

    def names(self, count: int) -> list[str]:
        return [f"user-{number}" for number in range(max(1, round(count * self.scale)))]

    async def create(self, names: Iterable[str], login: str = "scram-sha-512") -> None:
        remaining = iter(names)

        async def work() -> None:
            for name in remaining:
                self.ready[name] = asyncio.Event()
                await self.api.send("POST", USERS, user(name, login))

        await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))

    async def all_ready(self) -> None:
        for event in self.ready.values():
            await event.wait()

    def start(self) -> None:
        self.subject.start()
        self.started.set()

    async def warm_up(self, login: str = "scram-sha-512") -> None:
        self.start()
        await self.create([f"warm-up-{number}" for number in range(10 if login == "tls" else 50)], login)
        await self.all_ready()
        await quiet(self.subject)


async def burst(run: Run, count: int, login: str) -> Figures:
    await run.warm_up(login)
    names = run.names(count)
    async with metered(run.subject, len(names)) as figures:
        started = time.monotonic()
        await run.create(names, login)
        await run.all_ready()
        figures["ready_s"] = time.monotonic() - started
    return figures


async def backlog(run: Run) -> Figures:
    await run.create(names := run.names(1000))
    async with metered(run.subject, len(names)) as figures:
        started = time.monotonic()
        run.start()
        await run.all_ready()
        figures["ready_s"] = time.monotonic() - started
    return figures


async def single(run: Run) -> Figures:
    await run.warm_up()
    seconds = []
    for index, name in enumerate(run.names(40)):
        # Uneven pauses, so that the requests do not fall into step with a subject's timer.
        await asyncio.sleep(0.1 + index * 0.037 % 0.1)
        started = time.monotonic()
        await run.create([name])
        await run.ready[name].wait()
        seconds.append(time.monotonic() - started)
    return percentiles(seconds) | {"peak_rss_mb": run.subject.peak_rss_mb()}


def _metadata_records(broker: Kafka) -> int:
    with closing(KafkaAdminClient(bootstrap_servers=broker.address("PLAINTEXT"))) as client:
        return int(client.describe_metadata_quorum()["topics"][0]["partitions"][0]["high_watermark"])


async def idle(run: Run) -> Figures:
    run.start()
    await run.create(names := run.names(32))
    await run.all_ready()
    await asyncio.sleep(2 * IDLE_INTERVAL)
    before = _metadata_records(run.broker)
    async with metered(run.subject, len(names)) as figures:
        await asyncio.sleep(30 * IDLE_INTERVAL)
        figures["kafka_records"] = _metadata_records(run.broker) - before
    return figures


async def floor(run: Run) -> Figures:
    names = run.names(1000)
    remaining, status = iter(names), {"conditions": [{"type": "Ready", "status": "True"}], "observedGeneration": 1}

    async def work() -> None:
        for name in remaining:
            await run.create([name])
            await run.api.send("POST", SECRETS, {"metadata": {"name": name}, "stringData": {"password": "x" * 32}})
            await run.api.send("PATCH", f"{USERS}/{name}/status", {"status": status})

    started = time.monotonic()
    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))
    await run.all_ready()
    figures = {"objects": len(names), "ready_s": time.monotonic() - started}
    seconds = []
    for name in names[:40]:
        wanted = declared_access(convert(user(name), KafkaUser))[name]
        parts, started = changes(NO_ACCESS, wanted, password_in_force=False).parts(), time.monotonic()
        await all_of(*(run.admin.apply(name, part, b"password") for part in parts))
        seconds.append(time.monotonic() - started)
    return figures | percentiles(seconds)


CASES = {
    "scram": lambda run: burst(run, 1000, "scram-sha-512"),
    "tls": lambda run: burst(run, 200, "tls"),
    "backlog": backlog,
    "single": single,
    "idle": idle,
    "floor": floor,
}


async def drive(case: str, subject: Subject, broker: Kafka, scale: float) -> Figures:
    with closing(Admin(Endpoint(addresses=read_addresses(broker.address("PLAINTEXT"))))) as admin:
        await all_of(*(admin.erase(name, access) for name, access in (await admin.read()).items()))
        async with Driver(subject.plane) as api, asyncio.timeout(240 * max(1, scale)), asyncio.TaskGroup() as tasks:
            run = Run(api, subject, broker, admin, scale)

            async def guard() -> None:
                await run.started.wait()
                await subject.must_keep_running()

            guarding = tasks.create_task(guard())
            await api.follow(USERS, _Seen, run.observe).wait()
            figures = await CASES[case](run)
            guarding.cancel()
        await asyncio.sleep(0.2)
        complete = sum((len(has.acls), len(has.quotas)) == (4, 2) for has in (await admin.read()).values())
    if run.started.is_set() and complete != len(run.ready):
        raise RuntimeError(f"{len(run.ready)} users are Ready, but Kafka has all the ACLs and quotas of {complete}")
    return figures


def measure(options: argparse.Namespace, broker: Kafka, ca: Identity, case: str, side: str) -> Figures:
    env = broker.environment("default") | ENVIRONMENT
    if case == "idle":
        # Time runs 240 times as fast, for our timer too.
        env["STRIMZI_FULL_RECONCILIATION_INTERVAL_MS"] = f"{IDLE_INTERVAL * 1000:.0f}"
        env["TRIMTAB_SCRAM_REWRITE_INTERVAL_MS"] = f"{30 * IDLE_INTERVAL * 1000:.0f}"
    clients_ca = {
        env["STRIMZI_CA_CERT_NAME"]: {"ca.crt": ca.certificate_pem},
        env["STRIMZI_CA_KEY_NAME"]: {"ca.key": key_pem(ca.key)},
    }
    with fresh_plane() as plane:
        plane.apply(options.crd or crd_for(KafkaUser))
        plane.apply(*(replace(s, data=clients_ca.get(s.name, s.data)) for s in broker.secrets("default")))
        with Subject(getattr(options, side), plane, env) as subject:
            return uvloop.run(drive(case, subject, broker, options.scale))


def main() -> int:
    arguments = parser(__doc__, command=f"{TRIMTAB} run kafka-users", cases=CASES)
    arguments.add_argument("--crd", type=Path, help="the KafkaUser CRD for both subjects (default: ours)")
    arguments.add_argument(
        "--linger-ms", default="25", help="how long Kafka's controller gathers records (its default)"
    )
    options, ca = arguments.parse_args(), new_identity("clients-ca", bits=4096)
    # Without the first, an idle controller appends two records a second.
    properties = {"metadata.max.idle.interval.ms": "0", "controller.quorum.append.linger.ms": options.linger_ms}
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-benchmark-") as directory,
        Kafka(Path(directory), anonymous=True, properties=properties) as broker,
    ):
        return compare(
            options, lambda case, side: measure(options, broker, ca, case, side), lower_is_better=LOWER_IS_BETTER
        )


if __name__ == "__main__":
    sys.exit(main())
