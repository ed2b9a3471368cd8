"""What a KafkaUser should have in Kafka, and the changes that get it there. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import msgspec

from trimtab.kafka_users.api import AclRule, KafkaUser, Operation, Quotas, ResourceType, usernames
from trimtab.kafka_users.errors import InvalidUser

SHA_256, SHA_512 = "SCRAM-SHA-256", "SCRAM-SHA-512"
QUOTA_KEYS = Quotas.__struct_fields__

MAX_COMMON_NAME = 64
# A broker hangs up on a longer string, which would fail everybody else in the same request.
MAX_STRING_BYTES = 32767

KAFKA_SPELLING: dict[str, str] = {
    word: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).upper() for word in (*get_args(Operation), *get_args(ResourceType))
}
"""`IdempotentWrite` is `IDEMPOTENT_WRITE` to Kafka."""


class Acl(NamedTuple):
    """One binding of a principal, in Kafka's words. A code that we have no word for stands as its number."""

    permission: str
    operation: str
    resource_type: str
    pattern_type: str
    resource_name: str
    host: str


@dataclass(frozen=True, slots=True)
class Access:
    """Everything that stands under one name in Kafka. Of a password, Kafka tells only its mechanism."""

    acls: frozenset[Acl] = frozenset()
    quotas: Mapping[str, float] = field(default_factory=dict)
    mechanisms: frozenset[str] = frozenset()


NO_ACCESS = Access()


@dataclass(frozen=True, slots=True)
class Changes:
    """What to send to Kafka for one name. It is false if that is nothing. A quota of `None` is removed."""

    add_acls: frozenset[Acl] = frozenset()
    remove_acls: frozenset[Acl] = frozenset()
    quotas: Mapping[str, float | None] = field(default_factory=dict)
    set_password: bool = False
    remove_mechanisms: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.add_acls or self.remove_acls or self.quotas or self.set_password or self.remove_mechanisms)

    def parts(self) -> Iterator[Changes]:
        """Those for ACLs, for quotas and for passwords, which succeed or fail independently."""
        acls = Changes(add_acls=self.add_acls, remove_acls=self.remove_acls)
        passwords = Changes(set_password=self.set_password, remove_mechanisms=self.remove_mechanisms)
        return filter(None, (acls, Changes(quotas=self.quotas), passwords))

    def applied_to(self, access: Access) -> Access:
        return Access(
            (access.acls | self.add_acls) - self.remove_acls,
            {key: value for key, value in {**access.quotas, **self.quotas}.items() if value is not None},
            (access.mechanisms | ({SHA_512} if self.set_password else set())) - self.remove_mechanisms,
        )


def declared_access(user: KafkaUser, *, acls_supported: bool = True) -> dict[str, Access]:
    """What each of the user's two names should have: the one in use what the spec says, the other nothing."""
    spec = user.spec
    if spec is None:
        raise InvalidUser("the KafkaUser has no spec")
    if user.logs_in_with == "tls" and len(user.name) > MAX_COMMON_NAME:
        raise InvalidUser(f"the name of a tls user goes into its certificate, which holds {MAX_COMMON_NAME} characters")
    if spec.authorization and not acls_supported:
        raise InvalidUser("spec.authorization is not supported, because STRIMZI_ACLS_ADMIN_API_SUPPORTED is false")
    rules = spec.authorization.acls if spec.authorization else ()
    quotas = msgspec.structs.asdict(spec.quotas) if spec.quotas else {}
    access = Access(
        frozenset(acl for index, rule in enumerate(rules) for acl in _bindings(rule, index)),
        {key: float(value) for key, value in quotas.items() if value is not None},
        frozenset([SHA_512] if user.logs_in_with == "scram-sha-512" else []),
    )
    return dict.fromkeys(usernames(user.name), NO_ACCESS) | {user.username: access}


def _bindings(rule: AclRule, index: int) -> Iterator[Acl]:
    place = f"spec.authorization.acls[{index}]"
    if (rule.operations is None) == (rule.operation is None):
        raise InvalidUser(f"{place} needs either operations or operation, and not both")
    resource, host = rule.resource, "*" if rule.host is None else rule.host
    if resource.type == "cluster":
        pattern, name = "LITERAL", "kafka-cluster"
    else:
        pattern, name = "PREFIXED" if resource.pattern_type == "prefix" else "LITERAL", resource.name or ""
    if not name:
        raise InvalidUser(f"{place} needs the name of the {resource.type}")
    if max(len(name.encode()), len(host.encode())) > MAX_STRING_BYTES:
        raise InvalidUser(f"{place} has a name or a host of more than {MAX_STRING_BYTES} bytes")
    permission = "DENY" if rule.type == "deny" else "ALLOW"
    for operation in (rule.operation,) if rule.operation else rule.operations or ():
        yield Acl(permission, KAFKA_SPELLING[operation], KAFKA_SPELLING[resource.type], pattern, name, host)


def changes(actual: Access, wanted: Access, *, password_in_force: bool) -> Changes:
    """The least that turns `actual` into `wanted`.

    A SHA-256 password stays for as long as the user does: no KafkaUser can declare one, Strimzi leaves it,
    and a client may depend on it.
    """
    has_password, wants_password = SHA_512 in actual.mechanisms, SHA_512 in wanted.mechanisms
    return Changes(
        add_acls=wanted.acls - actual.acls,
        remove_acls=actual.acls - wanted.acls,
        quotas={
            key: wanted.quotas.get(key)
            for key in {**actual.quotas, **wanted.quotas}
            if actual.quotas.get(key) != wanted.quotas.get(key)
        },
        set_password=wants_password and not (has_password and password_in_force),
        remove_mechanisms=frozenset([SHA_512] if has_password and not wants_password else []),
    )


def removal(actual: Access) -> Changes:
    """What leaves nothing under a name."""
    return Changes(remove_acls=actual.acls, quotas=dict.fromkeys(actual.quotas), remove_mechanisms=actual.mechanisms)
