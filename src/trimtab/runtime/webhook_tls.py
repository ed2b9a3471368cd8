"""The certificate that webhooks are served with: from a folder, from a Secret, or made for this run."""

from __future__ import annotations

import asyncio
import ssl
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trimtab.kube.builtin.core import Secret
from trimtab.kube.client import Client
from trimtab.kube.errors import Conflict, UsageError
from trimtab.kube.resource import Key, ObjectMeta
from trimtab.runtime.certificates import issue_serving_certificate
from trimtab.runtime.logs import get_logger

log = get_logger("admission")

RELOAD_SECONDS = 5

Pem = dict[str, bytes]
"""The files of a TLS Secret: `tls.crt`, `tls.key` and perhaps `ca.crt`."""


def issued(hosts: Sequence[str]) -> Pem:
    made = issue_serving_certificate(hosts)
    return {"ca.crt": made.ca, "tls.crt": made.certificate, "tls.key": made.key}


def from_folder(folder: Path) -> Pem:
    names = ["tls.crt", "tls.key", *(["ca.crt"] if (folder / "ca.crt").exists() else [])]
    try:
        return {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise UsageError(f"cannot read the webhook certificate {error.filename}: {error.strerror}") from error


async def from_secret(client: Client, key: Key, hosts: Sequence[str]) -> Pem:
    """The certificate that all replicas share. The first to find none stores one."""
    while True:
        secret = await client.find(Secret, key.name, key.namespace)
        if secret and secret.data.get("tls.crt") and secret.data.get("tls.key"):
            return secret.data
        pem = issued(hosts)
        try:
            if secret:
                patch = {"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": pem}
                await client.patch(Secret, key.name, key.namespace, patch)
            else:
                await client.create(Secret(metadata=ObjectMeta(name=key.name, namespace=key.namespace), data=pem))
        except Conflict:
            continue
        return pem


class ServingTls:
    """A TLS context whose certificate can change while it is in use."""

    def __init__(self, pem: Pem) -> None:
        self._pem = pem
        self._current = _context(pem)
        self.context = _context(pem)
        self.context.sni_callback = self._choose

    @property
    def authority(self) -> bytes:
        return self._pem.get("ca.crt") or self._pem["tls.crt"]

    async def reload_from(self, folder: Path) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            try:
                if (pem := from_folder(folder)) != self._pem:
                    self._current, self._pem = _context(pem), pem
                    log.info("the webhook certificate was reloaded")
            except UsageError as error:  # as between the writing of the certificate and of its key
                log.warning("the webhook certificate stays as it was", error=str(error))

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current


def _context(pem: Pem) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # `ssl` loads a key only from a file
        file.write(pem["tls.key"] + b"\n" + pem["tls.crt"])
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError as error:
            raise UsageError(
                f"the webhook's tls.crt and tls.key are not a matching pair in PEM form: {error}"
            ) from None
    return context
