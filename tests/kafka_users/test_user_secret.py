import re
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import pkcs12
from hypothesis import given, strategies as st

from tests.kafka_users.samples import settings, user
from trimtab import Key, ObjectMeta, OwnerReference, replace
from trimtab.kafka_users.credentials import Authority, key_pem, key_store, new_password
from trimtab.kafka_users.errors import InvalidUser
from trimtab.kafka_users.user_secret import FORCE_RENEW, REPLACED, ROTATE, plan_secret, secrets_read
from trimtab.kube.builtin.core import Secret
from trimtab.local.kafka_certificates import new_identity

ISSUED = datetime(2030, 1, 1, tzinfo=UTC)
LABELS = {"strimzi.io/cluster": "local", "strimzi.io/kind": "KafkaUser"}


def secret(name="app", data=None, labels=LABELS, **metadata):
    return Secret(metadata=ObjectMeta(name=name, namespace="kafka", labels=labels, **metadata), data=data or {})


@cache
def ca(name="clients"):
    return new_identity(name)


@cache
def issued():
    authority = Authority(ca().certificate_pem, key_pem(ca().key))
    return authority.issue("app", ISSUED, 365, b"store") | {"ca.crt": ca().certificate_pem}


def plan(subject, *secrets, at=ISSUED, version="v1", **variables):
    configured = settings(**variables)
    known = {each.key: each for each in (secret("ca-cert", {"ca.crt": ca().certificate_pem}), *secrets)}
    given = {key: known.get(key) for key in secrets_read(subject, configured)}
    return plan_secret(subject, given, configured, at, f"kafka.strimzi.io/{version}")


def owner(name="app", uid="uid-of-app", kind="KafkaUser"):
    return OwnerReference(api_version="kafka.strimzi.io/v1", kind=kind, name=name, uid=uid)


@pytest.mark.parametrize(
    "foreign",
    [
        secret(labels={}),
        secret(labels={"strimzi.io/cluster": "local"}),
        secret(labels=LABELS | {"strimzi.io/cluster": "other"}),
        secret(owner_references=(owner("other", "uid-of-other"),)),
    ],
)
def test_somebody_elses_secret_is_neither_overwritten_nor_deleted(foreign):
    with pytest.raises(InvalidUser, match="is not this user's"):
        plan(user(), foreign)
    assert plan(user(login="tls-external"), foreign).current is None


def test_labels_are_enough_to_adopt_a_secret():
    assert plan(user(), secret(data={"password": b"kept"})).wanted.data["password"] == b"kept"


@pytest.mark.parametrize("login", [None, "tls-external"])
def test_a_user_that_needs_no_secret_loses_its_own_but_not_a_copy_of_anothers(login):
    for own in (secret(), secret(owner_references=(owner(),)), plan(user()).wanted):
        result = plan(user(login=login), own)
        assert (result.current, result.wanted) == (own, None)
    assert plan(user(login=login), secret(labels=LABELS | {"app.kubernetes.io/instance": "other"})).current is None


def test_a_namesake_cannot_lock_the_operator_out():
    login = 'sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=M required username="app" password="own";'
    variables = {"KAFKA_ADMIN_CLIENT_CONFIGURATION": f"security.protocol=SASL_SSL\n{login}"}
    for kind in ("scram-sha-512", "tls", "tls-external", None):
        with pytest.raises(InvalidUser, match="operator's own login"):
            plan(user(login=kind), **variables)
    own = {"password": b"own"}
    assert plan(user(password_from="vault"), secret("vault", own), **variables).wanted.data["password"] == b"own"
    assert plan(user(), secret(data=own), **variables).wanted.data["password"] == b"own"
    assert plan(user("other"), **variables).generate == "password"


def test_a_recreated_user_takes_over_its_predecessors_secret_and_other_owners_stay():
    vault = owner("sync", "uid-of-sync", "ExternalSecret")
    wanted = plan(user(), secret(data={"password": b"kept"}, owner_references=(owner(uid="old"), vault))).wanted
    assert [each.uid for each in wanted.metadata.owner_references] == ["uid-of-sync", "uid-of-app"]


@pytest.mark.parametrize(("version", "blocks"), [("v1", True), ("v1beta2", False)])
def test_the_owner_reference_follows_the_served_version(version, blocks):
    [reference] = plan(user(), version=version).wanted.metadata.owner_references
    assert reference.api_version == f"kafka.strimzi.io/{version}"
    assert (reference.controller, reference.block_owner_deletion) == (False, blocks)


entries = st.dictionaries(st.sampled_from(["a", "b", "example.org/c", "app.kubernetes.io/name"]), st.sampled_from("xy"))
dressed_users = st.builds(
    lambda own, labels, annotations: user(
        metadata={"labels": own | {"strimzi.io/cluster": "local"}},
        template={"secret": {"metadata": {"labels": labels, "annotations": annotations}}},
    ),
    entries,
    entries,
    entries,
)


@given(dressed_users, dressed_users)
def test_a_secret_forgets_the_users_past_and_keeps_what_other_tools_added(before, after):
    start = secret(data={"password": b"p", "extra": b"x"}, labels=LABELS | {"tool": "1"}, annotations={"tool": "2"})
    direct = plan(after, start).wanted
    assert plan(after, plan(before, start).wanted).wanted == direct == plan(after, direct).wanted
    assert (direct.data["extra"], direct.metadata.labels["tool"], direct.metadata.annotations["tool"]) == (
        b"x",
        "1",
        "2",
    )


@pytest.mark.parametrize(
    "subject",
    [
        user(metadata={"labels": {"strimzi.io/kind": "Kafka"}}),
        user(template={"secret": {"metadata": {"labels": {"strimzi.io/cluster": "x"}}}}),
        user(template={"secret": {"metadata": {"annotations": {ROTATE: "true"}}}}),
    ],
)
def test_reserved_keys_are_refused(subject):
    with pytest.raises(InvalidUser, match="reserved"):
        plan(subject)


def test_long_names_are_cut_to_valid_label_values():
    labels = plan(user("a" * 54 + ".bbbbbbb-c")).wanted.metadata.labels
    assert labels["app.kubernetes.io/part-of"] == "strimzi-" + "a" * 54
    assert labels["app.kubernetes.io/instance"] == "a" * 54 + ".bbbbbbb"


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ({}, "does not contain the key password"),
        ({"password": b""}, "empty"),
        ({"password": b"\xffhunter2"}, "not UTF-8"),
    ],
)
def test_a_referenced_password_must_be_usable(data, complaint):
    with pytest.raises(InvalidUser, match=complaint) as raised:
        plan(user(password_from="vault"), secret("vault", data))
    assert "hunter2" not in str(raised.value)


def test_a_rotation_is_recorded_and_its_request_dropped():
    result = plan(user(), secret(data={"password": b"old"}, annotations={ROTATE: "true"}))
    assert result.generate == "password"
    assert result.wanted.metadata.annotations == {REPLACED: "2030-01-01T00:00:00Z: a rotation was asked for"}


def test_force_renew_leaves_a_password_alone():
    assert plan(user(), secret(data={"password": b"old"}, annotations={FORCE_RENEW: "true"})).generate is None


@pytest.mark.parametrize(
    ("days", "changed", "annotations", "variables", "generate"),
    [
        (334, {}, {}, {}, None),
        (336, {}, {}, {}, "certificate"),
        (336, {}, {}, {"MAINTENANCE_TIME_WINDOWS": "* * 1 * * ?;* * 0 * * ?"}, "certificate"),
        (400, {}, {}, {"MAINTENANCE_TIME_WINDOWS": "* * 1 * * ?"}, None),
        (0, {}, {FORCE_RENEW: "true"}, {"MAINTENANCE_TIME_WINDOWS": "* * 1 * * ?"}, "certificate"),
        (0, {"ca.crt": b"another"}, {}, {"MAINTENANCE_TIME_WINDOWS": "* * 1 * * ?"}, "certificate"),
        (0, {}, {FORCE_RENEW: "false"}, {"CA_VALIDITY": 90}, None),
        (1, {}, {}, {"CA_RENEWAL": 365}, None),
        (183, {}, {}, {"CA_RENEWAL": 365}, "certificate"),
        (0, {"user.key": b""}, {}, {}, "certificate"),
        (0, {"user.crt": b"damaged"}, {}, {}, "certificate"),
        (0, {"user.p12": b""}, {}, {}, "key store"),
        (0, {"user.p12": b""}, {}, {"PKCS12_KEYSTORE_GENERATION": "false"}, None),
    ],
)
def test_when_a_certificate_is_issued_anew(days, changed, annotations, variables, generate):
    current = secret(data=issued() | changed, annotations=annotations)
    result = plan(user(login="tls"), current, at=ISSUED + timedelta(days=days), **variables)
    assert result.generate == generate
    assert FORCE_RENEW not in result.wanted.metadata.annotations
    assert result.wanted.data.get("user.key") == (None if generate == "certificate" else issued()["user.key"])


def test_a_user_can_set_its_own_renewal():
    eager = user(authentication={"type": "tls", "validityDays": 365, "renewalDays": 300})
    assert plan(eager, secret(data=issued()), at=ISSUED + timedelta(days=66)).generate == "certificate"


def test_without_a_key_store_its_keys_go():
    wanted = plan(user(login="tls"), secret(data=issued()), PKCS12_KEYSTORE_GENERATION="false").wanted
    assert sorted(wanted.data) == ["ca.crt", "user.crt", "user.key"]


def test_a_missing_ca_is_named():
    assert secrets_read(user(login="tls"), settings(CA_NAMESPACE="pki"))[1] == Key("pki", "ca-cert")
    with pytest.raises(InvalidUser, match="pki/ca-cert of the clients CA is missing"):
        plan(user(login="tls"), CA_NAMESPACE="pki")
    with pytest.raises(InvalidUser, match=r"has no ca\.crt"):
        plan(user(login="tls"), replace(secret("ca-cert"), data={}))


def test_a_certificate_has_strimzis_profile():
    certificate = x509.load_pem_x509_certificate(issued()["user.crt"])
    extensions = {type(each.value).__name__: each.critical for each in certificate.extensions}
    assert extensions == {
        "BasicConstraints": True,
        "KeyUsage": True,
        "SubjectKeyIdentifier": False,
        "AuthorityKeyIdentifier": False,
    }
    assert (certificate.public_key().key_size, certificate.signature_hash_algorithm.name) == (2048, "sha512")
    assert issued()["user.key"].startswith(b"-----BEGIN PRIVATE KEY-----")
    rebuilt = pkcs12.load_pkcs12(key_store("app", issued()["user.crt"], issued()["user.key"], b"new"), b"new")
    assert (rebuilt.cert.certificate, rebuilt.cert.friendly_name) == (certificate, b"app")


def test_the_ca_is_the_certificate_that_its_key_belongs_to():
    chain = ca("root").certificate_pem + ca().certificate_pem
    pem = Authority(chain, key_pem(ca().key)).issue("app", ISSUED, 1, None)["user.crt"]
    x509.load_pem_x509_certificate(pem).verify_directly_issued_by(ca().certificate)
    with pytest.raises(InvalidUser, match="do not belong together"):
        Authority(ca("root").certificate_pem, key_pem(ca().key))
    with pytest.raises(InvalidUser, match="must be a PEM"):
        Authority(chain, b"not a key")


@pytest.mark.parametrize("length", [1, 2, 32])
def test_passwords_are_a_letter_and_then_letters_and_digits(length):
    passwords = [new_password(length).decode() for _ in range(3000)]
    assert all(re.fullmatch(rf"[A-Za-z][A-Za-z0-9]{{{length - 1}}}", password) for password in passwords)
    assert len({password[0] for password in passwords}) == 52
    assert len({password[-1] for password in passwords}) == (62 if length > 1 else 52)
