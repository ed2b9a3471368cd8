"""A small certificate authority, for webhooks and for a local control plane.

`cryptography` is slow to import, so it is loaded only when something is issued. Run as a program, this file prints
the files of a TLS Secret for the hosts that it is given, in JSON.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cryptography import x509

LIFETIME = timedelta(days=3650)
BACKDATING = timedelta(hours=1)
"""Another machine's clock may be behind ours."""

_MAX_COMMON_NAME = 64


@dataclass(frozen=True)
class KeyPair:
    """A certificate and its private key, in PEM."""

    certificate: bytes
    key: bytes = field(repr=False)


@dataclass(frozen=True)
class ServingCertificate(KeyPair):
    """A server's key pair, with the certificate that its clients must trust."""

    ca: bytes


@dataclass(frozen=True)
class Authority(KeyPair):
    """Issues certificates. To use it again later, store its two fields and construct it from them."""

    @classmethod
    def create(cls, name: str) -> Authority:
        from cryptography import x509

        pair = _issue(_subject(name), None, [x509.BasicConstraints(ca=True, path_length=0)])
        return cls(pair.certificate, pair.key)

    def issue_server(self, hosts: Sequence[str]) -> ServingCertificate:
        """For a server that is reached under these DNS names and IP addresses."""
        from cryptography import x509

        if not hosts or isinstance(hosts, str):
            raise ValueError("a serving certificate needs a list of at least one host")
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        usage = x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH])
        pair = _issue(_subject(hosts[0][:_MAX_COMMON_NAME]), self, [names, usage])
        return ServingCertificate(pair.certificate, pair.key, self.certificate)

    def issue_client(self, user: str, groups: Sequence[str] = ()) -> KeyPair:
        """For a client whom an API server that trusts this authority takes for that user, in those groups."""
        from cryptography import x509

        return _issue(_subject(user, groups), self, [x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH])])


def issue_serving_certificate(hosts: Sequence[str]) -> ServingCertificate:
    """Signed by a new authority whose key is then forgotten, so that it vouches for nothing else."""
    return Authority.create("trimtab webhook authority").issue_server(hosts)


def new_private_key() -> bytes:
    """An EC P-256 key, in the PEM form that every Kubernetes component reads."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


def _subject(name: str, organizations: Sequence[str] = ()) -> x509.Name:
    from cryptography import x509

    attributes = [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, each) for each in organizations]
    return x509.Name([*attributes, x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _alternative_name(host: str) -> x509.GeneralName:
    from cryptography import x509

    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(subject: x509.Name, issuer: Authority | None, extensions: list[x509.ExtensionType]) -> KeyPair:
    """A certificate for a new key. Without an issuer it is an authority's, and signs itself."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    key = new_private_key()
    own: Any = serialization.load_pem_private_key(key, None)
    signer: Any = serialization.load_pem_private_key(issuer.key, None) if issuer else own
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.load_pem_x509_certificate(issuer.certificate).subject if issuer else subject,
        subject_name=subject,
        public_key=own.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - BACKDATING,
        not_valid_after=now + LIFETIME,
    )
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=issuer is None,
        crl_sign=issuer is None,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    # Strict verifiers, Python 3.13 among them, insist on the key identifiers.
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(own.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    )
    for extension in (*extensions, usage, *identifiers):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
    return KeyPair(builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM), key)


if __name__ == "__main__":
    made = issue_serving_certificate(sys.argv[1:])
    json.dump(
        {"ca.crt": made.ca.decode(), "tls.crt": made.certificate.decode(), "tls.key": made.key.decode()}, sys.stdout
    )
