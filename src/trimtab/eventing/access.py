"""Proof that somebody may see and replay a Broker's events: the right to patch that Broker.

The user's command makes up a secret and writes its hash into the Broker's annotations, which only the API server's
authorisation lets it do. It then shows the secret to the operator, once. So every kind of credential works,
none leaves the user's machine but for the API server, and each use stands in the audit log.
"""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from trimtab import Cache, Client, Key, NotFound
from trimtab.eventing.api.kinds import Broker

HEADER = "Trimtab-Access"


def _annotation(secret: str) -> str:
    return f"access.trimtab.dev/{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:48]}"


@asynccontextmanager
async def proof(client: Client, broker: Key) -> AsyncIterator[str]:
    """Yields a secret that is good for one request during the block. Raises Forbidden."""
    secret = secrets.token_urlsafe(32)

    async def write(value: str | None) -> None:
        await client.patch(
            Broker, broker.name, broker.namespace, {"metadata": {"annotations": {_annotation(secret): value}}}
        )

    await write("trimtab events")
    try:
        yield secret
    finally:
        with suppress(NotFound):
            await write(None)


class Gate:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._spent: dict[Key, set[str]] = {}

    def admit(self, key: Key, secret: str) -> bool:
        broker, annotation = self._cache.get(Broker, key), _annotation(secret)
        if not broker or annotation not in broker.metadata.annotations or annotation in self._spent.get(key, ()):
            return False
        self._spent[key] = self._spent.get(key, set()) & broker.metadata.annotations.keys() | {annotation}
        return True
