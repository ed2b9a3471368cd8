"""Finding out who signs tokens, and with which keys."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable
from typing import TypeVar

import aiohttp
import msgspec

from trimtab import Client, Json, KubeError
from trimtab.eventing.config.maps import CLUSTER_ISSUER
from trimtab.eventing.delivery.routes import redacted
from trimtab.kube.model import decode

T = TypeVar("T")

FETCH_SECONDS = 10
DOCUMENT_BYTES = 2**20
_DISCOVERY = "/.well-known/openid-configuration"


class IssuerUnavailable(Exception):
    pass


class Issuer(msgspec.Struct, frozen=True):
    name: str
    keys: list[Json]


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[Json]


async def fetch_issuer(client: Client, base_url: str, trust: Callable[[], ssl.SSLContext]) -> Issuer:
    """Raises IssuerUnavailable."""
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            return await (_of_cluster(client) if base_url == CLUSTER_ISSUER else _elsewhere(base_url, trust()))
    except aiohttp.InvalidURL:
        cause = "an address is not a URL"  # its text would quote it
    except (KubeError, OSError, ValueError, RecursionError) as error:
        cause = str(error) or "the timeout passed"
    except aiohttp.ClientError as error:
        cause = type(error).__name__  # its text may quote a URL
    raise IssuerUnavailable(f"the keys of the issuer at {redacted(base_url)} cannot be read: {cause}")


async def _of_cluster(client: Client) -> Issuer:
    """The API server has the keys itself. `jwks_uri` may name a mirror, which our credentials must not reach."""
    discovery = decode(await client.transport.request("GET", _DISCOVERY), _Discovery)
    keys = await client.transport.request("GET", "/openid/v1/jwks", accept="application/jwk-set+json")
    return Issuer(discovery.issuer, decode(keys, _KeySet).keys)


async def _elsewhere(base_url: str, trust: ssl.SSLContext) -> Issuer:
    async def read(url: str, shape: type[T]) -> T:
        async with http.get(url, ssl=trust, allow_redirects=False) as response:
            if response.status != 200:
                raise ValueError(f"{redacted(url)} answered {response.status}")
            document = bytearray()
            async for chunk in response.content.iter_any():
                document += chunk
                if len(document) > DOCUMENT_BYTES:
                    raise ValueError(f"{redacted(url)} has more than {DOCUMENT_BYTES} bytes")
        return decode(bytes(document), shape)

    async with aiohttp.ClientSession() as http:
        discovery = await read(base_url + _DISCOVERY, _Discovery)
        if base_url.lower().startswith("https:") and not discovery.jwks_uri.startswith("https:"):
            raise ValueError("its jwks_uri is not https")
        return Issuer(discovery.issuer, (await read(discovery.jwks_uri, _KeySet)).keys)
