"""Making passwords, certificates and key stores. The slow steps release the GIL, so they suit a thread."""

from __future__ import annotations

import secrets
import string
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
    pkcs12,
)
from cryptography.x509.oid import NameOID

from trimtab.kafka_users.errors import InvalidUser

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

_SIGN_AND_ENCIPHER = x509.KeyUsage(
    digital_signature=True,
    key_encipherment=True,
    content_commitment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def new_password(length: int) -> bytes:
    """A letter, then letters and digits."""
    alphabet = string.ascii_letters + string.digits
    # One draw from the system for the whole password, where a draw for each character costs ten times as much.
    number = secrets.randbelow(len(string.ascii_letters) * len(alphabet) ** (length - 1))
    characters = []
    for _ in range(length):
        number, digit = divmod(number, len(alphabet))
        characters.append(alphabet[digit])
    return "".join(reversed(characters)).encode()


def expiry(certificate: bytes) -> datetime | None:
    """None if it is no PEM certificate."""
    try:
        return x509.load_pem_x509_certificate(certificate).not_valid_after_utc
    except ValueError:
        return None


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _load_pair(certificates: bytes, key: bytes, what: str) -> tuple[x509.Certificate, PrivateKey]:
    """The key, and the one certificate of a chain that belongs to it."""
    try:
        chain, private = x509.load_pem_x509_certificates(certificates), load_pem_private_key(key, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InvalidUser(f"{what} must be a PEM certificate and an unencrypted PEM key") from None
    if not isinstance(private, PrivateKey):
        raise InvalidUser(f"{what} must have an RSA or an EC key")
    for certificate in chain:
        if certificate.public_key() == private.public_key():
            return certificate, private
    raise InvalidUser(f"the certificate and the key of {what} do not belong together")


def _store(name: str, certificate: x509.Certificate, key: PrivateKey, password: bytes) -> bytes:
    encryption = PrivateFormat.PKCS12.encryption_builder().kdf_rounds(2048).build(password)
    return pkcs12.serialize_key_and_certificates(name.encode(), key, certificate, None, encryption)


def key_store(name: str, certificate: bytes, key: bytes, password: bytes) -> bytes:
    """PKCS#12 with that key and certificate under the alias `name`."""
    return _store(name, *_load_pair(certificate, key, "the user's credential"), password)


class Authority:
    """The clients CA. Checking its key takes up to 200 ms, so keep the object."""

    def __init__(self, certificates: bytes, key: bytes) -> None:
        self._certificate, self._key = _load_pair(certificates, key, "the clients CA")
        try:
            own = self._certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        except x509.ExtensionNotFound:
            own = x509.SubjectKeyIdentifier.from_public_key(self._key.public_key())
        self._identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own)

    def issue(self, name: str, start: datetime, days: int, store_password: bytes | None) -> dict[str, bytes]:
        """A new key and its certificate for `CN=name`, as the entries of a user's Secret."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
            .issuer_name(self._certificate.subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start + timedelta(days=days))
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_SIGN_AND_ENCIPHER, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(self._identifier, critical=False)
            .sign(self._key, hashes.SHA512())
        )
        entries = {"user.crt": certificate.public_bytes(Encoding.PEM), "user.key": key_pem(key)}
        if store_password:
            entries |= {"user.p12": _store(name, certificate, key, store_password), "user.password": store_password}
        return entries
