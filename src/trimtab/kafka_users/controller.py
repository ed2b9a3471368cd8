"""One pass over a KafkaUser.

The order makes a crash at any point harmless: first the Secret and the ledger, then Kafka, then the status.
Kafka so never holds a password that no Secret has, nor anything of ours that the ledger does not know.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from datetime import timedelta

from msgspec.structs import asdict

from trimtab import (
    Cluster,
    Conflict,
    Context,
    Controller,
    Key,
    KubeError,
    Scope,
    Stalled,
    UsageError,
    Waiting,
    now,
    replace,
)
from trimtab.kafka_users import status
from trimtab.kafka_users.admin import Admin
from trimtab.kafka_users.api import KafkaUser, KafkaUserStatus, usernames
from trimtab.kafka_users.batching import all_of
from trimtab.kafka_users.errors import InvalidUser, KafkaUnavailable
from trimtab.kafka_users.issuer import Issuer
from trimtab.kafka_users.ledger import Ledger, has_taken_effect
from trimtab.kafka_users.mirror import Mirror
from trimtab.kafka_users.plan import declared_access
from trimtab.kafka_users.settings import UserSettings
from trimtab.kafka_users.telemetry import Metrics
from trimtab.kafka_users.user_secret import SecretPlan, ca_entry, made_for, plan_secret, secrets_read
from trimtab.kube.builtin.core import Secret
from trimtab.kube.diff import merge_patch

# A worker mostly waits for a batch, so this is how many users can share one.
WORKERS = 256


class Users(AbstractAsyncContextManager["Users"]):
    """What the passes and the rounds of one operator share."""

    def __init__(self, cluster: Cluster, *, settings: UserSettings) -> None:
        self._cluster = cluster
        self.settings = settings
        self.admin = Admin(settings.endpoint, acls=settings.acls_supported)
        self.kafka = Mirror(self.admin, settings.password_rewrite_interval)
        self.ledger = Ledger(cluster, settings)
        self.issuer = Issuer(settings)
        self.metrics = Metrics(cluster.metrics, settings, self.selected)

    async def __aexit__(self, *_: object) -> None:
        self.issuer.close()
        self.admin.close()

    def selected(self) -> Collection[KafkaUser]:
        return self._cluster.cache.list(KafkaUser, labels=self.settings.selector)


def users_controller() -> Controller[KafkaUser]:
    controller = Controller(KafkaUser, watches=[Secret], workers=WORKERS, longest_retry=timedelta(seconds=30))
    controller.reconcile(reconcile)
    controller.gone(erase)
    return controller


async def reconcile(user: KafkaUser, ctx: Context[KafkaUser]) -> None:
    users = ctx.use(Users)
    # The selector is applied here and not in the watch, where losing a label would look like a deletion.
    if not users.settings.selector.matches(user.metadata.labels):
        return
    with users.metrics.measuring():
        try:
            _report(ctx, await _converge(user, ctx, users))
        except Conflict:
            raise
        except Exception as error:
            known = isinstance(error, UsageError | KubeError)
            message = str(error) if known else f"an internal error, {type(error).__name__}; see the operator's log"
            _report(ctx, status.not_ready(user, message, now()))
            if isinstance(error, InvalidUser):
                raise Stalled("InvalidUser", message) from None
            _wait_out_an_outage(error, users)
            raise


async def erase(key: Key, ctx: Context[KafkaUser]) -> None:
    users = ctx.use(Users)
    if key.name not in users.ledger:
        return
    with users.metrics.measuring():
        # The cache may lag. A list, unlike a get, fails if the kind is not served and does not report the user gone.
        live = await ctx.cluster.client.list(KafkaUser, Scope(key.namespace, key.name))
        if live.items or live.malformed:
            return
        secret = ctx.cluster.cache.get(Secret, users.settings.secret_of(key.name))
        if secret and made_for(secret, key.name):
            await ctx.writer.delete(secret, if_unchanged=True)
        try:
            await all_of(*map(users.kafka.erase, usernames(key.name)))
        except KafkaUnavailable as error:
            _wait_out_an_outage(error, users)
            raise
        await users.ledger.release(key.name)
        ctx.log.info("erased a deleted user from Kafka")


def _wait_out_an_outage(error: Exception, users: Users) -> None:
    """Its end wakes every user, so none needs to retry or to log it."""
    if isinstance(error, KafkaUnavailable) and users.kafka.outage:
        raise Waiting("KafkaUnavailable", str(error)) from None


def _report(ctx: Context[KafkaUser], result: KafkaUserStatus) -> None:
    for name, value in asdict(result).items():
        setattr(ctx.status, name, value)


async def _converge(user: KafkaUser, ctx: Context[KafkaUser], users: Users) -> KafkaUserStatus:
    settings = users.settings
    if has_taken_effect(user, await _read_secret(ctx, settings.secret_of(user.name), settings)):
        await users.ledger.claim(user.name)
    if user.paused:
        return status.paused(user, now())
    wanted = declared_access(user, acls_supported=settings.acls_supported)
    secrets = {key: await _read_secret(ctx, key, settings) for key in secrets_read(user, settings)}
    plan = plan_secret(user, secrets, settings, now(), ctx.cluster.client.api(KafkaUser).api_version)
    secret = await _write_secret(user, plan, ctx, users)
    # Not sooner: deleting a user that was refused must not cost a namesake in Kafka its access.
    await users.ledger.claim(user.name)
    password = secret.data.get("password", b"") if secret else b""
    await users.kafka.converge(wanted, password)
    return status.ready(user, secret.name if secret else None, now())


async def _read_secret(ctx: Context[KafkaUser], key: Key, settings: UserSettings) -> Secret | None:
    if key.namespace == settings.namespace:
        return ctx.get(Secret, key.name)
    return await ctx.follow(Secret, key.name, key.namespace)


async def _write_secret(user: KafkaUser, plan: SecretPlan, ctx: Context[KafkaUser], users: Users) -> Secret | None:
    """Each write fails if the plan was made from a stale Secret, so a credential is never replaced by mistake."""
    current, wanted = plan.current, plan.wanted
    if wanted is None:
        if current:
            await ctx.writer.delete(current, if_unchanged=True)
        return None
    if plan.generate:
        wanted = replace(wanted, data=wanted.data | await _generate(user, plan.generate, wanted.data, ctx, users))
    if current is None:
        return await ctx.writer.create(wanted)
    written = await ctx.writer.patch(current, merge_patch(current, wanted))
    if plan.reason:
        ctx.log.info("replaced a credential", secret=written.name, because=plan.reason)
    return written


async def _generate(
    user: KafkaUser, what: str, data: dict[str, bytes], ctx: Context[KafkaUser], users: Users
) -> dict[str, bytes]:
    if what == "password":
        return users.issuer.password(user)
    if what == "key store":
        return await users.issuer.key_store(user, data["user.crt"], data["user.key"])
    source = users.settings.ca_key
    ca_key = ca_entry(await _read_secret(ctx, source, users.settings), source, "ca.key")
    return await users.issuer.certificate(user, data["ca.crt"], ca_key)
