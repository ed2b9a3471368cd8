"""The sections of a v1beta2 Configuration file, with Kueue's defaults. An unknown field is an error."""

from __future__ import annotations

from collections import Counter
from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from trimtab.kube.model import Json, Model
from trimtab.kube.names import dns_label_fault, dns_subdomain_fault, label_value_fault, qualified_name_fault
from trimtab.kube.quantity import Quantity
from trimtab.kube.selectors import LabelSelector, Requirement
from trimtab.queue.config.tls import CURVES, is_suite

Natural = Annotated[int, Meta(ge=0, lt=2**31)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]

ALL_AT_ONCE = "kueue.x-k8s.io/multikueue-dispatcher-all-at-once"
INCREMENTAL = "kueue.x-k8s.io/multikueue-dispatcher-incremental"


class Duration(timedelta):
    """A span that is written as Go writes it, such as `1h30m`, and is not negative."""


class Section(Model, forbid_unknown_fields=True):
    pass


class Term(Requirement, forbid_unknown_fields=True):
    pass


class Selector(LabelSelector, forbid_unknown_fields=True):
    """Strict, because a selector with a misspelt field would select everything."""

    match_expressions: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        if fault := next(self.faults(), None):
            raise ValueError(fault)


class Webhook(Section):
    host: str = ""
    port: Port | None = None
    cert_dir: str = "/tmp/k8s-webhook-server/serving-certs"


class InternalCertManagement(Section):
    enable: bool = True
    webhook_service_name: str = ""
    webhook_secret_name: str = ""


class LeaderElection(Section):
    leader_elect: bool = True
    lease_duration: Duration = Duration()
    renew_deadline: Duration = Duration()
    retry_period: Duration = Duration()
    resource_lock: Literal["", "leases"] = ""
    resource_name: str = ""
    resource_namespace: str = ""


class LocalQueueMetrics(Section):
    enable: bool = False
    local_queue_selector: Selector = Selector()


class Metrics(Section):
    bind_address: str = ""
    enable_cluster_queue_resources: bool = False
    custom_labels: tuple[Json, ...] = ()
    local_queue_metrics: LocalQueueMetrics = LocalQueueMetrics(enable=True)


class Health(Section):
    health_probe_bind_address: str = ""
    readiness_endpoint_name: str = ""
    liveness_endpoint_name: str = ""


class Controllers(Section):
    group_kind_concurrency: dict[str, Natural] = {}
    cache_sync_timeout: int | None = None


class Tls(Section):
    min_version: Literal["", "VersionTLS12", "VersionTLS13"] = ""
    cipher_suites: tuple[str, ...] = ()
    curve_preferences: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name in self.cipher_suites:
            if not is_suite(name):
                raise ValueError(f"there is no cipher suite {name!r}")
        if self.curve_preferences and CURVES.keys().isdisjoint(self.curve_preferences):
            raise ValueError(f"curvePreferences must include one of {sorted(CURVES)}")


class ClientConnection(Section):
    qps: float = 0
    burst: int = 500


class Integrations(Section):
    frameworks: tuple[str, ...] = ()
    external_frameworks: tuple[str, ...] = ()
    label_keys_to_copy: tuple[str, ...] = ()


class RequeuingStrategy(Section):
    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: Natural | None = None
    backoff_base_seconds: Natural = 60
    backoff_max_seconds: Natural = 3600


class WaitForPodsReady(Section):
    timeout: Duration = Duration()
    block_admission: bool = False
    recovery_timeout: Duration | None = None
    requeuing_strategy: RequeuingStrategy = RequeuingStrategy()


class NamedFramework(Section):
    name: str


class IncrementalDispatcher(Section):
    step_size: Annotated[int, Meta(ge=1, lt=2**31)] = 3


class MultiKueue(Section):
    gc_interval: Duration = Duration(minutes=1)
    origin: str = "multikueue"
    worker_lost_timeout: Duration = Duration(minutes=15)
    dispatcher_name: str = ALL_AT_ONCE
    external_frameworks: tuple[NamedFramework, ...] = ()
    cluster_profile: Json | None = None
    incremental_dispatcher_config: IncrementalDispatcher = IncrementalDispatcher()

    def __post_init__(self) -> None:
        force_setattr(self, "origin", self.origin or "multikueue")
        force_setattr(self, "dispatcher_name", self.dispatcher_name or ALL_AT_ONCE)
        if fault := label_value_fault(self.origin):
            raise ValueError(f"origin {fault}")


class FairSharing(Section):
    preemption_strategies: tuple[Strategy, ...]

    def __post_init__(self) -> None:
        both = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")
        if len(self.preemption_strategies) != 1 and self.preemption_strategies != both:
            raise ValueError(f"preemptionStrategies is one of {both[0]} and {both[1]}, or both in that order")


class AdmissionFairSharing(Section):
    usage_half_life_time: Duration = Duration()
    usage_sampling_interval: Duration = Duration(minutes=5)
    resource_weights: dict[str, Annotated[float, Meta(ge=0)]] = {}

    def __post_init__(self) -> None:
        if not self.usage_sampling_interval:
            raise ValueError("usageSamplingInterval must be above zero")


class Transformation(Section):
    input: str
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Quantity] = {}


class CelSelector(Section):
    expression: str


class DeviceSelector(Section):
    cel: CelSelector


class CounterSource(Section):
    name: str
    driver: str
    device_selector: DeviceSelector


class DeviceSource(Section):
    """Its other form, `capacity`, is behind a gate that is refused."""

    counter: CounterSource


class DeviceClassMapping(Section):
    name: str
    device_class_names: tuple[str, ...]
    sources: tuple[DeviceSource, ...] = ()

    def __post_init__(self) -> None:
        if fault := qualified_name_fault(self.name):
            raise ValueError(f"the name {self.name!r} {fault}")
        if not self.device_class_names:
            raise ValueError("deviceClassNames must name a DeviceClass")


class Resources(Section):
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()

    def __post_init__(self) -> None:
        if self.exclude_resource_prefixes and self.quota_check_strategy == "IgnoreUndeclared":
            raise ValueError("excludeResourcePrefixes does not go with the quotaCheckStrategy IgnoreUndeclared")
        if len({each.input for each in self.transformations}) < len(self.transformations):
            raise ValueError("two transformations have the same input")
        mapped = Counter(name for each in self.device_class_mappings for name in each.device_class_names)
        for name in (
            name for each in self.device_class_mappings if not each.sources for name in each.device_class_names
        ):
            if mapped[name] > 1:
                raise ValueError(f"the DeviceClass {name} is mapped twice, which only counters allow")


class Retention(Section):
    after_finished: Duration | None = None
    after_deactivated_by_kueue: Duration | None = None


class RetentionPolicies(Section):
    workloads: Retention = Retention()


class VisibilityServer(Section):
    bind_address: str = ""
    bind_port: Port | None = None


class File(Section):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    webhook: Webhook = Webhook()
    internal_cert_management: InternalCertManagement = InternalCertManagement()
    leader_election: LeaderElection = LeaderElection()
    metrics: Metrics = Metrics()
    health: Health = Health()
    pprof_bind_address: str = ""
    controller: Controllers = Controllers()
    tls: Tls = Tls()
    client_connection: ClientConnection = ClientConnection()
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: Selector | None = None
    integrations: Integrations = Integrations()
    wait_for_pods_ready: WaitForPodsReady = WaitForPodsReady()
    multi_kueue: MultiKueue = MultiKueue()
    fair_sharing: FairSharing | None = None
    admission_fair_sharing: AdmissionFairSharing | None = None
    resources: Resources = Resources()
    feature_gates: dict[str, bool] = {}
    object_retention_policies: RetentionPolicies = RetentionPolicies()
    visibility_server: VisibilityServer = VisibilityServer()

    def __post_init__(self) -> None:
        for field, name, fault_of in (
            ("namespace", self.namespace, dns_label_fault),
            ("leaderElection.resourceNamespace", self.leader_election.resource_namespace, dns_label_fault),
            ("leaderElection.resourceName", self.leader_election.resource_name, dns_subdomain_fault),
            ("webhookServiceName", self.internal_cert_management.webhook_service_name, dns_label_fault),
            ("webhookSecretName", self.internal_cert_management.webhook_secret_name, dns_subdomain_fault),
        ):
            if name and (fault := fault_of(name)):
                raise ValueError(f"{field} {fault}")
