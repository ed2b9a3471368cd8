"""A KafkaUser's status, by Strimzi's conventions. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from trimtab import replace
from trimtab.kafka_users.api import KafkaUser, KafkaUserStatus, UserCondition

# Strimzi gives this reason for every ordinary failure, and alerts match on it.
FAILED = "ExecutionException"
MAX_MESSAGE = 2048


def ready(user: KafkaUser, secret: str | None, at: datetime) -> KafkaUserStatus:
    conditions = _dated(user, at, UserCondition(type="Ready"), *_warnings(user))
    return KafkaUserStatus(
        conditions=conditions, observed_generation=user.metadata.generation, username=user.username, secret=secret
    )


def not_ready(user: KafkaUser, message: str, at: datetime) -> KafkaUserStatus:
    failure = UserCondition(type="NotReady", reason=FAILED, message=message[:MAX_MESSAGE])
    conditions = _dated(user, at, failure, *_warnings(user))
    return KafkaUserStatus(conditions=conditions, observed_generation=user.metadata.generation)


def paused(user: KafkaUser, at: datetime) -> KafkaUserStatus:
    conditions = _dated(user, at, *_warnings(user), UserCondition(type="ReconciliationPaused"))
    observed = user.status.observed_generation if user.status else None
    return KafkaUserStatus(conditions=conditions, observed_generation=observed or 0)


def _warnings(user: KafkaUser) -> Iterator[UserCondition]:
    login = user.authentication
    if login and login.password and login.type != "scram-sha-512":
        message = f"spec.authentication of type {login.type} has no password, so that field is ignored"
        yield UserCondition(type="Warning", reason="UnknownFields", message=message)
    rules = user.spec.authorization.acls if user.spec and user.spec.authorization else ()
    if any(rule.operation for rule in rules):
        message = "operation in spec.authorization.acls is deprecated, and v1 lacks it; list it under operations"
        yield UserCondition(type="Warning", reason="DeprecatedFields", message=message)


def _dated(user: KafkaUser, at: datetime, *conditions: UserCondition) -> tuple[UserCondition, ...]:
    """A condition keeps its time for as long as it holds, so that an unchanged status is equal to the last."""
    since = {each.type: each.last_transition_time for each in (user.status.conditions if user.status else ())}
    return tuple(
        replace(each, status="True", last_transition_time=since.get(each.type) or f"{at:%Y-%m-%dT%H:%M:%SZ}")
        for each in conditions
    )
