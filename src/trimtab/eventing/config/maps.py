"""What each config map says. Every reader takes the map's data, or None if it is absent, and raises ValueError."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from trimtab import Election, Json, LabelSelector, Model, SpanExport, UsageError, replace
from trimtab.eventing.api.duck import DeliverySpec, Reference
from trimtab.eventing.api.kinds import GROUP, OUR_CLASS, OWN_LOG_KIND
from trimtab.eventing.config.tracing import read_tracing
from trimtab.kube.durations import parse_duration
from trimtab.kube.model import convert
from trimtab.kube.yaml import load_documents

T = TypeVar("T")
Data = Mapping[str, str] | None

FEATURES = "config-features"
BROKER_DEFAULTS = "config-br-defaults"
DEFAULT_CHANNEL = "config-br-default-channel"
SUGAR = "config-sugar"
LEADER_ELECTION = "config-leader-election"

CLUSTER_ISSUER = "https://kubernetes.default.svc"

Encryption = Literal["disabled", "permissive", "strict"]
AuthorizationMode = Literal["allow-same-namespace", "allow-all", "deny-all"]

_EXPORTERS = ("metrics-protocol", "metrics.backend-destination")
_LOG_LEVELS = {"dpanic": "error", "panic": "error", "fatal": "error"}


def _yaml(data: Mapping[str, str], key: str) -> Any:
    try:
        documents = load_documents(data.get(key, ""), key)
    except UsageError as error:
        raise ValueError(str(error)) from None
    if len(documents) > 1:
        raise ValueError(f"{key} holds several documents")
    return next(iter(documents), None)


def _typed(data: Mapping[str, str], key: str, kind: type[T]) -> T | None:
    if (value := _yaml(data, key)) is None:
        return None
    try:
        return convert(value, kind)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


@dataclass(frozen=True)
class Features:
    delivery_timeout: bool
    delivery_retry_after: bool
    reference_groups: bool
    event_types: bool
    cross_namespace_links: bool
    oidc: bool
    issuer_url: str
    authorization: AuthorizationMode
    encryption: Encryption
    unimplemented: tuple[str, ...]
    """Switched on, though trimtab does not have them."""
    lockdown: str | None
    """Why no event may pass: it is not clear which protection is asked for."""

    @property
    def protects(self) -> bool:
        return self.oidc or self.encryption != "disabled"

    @classmethod
    def read(cls, data: Data) -> Features:
        """Never raises, since falling back on an earlier version, or on the defaults, could leave a Broker open."""
        given = {name.strip(): value.strip() for name, value in (data or {}).items() if value.strip()}
        flags, unclear = {name: value.lower() for name, value in given.items()}, []

        def choice(name: str, values: tuple[str, ...]) -> Any:
            """The first value is the default. In doubt it is the last, which protects most."""
            if (value := flags.get(name, values[0])) in values:
                return value
            unclear.append(f"{FEATURES}: {name} must be one of {', '.join(values)}")
            return values[-1]

        oidc = choice("authentication-oidc", ("disabled", "enabled")) == "enabled"
        return cls(
            delivery_timeout=flags.get("delivery-timeout", "enabled") == "enabled",
            delivery_retry_after=flags.get("delivery-retryafter") == "enabled",
            reference_groups=flags.get("kreference-group") == "enabled",
            event_types=flags.get("eventtype-auto-create") == "enabled",
            cross_namespace_links=flags.get("cross-namespace-event-links") == "enabled",
            oidc=oidc,
            issuer_url=given.get("oidc-discovery-base-url", "").rstrip("/") or CLUSTER_ISSUER,
            authorization=choice("default-authorization-mode", get_args(AuthorizationMode)) if oidc else "allow-all",
            encryption=choice("transport-encryption", get_args(Encryption)),
            unimplemented=("kreference-mapping",) if flags.get("kreference-mapping", "disabled") != "disabled" else (),
            lockdown=next(iter(unclear), None),
        )


class BrokerTemplate(Reference):
    """A reference to a Broker's config, with delivery options beside it."""

    delivery: DeliverySpec | None = None

    @property
    def config(self) -> Reference | None:
        return convert(replace(self, delivery=None), Reference) if self.name else None


class ScopeDefaults(BrokerTemplate):
    broker_class: str = ""
    broker_classes: dict[str, BrokerTemplate] = {}
    disallow_different_namespace_config: bool = False

    @property
    def own(self) -> BrokerTemplate | None:
        if not (self.name or self.delivery):
            return None
        return convert(self, BrokerTemplate)


class BrokerDefaults(Model):
    cluster_default: ScopeDefaults | None = None
    namespace_defaults: dict[str, ScopeDefaults | None] | None = None

    @classmethod
    def read(cls, data: Data, system_namespace: str) -> BrokerDefaults:
        if given := _typed(data or {}, "default-br-config", cls):
            return given
        shipped = ScopeDefaults(
            broker_class=OUR_CLASS,
            api_version="v1",
            kind="ConfigMap",
            name=DEFAULT_CHANNEL,
            namespace=system_namespace,
            delivery=DeliverySpec(retry=10, backoff_policy="exponential", backoff_delay="PT0.2S"),
        )
        return cls(cluster_default=shipped)

    def broker_class(self, namespace: str) -> str:
        local, cluster = self._scopes(namespace)
        return local.broker_class or cluster.broker_class

    def template(self, namespace: str, broker_class: str) -> BrokerTemplate:
        """The namespace's before the cluster's, and in each that of the class before the general one."""
        local, cluster = self._scopes(namespace)
        return (
            local.broker_classes.get(broker_class)
            or (local.own if local.broker_class == broker_class else None)
            or cluster.broker_classes.get(broker_class)
            or cluster.own
            or BrokerTemplate()
        )

    def confines(self, namespace: str) -> bool:
        """Whether a Broker there may refer only to objects in its own namespace."""
        return any(scope.disallow_different_namespace_config for scope in self._scopes(namespace))

    def _scopes(self, namespace: str) -> tuple[ScopeDefaults, ScopeDefaults]:
        return (self.namespace_defaults or {}).get(
            namespace
        ) or ScopeDefaults(), self.cluster_default or ScopeDefaults()


class ChannelTemplate(Model):
    api_version: str
    kind: str
    spec: Json | None = None

    @classmethod
    def read(cls, data: Data) -> ChannelTemplate:
        if data is None:
            return cls(api_version="messaging.knative.dev/v1", kind=OWN_LOG_KIND)
        template = _typed(data, "channel-template-spec", cls) or _typed(data, "channelTemplateSpec", cls)
        if not template:
            raise ValueError("it has no channel-template-spec")
        if not template.may_be_channel:
            raise ValueError(f"{template.kind} of {template.api_version} is no kind of channel")
        return template

    @property
    def may_be_channel(self) -> bool:
        """A tenant writes the template and the operator creates it, with rights that are meant for other work."""
        group = self.api_version.partition("/")[0]
        built_in = "." not in group or group.endswith(".k8s.io")
        return self.kind == OWN_LOG_KIND or not (built_in or group == GROUP or self.kind == "Subscription")


@dataclass(frozen=True)
class Sugar:
    """A selector of None selects nothing."""

    namespaces: LabelSelector | None = None
    triggers: LabelSelector | None = None
    configured: bool = True
    """Without the config map, the marks of the older sugar controller decide."""

    @classmethod
    def read(cls, data: Data) -> Sugar:
        if data is None:
            return cls(configured=False)
        return cls(_selector(data, "namespace-selector"), _selector(data, "trigger-selector"))


def _selector(data: Mapping[str, str], key: str) -> LabelSelector | None:
    # A misspelt field would leave the empty selector, which selects everything.
    fields = _typed(data, key, Json) or {}
    if unknown := fields.keys() - {"matchLabels", "matchExpressions"}:
        raise ValueError(f"{key}: a selector has no field {min(unknown)}")
    selector = _typed(data, key, LabelSelector)
    if selector and (fault := next(selector.faults(), None)):
        raise ValueError(f"{key}: {fault}")
    return selector


def read_election(data: Data, election: Election) -> Election:
    """What is left out has Knative's value, as soon as any timing is given: the three must fit together."""
    data = data or {}
    if any(key not in ("buckets", "_example") for key in data):
        election = dataclasses.replace(election, duration=60, renew_deadline=40, retry_period=10)

    def seconds(key: str, older_key: str, default: float) -> float:
        text = data.get(key) or data.get(older_key)
        return parse_duration(text.strip()).total_seconds() if text else default

    if (buckets := data.get("buckets", "1").strip()) not in map(str, range(1, 11)):
        raise ValueError("buckets must be a number from 1 to 10")
    return dataclasses.replace(
        election,
        buckets=int(buckets),
        duration=seconds("lease-duration", "leaseDuration", election.duration),
        renew_deadline=seconds("renew-deadline", "renewDeadline", election.renew_deadline),
        retry_period=seconds("retry-period", "retryPeriod", election.retry_period),
    )


def read_log_level(data: Data) -> str:
    data = data or {}
    general = (_typed(data, "zap-logger-config", Json) or {}).get("level", "info")
    level = str(data.get("loglevel.mt-broker-controller") or data.get("loglevel.sugar-controller") or general).lower()
    if (level := _LOG_LEVELS.get(level, level)) not in ("debug", "info", "warn", "error"):
        raise ValueError(f"{level!r} is not a log level")
    return level


@dataclass(frozen=True)
class Observability:
    metrics: bool
    tracing: SpanExport | None
    unimplemented: tuple[str, ...]
    """Exporters that were asked for. Metrics are only ever scraped."""

    @classmethod
    def read(cls, data: Data) -> Observability:
        chosen = {key: (data or {}).get(key, "").strip().lower() for key in _EXPORTERS}
        return cls(
            metrics="none" not in (chosen["metrics-protocol"], chosen["metrics.backend-destination"]),
            tracing=read_tracing(data or {}),
            unimplemented=tuple(key for key, value in chosen.items() if value not in ("", "none", "prometheus")),
        )
