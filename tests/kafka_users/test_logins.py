"""What a client of another make can do with a user's Secret."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from tests.kafka_users.installing import create_namespace, stock_kubeconfig
from tests.kafka_users.samples import rule
from trimtab.kafka_users.credentials import key_pem
from trimtab.local.kafka_certificates import new_identity
from trimtab.local.kafka_jars import class_path, java
from trimtab.testing import eventually

AWKWARD = 'q"uo\\te; pässwörd 密码 😀\n'


@pytest.mark.parametrize("login", ["scram-sha-512", "tls"])
async def test_a_client_may_do_what_the_acls_allow_until_its_user_is_deleted(site, broker, login):
    own, other = f"{site.namespace}-own", f"{site.namespace}-other"
    broker.create_topics(own, other)
    await site.start()
    acls = [rule(own, "Read", "Write"), rule(other, "Describe"), rule("readers", "Read", kind="group")]
    data = await site.ready("app", login, acls=acls)
    await site.logs_in("app")
    await eventually(lambda: len(broker.acls()), equals=4)
    assert broker.produce("app", data, own) is None
    assert broker.consume("app", data, own, "readers") == b"hello"
    assert broker.produce("app", data, other) == "TOPIC_AUTHORIZATION_FAILED"
    assert broker.consume("app", data, own, "others") == "GROUP_AUTHORIZATION_FAILED"
    site.delete("app")
    await eventually(broker.acls, equals=set())
    if login == "tls":
        # Kafka knows no revocation: the handshake still succeeds, and then nothing is allowed.
        assert broker.produce("app", data, own) == "TOPIC_AUTHORIZATION_FAILED"
    else:
        await site.logs_in("app", data, expected=False)


async def test_a_referenced_password_follows_its_secret_with_no_periodic_pass(site):
    await site.start(FULL_RECONCILIATION_INTERVAL_MS=10**9, CACHE_REFRESH_INTERVAL_MS=10**9)
    site.create("app", password_from="vault")
    await site.settled("app", "NotReady", "vault")
    site.create_secret("vault", {"password": "first"})
    await site.settled("app")
    await site.logs_in("app", {"password": b"first"})
    site.edit_secret("vault", stringData={"password": AWKWARD})
    await site.logs_in("app", {"password": AWKWARD.encode()})
    await site.logs_in("app", {"password": b"first"}, expected=False)


async def test_the_java_client_logs_in_with_the_jaas_line_and_with_the_key_store(site, broker, tmp_path):
    site.create_secret("vault", {"password": AWKWARD})
    await site.start()
    for data in (await site.ready("by-password", password_from="vault"), await site.ready("by-store", "tls")):
        for key, content in data.items():
            (tmp_path / key).write_bytes(content)
    await site.logs_in("by-password")
    kafka = broker.kafka
    command = [java(), "-XX:TieredStopAtLevel=1", "-cp", class_path(), Path(__file__).with_name("LogIn.java")]
    command += [kafka.address("SCRAM"), kafka.address("MTLS"), kafka.cluster_ca]
    done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["SASL_PLAINTEXT", "SSL"], done.stderr[-3000:]


async def test_a_deleted_secret_comes_back_with_a_new_password(site):
    await site.start()
    first = await site.ready("app")
    site.plane.request("DELETE", f"{site.secrets}/app")
    assert await eventually(lambda: site.data("app")) != first
    await site.logs_in("app")


async def test_certificates_are_renewed_on_request_and_with_a_ca_in_another_namespace(site, broker, tmp_path):
    pki = f"{site.namespace}-pki"
    create_namespace(site.plane, pki)
    site.plane.apply(*broker.kafka.secrets(pki))
    await site.start(
        kubeconfig=await stock_kubeconfig(site.plane, tmp_path / "both", site.namespace, pki), CA_NAMESPACE=pki
    )
    first = await site.ready("app", "tls")

    site.edit_secret("app", data={"user.p12": None})
    await eventually(lambda: site.data("app")["user.p12"])
    assert site.data("app")["user.key"] == first["user.key"]

    site.edit_secret("app", metadata={"annotations": {"strimzi.io/force-renew": "true"}})
    await eventually(lambda: site.data("app")["user.key"] != first["user.key"])
    assert list(site.secret("app")["metadata"]["annotations"]) == ["trimtab.dev/replaced"]
    await site.logs_in("app")

    second, ca, secrets = site.data("app"), new_identity("next"), f"/api/v1/namespaces/{pki}/secrets"
    site.plane.request("PATCH", f"{secrets}/local-clients-ca-cert", {"data": {"ca.crt": ca.certificate_pem}})
    await site.settled("app", "NotReady", "do not belong together")
    assert site.data("app") == second
    site.plane.request("PATCH", f"{secrets}/local-clients-ca", {"data": {"ca.key": key_pem(ca.key)}})
    await site.settled("app")
    assert site.data("app")["ca.crt"] == ca.certificate_pem
