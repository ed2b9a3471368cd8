"""Verifying senders' tokens against the issuer's keys, each token once."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from trimtab import bearer_token, get_logger
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.security.issuer import Issuer, IssuerUnavailable

if TYPE_CHECKING:
    from jwt import PyJWK

TOKEN_HEADER = "Trimtab-Token"
"""For a way through the API server's proxy, which keeps `Authorization` to itself."""
MAX_TOKEN = 8192
REMEMBERED = 10_000
REFRESH_SECONDS = 300
"""How long a key that the issuer has withdrawn may still be accepted."""
PAUSE_SECONDS = 1
"""Between two fetches, however many tokens name a key that we do not have."""
SKEW_SECONDS = 60
"""How far the issuer's clock may be ahead. An expiry has no such grace."""

_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")

log = get_logger("eventing")


def token_in(headers: Mapping[str, str]) -> str:
    return headers.get(TOKEN_HEADER) or bearer_token(headers)


class _Claims(NamedTuple):
    subject: str
    audiences: tuple[str, ...]
    expiry: float


class Verifier:
    """For one issuer. `run` must be running. No message quotes a token, or anything from one that is not verified."""

    def __init__(self, fetch: Callable[[], Awaitable[Issuer]]) -> None:
        self._fetch = fetch
        self._issuer = Issuer("", [])
        self._keys: list[PyJWK] = []
        self._fault: str | None = None
        self._verified = OrderedDict[str, _Claims]()
        self._wanted = asyncio.Event()
        self._next_fetch = asyncio.Event()

    async def run(self) -> None:
        """Keeps the keys current. While the issuer is away, the last ones stay in force."""
        fetched = self._next_fetch
        try:
            while True:
                # Whoever comes during a fetch waits for the next, as this one may be older than their key.
                fetched, self._next_fetch = self._next_fetch, asyncio.Event()
                self._wanted.clear()
                await self._refresh()
                fetched.set()
                await asyncio.sleep(PAUSE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), 10 * PAUSE_SECONDS if self._fault else REFRESH_SECONDS)
        finally:
            self._fault = "the issuer is no longer in use"
            fetched.set()
            self._next_fetch.set()

    async def subject(self, token: str, audience: str) -> str:
        """Whose token this is. Raises Refused."""
        claims = self._verified.get(token) or await self._verify(token)
        if claims.expiry <= time.time():
            raise Refused(401, "the token has expired")
        if audience not in claims.audiences:
            raise Refused(401, f"the token is not for the audience {audience}")
        return claims.subject

    async def _verify(self, token: str) -> _Claims:
        import jwt

        if not token:
            raise Refused(401, "a bearer token is needed")
        try:
            if len(token) > MAX_TOKEN or not token.isascii():
                raise jwt.DecodeError
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, RecursionError):
            raise Refused(401, f"the token is not a JWT of at most {MAX_TOKEN} characters") from None
        if header.get("alg") not in _ALGORITHMS:
            raise Refused(401, "the token is not signed with a public key")
        for key in self._keys_for(header.get("kid")) or await self._after_a_fetch(header.get("kid")):
            if claims := self._claims(token, key):
                self._verified[token] = claims
                if len(self._verified) > REMEMBERED:
                    self._verified.popitem(last=False)
                return claims
        raise Refused(401, "the token is not signed by the issuer")

    def _claims(self, token: str, key: PyJWK) -> _Claims | None:
        """None unless that key signed it. The algorithm is the key's, whatever the token says."""
        import jwt

        try:
            claims = jwt.decode(
                token,
                key,
                [key.algorithm_name],
                {"require": ["exp", "sub", "aud"], "verify_aud": False, "verify_exp": False},
                issuer=self._issuer.name,
                leeway=SKEW_SECONDS,
            )
            audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
            return _Claims(claims["sub"], tuple(audiences), float(claims["exp"]))
        except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            return None
        except (jwt.PyJWTError, TypeError, ValueError):
            raise Refused(401, "the token is from another issuer, is not valid yet, or lacks a claim") from None

    def _keys_for(self, key_id: object) -> list[PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    async def _after_a_fetch(self, key_id: object) -> list[PyJWK]:
        self._wanted.set()
        await self._next_fetch.wait()
        if self._fault:
            raise Refused(503, "the issuer's keys cannot be read now")
        return self._keys_for(key_id)

    async def _refresh(self) -> None:
        import jwt

        try:
            issuer = await self._fetch()
        except IssuerUnavailable as error:
            if self._fault != str(error):
                log.error(str(error))
            self._fault = str(error)
            return
        self._fault = None
        if issuer != self._issuer:
            self._issuer, self._keys = issuer, []
            self._verified.clear()
            for description in issuer.keys:
                with suppress(Exception):  # a key that cannot be read, in whatever way, costs the others nothing
                    key = jwt.PyJWK(description)
                    if key.algorithm_name in _ALGORITHMS and key.public_key_use in (None, "sig"):
                        self._keys.append(key)
