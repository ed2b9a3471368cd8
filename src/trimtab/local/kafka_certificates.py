"""The two CAs of a local Kafka, and the certificates of its broker and its administrator."""

from __future__ import annotations

from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding

from trimtab.kafka_users.credentials import key_pem
from trimtab.kube.resource import now
from trimtab.runtime.files import write_private


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)


def new_identity(name: str, issuer: Identity | None = None, *, bits: int = 2048) -> Identity:
    """Without an issuer, a CA. The organisation in its subject keeps a KafkaUser from ever having the same one."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=bits)
    subject = x509.Name.from_rfc4514_string(f"CN={name},O=trimtab")
    issuer_name, signer = (issuer.certificate.subject, issuer.key) if issuer else (subject, key)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now() - timedelta(hours=1))
        .not_valid_after(now() + timedelta(days=3650))
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .add_extension(loopback, critical=False)
        .sign(signer, hashes.SHA256())
    )
    return Identity(certificate, key)


def write_certificates(directory: Path) -> None:
    cluster_ca, clients_ca = new_identity("cluster-ca"), new_identity("clients-ca")
    broker, operator = new_identity("broker", cluster_ca), new_identity("operator", cluster_ca)
    files = {
        "cluster-ca.crt": cluster_ca.certificate_pem,
        "clients-ca.crt": clients_ca.certificate_pem,
        "clients-ca.key": key_pem(clients_ca.key),
        "operator.crt": operator.certificate_pem,
        "operator.key": key_pem(operator.key),
        "broker.pem": key_pem(broker.key) + broker.certificate_pem,
        "trusted.pem": cluster_ca.certificate_pem + clients_ca.certificate_pem,
    }
    for name, content in files.items():
        write_private(directory / name, content)
