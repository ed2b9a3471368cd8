"""The record of which KafkaUsers this operator has taken on. Nothing else gives it the right to erase a name.

The stock Role allows only Secrets, so the record is kept in those, a page at a time. A finalizer would do the same
job, but would block every deletion after a return to Strimzi.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from functools import partial
from itertools import count, islice

import msgspec

from trimtab import Cluster, Index, Key, Model, ObjectMeta, Priority, get_logger, replace
from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.batching import Batcher, Outcomes
from trimtab.kafka_users.settings import UserSettings
from trimtab.kafka_users.user_secret import made_for
from trimtab.kube.builtin.core import Secret
from trimtab.kube.model import decode, encode

log = get_logger("kafka-users")

VERSION = 1
PAGE_TYPE = "trimtab.dev/kafka-users-ledger"
PAGE_SIZE = 500
_ENTRY = "ledger.json"
_ALL_PAGES = None


class _Page(Model):
    version: int
    uid: str
    """That of its Secret. A restored or copied page has another, and may have come before its users have."""
    users: tuple[str, ...]


def _prefix(settings: UserSettings) -> str:
    return f"{settings.scope_name}-"


def _is_page(secret: Secret, prefix: str) -> bool:
    return secret.type == PAGE_TYPE and secret.name.startswith(prefix)


def _users(secret: Secret) -> tuple[str, ...] | None:
    """None if the page is damaged or of a later version. Such a page is neither used nor overwritten."""
    if not secret.data:
        return ()
    try:
        page = decode(secret.data.get(_ENTRY, b""), _Page)
    except (msgspec.DecodeError, UnicodeError):
        return None
    if page.version != VERSION:
        return None
    return page.users if page.uid == secret.uid else ()


def recorded_users(secrets: Iterable[Secret], settings: UserSettings) -> set[str]:
    prefix = _prefix(settings)
    return {name for secret in secrets if _is_page(secret, prefix) for name in _users(secret) or ()}


def has_taken_effect(user: KafkaUser, secret: Secret | None) -> bool:
    """Whether an operator has served the user before, be it Strimzi or one whose ledger is lost."""
    status = user.status
    # Pausing takes the username out of the status, and leaves the generation.
    if status and (status.username or (user.paused and status.observed_generation)):
        return True
    return bool(secret and made_for(secret, user.name))


def _edited(secret: Secret, *, add: Collection[str] = (), remove: Collection[str] = ()) -> Secret | None:
    if (users := _users(secret)) is None:
        return None
    page = _Page(version=VERSION, uid=secret.uid, users=tuple(sorted({*users, *add}.difference(remove))))
    return replace(secret, data={_ENTRY: encode(page)})


class Ledger:
    """It is read from the cache, so a page that somebody deletes is written again by the next passes.

    Until then, this process remembers its own claims, and so misses no deletion.
    """

    def __init__(self, cluster: Cluster, settings: UserSettings) -> None:
        self._cluster = cluster
        self._settings = settings
        self._prefix = _prefix(settings)
        self._index = Index(Secret, self._entries)
        self._claimed: set[str] = set()
        self._claims = Batcher(self._add, PAGE_SIZE)
        self._releases = Batcher(self._remove, PAGE_SIZE)

    def __contains__(self, name: str) -> bool:
        return name in self._claimed or bool(self._pages(name))

    def names(self) -> set[str]:
        pages = self._pages(_ALL_PAGES)
        for page in pages:
            if _users(page) is None:
                log.error(
                    "a page of the ledger is damaged or from a later version, and is left alone", secret=page.name
                )
        return recorded_users(pages, self._settings) | self._claimed

    async def claim(self, name: str) -> None:
        """Must return before anything is written to Kafka under the name."""
        if not self._pages(name):
            await self._claims.submit([name])
        self._claimed.add(name)

    async def release(self, name: str) -> None:
        await self._releases.submit([name])
        self._claimed.discard(name)

    def forget(self) -> None:
        """Leaves only the pages, since another replica may release what this one has claimed."""
        self._claimed.clear()

    def _entries(self, secret: Secret) -> Iterable[Hashable]:
        return (_ALL_PAGES, *(_users(secret) or ())) if _is_page(secret, self._prefix) else ()

    def _pages(self, name: str | None) -> Collection[Secret]:
        return self._cluster.cache.lookup(self._index, name)

    async def _add(self, names: list[str]) -> Outcomes:
        writer, missing = self._cluster.writer, set(names)
        for number in count():
            key = Key(self._settings.namespace, f"{self._prefix}{number}")
            if (page := self._cluster.cache.get(Secret, key)) is None:
                empty = Secret(metadata=ObjectMeta(name=key.name, namespace=key.namespace), type=PAGE_TYPE)
                page = await writer.create(empty, priority=Priority.URGENT)
            users = _users(page) if page.type == PAGE_TYPE and not (page.deleting or page.immutable) else None
            if users is not None and len(users) < PAGE_SIZE:
                edit = partial(_edited, add=list(islice(missing, PAGE_SIZE - len(users))))
                missing.difference_update(_users(await writer.update(page, edit, priority=Priority.URGENT)) or ())
            if not missing:
                break
        return [None] * len(names)

    async def _remove(self, names: list[str]) -> Outcomes:
        for page in {page.name: page for name in names for page in self._pages(name)}.values():
            await self._cluster.writer.update(page, partial(_edited, remove=names), priority=Priority.URGENT)
        return [None] * len(names)
