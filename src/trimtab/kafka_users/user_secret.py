"""What a KafkaUser's Secret should be, and whether its credential must be made anew. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from trimtab import Key, ObjectMeta, OwnerReference, replace
from trimtab.kafka.java import scram_jaas_line
from trimtab.kafka_users.api import KafkaUser, SecretKeyRef, TemplateMetadata
from trimtab.kafka_users.credentials import expiry
from trimtab.kafka_users.errors import InvalidUser
from trimtab.kafka_users.plan import SHA_512
from trimtab.kafka_users.settings import MAX_DAYS, UserSettings
from trimtab.kube.builtin.core import Secret

FORCE_RENEW = "strimzi.io/force-renew"
ROTATE = "trimtab.dev/rotate"
REPLACED = "trimtab.dev/replaced"
"""When and why the credential last changed."""
RELEVANT_SECRETS = "type!=helm.sh/release.v1"
"""Any Secret may hold a password. Helm's history does not, and can be most of a namespace's bytes."""

# These list the keys that came from the KafkaUser, so that they can go again while other tools' keys stay.
_COPIED_LABELS, _COPIED_ANNOTATIONS = "trimtab.dev/copied-labels", "trimtab.dev/copied-annotations"
_KIND, _OPERATOR = "strimzi.io/kind", "strimzi-user-operator"
_STRIMZI, _KUBERNETES = "strimzi.io/", "app.kubernetes.io/"
_INSTANCE = f"{_KUBERNETES}instance"
_PAIR, _STORE = ("user.crt", "user.key"), ("user.p12", "user.password")
_CREDENTIAL_KEYS = {"password", "sasl.jaas.config", "ca.crt", *_PAIR, *_STORE}

Secrets = Mapping[Key, Secret | None]


@dataclass(frozen=True)
class SecretPlan:
    """`current` is there now and is the user's. `wanted` should be, once `generate` has been added to it."""

    current: Secret | None
    wanted: Secret | None
    generate: Literal["password", "certificate", "key store"] | None = None
    reason: str = ""
    """Why the credential changes, if it does."""


@dataclass(frozen=True)
class _Credential:
    entries: dict[str, bytes] = field(repr=False)
    generate: Literal["password", "certificate", "key store"] | None = None
    reason: str = ""


def secrets_read(user: KafkaUser, settings: UserSettings) -> list[Key]:
    """The Secrets that `plan_secret` must be given."""
    keys = [settings.secret_of(user.name)]
    if (reference := user.password_reference) and reference.name:
        keys.append(Key(user.namespace, reference.name))
    if user.logs_in_with == "tls" and settings.ca_certificate.name:
        keys.append(settings.ca_certificate)
    return keys


def made_for(secret: Secret, name: str) -> bool:
    """Whether an operator wrote this Secret for a KafkaUser of that name."""
    owners = secret.metadata.owner_references
    return secret.metadata.labels.get(_KIND) == "KafkaUser" and any(
        o.is_a(KafkaUser) and o.name == name for o in owners
    )


def belongs_to(secret: Secret, user: KafkaUser, settings: UserSettings) -> bool:
    """Its owner says so. A Secret without one, such as a restored one, is adopted by its labels as Strimzi does."""
    labels = secret.metadata.labels
    if owners := [owner for owner in secret.metadata.owner_references if owner.is_a(KafkaUser)]:
        return any(owner.uid == user.uid for owner in owners) or made_for(secret, user.name)
    return labels.get(_KIND) == "KafkaUser" and settings.selector.matches(labels)


def plan_secret(
    user: KafkaUser, secrets: Secrets, settings: UserSettings, at: datetime, api_version: str
) -> SecretPlan:
    """Raises `InvalidUser`. `api_version` is the one at which KafkaUsers are served."""
    key = settings.secret_of(user.name)
    found = secrets[key]
    current = found if found and belongs_to(found, user, settings) else None
    inherited = _inherited_labels(user, settings)
    _spare_the_operators_login(user, current, settings)
    if user.logs_in_with not in ("scram-sha-512", "tls"):
        return SecretPlan(None if current and _is_a_copy(current, user) else current, None)
    if found and not current:
        raise InvalidUser(
            f"the Secret {key.name} exists and is not this user's; rename one of them, or hand the Secret over"
            f" by giving it the user's labels and {_KIND}=KafkaUser"
        )
    base = current or Secret(metadata=ObjectMeta(name=key.name, namespace=key.namespace), type="Opaque")
    if user.logs_in_with == "tls":
        credential = _certificate(user, base, secrets, settings, at)
    else:
        credential = _password(user, base, secrets)
    note = {REPLACED: f"{at:%Y-%m-%dT%H:%M:%SZ}: {credential.reason}"} if current and credential.reason else {}
    foreign = {name: value for name, value in base.data.items() if name not in _CREDENTIAL_KEYS}
    metadata = _metadata(user, base.metadata, inherited, note, api_version)
    wanted = replace(base, metadata=metadata, data=foreign | credential.entries)
    return SecretPlan(current, wanted, credential.generate, credential.reason if current else "")


def _is_a_copy(secret: Secret, user: KafkaUser) -> bool:
    """Of another user's Secret. That may hand a credential over, but is not this user's to delete."""
    own = _label_value(user.name)
    return not made_for(secret, user.name) and secret.metadata.labels.get(_INSTANCE, own) != own


def _spare_the_operators_login(user: KafkaUser, secret: Secret | None, settings: UserSettings) -> None:
    """A KafkaUser may declare that login, but not drop its password or make one up."""
    if (settings.endpoint.mechanism, settings.endpoint.username) != (SHA_512, user.name):
        return
    has_password = user.password_reference or (secret and secret.data.get("password"))
    if not (user.logs_in_with == "scram-sha-512" and has_password):
        raise InvalidUser(
            f"{user.name} is the operator's own login, which would lose its password; choose another name,"
            " or use scram-sha-512 and refer to that password"
        )


def password_entries(user: KafkaUser, password: bytes) -> dict[str, bytes]:
    try:
        return {"password": password, "sasl.jaas.config": scram_jaas_line(user.name, password.decode()).encode()}
    except UnicodeDecodeError:
        raise InvalidUser("the password is not UTF-8 text, so no Kafka client could send it") from None


def validity_days(user: KafkaUser, settings: UserSettings) -> int:
    days = (user.authentication and user.authentication.validity_days) or settings.validity_days
    if days > MAX_DAYS:
        raise InvalidUser(f"spec.authentication.validityDays is more than {MAX_DAYS}")
    return days


def ca_entry(secret: Secret | None, key: Key, entry: str) -> bytes:
    """The certificate or the key of the clients CA."""
    if not key.name:
        raise InvalidUser("a tls user needs STRIMZI_CA_CERT_NAME and STRIMZI_CA_KEY_NAME")
    if secret is None:
        raise InvalidUser(f"the Secret {key} of the clients CA is missing")
    if not secret.data.get(entry):
        raise InvalidUser(f"the Secret {key} of the clients CA has no {entry}")
    return secret.data[entry]


def _asked(secret: Secret, annotation: str) -> bool:
    return secret.metadata.annotations.get(annotation, "").lower() == "true"


def _password(user: KafkaUser, secret: Secret, secrets: Secrets) -> _Credential:
    kept = secret.data.get("password")
    if reference := user.password_reference:
        given = _referenced_password(reference, user.namespace, secrets)
        reason = "" if given == kept else f"the Secret {reference.name} has another password"
        return _Credential(password_entries(user, given), reason=reason)
    if not kept:
        return _Credential({}, "password", "there was no password")
    if _asked(secret, ROTATE):
        return _Credential({}, "password", "a rotation was asked for")
    return _Credential(password_entries(user, kept))


def _referenced_password(reference: SecretKeyRef, namespace: str, secrets: Secrets) -> bytes:
    if not (reference.name and reference.key):
        raise InvalidUser("spec.authentication.password.valueFrom.secretKeyRef needs a name and a key")
    source = secrets[Key(namespace, reference.name)]
    if source is None:
        raise InvalidUser(f"the Secret {reference.name}, which should hold the password, does not exist")
    if reference.key not in source.data:
        raise InvalidUser(f"the Secret {reference.name} does not contain the key {reference.key} for the password")
    if not source.data[reference.key]:
        raise InvalidUser(f"the password is empty in the key {reference.key} of the Secret {reference.name}")
    return source.data[reference.key]


def _certificate(
    user: KafkaUser, secret: Secret, secrets: Secrets, settings: UserSettings, at: datetime
) -> _Credential:
    authority = ca_entry(secrets.get(settings.ca_certificate), settings.ca_certificate, "ca.crt")
    entries, data = {"ca.crt": authority}, secret.data
    expires = expiry(data.get("user.crt", b""))
    renewal = _renewal_period(user, settings)
    if not (expires and data.get("user.key")):
        return _Credential(entries, "certificate", "there was no certificate with a key")
    if data.get("ca.crt") != authority:
        return _Credential(entries, "certificate", "the clients CA has changed")
    if _asked(secret, FORCE_RENEW) or _asked(secret, ROTATE):
        return _Credential(entries, "certificate", "a renewal was asked for")
    if at + renewal > expires and (not settings.windows or any(at in window for window in settings.windows)):
        return _Credential(entries, "certificate", f"the certificate was valid only until {expires:%Y-%m-%d}")
    entries |= {name: data[name] for name in _PAIR}
    if not settings.pkcs12:
        return _Credential(entries)
    if not all(data.get(name) for name in _STORE):
        return _Credential(entries, "key store", "there was no key store")
    return _Credential(entries | {name: data[name] for name in _STORE})


def _renewal_period(user: KafkaUser, settings: UserSettings) -> timedelta:
    validity = validity_days(user, settings)
    renewal = (user.authentication and user.authentication.renewal_days) or settings.renewal_days
    # A period as long as the validity would find each new certificate due at once, without end.
    return timedelta(days=renewal if renewal < validity else validity / 2)


def _inherited_labels(user: KafkaUser, settings: UserSettings) -> dict[str, str]:
    labels = {key: value for key, value in user.metadata.labels.items() if not settings.excluded_labels.fullmatch(key)}
    for key in labels:
        if key.startswith(_STRIMZI) and not key.startswith("strimzi.io/cluster"):
            raise InvalidUser(f"the label {key} is not allowed: keys under {_STRIMZI} are reserved")
    return labels


def _from_template(entries: dict[str, str]) -> dict[str, str]:
    for key in entries:
        if key.startswith((_STRIMZI, "trimtab.dev/")):
            raise InvalidUser(f"spec.template.secret may not set {key}, whose domain is reserved")
    return {key: value for key, value in entries.items() if not key.startswith(_KUBERNETES)}


def _label_value(text: str) -> str:
    return text[:63].rstrip(".-_")


def _metadata(
    user: KafkaUser, before: ObjectMeta, inherited: dict[str, str], note: dict[str, str], api_version: str
) -> ObjectMeta:
    template = user.spec.template.secret.metadata if user.spec and user.spec.template else TemplateMetadata()
    fixed = {
        _KIND: "KafkaUser",
        f"{_KUBERNETES}name": _OPERATOR,
        f"{_KUBERNETES}managed-by": _OPERATOR,
        _INSTANCE: _label_value(user.name),
        f"{_KUBERNETES}part-of": _label_value(f"strimzi-{user.name}"),
    }
    labels, annotations = inherited | _from_template(template.labels), _from_template(template.annotations)
    copied = {
        _COPIED_LABELS: ",".join(sorted(key for key in labels if key not in fixed and not key.startswith(_STRIMZI))),
        _COPIED_ANNOTATIONS: ",".join(sorted(annotations)),
    }
    our_labels = before.annotations.get(_COPIED_LABELS, "").split(",")
    our_annotations = {*before.annotations.get(_COPIED_ANNOTATIONS, "").split(","), *copied, FORCE_RENEW, ROTATE}
    other_labels = {k: v for k, v in before.labels.items() if k not in our_labels and not k.startswith(_STRIMZI)}
    other_annotations = {k: v for k, v in before.annotations.items() if k not in our_annotations}
    return replace(
        before,
        labels=other_labels | labels | fixed,
        annotations=other_annotations | annotations | {key: keys for key, keys in copied.items() if keys} | note,
        owner_references=_owners(user, before.owner_references, api_version),
    )


def _owners(user: KafkaUser, before: tuple[OwnerReference, ...], api_version: str) -> tuple[OwnerReference, ...]:
    if any((owner.uid, owner.api_version) == (user.uid, api_version) for owner in before):
        return before
    own = OwnerReference(
        api_version=api_version,
        kind=KafkaUser.api.kind,
        name=user.name,
        uid=user.uid,
        controller=False,
        # The Role of the releases that have only v1beta2 lacks the right that blocking needs on OpenShift.
        block_owner_deletion=api_version == KafkaUser.api.api_version,
    )
    return (*(owner for owner in before if not owner.is_a(KafkaUser)), own)
