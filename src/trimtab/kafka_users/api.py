"""Strimzi's KafkaUser. One type fits both `v1` and `v1beta2`."""

from __future__ import annotations

from typing import Annotated, Literal

from trimtab import BareStatus, Column, Meta, Model, Resource, Rule, field

PAUSE = "strimzi.io/pause-reconciliation"

Operation = Literal[
    "Read",
    "Write",
    "Create",
    "Delete",
    "Alter",
    "Describe",
    "ClusterAction",
    "AlterConfigs",
    "DescribeConfigs",
    "IdempotentWrite",
    "All",
]
ResourceType = Literal["topic", "group", "cluster", "transactionalId"]


class SecretKeyRef(Model):
    name: str | None = None
    key: str | None = None
    optional: bool | None = None


class PasswordSource(Model):
    secret_key_ref: SecretKeyRef | None = None


class Password(Model):
    value_from: PasswordSource


class Authentication(Model):
    type: Literal["tls", "tls-external", "scram-sha-512"]
    password: Password | None = None
    validity_days: Annotated[int, Meta(ge=1)] | None = None
    renewal_days: Annotated[int, Meta(ge=1)] | None = None


_LIFETIME = Rule(
    "has(self.validityDays) ? self.type == 'tls' && has(self.renewalDays) && self.renewalDays < self.validityDays"
    " : !has(self.renewalDays)",
    "validityDays and renewalDays come together, only with type tls, and renewalDays is the smaller",
)


class AclResource(Model):
    type: ResourceType
    name: str | None = None
    pattern_type: Literal["literal", "prefix"] | None = None


class AclRule(Model):
    resource: AclResource
    type: Literal["allow", "deny"] | None = None
    host: str | None = None
    operations: tuple[Operation, ...] | None = None
    operation: Operation | None = None


class Authorization(Model):
    type: Literal["simple"]
    acls: tuple[AclRule, ...]


class Quotas(Model):
    """The fields have the names of Kafka's own quota keys."""

    producer_byte_rate: Annotated[int, Meta(ge=0)] | None = None
    consumer_byte_rate: Annotated[int, Meta(ge=0)] | None = None
    request_percentage: Annotated[int, Meta(ge=0)] | None = None
    controller_mutation_rate: Annotated[float, Meta(ge=0)] | None = None


class TemplateMetadata(Model):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class SecretTemplate(Model):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)


class Template(Model):
    secret: SecretTemplate = field(default_factory=SecretTemplate)


class KafkaUserSpec(Model):
    authentication: Annotated[Authentication, _LIFETIME] | None = None
    authorization: Authorization | None = None
    quotas: Quotas | None = None
    template: Template | None = None


class UserCondition(Model):
    """Strimzi's conditions are always true, and leave out an empty reason or message."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class KafkaUserStatus(BareStatus):
    conditions: tuple[UserCondition, ...] = ()
    observed_generation: int | None = None
    username: str | None = None
    secret: str | None = None


class KafkaUser(
    Resource, api="kafka.strimzi.io/v1", older_versions=("v1beta2",), short_names=("ku",), categories=("strimzi",)
):
    columns = (
        Column("Cluster", r".metadata.labels.strimzi\.io/cluster", "string"),
        Column("Authentication", ".spec.authentication.type", "string"),
        Column("Authorization", ".spec.authorization.type", "string"),
        Column("Ready", '.status.conditions[?(@.type=="Ready")].status', "string"),
    )

    spec: KafkaUserSpec | None = None
    status: KafkaUserStatus | None = None

    @property
    def authentication(self) -> Authentication | None:
        return self.spec.authentication if self.spec else None

    @property
    def logs_in_with(self) -> str | None:
        return self.authentication.type if self.authentication else None

    @property
    def username(self) -> str:
        """Who this user is to Kafka."""
        return f"CN={self.name}" if self.logs_in_with in ("tls", "tls-external") else self.name

    @property
    def password_reference(self) -> SecretKeyRef | None:
        """Where the password comes from, unless it is generated."""
        login = self.authentication
        if login and login.type == "scram-sha-512" and login.password:
            return login.password.value_from.secret_key_ref or SecretKeyRef()
        return None

    @property
    def paused(self) -> bool:
        return self.metadata.annotations.get(PAUSE, "").lower() == "true"


def usernames(name: str) -> tuple[str, str]:
    """Both names in Kafka that the KafkaUser called `name` owns, whichever of them it uses at present."""
    return name, f"CN={name}"


def owner_name(username: str) -> str:
    """The name of the KafkaUser that would own this name in Kafka."""
    return username.removeprefix("CN=")
