"""Asking the operator for a new credential."""

from __future__ import annotations

import asyncio

from trimtab import Client, UsageError
from trimtab.kafka_users.api import KafkaUser
from trimtab.kafka_users.user_secret import ROTATE, made_for
from trimtab.kube.builtin.core import Secret


async def rotate(client: Client, namespace: str, name: str, timeout: float) -> str | None:
    """Returns the Secret's name once it has the new credential, or None at once if `timeout` is 0."""
    user = await client.get(KafkaUser, name, namespace)
    if reference := user.password_reference:
        raise UsageError(f"the password of {name} comes from the Secret {reference.name}; change it there")
    if user.logs_in_with not in ("scram-sha-512", "tls"):
        raise UsageError(f"{name} has no credential that the operator made")
    if not (user.status and user.status.secret):
        raise UsageError(f"{name} is {'paused' if user.paused else 'not ready'}, so its credential cannot be rotated")
    secret = await client.get(Secret, user.status.secret, namespace)
    if not made_for(secret, name):
        raise UsageError(f"the Secret {secret.name} does not belong to {name}")
    await client.patch(Secret, secret.name, namespace, {"metadata": {"annotations": {ROTATE: "true"}}})
    if not timeout:
        return None
    try:
        async with asyncio.timeout(timeout):
            # The operator drops the annotation in the same write that brings the new credential.
            while ROTATE in (await client.get(Secret, secret.name, namespace)).metadata.annotations:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise UsageError(f"the operator has not rotated {name} within {timeout:g} s; the request stands") from None
    return secret.name
