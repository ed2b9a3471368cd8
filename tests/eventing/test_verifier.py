"""Tokens against an issuer of our own, over a real socket."""

import asyncio
import base64
import hashlib
import hmac
import json
import ssl
import time
from functools import partial

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from trimtab import listening, serving_context
from trimtab.eventing.delivery.dialer import trusting_only
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.security import verifier as module
from trimtab.eventing.security.issuer import IssuerUnavailable, fetch_issuer
from trimtab.runtime.certificates import issue_serving_certificate
from trimtab.testing import eventually

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
}
SHARED = b"a secret that an issuer should never have published"


def claims(**changes):
    usual = {"iss": "https://issuer", "sub": "ann", "aud": ["shop"], "exp": time.time() + 600}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def signed(algorithm="RS256", kid=None, key=None, **changes):
    return jwt.encode(claims(**changes), key or KEYS[algorithm], algorithm, {"kid": kid or algorithm})


def handmade(header, secret):
    start = b".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in (header, claims()))
    signature = hmac.digest(secret, start, hashlib.sha256) if secret else b""
    return (start + b"." + base64.urlsafe_b64encode(signature).rstrip(b"=")).decode()


class Issuer:
    def __init__(self):
        self.published, self.fetches, self.status, self.jwks_uri = ["RS256"], 0, 200, None

    async def respond(self, request):
        if request.path != "/keys":
            return web.json_response({"issuer": "https://issuer", "jwks_uri": self.jwks_uri or f"{self.url}/keys"})
        self.fetches += 1
        keys = [
            jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True) | {"kid": name, "alg": name}
            for name in self.published
        ]
        unusable = [{"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(SHARED).decode()}, {"kty": "?"}]
        return web.json_response({"keys": unusable + keys}, status=self.status)

    async def verdict(self, token):
        try:
            return await self.verifier.subject(token, "shop")
        except Refused as refusal:
            assert not token or token not in str(refusal)
            return refusal.code


@pytest.fixture
async def issuer(monkeypatch):
    monkeypatch.setattr(module, "PAUSE_SECONDS", 0.02)
    issuer, made = Issuer(), issue_serving_certificate(["127.0.0.1"])
    tls = serving_context({"tls.crt": made.certificate, "tls.key": made.key})
    async with listening("an issuer", issuer.respond, "127.0.0.1", 0, tls) as port:
        issuer.url = f"https://127.0.0.1:{port}"
        issuer.fetch = partial(fetch_issuer, None, issuer.url, partial(trusting_only, made.ca.decode()))
        issuer.verifier = module.Verifier(issuer.fetch)
        running = asyncio.create_task(issuer.verifier.run())
        assert await issuer.verdict(signed()) == "ann"
        yield issuer
        running.cancel()


PUBLIC_PEM = (
    KEYS["RS256"].public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
)
BAD = {
    "missing": "",
    "garbage": "a.b.c",
    "not ascii": "é.\udcff.c",
    "too long": signed(padding="x" * module.MAX_TOKEN),
    "expired": signed(exp=time.time() - 1),
    "never expires": signed(exp=None),
    "no number for an expiry": signed(exp=[1]),
    "not yet valid": signed(nbf=time.time() + 86400),
    "other audience": signed(aud=["shop2"]),
    "audience as a longer text": signed(aud="the shop"),
    "no audience": signed(aud=None),
    "other issuer": signed(iss="https://issuer2"),
    "part of the issuer": signed(iss="https://"),
    "no subject": signed(sub=None),
    "other key": signed(key=rsa.generate_private_key(65537, 2048)),
    "other kind of key": signed("ES256", kid="RS256"),
    "unknown key": signed("ES256"),
    "unsigned": handmade({"alg": "none", "kid": "RS256"}, None),
    "public key as a secret": handmade({"alg": "HS256", "kid": "RS256"}, PUBLIC_PEM),
    "published secret": handmade({"alg": "HS256", "kid": "shared"}, SHARED),
    "no text for an algorithm": handmade({"alg": ["RS256"]}, SHARED),
}


@pytest.mark.parametrize("token", BAD.values(), ids=BAD)
async def test_a_bad_token_gets_401_also_the_second_time(issuer, token):
    assert [await issuer.verdict(token) for _ in range(2)] == [401, 401]


async def test_a_remembered_token_still_expires_and_keeps_its_audience(issuer, monkeypatch):
    token = signed(aud="shop")
    assert await issuer.verdict(token) == "ann"
    with pytest.raises(Refused, match="not for the audience other"):
        await issuer.verifier.subject(token, "other")
    monkeypatch.setattr(module.time, "time", partial(float, time.time() + 601))
    assert await issuer.verdict(token) == 401


async def test_a_new_key_counts_at_once_and_a_withdrawn_one_no_longer(issuer):
    old = signed()
    assert await issuer.verdict(old) == "ann"
    issuer.published = ["ES256"]
    assert await issuer.verdict(signed("ES256")) == "ann"
    assert await issuer.verdict(old) == 401


async def test_keys_are_fetched_again_unasked(issuer, monkeypatch):
    monkeypatch.setattr(module, "REFRESH_SECONDS", 0.01)
    token = signed()
    assert (await issuer.verdict(signed("ES256")), await issuer.verdict(token)) == (401, "ann")
    issuer.published = []
    await eventually(partial(issuer.verdict, token), equals=401)


async def test_many_unknown_keys_share_one_fetch(issuer):
    tokens, before = [signed("ES256", kid=f"key-{number}") for number in range(200)], issuer.fetches
    assert set(await asyncio.gather(*map(issuer.verdict, tokens))) == {401}
    assert issuer.fetches == before + 1


async def test_while_the_issuer_fails_known_keys_hold_and_others_get_503(issuer):
    issuer.status = 500
    assert (await issuer.verdict(signed("ES256")), await issuer.verdict(signed(sub="bob"))) == (503, "bob")


async def test_only_so_many_tokens_are_remembered(issuer, monkeypatch):
    monkeypatch.setattr(module, "REMEMBERED", 3)
    assert [await issuer.verdict(signed(sub=str(number))) for number in range(6)] == list("012345")
    assert len(issuer.verifier._verified) == 3


async def test_keys_are_not_taken_without_tls(issuer):
    issuer.jwks_uri = issuer.url.replace("https:", "http:")
    with pytest.raises(IssuerUnavailable, match="not https"):
        await issuer.fetch()


@pytest.mark.parametrize("url", ["https://ann:hunter2@", "https://ann:hunter2/x@127.0.0.1"])
async def test_a_bad_address_of_an_issuer_is_not_quoted(url):
    with pytest.raises(IssuerUnavailable, match="not a URL") as failure:
        await fetch_issuer(None, url, ssl.create_default_context)
    assert "hunter2" not in str(failure.value)
