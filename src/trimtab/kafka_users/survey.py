"""One look at the cluster and at Kafka, and what the operator would do about it. Nothing here writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from trimtab import Client, Json, Key, Model, NotFound, Scope, UsageError, now, replace
from trimtab.kafka_users.admin import Admin
from trimtab.kafka_users.api import KafkaUser, usernames
from trimtab.kafka_users.errors import InvalidUser
from trimtab.kafka_users.ledger import recorded_users
from trimtab.kafka_users.plan import NO_ACCESS, SHA_512, Access, Changes, changes, declared_access, removal
from trimtab.kafka_users.settings import UserSettings
from trimtab.kafka_users.strangers import find_strangers
from trimtab.kafka_users.user_secret import RELEVANT_SECRETS, SecretPlan, ca_entry, made_for, plan_secret, secrets_read
from trimtab.kube.builtin.core import Secret
from trimtab.kube.model import convert
from trimtab.kube.names import dns_subdomain_fault
from trimtab.kube.resource import R


class Step(Model):
    """`action` is add, change, remove, skip or fail. No step holds a password or a key."""

    user: str
    action: str
    target: str
    detail: str


class _WrittenSecret(Secret):
    string_data: dict[str, str] = {}


@dataclass
class Survey:
    settings: UserSettings
    api_version: str
    users: dict[str, KafkaUser]
    unreadable: dict[str, str]
    secrets: dict[Key, Secret]
    kafka: dict[str, Access]
    own_name: str

    @classmethod
    async def take(cls, client: Client, admin: Admin, settings: UserSettings) -> Survey:
        await admin.read_secrets(client)
        # Kafka comes first, so that a user who is created meanwhile is not taken for a stranger.
        kafka = await admin.read()
        try:
            listing = await client.list(KafkaUser, Scope(settings.namespace))
            users, unreadable = (
                {user.name: user for user in listing},
                {bad.name: bad.error for bad in listing.malformed},
            )
        except NotFound:
            users, unreadable = {}, {}
        secrets = list(await client.list(Secret, Scope(settings.namespace, fields=RELEVANT_SECRETS)))
        for key in (settings.ca_certificate, settings.ca_key):
            if key.name and key.namespace != settings.namespace:
                secrets += await client.list(Secret, Scope(*key))
        api_version = client.api(KafkaUser).api_version
        return cls(settings, api_version, users, unreadable, {s.key: s for s in secrets}, kafka, admin.own_name)

    def strangers(self) -> dict[str, Access]:
        accounted_for = recorded_users(self.secrets.values(), self.settings) | {*self.users, *self.unreadable}
        return dict(sorted(find_strangers(self.kafka, accounted_for, self.own_name, self.settings).items()))

    def steps(self) -> Iterator[Step]:
        """For the cluster as it is."""
        for _, user in sorted(self.users.items()):
            if self.settings.selector.matches(user.metadata.labels):
                yield from self.steps_for(user)
        for name, error in sorted(self.unreadable.items()):
            yield Step(user=name, action="fail", target="KafkaUser", detail=error)
        for name in sorted(recorded_users(self.secrets.values(), self.settings) - {*self.users, *self.unreadable}):
            secret = self.secrets.get(self.settings.secret_of(name))
            yield from _secret_steps(name, SecretPlan(secret if secret and made_for(secret, name) else None, None))
            for username in usernames(name):
                held = self.kafka.get(username, NO_ACCESS)
                yield from _kafka_steps(name, username, held, removal(held))

    def steps_after(self, manifests: Iterable[Json]) -> Iterator[Step]:
        """For the KafkaUsers among the manifests, as if they and the Secrets beside them had been applied."""
        users: dict[Key, KafkaUser] = {}
        for manifest in manifests:
            if manifest["kind"] == "Secret":
                self._lay_over(_read(manifest, _WrittenSecret, self.settings.namespace))
            elif manifest["kind"] == "KafkaUser":
                user = _read(manifest, KafkaUser, self.settings.namespace)
                live = self.users.get(user.name)
                users[user.key] = replace(user, metadata=replace(user.metadata, uid=live.uid if live else ""))
        if not users:
            raise UsageError("there is no KafkaUser in the input")
        for _, user in sorted(users.items()):
            yield from self.steps_for(user)

    def steps_for(self, user: KafkaUser) -> list[Step]:
        if cause := self._passed_over(user):
            return [Step(user=user.name, action="skip", target="KafkaUser", detail=cause)]
        try:
            return list(self._planned(user))
        except InvalidUser as error:
            return [Step(user=user.name, action="fail", target="KafkaUser", detail=str(error))]

    def _passed_over(self, user: KafkaUser) -> str | None:
        if user.namespace != self.settings.namespace:
            return f"it is not in the namespace {self.settings.namespace}"
        if not self.settings.selector.matches(user.metadata.labels):
            return f"its labels do not match {self.settings.selector_text}"
        return "it is being deleted" if user.deleting else "it is paused" if user.paused else None

    def _planned(self, user: KafkaUser) -> Iterator[Step]:
        settings = self.settings
        declared = declared_access(user, acls_supported=settings.acls_supported)
        secrets = {key: self.secrets.get(key) for key in secrets_read(user, settings)}
        plan = plan_secret(user, secrets, settings, now(), self.api_version)
        if plan.generate == "certificate":
            ca_entry(self.secrets.get(settings.ca_key), settings.ca_key, "ca.key")
        yield from _secret_steps(user.name, plan)
        for username, wanted in declared.items():
            held = self.kafka.get(username, NO_ACCESS)
            needed = changes(held, wanted, password_in_force=bool(plan.current and not plan.reason))
            yield from _kafka_steps(user.name, username, held, needed)

    def _lay_over(self, written: _WrittenSecret) -> None:
        data = written.data | {key: text.encode() for key, text in written.string_data.items()}
        live = self.secrets.get(written.key) or Secret(metadata=written.metadata, type=written.type)
        metadata = replace(live.metadata, labels=live.metadata.labels | written.metadata.labels)
        self.secrets[written.key] = replace(live, metadata=metadata, data=live.data | data)


def _without_nulls(value: object) -> object:
    """As the API server reads it. Templates leave keys such as `annotations:` with nothing after them."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _read(manifest: Json, kind: type[R], namespace: str) -> R:
    try:
        obj = convert(_without_nulls(manifest), kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"a {kind.api.kind} in the input is not valid: {error}") from None
    if not obj.name:
        raise UsageError(f"a {kind.api.kind} in the input has no metadata.name")
    if fault := dns_subdomain_fault(obj.name):
        raise UsageError(f"the name of the {kind.api.kind} {obj.name!r} in the input {fault}")
    return replace(obj, metadata=replace(obj.metadata, namespace=obj.namespace or namespace))


def _secret_steps(user: str, plan: SecretPlan) -> Iterator[Step]:
    current, wanted = plan.current, plan.wanted
    if current and not wanted:
        yield Step(user=user, action="remove", target="Secret", detail=current.name)
    elif wanted and not current:
        content = f"a new {plan.generate}" if plan.generate else "the referenced password"
        yield Step(user=user, action="add", target="Secret", detail=f"{wanted.name}, with {content}")
    elif current and wanted and (plan.generate or wanted != current):
        if plan.reason:
            detail = f"a new {plan.generate or 'password'}, because {plan.reason}"
        else:
            detail = "its metadata" if wanted.data == current.data else "its keys, but not the credential"
        yield Step(user=user, action="change", target="Secret", detail=f"{wanted.name}: {detail}")


def _kafka_steps(user: str, username: str, held: Access, needed: Changes) -> Iterator[Step]:
    def step(action: str, target: str, detail: str) -> Step:
        return Step(user=user, action=action, target=target, detail=f"User:{username} {detail}")

    if needed.set_password:
        yield step("change" if SHA_512 in held.mechanisms else "add", "password", SHA_512)
    yield from (step("remove", "password", mechanism) for mechanism in sorted(needed.remove_mechanisms))
    yield from (step("add", "ACL", " ".join(acl)) for acl in sorted(needed.add_acls))
    yield from (step("remove", "ACL", " ".join(acl)) for acl in sorted(needed.remove_acls))
    for key, value in sorted(needed.quotas.items()):
        values = " -> ".join(f"{each:.15g}" for each in (held.quotas.get(key), value) if each is not None)
        yield step("remove" if value is None else "change" if key in held.quotas else "add", "quota", f"{key} {values}")
