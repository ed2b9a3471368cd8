"""Where Kafka is, and how the operator proves who it is."""

from __future__ import annotations

import re
import secrets
import ssl
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from trimtab.kafka.java import read_jaas_options, read_properties
from trimtab.kube.builtin.core import Secret
from trimtab.kube.errors import UsageError
from trimtab.kube.resource import Key

_ADDRESS = re.compile(r"(?:\w+://)?(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
# These only tune the Java client, so they have no meaning here.
_TUNING = re.compile(
    r"retries|(retry|reconnect)\.backoff\.(max\.)?ms|metadata\..*|connections\.max\.idle\.ms|client\.dns\.lookup"
    r"|(send|receive)\.buffer\.bytes|socket\.connection\.setup\..*|metrics?\..*|enable\.metrics\.push"
)


def read_addresses(text: str) -> tuple[tuple[str, int], ...]:
    addresses = []
    for item in text.strip(", ").split(","):
        address = _ADDRESS.fullmatch(item.strip())
        if not (address and 0 < int(address["port"]) < 65536):
            shown = "an address with a user's name" if "@" in text else repr(item)  # it may have a password too
            raise ValueError(f"{shown} is not HOST:PORT")
        addresses.append((address["ipv6"] or address["host"], int(address["port"])))
    return tuple(addresses)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """Timeouts are in seconds. `call_timeout` covers a request and its retries."""

    addresses: tuple[tuple[str, int], ...]
    protocol: str = "PLAINTEXT"
    trust_secret: Key | None = None
    trusted_pem: str = ""
    check_hostname: bool = True
    identity_secret: Key | None = None
    identity_key: str = ""
    identity_certificate: str = ""
    identity_pem: str = field(default="", repr=False)
    """A key and its certificates."""
    mechanism: str | None = None
    username: str = ""
    password: str = field(default="", repr=False)
    client_id: str = "trimtab"
    request_timeout: float = 10
    call_timeout: float = 15

    def __str__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.addresses)

    def configured(self, text: str) -> Endpoint:
        """With the properties of a Java client applied. Raises ValueError for one that we do not implement."""
        properties = read_properties(text)

        def take(name: str, default: str = "", among: tuple[str, ...] = ()) -> str:
            value = properties.pop(name, default).strip()
            if among and value.upper() not in among:
                raise ValueError(f"{name} must be {' or '.join(choice or 'empty' for choice in among)}")
            return value.upper() if among else value

        def seconds(name: str, default: float) -> float:
            value = take(name, f"{default * 1000:.0f}")
            if not (value.isdecimal() and int(value)):
                raise ValueError(f"{name} must be a positive number of milliseconds")
            return int(value) / 1000

        implied = "SSL" if self.secrets else "PLAINTEXT"
        protocol = take("security.protocol", implied, ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"))
        mechanism, login = None, {}
        if protocol.startswith("SASL"):
            mechanism = take("sasl.mechanism", among=("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"))
            login = read_jaas_options(take("sasl.jaas.config"))
            if login.keys() != {"username", "password"}:
                raise ValueError("sasl.jaas.config must give a username and a password, and nothing else")
        take("ssl.truststore.type", "PEM", ("PEM",))
        take("bootstrap.servers")  # Strimzi overrides it too.
        take("ssl.keystore.type", "PEM", ("PEM",))

        def store(kind: str, *inline: str) -> str:
            location = take(f"ssl.{kind}.location")
            parts = [*(take(f"ssl.{kind}.{name}") for name in inline), _read_store(kind, location) if location else ""]
            return "\n".join(filter(None, parts))

        endpoint = replace(
            self,
            protocol=protocol,
            mechanism=mechanism,
            username=login.get("username", ""),
            password=login.get("password", ""),
            trusted_pem=store("truststore", "certificates"),
            identity_pem=store("keystore", "key", "certificate.chain"),
            check_hostname=bool(take("ssl.endpoint.identification.algorithm", "HTTPS", ("HTTPS", ""))),
            client_id=take("client.id", self.client_id),
            request_timeout=seconds("request.timeout.ms", self.request_timeout),
            call_timeout=seconds("default.api.timeout.ms", self.call_timeout),
        )
        for name in properties:
            if not _TUNING.fullmatch(name):
                # A line that lost its backslash can turn a password into a key.
                shown = name if re.match(r"(ssl|sasl|security|config|client|bootstrap)\.", name) else "an unknown key"
                raise ValueError(f"{shown} is not supported with security.protocol={protocol}")
        return endpoint

    @property
    def secrets(self) -> list[Key]:
        """Those that `tls_context` and `own_name` must be given."""
        return [key for key in (self.trust_secret, self.identity_secret) if key]

    @property
    def uses_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    def tls_context(self, found: Mapping[Key, Secret]) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.check_hostname
        try:
            if self.trust_secret:
                entries = found[self.trust_secret].data.items()
                context.load_verify_locations(
                    cadata=_der(b"\n".join(pem for key, pem in entries if key.endswith(".crt")))
                )
            elif self.trusted_pem:
                context.load_verify_locations(cadata=_der(self.trusted_pem.encode()))
            else:
                context.load_default_certs()
        except ValueError:
            source = f"a *.crt key of the Secret {self.trust_secret}" if self.trust_secret else "the trust store"
            raise UsageError(f"expected a PEM certificate in {source}") from None
        # Java accepts an intermediate CA as the anchor.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            if identity := self._identity(found):
                _load_identity(context, *identity)
        except (ValueError, TypeError, ssl.SSLError):
            if not self.identity_secret:
                raise UsageError("the key store must hold a PEM key without a password, and its certificate") from None
            raise UsageError(
                f"the Secret {self.identity_secret} must hold a PEM key in {self.identity_key}"
                f" and its certificate in {self.identity_certificate}"
            ) from None
        return context

    def own_name(self, found: Mapping[Key, Secret]) -> str:
        """Who the operator is to Kafka, under the default rules for mapping a certificate."""
        if self.mechanism:
            return self.username
        if self.protocol == "SSL" and (identity := self._identity(found)):
            return x509.load_pem_x509_certificate(identity[1]).subject.rfc4514_string()
        return "ANONYMOUS"

    def _identity(self, found: Mapping[Key, Secret]) -> tuple[bytes, bytes] | None:
        """Where the key is, and where its certificates are."""
        if self.identity_secret:
            data = found[self.identity_secret].data
            return data.get(self.identity_key, b""), data.get(self.identity_certificate, b"")
        return (self.identity_pem.encode(),) * 2 if self.identity_pem else None


def _load_identity(context: ssl.SSLContext, key: bytes, certificates: bytes) -> None:
    # The ssl module reads a key only from a file, so the key goes there under a password that is never stored.
    password = secrets.token_hex().encode()
    sealed = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    chain = [each.public_bytes(serialization.Encoding.PEM) for each in x509.load_pem_x509_certificates(certificates)]
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(sealed + b"".join(chain))
        context.load_cert_chain(file.name, password=password)


def _read_store(kind: str, location: str) -> str:
    try:
        return Path(location).read_text(errors="replace")
    except OSError as error:
        raise ValueError(f"ssl.{kind}.location cannot be read: {error.strerror}") from None


def _der(pem: bytes) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.DER) for each in x509.load_pem_x509_certificates(pem))
