"""The tokens that deliveries carry: asked of the API server when first needed, and renewed before they run out."""

from __future__ import annotations

import asyncio
import contextvars
import time
from datetime import datetime
from weakref import WeakValueDictionary

from trimtab import Client, Key, KubeError, Model, UsageError, get_logger
from trimtab.kube.builtin.core import ServiceAccount
from trimtab.kube.model import decode, encode

LIFETIME_SECONDS = 3600
RETRY_SECONDS = 1
LAST_SECONDS = 30
"""A token that has less left could run out on its way."""

log = get_logger("eventing")


class NoToken(UsageError):
    pass


class _Issued(Model):
    token: str
    expiration_timestamp: datetime


class _TokenRequest(Model):
    status: _Issued


async def _request(client: Client, account: Key, audience: str) -> tuple[str, float]:
    """A token, and the Unix time at which it runs out."""
    path = await client.path(ServiceAccount, account.namespace, account.name, "token")
    body = encode({"spec": {"audiences": [audience], "expirationSeconds": LIFETIME_SECONDS}})
    issued = decode(await client.transport.request("POST", path, body=body), _TokenRequest).status
    return issued.token, issued.expiration_timestamp.timestamp()


class Token:
    """Of one service account for one audience. From half its life on it is renewed, and used meanwhile."""

    def __init__(self, client: Client, account: Key, audience: str) -> None:
        self._client = client
        self._account = account
        self._audience = audience
        self._value = self._error = ""
        self._usable_until = self._renew_at = 0.0
        self._renewal: asyncio.Task[None] | None = None

    async def current(self) -> str:
        """Raises NoToken."""
        now = time.time()
        if now >= self._renew_at and not self._renewal:
            # A standby delivers too, so the request must not inherit the Lease of a pass that started the delivery.
            self._renewal = asyncio.create_task(self._renew(), context=contextvars.Context())
        if now >= self._usable_until:
            if self._renewal:
                await asyncio.shield(self._renewal)
            if self._error:
                raise NoToken(f"no token for the service account {self._account}: {self._error}")
        return self._value

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()

    async def _renew(self) -> None:
        try:
            self._value, expiry = await _request(self._client, self._account, self._audience)
            self._usable_until, self._renew_at, self._error = expiry - LAST_SECONDS, (time.time() + expiry) / 2, ""
        except KubeError as error:
            if not self._error and time.time() < self._usable_until:  # otherwise the caller is told
                log.warning("a token cannot be renewed", account=str(self._account), error=str(error))
            self._renew_at, self._error = time.time() + RETRY_SECONDS, str(error)
        finally:
            self._renewal = None


class Tokens:
    """Keeps a token for as long as a route holds it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._held: WeakValueDictionary[tuple[Key, str, str], Token] = WeakValueDictionary()

    def of(self, account: Key, uid: str, audience: str) -> Token:
        """With the account's `uid`, since the tokens of one that was deleted are no good for its successor."""
        return self._held.setdefault((account, uid, audience), Token(self._client, account, audience))

    def close(self) -> None:
        for token in self._held.values():
            token.close()
