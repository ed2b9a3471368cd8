"""Fills in the part of a Secret that has to be generated, away from the event loop."""

from __future__ import annotations

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from trimtab import now
from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.credentials import Authority, key_store, new_password
from trimtab.kafka_users.settings import UserSettings
from trimtab.kafka_users.user_secret import password_entries, validity_days


class Issuer:
    def __init__(self, settings: UserSettings) -> None:
        self._settings = settings
        # Threads of its own keep a rush of keys, at 40 ms each, from holding up the hashing of a password.
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "issuer")
        self._loading = asyncio.Lock()
        self._loaded: tuple[bytes, bytes, Authority] | None = None

    def password(self, user: KafkaUser) -> dict[str, bytes]:
        return password_entries(user, self._new_password())

    async def certificate(self, user: KafkaUser, ca_certificate: bytes, ca_key: bytes) -> dict[str, bytes]:
        authority = await self._authority(ca_certificate, ca_key)
        days, password = validity_days(user, self._settings), self._new_password() if self._settings.pkcs12 else None
        return await asyncio.wrap_future(self._threads.submit(authority.issue, user.name, now(), days, password))

    async def key_store(self, user: KafkaUser, certificate: bytes, key: bytes) -> dict[str, bytes]:
        password = self._new_password()
        store = await asyncio.wrap_future(self._threads.submit(key_store, user.name, certificate, key, password))
        return {"user.p12": store, "user.password": password}

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _new_password(self) -> bytes:
        return new_password(self._settings.password_length)

    async def _authority(self, certificate: bytes, key: bytes) -> Authority:
        async with self._loading:
            if not self._loaded or self._loaded[:2] != (certificate, key):
                self._loaded = certificate, key, await asyncio.to_thread(Authority, certificate, key)
            return self._loaded[2]
