import asyncio
import json
import os
import re
import subprocess
import sys

import pytest

from tests.kafka_users.samples import binding, manifest, rule
from trimtab.kube.yaml import dump_documents, load_documents
from trimtab.testing import eventually


@pytest.fixture
def command(site):
    async def run(*arguments, status=0, complaint=""):
        env = os.environ | site.environment() | {"KUBECONFIG": str(site.plane.kubeconfig)}
        words = [sys.executable, "-m", "trimtab", "kafka-users", *arguments]
        done = await asyncio.to_thread(subprocess.run, words, env=env, capture_output=True, text=True)
        assert done.returncode == (1 if complaint else status), done.stderr
        assert re.search(complaint, done.stderr)
        assert "Traceback" not in done.stderr
        return done

    return run


async def steps(command, *arguments, **options):
    return [
        " ".join(step.values()) for step in json.loads((await command("plan", "-ojson", *arguments, **options)).stdout)
    ]


async def test_plan_tells_what_the_operator_then_does(site, broker, command):
    await site.start()
    await site.ready("leaves", acls=[rule("t", "Read")])
    await site.ready("moves", quotas={"producerByteRate": 1024})
    await site.operator.stop()
    await site.logs_in("moves")
    site.delete("leaves")
    site.edit("moves", spec={"authentication": {"type": "tls"}})
    before = broker.state(), site.plane.request("GET", site.secrets)["items"]
    assert await steps(command) == [
        "moves change Secret moves: a new certificate, because there was no certificate with a key",
        "moves remove password User:moves SCRAM-SHA-512",
        "moves remove quota User:moves producer_byte_rate 1024",
        "moves add quota User:CN=moves producer_byte_rate 1024",
        "leaves remove Secret leaves",
        "leaves remove password User:leaves SCRAM-SHA-512",
        "leaves remove ACL User:leaves ALLOW READ TOPIC LITERAL t *",
    ]
    assert (broker.state(), site.plane.request("GET", site.secrets)["items"]) == before
    await site.start()
    await eventually(lambda: steps(command), equals=[])


async def test_plan_from_a_file(site, command, tmp_path):
    file = tmp_path / "users.yaml"
    documents = [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "vault"}, "stringData": {"password": "hunter2"}},
        {"apiVersion": "kafka.strimzi.io/v1", "kind": "KafkaTopic", "metadata": {"name": "t"}},
        manifest("app", password_from="vault", acls=[rule("\x1b[2Jt", "Read")]),
        manifest("broken", password_from="nowhere", metadata={"annotations": None}),
        manifest("elsewhere", metadata={"labels": {}}),
    ]
    file.write_bytes(b"\xef\xbb\xbf---\r\n" + dump_documents(documents).replace("\n", "\r\n").encode())
    assert await steps(command, "-f", file, status=1) == [
        "app add Secret app, with the referenced password",
        "app add password User:app SCRAM-SHA-512",
        "app add ACL User:app ALLOW READ TOPIC LITERAL \x1b[2Jt *",
        "broken fail KafkaUser the Secret nowhere, which should hold the password, does not exist",
        "elsewhere skip KafkaUser its labels do not match strimzi.io/cluster=local",
    ]
    assert r"LITERAL \x1b[2Jt *" in (await command("plan", "-f", file, status=1)).stdout
    file.write_text(dump_documents([manifest("app", acls=[rule("t", "Raed")])]))
    await command("plan", "-f", file, complaint=r"Raed.*acls\[0\]\.operations")


async def test_rotate(site, command):
    site.create_secret("vault", {"password": "given"})
    await site.start()
    password, certificate = await site.ready("by-password"), await site.ready("by-certificate", "tls")
    await site.ready("referenced", password_from="vault")
    await command("rotate", "by-password")
    await command("rotate", "by-certificate")
    assert site.data("by-certificate")["user.key"] != certificate["user.key"]
    await site.logs_in("by-password")
    await site.logs_in("by-password", password, expected=False)
    await command("rotate", "referenced", complaint="comes from the Secret vault")
    await site.operator.stop()
    await command("rotate", "by-password", "--timeout", "0.3", complaint="the request stands")


async def test_imported_users_keep_their_access_and_their_password(site, broker, command):
    broker.add_acls(binding("db", "READ", "yes"), binding("CN=partner", "WRITE", "t"), binding("Upper", "READ", "t"))
    broker.set_quotas("db", {"controller_mutation_rate": 2.5, "producer_byte_rate": 2**20})
    broker.set_password("db", "in use")
    before, result = broker.state(), await command("import")
    assert "Left out Upper" in result.stderr
    assert [each["metadata"]["name"] for each in load_documents(result.stdout, "output")] == ["partner", "db"]
    site.create_secret("db-password", {"password": "the database's"})
    site.plane.apply(result.stdout)
    await site.start()
    await site.settled("partner")
    await site.settled("db", "NotReady", "db-imported-password")
    await site.logs_in("db", {"password": b"in use"})
    site.create_secret("db-imported-password", {"password": "in use"})
    await site.settled("db")
    assert broker.state() == before


async def test_only_strangers_can_be_pruned(site, broker, command):
    for name in ("one", "two", "app"):
        broker.set_password(name, "secret")
    broker.add_acls(binding("two", "READ", "t"), binding("*", "READ", "t"))
    await command("prune", "--all", complaint="has no KafkaUser")
    site.create("app")
    assert [line.split() for line in (await command("strangers")).stdout.splitlines()[1:]] == [
        ["one", "SCRAM-SHA-512", "0", "0"],
        ["two", "SCRAM-SHA-512", "1", "0"],
    ]
    for arguments in (["one", "app"], ["*"], []):
        await command("prune", *arguments, complaint=r"no stranger|either")
    await command("prune", "one")
    await eventually(broker.passwords, equals={"two", "app"})
    await command("prune", "--all")
    await eventually(broker.state, equals={"acls": {binding("*", "READ", "t")}, "quotas": {}, "scram": {"app"}})
