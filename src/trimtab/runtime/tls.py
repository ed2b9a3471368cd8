"""The certificate that a listener serves: from a folder, from a Secret, or made for this run."""

from __future__ import annotations

import asyncio
import ssl
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Protocol

from trimtab.kube.builtin.core import Secret
from trimtab.kube.client import Client
from trimtab.kube.errors import Conflict, KubeError, UsageError
from trimtab.kube.model import decode
from trimtab.kube.resource import Key, ObjectMeta, now
from trimtab.runtime import certificates
from trimtab.runtime.logs import get_logger
from trimtab.runtime.settings import TlsPolicy

log = get_logger("tls")

ROTATED = "trimtab.dev/rotated"
HOSTS = "trimtab.dev/hosts"
TRUST_SPREADS_SECONDS = 2
_USUAL = TlsPolicy()

Pem = dict[str, bytes]
"""The files of a TLS Secret: `tls.crt`, `tls.key` and perhaps `ca.crt`."""


class CertificateSource(Protocol):
    @property
    def poll_seconds(self) -> float: ...

    async def read(self) -> Pem: ...


async def _issued(hosts: Sequence[str]) -> Pem:
    """In a process of its own: loading `cryptography` would stall this one for 0.1 s, and cost it 10 MB for good."""
    issuer = await asyncio.create_subprocess_exec(
        sys.executable, "-P", certificates.__file__, *hosts, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    made, complaint = await issuer.communicate()
    if issuer.returncode:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {issuer.returncode}"
        raise UsageError(f"cannot issue a certificate for {', '.join(hosts)}: {cause}")
    return {name: content.encode() for name, content in decode(made, dict[str, str]).items()}


class ForThisRun:
    poll_seconds = 3600.0

    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts = hosts
        self._pem: Pem = {}

    async def read(self) -> Pem:
        self._pem = self._pem or await _issued(self._hosts)
        return self._pem


class FromFolder:
    poll_seconds = 2.0

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def read(self) -> Pem:
        names = ["tls.crt", "tls.key", *(["ca.crt"] if (self._folder / "ca.crt").exists() else [])]
        try:
            return {name: (self._folder / name).read_bytes() for name in names}
        except OSError as error:
            raise UsageError(f"cannot read the certificate file {error.filename}: {error.strerror}") from error


class InSecret:
    """A certificate that all replicas share, and that whichever finds it due rotates.

    Its successor is issued one period ahead, and `ca.crt` vouches for the last, the present and the next.
    So it does not matter in which order the replicas and the API server learn of a rotation.
    """

    def __init__(self, client: Client, key: Key, hosts: Sequence[str], period: timedelta) -> None:
        self.poll_seconds = min(60, period.total_seconds() / 4)
        self._client = client
        self._key = key
        self._hosts = hosts
        self._period = period

    async def read(self) -> Pem:
        while True:
            secret = await self._client.find(Secret, self._key.name, self._key.namespace)
            if secret and self._is_ours(secret):
                if now() - datetime.fromisoformat(secret.metadata.annotations[ROTATED]) < self._period:
                    return secret.data
                present = {name: secret.data[f"next-{name}"] for name in ("ca.crt", "tls.crt", "tls.key")}
                trusted = secret.data["present-ca.crt"]
            else:
                present, trusted = await _issued(self._hosts), secret.data.get("ca.crt", b"") if secret else b""
            following = await _issued(self._hosts)
            data = present | {f"next-{name}": content for name, content in following.items()}
            data |= {"present-ca.crt": present["ca.crt"], "ca.crt": trusted + present["ca.crt"] + following["ca.crt"]}
            try:
                await self._store(secret, data)
            except Conflict:
                continue

    def _is_ours(self, secret: Secret) -> bool:
        needed = {"tls.crt", "tls.key", "present-ca.crt", "next-ca.crt", "next-tls.crt", "next-tls.key"}
        annotations = secret.metadata.annotations
        return ROTATED in annotations and annotations.get(HOSTS) == ",".join(self._hosts) and needed <= set(secret.data)

    async def _store(self, before: Secret | None, data: Pem) -> None:
        namespace, name = self._key
        annotations = {ROTATED: now().isoformat(), HOSTS: ",".join(self._hosts)}
        if before:
            metadata = {"resourceVersion": before.metadata.resource_version, "annotations": annotations}
            await self._client.patch(Secret, name, namespace, {"metadata": metadata, "data": data})
        else:
            new = ObjectMeta(name=name, namespace=namespace, annotations=annotations)
            await self._client.create(Secret(metadata=new, data=data))


class ServingTls:
    """A TLS context whose certificate can change while it is in use: `await ServingTls.open(source)`."""

    def __init__(self, source: CertificateSource, pem: Pem, policy: TlsPolicy, client_authority: str) -> None:
        self.authority = _authority(pem)
        """What clients must trust."""
        self._source = source
        self._pem = pem
        self._policy = policy
        self._client_authority = client_authority
        self.context = self._current = serving_context(pem, self._client_authority, self._policy)
        self.context.sni_callback = self._choose

    @classmethod
    async def open(
        cls, source: CertificateSource, policy: TlsPolicy = _USUAL, *, client_authority: str = ""
    ) -> ServingTls:
        """With `client_authority`, in PEM, a client may show a certificate, which must then come from it."""
        return cls(source, await source.read(), policy, client_authority)

    async def keep_current(self, announce: Callable[[], Awaitable[None]] | None = None) -> None:
        """Follows the source for ever. `announce` publishes a new `authority` before its certificate is served."""
        while True:
            await asyncio.sleep(self._source.poll_seconds)
            try:
                if (pem := await self._source.read()) == self._pem:
                    continue
                context = serving_context(pem, self._client_authority, self._policy)
            except (UsageError, KubeError) as error:  # as between the writing of a certificate and of its key
                log.warning("the certificate stays as it was", error=str(error))
                continue
            old, new = _authority(self._pem), _authority(pem)
            self.authority = new if old == new else old.rstrip() + b"\n" + new
            if announce and old != new:
                await announce()
                await asyncio.sleep(TRUST_SPREADS_SECONDS)
            self._current, self._pem = context, pem
            log.info("serving a new certificate")

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current


def serving_context(pem: Pem, client_authority: str = "", policy: TlsPolicy = _USUAL) -> ssl.SSLContext:
    """Raises UsageError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = policy.minimum_version
    if policy.ciphers:
        context.set_ciphers(":".join(policy.ciphers))
    if policy.curve:
        context.set_ecdh_curve(policy.curve)
    with tempfile.NamedTemporaryFile() as file:  # `ssl` loads a key only from a file
        file.write(pem["tls.key"] + b"\n" + pem["tls.crt"])
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError as error:
            raise UsageError(f"tls.crt and tls.key are not a matching pair in PEM form: {error}") from None
    if client_authority:
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=client_authority)
    return context


def _authority(pem: Pem) -> bytes:
    return pem.get("ca.crt") or pem["tls.crt"]
