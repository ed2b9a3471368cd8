import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from trimtab.runtime.certificates import Authority, issue_serving_certificate


@pytest.fixture
def handshake(tmp_path):
    def handshake(pair, authority, host):
        (tmp_path / "pair.pem").write_bytes(pair.certificate + pair.key)
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(tmp_path / "pair.pem")
        trusting = ssl.create_default_context(cadata=authority.decode())
        trusting.verify_flags |= ssl.VERIFY_X509_STRICT
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = trusting.wrap_bio(down, up, server_hostname=host)
        for side in client, serving.wrap_bio(up, down, server_side=True):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()

    return handshake


def test_a_serving_certificate_is_good_for_its_hosts_alone(handshake):
    hosts = [f"{'a' * 63}.{'b' * 63}.svc", "127.0.0.1", "::1"]
    issued = issue_serving_certificate(hosts)
    for host in hosts:
        handshake(issued, issued.ca, host)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(issued, issued.ca, "other.svc")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(issued, issue_serving_certificate(hosts).ca, hosts[0])


def test_a_client_certificate_names_its_user_and_cannot_serve(handshake):
    authority = Authority.create("ca")
    pair = Authority(authority.certificate, authority.key).issue_client("ann", ["ops"])
    assert x509.load_pem_x509_certificate(pair.certificate).subject.rfc4514_string() == "CN=ann,O=ops"
    with pytest.raises(ssl.SSLCertVerificationError, match="purpose"):
        handshake(pair, authority.certificate, "ann")


def test_a_certificate_allows_for_slow_clocks_and_hides_its_key():
    issued = issue_serving_certificate(["a"])
    certificate = x509.load_pem_x509_certificate(issued.certificate)
    assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(minutes=5)
    assert certificate.not_valid_after_utc > datetime.now(UTC) + timedelta(days=3600)
    assert "PRIVATE" not in repr(issued)
