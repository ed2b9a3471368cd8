"""What is wrong with a Broker, a Trigger or an EventPolicy. Each fault begins with its field."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec

from trimtab import Json, Model, replace
from trimtab.eventing.api.duck import DeliverySpec, Destination, Reference
from trimtab.eventing.api.kinds import (
    CLASS_ANNOTATION,
    DEPENDENCY_ANNOTATION,
    GROUP,
    INJECTION,
    Broker,
    BrokerSpec,
    Trigger,
    TriggerSpec,
)
from trimtab.eventing.api.periods import period_seconds
from trimtab.eventing.api.policies import EventPolicy, names_brokers
from trimtab.eventing.config.maps import FEATURES, BrokerDefaults, Features
from trimtab.eventing.delivery.dialer import trusting_only
from trimtab.eventing.routing.filters import FilterError, compile_filter
from trimtab.kube.model import decode

Faults = Iterator[str]


def broker_faults(broker: Broker, old: Broker | None, features: Features, defaults: BrokerDefaults) -> Faults:
    """A spec that has not changed is not judged again, so that a stricter setting cannot block a finalizer."""
    broker_class, field = broker.metadata.annotations.get(CLASS_ANNOTATION), f"metadata.annotations[{CLASS_ANNOTATION}]"
    if not broker_class:
        yield f"{field}: is required, and config-br-defaults gives no class"
    if old and (old_class := old.metadata.annotations.get(CLASS_ANNOTATION)):
        if broker_class != old_class:
            yield f"{field}: cannot be changed from {old_class}"
        if broker.spec.config != old.spec.config:
            yield "spec.config: cannot be changed"
    if old is None or old.spec != broker.spec:
        yield from _Checks(features, broker.namespace if defaults.confines(broker.namespace) else "").broker(
            broker.spec
        )


def trigger_faults(trigger: Trigger, old: Trigger | None, features: Features) -> Faults:
    if old and old.spec.broker != trigger.spec.broker:
        yield f"spec.broker: cannot be changed from {old.spec.broker}"
    if old is None or old.spec != trigger.spec:
        yield from _Checks(features, "").trigger(trigger.spec)
    try:
        dependency_of(trigger)
    except ValueError as error:
        yield f"metadata.annotations[{DEPENDENCY_ANNOTATION}]: {error}"
    if (injection := trigger.metadata.annotations.get(INJECTION)) is not None:
        if injection not in ("enabled", "disabled"):
            yield f"metadata.annotations[{INJECTION}]: must be enabled or disabled"
        elif trigger.spec.broker != "default":
            yield f"metadata.annotations[{INJECTION}]: is only for Triggers of the Broker named default"


def policy_faults(policy: EventPolicy, old: EventPolicy | None, features: Features) -> Faults:
    if old is None and not features.oidc:
        yield f"an EventPolicy needs authentication-oidc to be enabled in {FEATURES}"
    if old is None or old.spec != policy.spec:
        yield from policy.spec.faults()


def unknown_fields(spec: Json, model: type[Model], path: str = "spec") -> Faults:
    """The CRDs keep whatever is written beside these fields, so a misspelt filter would match every event."""
    for name in sorted(spec.keys() - set(model.__struct_encode_fields__)):
        yield f"{path}: has no field {name!r:.60}"
    if model is not DeliverySpec and spec.get("delivery"):
        yield from unknown_fields(spec["delivery"], DeliverySpec, f"{path}.delivery")


def dependency_of(trigger: Trigger) -> Reference | None:
    """Raises ValueError."""
    if (text := trigger.metadata.annotations.get(DEPENDENCY_ANNOTATION)) is None:
        return None
    try:
        reference = decode(text.encode(), Reference)
    except (msgspec.DecodeError, RecursionError):
        reference = Reference()
    if not (reference.api_version and reference.kind and reference.name):
        raise ValueError("must be a JSON object with apiVersion, kind and name")
    if reference.namespace not in ("", trigger.namespace):
        raise ValueError("must name an object in the Trigger's own namespace")
    return reference


class _Checks:
    def __init__(self, features: Features, only_namespace: str) -> None:
        self._features = features
        self._only_namespace = only_namespace

    def broker(self, spec: BrokerSpec) -> Faults:
        if spec.config:
            yield from self._reference("spec.config", spec.config)
        if spec.delivery:
            yield from self._delivery("spec.delivery", spec.delivery)

    def trigger(self, spec: TriggerSpec) -> Faults:
        if spec.broker_ref:
            yield from self._broker_reference(spec.broker_ref, spec.broker)
        elif not spec.broker:
            yield "spec.broker: is required"
        try:
            compile_filter(*spec.filter_sources)
        except FilterError as error:
            yield str(error)
        yield from self._destination("spec.subscriber", spec.subscriber)
        if spec.delivery:
            yield from self._delivery("spec.delivery", spec.delivery)

    def _broker_reference(self, reference: Reference, name: str) -> Faults:
        if not self._features.cross_namespace_links:
            yield f"spec.brokerRef: needs cross-namespace-event-links to be enabled in {FEATURES}"
        if name:
            yield "spec.brokerRef: cannot stand beside spec.broker"
        if not reference.name:
            yield "spec.brokerRef.name: is required"
        if not names_brokers(replace(reference, api_version=reference.api_version or reference.group or GROUP)):
            yield f"spec.brokerRef: must name a Broker of {GROUP}"

    def _delivery(self, path: str, delivery: DeliverySpec) -> Faults:
        if delivery.dead_letter_sink:
            yield from self._destination(f"{path}.deadLetterSink", delivery.dead_letter_sink)
        if (delivery.retry or 0) < 0:
            yield f"{path}.retry: must not be negative"
        if delivery.backoff_policy not in (None, "linear", "exponential"):
            yield f"{path}.backoffPolicy: must be linear or exponential"
        if delivery.format not in (None, "json", "binary"):
            yield f"{path}.format: must be json or binary"
        if delivery.timeout is not None and not self._features.delivery_timeout:
            yield f"{path}.timeout: needs delivery-timeout to be enabled in {FEATURES}"
        if delivery.retry_after_max is not None and not self._features.delivery_retry_after:
            yield f"{path}.retryAfterMax: needs delivery-retryafter to be enabled in {FEATURES}"
        periods = {
            "backoffDelay": delivery.backoff_delay,
            "timeout": delivery.timeout,
            "retryAfterMax": delivery.retry_after_max,
        }
        for name, text in periods.items():
            try:
                if text is not None and period_seconds(text) == 0 and name == "timeout":
                    yield f"{path}.timeout: must be more than zero"
            except ValueError as error:
                yield f"{path}.{name}: {error}"

    def _destination(self, path: str, destination: Destination) -> Faults:
        if destination.ref:
            yield from self._reference(f"{path}.ref", destination.ref)
        elif not destination.uri:
            yield f"{path}: needs a ref or a uri"
        if destination.uri and (fault := _uri_fault(destination.uri, relative=destination.ref is not None)):
            yield f"{path}.uri: {fault}"
        if destination.ca_certs is not None:
            try:
                trusting_only(destination.ca_certs)
            except ValueError as error:
                yield f"{path}.CACerts: {error}"

    def _reference(self, path: str, reference: Reference) -> Faults:
        if reference.group and not self._features.reference_groups:
            yield f"{path}.group: needs kreference-group to be enabled in {FEATURES}"
        elif reference.group and reference.api_version.partition("/")[0] not in ("", reference.group):
            yield f"{path}.group: is not the group of apiVersion"
        given = {"apiVersion": reference.api_version or reference.group, "kind": reference.kind, "name": reference.name}
        yield from (f"{path}.{name}: is required" for name, value in given.items() if not value)
        if self._only_namespace and reference.namespace not in ("", self._only_namespace):
            yield f"{path}.namespace: config-br-defaults allows only {self._only_namespace} here"


def _uri_fault(uri: str, relative: bool) -> str | None:
    try:
        parts = urlsplit(uri)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return "is not a URL"
    if not uri.isprintable():
        return "has a control character"
    if relative:
        return "must be relative when there is a ref" if parts.scheme else None
    return None if reachable else "must be an absolute http or https URL when there is no ref"
