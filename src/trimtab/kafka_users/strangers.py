"""The names in Kafka that no KafkaUser accounts for, and the KafkaUsers that would. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

import msgspec

from trimtab import Json
from trimtab.kafka_users.api import KafkaUser, owner_name, usernames
from trimtab.kafka_users.errors import InvalidUser
from trimtab.kafka_users.plan import KAFKA_SPELLING, NO_ACCESS, SHA_512, Access, Acl, changes, declared_access
from trimtab.kafka_users.settings import UserSettings
from trimtab.kube.model import convert
from trimtab.kube.names import dns_subdomain_fault

_STRIMZI_SPELLING = {kafka: strimzi for strimzi, kafka in KAFKA_SPELLING.items()}


def find_strangers(
    held: Mapping[str, Access], accounted_for: Collection[str], own_name: str, settings: UserSettings
) -> dict[str, Access]:
    """`accounted_for` are names of KafkaUsers. Everybody (`*`), nobody and the operator itself are no strangers."""
    ignored, exempt = settings.ignored_users, ("*", "ANONYMOUS", own_name)
    return {
        name: access
        for name, access in held.items()
        if owner_name(name) not in accounted_for and name not in exempt and not (ignored and ignored.fullmatch(name))
    }


def as_kafka_user(
    username: str, held: Mapping[str, Access], settings: UserSettings, *, new_password: bool
) -> KafkaUser:
    """The KafkaUser that changes nothing in Kafka when it is applied. Raises `InvalidUser` if there is none.

    Kafka cannot tell a password. So that no client is locked out, the user waits for it in the Secret
    `NAME-imported-password`, unless it may have a `new_password`. A plainer name might be some other password's.
    """
    name, access = owner_name(username), held[username]
    if fault := dns_subdomain_fault(name):
        raise InvalidUser(f"the name of a KafkaUser {fault}")
    spec: Json = {}
    if name != username:
        spec["authentication"] = {"type": "tls-external"}
    elif SHA_512 in access.mechanisms:
        source = {"valueFrom": {"secretKeyRef": {"name": f"{name}-imported-password", "key": "password"}}}
        spec["authentication"] = {"type": "scram-sha-512"} | ({} if new_password else {"password": source})
    if access.acls:
        spec["authorization"] = {"type": "simple", "acls": _rules(access.acls)}
    if access.quotas:
        spec["quotas"] = {_camel(key): int(value) if value % 1 == 0 else value for key, value in access.quotas.items()}
    labels = {term.key: term.values[0] for term in settings.selector.requirements() if term.operator == "In"}
    try:
        user = convert(
            {"metadata": {"name": name, "namespace": settings.namespace, "labels": labels}, "spec": spec}, KafkaUser
        )
    except msgspec.ValidationError as error:
        raise InvalidUser(f"a KafkaUser cannot express all that it has: {error}") from None
    declared = declared_access(user)
    for each in usernames(name):
        if changes(held.get(each, NO_ACCESS), declared[each], password_in_force=True):
            raise InvalidUser(f"the KafkaUser {name} would own {each}, and could not keep what that has")
    return user


def _camel(key: str) -> str:
    first, *others = key.split("_")
    return first + "".join(map(str.title, others))


def _rules(acls: Collection[Acl]) -> list[Json]:
    operations = defaultdict(list)
    for acl in sorted(acls):
        operations[acl._replace(operation="")].append(_STRIMZI_SPELLING.get(acl.operation, acl.operation))
    return [_rule(target) | {"operations": words} for target, words in operations.items()]


def _rule(acl: Acl) -> Json:
    resource = {"type": _STRIMZI_SPELLING.get(acl.resource_type, acl.resource_type)}
    if acl.resource_type != "CLUSTER":
        resource |= {
            "name": acl.resource_name,
            "patternType": "prefix" if acl.pattern_type == "PREFIXED" else "literal",
        }
    return {
        "resource": resource,
        "type": None if acl.permission == "ALLOW" else "deny",
        "host": None if acl.host == "*" else acl.host,
    }
