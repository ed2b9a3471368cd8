"""Holding the cluster and Kafka against the `expect` part of a scenario."""

from base64 import b64decode
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key, pkcs12


def decoded(secret):
    return {key: b64decode(value) for key, value in secret.get("data", {}).items()}


def check_kafka(broker, expect):
    assert broker.acls() == set(map(tuple, expect["acls"]))
    assert broker.quotas() == expect["quotas"]
    assert broker.passwords() == set(expect["scram"])


def check_status(user, expect):
    expected = expect["status"]
    if expected is None:
        assert user is None
        return
    status = user["status"]
    assert status.get("observedGeneration") == expected.get("observedGeneration", user["metadata"]["generation"])
    for field in expected.keys() - {"conditions", "observedGeneration"}:
        assert status.get(field) == expected[field], field
    if expect.get("principal") and "username" in status:
        assert f"User:{status['username']}" == expect["principal"]
    assert [each["type"] for each in status["conditions"]] == [each["type"] for each in expected["conditions"]]
    for condition, wanted in zip(status["conditions"], expected["conditions"], strict=True):
        assert wanted.get("messageContains", "") in condition.get("message", "")
        for field in wanted.keys() - {"messageContains"}:
            assert condition.get(field) == wanted[field], field


def check_secret(secret, user, expected, ca_certificate):
    metadata, data = secret["metadata"], decoded(secret)
    assert secret["type"] == "Opaque"
    [owner] = metadata["ownerReferences"]
    assert (owner["apiVersion"], owner["kind"]) == (user["apiVersion"], "KafkaUser")
    assert (owner["name"], owner["uid"]) == (user["metadata"]["name"], user["metadata"]["uid"])
    assert sorted(data) == sorted(expected["keys"])
    for key, value in expected.get("values", {}).items():
        assert data[key].decode() == value
    if "passwordLength" in expected:
        assert len(data.get("password") or data["user.password"]) == expected["passwordLength"]
    for field in expected.keys() & {"labels", "annotations"}:
        theirs = {key: value for key, value in metadata.get(field, {}).items() if not key.startswith("trimtab.dev/")}
        assert theirs == expected[field], field
    if "user.crt" in data:
        _check_certificate(data, expected.get("certificate", {}), ca_certificate)


def _check_certificate(data, expected, ca_certificate):
    certificate = x509.load_pem_x509_certificate(data["user.crt"])
    assert data["ca.crt"] == ca_certificate
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(ca_certificate))
    assert load_pem_private_key(data["user.key"], None).public_key() == certificate.public_key()
    if "user.p12" in data:
        key, stored, _ = pkcs12.load_key_and_certificates(data["user.p12"], data["user.password"])
        assert (key.public_key(), stored) == (certificate.public_key(), certificate)
    if "subject" in expected:
        assert certificate.subject.rfc4514_string() == expected["subject"]
    if "validityDays" in expected:
        lifetime = certificate.not_valid_after_utc - certificate.not_valid_before_utc
        assert lifetime == timedelta(days=expected["validityDays"])
