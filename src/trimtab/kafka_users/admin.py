"""Kafka's admin calls for ACLs, quotas and SCRAM. Writes are batched, and one bad item fails only its caller."""

from __future__ import annotations

import asyncio
import secrets
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.hashes import SHA512
from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC
from kafka import errors
from kafka.protocol import admin as messages

from trimtab import Client
from trimtab.kafka.endpoint import Endpoint
from trimtab.kafka_users.batching import Batcher, Outcomes, all_of
from trimtab.kafka_users.connection import Network
from trimtab.kafka_users.errors import KafkaRefused
from trimtab.kafka_users.plan import QUOTA_KEYS, SHA_256, SHA_512, Access, Acl, Changes
from trimtab.kube.builtin.core import Secret
from trimtab.kube.transport import write_fence

_ITERATIONS = 4096
_USER = "User:"
_ANY, _ANY_GIVEN_NAME = 1, 2
_SECURITY_DISABLED, _RESOURCE_NOT_FOUND = 54, 91
# The controller takes 10,000 records a request, and a filter makes a record of each binding that it matches.
_BATCH, _FILTER_BATCH, _MATCHES_PER_FILTER = 1000, 100, 50


class _Codes:
    """Kafka's numbers for the words of one field, both ways. A newer broker's number stands for itself."""

    def __init__(self, numbers: Mapping[str, int]) -> None:
        self._numbers = {word: int(number) for word, number in numbers.items()}
        self._words = {number: word for word, number in self._numbers.items()}

    def number(self, word: str) -> int:
        return self._numbers.get(word) or int(word)

    def word(self, number: int) -> str:
        return self._words.get(number) or str(number)


_PERMISSIONS = _Codes(messages.ACLPermissionType.__members__)
_OPERATIONS = _Codes(messages.ACLOperation.__members__)
_RESOURCES = _Codes({**messages.ACLResourceType.__members__, "USER": 7})
_PATTERNS = _Codes(messages.ACLResourcePatternType.__members__)
_MECHANISMS = _Codes({SHA_256: 1, SHA_512: 2})


class _Scram(NamedTuple):
    """Without a salt, the credential is deleted."""

    name: str
    mechanism: str
    salt: bytes = b""
    salted_password: bytes = b""


class Admin:
    """A name here is that of a `User:` principal, a user quota and a SCRAM credential alike.

    Calls raise `KafkaRefused` or `KafkaUnavailable`. Calls for one name must not overlap.
    """

    def __init__(self, endpoint: Endpoint, *, acls: bool = True) -> None:
        self._manages_acls = acls
        self._network = Network(endpoint)
        self.own_name = ""
        # A broker forwards one write at a time. Separate connections queue them there, or reach several brokers.
        self._reads, self._acls, self._quotas, self._scram = (self._network.channel() for _ in range(4))
        self._acl_creations = Batcher(self._create_acls, _BATCH)
        self._acl_deletions = Batcher(self._delete_acls, _FILTER_BATCH)
        self._quota_changes = Batcher(self._alter_quotas, _BATCH)
        self._scram_changes = Batcher(self._alter_scram, _BATCH)

    def close(self) -> None:
        self._network.close()

    async def read_secrets(self, client: Client) -> None:
        """Takes the trust and the identity for new connections from their Secrets. Call it before anything else."""
        endpoint = self._network.endpoint
        found = {}
        if endpoint.uses_tls:
            found = {key: await client.get(Secret, key.name, key.namespace) for key in endpoint.secrets}
            self._network.tls = endpoint.tls_context(found)
        self.own_name = endpoint.own_name(found)

    async def read(self) -> dict[str, Access]:
        """Every name that has anything. A broker's answer may lag a moment behind a write."""
        acls = await self._describe_acls() if self._manages_acls else {}
        quotas = await self._describe_quotas()
        mechanisms = await self._describe_scram()
        return {
            name: Access(frozenset(acls.get(name, ())), quotas.get(name, {}), mechanisms.get(name, frozenset()))
            for name in {*acls, *quotas, *mechanisms}
        }

    async def apply(self, name: str, changes: Changes, password: bytes = b"") -> None:
        """One step after the other, up to the first that fails. `Changes.parts` may be applied side by side."""
        # In this order, a rule that replaces another leaves no gap, whether it allows or denies.
        await self._acl_creations.submit([(name, acl) for acl in changes.add_acls])
        await self._acl_deletions.submit([(name, acl) for acl in changes.remove_acls])
        await self._quota_changes.submit([(name, changes.quotas)] if changes.quotas else [])
        if changes.set_password:
            salt = secrets.token_bytes(32)
            salted = await asyncio.to_thread(PBKDF2HMAC(SHA512(), 64, salt, _ITERATIONS).derive, password)
            await self._scram_changes.submit([_Scram(name, SHA_512, salt, salted)])
        # Kafka takes one change for a name in a request.
        for mechanism in sorted(changes.remove_mechanisms, reverse=True):
            await self._scram_changes.submit([_Scram(name, mechanism)])

    async def erase(self, name: str, known: Access) -> None:
        """Removes everything under a name, also what has come since `known` was read."""

        async def erase_acls() -> None:
            if len(known.acls) > _MATCHES_PER_FILTER:
                await self.apply(name, Changes(remove_acls=known.acls))
            await self._acl_deletions.submit([(name, None)] if self._manages_acls else [])

        rest = Changes(quotas=dict.fromkeys(QUOTA_KEYS), remove_mechanisms=frozenset([SHA_256, SHA_512]))
        await all_of(erase_acls(), *(self.apply(name, part) for part in rest.parts()))

    async def _describe_acls(self) -> dict[str, list[Acl]]:
        response = await self._reads.send(partial(messages.DescribeAclsRequest, **_filter(None, None)))
        if response.error_code == _SECURITY_DISABLED:
            raise KafkaRefused("Kafka has no authorizer; give it one, or set STRIMZI_ACLS_ADMIN_API_SUPPORTED=false")
        _check(response, "list ACLs")
        found = defaultdict(list)
        for resource in response.resources:
            target = _RESOURCES.word(resource.resource_type), _PATTERNS.word(resource.pattern_type)
            for entry in resource.acls:
                if entry.principal.startswith(_USER):
                    action = _PERMISSIONS.word(entry.permission_type), _OPERATIONS.word(entry.operation)
                    acl = Acl(*action, *target, resource.resource_name, entry.host)
                    found[entry.principal.removeprefix(_USER)].append(acl)
        return found

    async def _describe_quotas(self) -> dict[str, dict[str, float]]:
        request = messages.DescribeClientQuotasRequest
        # Strict leaves out the quotas of a user together with a client id.
        users = request.ComponentData(entity_type="user", match_type=_ANY_GIVEN_NAME, match=None)
        response = await self._reads.send(partial(request, components=[users], strict=True))
        _check(response, "list quotas")
        return {
            name: {sys.intern(quota.key): quota.value for quota in entry.values}
            for entry in response.entries or ()
            if (name := entry.entity[0].entity_name) is not None
        }

    async def _describe_scram(self) -> dict[str, frozenset[str]]:
        response = await self._reads.send(partial(messages.DescribeUserScramCredentialsRequest, users=None))
        _check(response, "list SCRAM users")
        return {
            result.user: frozenset(_MECHANISMS.word(info.mechanism) for info in result.credential_infos)
            for result in response.results
            if result.credential_infos
        }

    async def _create_acls(self, batch: list[tuple[str, Acl]]) -> Outcomes:
        creations = [
            messages.CreateAclsRequest.AclCreation(
                resource_type=_RESOURCES.number(acl.resource_type),
                resource_name=acl.resource_name,
                resource_pattern_type=_PATTERNS.number(acl.pattern_type),
                principal=_USER + name,
                host=acl.host,
                operation=_OPERATIONS.number(acl.operation),
                permission_type=_PERMISSIONS.number(acl.permission),
            )
            for name, acl in batch
        ]
        response = await self._acls.send(_fenced(messages.CreateAclsRequest, creations=creations))
        return [_error(result, "add an ACL") for result in response.results]

    async def _delete_acls(self, batch: list[tuple[str, Acl | None]]) -> Outcomes:
        filters = [messages.DeleteAclsRequest.DeleteAclsFilter(**_filter(name, acl)) for name, acl in batch]
        response = await self._acls.send(_fenced(messages.DeleteAclsRequest, filters=filters))
        return [
            _error(next((match for match in result.matching_acls if match.error_code), result), "remove an ACL")
            for result in response.filter_results
        ]

    async def _alter_quotas(self, batch: list[tuple[str, Mapping[str, float | None]]]) -> Outcomes:
        entry = messages.AlterClientQuotasRequest.EntryData
        entries = [
            entry(
                entity=[entry.EntityData(entity_type="user", entity_name=name)],
                ops=[entry.OpData(key=key, value=value or 0.0, remove=value is None) for key, value in quotas.items()],
            )
            for name, quotas in batch
        ]
        request = _fenced(messages.AlterClientQuotasRequest, entries=entries, validate_only=False)
        results = {result.entity[0].entity_name: result for result in (await self._quotas.send(request)).entries}
        return [_error(results[name], "set the quotas") for name, _ in batch]

    async def _alter_scram(self, batch: list[_Scram]) -> Outcomes:
        request = messages.AlterUserScramCredentialsRequest
        deletions, upsertions = [], []
        for name, mechanism, salt, salted_password in batch:
            target = {"name": name, "mechanism": _MECHANISMS.number(mechanism)}
            if salt:
                secret = {"iterations": _ITERATIONS, "salt": salt, "salted_password": salted_password}
                upsertions.append(request.ScramCredentialUpsertion(**target, **secret))
            else:
                deletions.append(request.ScramCredentialDeletion(**target))
        response = await self._scram.send(_fenced(request, deletions=deletions, upsertions=upsertions))
        results = {result.user: result for result in response.results if result.error_code != _RESOURCE_NOT_FOUND}
        return [_error(results[each.name], "change the password") if each.name in results else None for each in batch]


def _fenced(request: Callable[..., Any], **fields: Any) -> Callable[[], Any]:
    """A write is built just before each attempt leaves, and not at all once the caller's Lease may have passed on."""
    fence = write_fence.get()

    def build() -> Any:
        if fence:
            fence()
        return request(**fields)

    return build


def _filter(name: str | None, acl: Acl | None) -> dict[str, Any]:
    """None matches anything. Every field is given, because the library's default is the empty string."""
    return {
        "resource_type_filter": _RESOURCES.number(acl.resource_type) if acl else _ANY,
        "resource_name_filter": acl.resource_name if acl else None,
        "pattern_type_filter": _PATTERNS.number(acl.pattern_type) if acl else _ANY,
        "principal_filter": None if name is None else _USER + name,
        "host_filter": acl.host if acl else None,
        "operation": _OPERATIONS.number(acl.operation) if acl else _ANY,
        "permission_type": _PERMISSIONS.number(acl.permission) if acl else _ANY,
    }


def _error(result: Any, action: str) -> KafkaRefused | None:
    if not result.error_code:
        return None
    detail = f": {result.error_message}" if result.error_message else ""
    return KafkaRefused(f"Kafka refused to {action} ({errors.for_code(result.error_code).message}){detail}")


def _check(response: Any, action: str) -> None:
    if error := _error(response, action):
        raise error
