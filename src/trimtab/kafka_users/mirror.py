"""What Kafka holds, as last read and as written since. A pass compares with this, and so costs no request."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from trimtab import Client, KubeError, UsageError, get_logger
from trimtab.kafka_users.admin import Admin
from trimtab.kafka_users.batching import all_of
from trimtab.kafka_users.errors import KafkaUnavailable
from trimtab.kafka_users.plan import NO_ACCESS, Access, Changes, changes

log = get_logger("kafka-users")

# A broker answers from its own copy of the metadata. So for this long, what we wrote outranks what we read.
BROKER_LAG = 2.0


class _Password(NamedTuple):
    value: bytes
    written_at: float


class Mirror:
    """Kafka never reveals a password. One counts as in force only if this process wrote it, and not too long ago.

    That makes a crash harmless: whatever the Secrets hold afterwards is written again.
    """

    def __init__(self, admin: Admin, password_rewrite_interval: float) -> None:
        self._admin = admin
        self._password_rewrite_interval = password_rewrite_interval
        self._passwords: dict[str, _Password] = {}
        self._written_at: dict[str, float] = {}
        self._attempted = asyncio.Event()
        self.access: dict[str, Access] = {}
        self.outage: str | None = None
        """Why the last read failed."""

    async def refresh(self, client: Client) -> set[str]:
        """Reads Kafka, and returns the names that somebody else has changed."""
        settled = time.monotonic() - BROKER_LAG
        try:
            # A renewed certificate may be what ends an outage.
            if self.outage or not self._attempted.is_set():
                await self._admin.read_secrets(client)
            read = await self._admin.read()
        except (UsageError, KubeError) as error:
            # The first cause stays, so that a long outage does not rewrite every status with each new symptom.
            self.outage = self.outage or str(error)
            self._attempted.set()
            return set()
        self.outage = None
        self._attempted.set()
        self._written_at = {name: at for name, at in self._written_at.items() if at > settled}
        names = (read.keys() | self.access.keys()) - self._written_at.keys()
        drifted = {name for name in names if read.get(name) != self.access.get(name)}
        for name in drifted:
            self._store(name, read.get(name, NO_ACCESS))
        return drifted

    def forget(self) -> None:
        """Another replica may change anything from now on, so passes wait for the next read."""
        self._passwords, self._written_at, self.access, self.outage = {}, {}, {}, None
        self._attempted.clear()

    async def converge(self, wanted: Mapping[str, Access], password: bytes) -> None:
        """Gives each name its access."""
        await self._require_kafka()
        writes = []
        for name, access in wanted.items():
            if needed := changes(self._known(name), access, password_in_force=self._in_force(name, password)):
                log.debug("changing Kafka", username=name, changes=needed)
                # Each part is recorded by itself, so a refused quota has no password written at every retry.
                writes += [self._write(name, part, password) for part in needed.parts()]
        if writes:
            await all_of(*writes)

    async def erase(self, name: str) -> None:
        await self._require_kafka()
        self._passwords.pop(name, None)
        await self._admin.erase(name, self._known(name))
        self._record(name, NO_ACCESS)

    async def _write(self, name: str, part: Changes, password: bytes) -> None:
        if part.set_password or part.remove_mechanisms:
            self._passwords.pop(name, None)
        await self._admin.apply(name, part, password)
        self._record(name, part.applied_to(self._known(name)))
        if part.set_password:
            self._passwords[name] = _Password(password, time.monotonic())

    async def _require_kafka(self) -> None:
        await self._attempted.wait()
        if self.outage:
            raise KafkaUnavailable(self.outage)

    def _known(self, name: str) -> Access:
        return self.access.get(name, NO_ACCESS)

    def _in_force(self, name: str, password: bytes) -> bool:
        last = self._passwords.get(name)
        return bool(
            last and last.value == password and time.monotonic() - last.written_at < self._password_rewrite_interval
        )

    def _record(self, name: str, access: Access) -> None:
        self._written_at[name] = time.monotonic()
        self._store(name, access)

    def _store(self, name: str, access: Access) -> None:
        if access == NO_ACCESS:
            self.access.pop(name, None)
        else:
            self.access[name] = access
