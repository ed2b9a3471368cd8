"""The shapes that Knative's kinds share, and that any other kind may take on."""

from __future__ import annotations

from trimtab import Model, Resource, field


class Reference(Model):
    api_version: str = ""
    group: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""
    address: str = ""
    """Chooses among the object's addresses by name."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Destination(Model):
    """An object, a URL, or a URL relative to an object's address."""

    ref: Reference | None = None
    uri: str | None = None
    ca_certs: str | None = field(default=None, name="CACerts")
    audience: str | None = None


class Address(Model):
    name: str | None = None
    url: str = ""
    ca_certs: str | None = field(default=None, name="CACerts")
    audience: str | None = None


class DeliverySpec(Model):
    """Times are ISO 8601 durations."""

    dead_letter_sink: Destination | None = None
    retry: int | None = None
    backoff_policy: str | None = None
    backoff_delay: str | None = None
    timeout: str | None = None
    retry_after_max: str | None = None
    format: str | None = None


class DuckCondition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Auth(Model):
    """The service accounts under which an object sends events."""

    service_account_name: str | None = None
    service_account_names: tuple[str, ...] | None = None

    @property
    def accounts(self) -> tuple[str, ...]:
        return tuple(filter(None, (*(self.service_account_names or ()), self.service_account_name)))


class DuckStatus(Model):
    auth: Auth | None = None
    address: Address | None = None
    addresses: tuple[Address, ...] | None = None
    conditions: tuple[DuckCondition, ...] | None = None
    observed_generation: int = 0

    @property
    def ready(self) -> DuckCondition | None:
        return next((condition for condition in self.conditions or () if condition.type == "Ready"), None)


class Duck(Resource):
    """An object of any kind that has an address or is Ready. Give it a kind with `served_as`."""

    status: DuckStatus = field(default_factory=DuckStatus)
