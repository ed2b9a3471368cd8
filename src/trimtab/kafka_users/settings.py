"""The operator's settings, from the environment that Strimzi's User Operator is given."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from trimtab import Key, LabelSelector, UsageError
from trimtab.kafka.endpoint import Endpoint, read_addresses
from trimtab.kafka_users.windows import Window
from trimtab.kube.names import dns_label_fault, dns_subdomain_fault

T = TypeVar("T")

MAX_DAYS = 36500
MAX_PASSWORD_LENGTH = 4096
_EXCLUDED_LABELS = r"app.kubernetes.io/(?!part-of).*|kustomize.toolkit.fluxcd.io.*"
_LOG_LEVELS = {
    "ALL": "debug",
    "TRACE": "debug",
    "DEBUG": "debug",
    "INFO": "info",
    "WARN": "warn",
    "ERROR": "error",
    "FATAL": "error",
    "OFF": "error",
}


@dataclass(frozen=True, kw_only=True)
class UserSettings:
    """Intervals are in seconds."""

    namespace: str
    selector: LabelSelector
    selector_text: str
    secret_prefix: str
    excluded_labels: re.Pattern[str]
    ignored_users: re.Pattern[str] | None
    password_length: int
    ca_certificate: Key
    ca_key: Key
    validity_days: int
    renewal_days: int
    windows: tuple[Window, ...]
    pkcs12: bool
    endpoint: Endpoint
    acls_supported: bool
    pass_interval: float
    refresh_interval: float
    password_rewrite_interval: float
    lease_duration: float | None
    """None without an election."""
    log_level: str | None

    @property
    def scope_name(self) -> str:
        """Operators that share a namespace differ in their selector, and each has a ledger and a Lease of its own."""
        terms = ",".join(sorted(map(str, self.selector.requirements())))
        return f"trimtab-kafka-users-{hashlib.sha256(terms.encode()).hexdigest()[:10]}"

    def secret_of(self, user: str) -> Key:
        return Key(self.namespace, self.secret_prefix + user)


def read_settings(environment: Mapping[str, str], *, need_ca: bool = True) -> UserSettings:
    """Raises `UsageError`, which names the variable. An empty variable counts as unset."""

    def read(name: str, parse: Callable[[str], T], default: str | None = "", prefix: str = "STRIMZI_") -> T:
        text = environment.get(prefix + name) or default
        if text is None:
            raise UsageError(f"{prefix}{name} must be set")
        try:
            return parse(text)
        except (ValueError, re.error) as error:
            raise UsageError(f"{prefix}{name} is not valid: {error}") from None

    for name in ("STRIMZI_GATEKEEPER_CUSTOM_PLUGINS", "STRIMZI_GATEKEEPER_DEFAULT_PLUGINS"):
        if environment.get(name):
            raise UsageError(f"{name} is set, and trimtab cannot run Java plug-ins")
    namespace = read("NAMESPACE", _namespace, None)
    ca_namespace = read("CA_NAMESPACE", _namespace, namespace)

    def secret(name: str) -> Key:
        return Key(ca_namespace, name)

    endpoint = Endpoint(
        addresses=read("KAFKA_BOOTSTRAP_SERVERS", read_addresses, "localhost:9091"),
        trust_secret=read("CLUSTER_CA_CERT_SECRET_NAME", lambda name: secret(name) if name else None),
        identity_secret=read("EO_KEY_SECRET_NAME", lambda name: secret(name) if name else None),
        identity_key=read("EO_KEY_NAME", str, "entity-operator.key"),
        identity_certificate=read("EO_CERT_NAME", str, "entity-operator.crt"),
        client_id="trimtab-kafka-users",
    )
    return UserSettings(
        namespace=namespace,
        selector=read("LABELS", LabelSelector.parse),
        selector_text=read("LABELS", str),
        secret_prefix=read("SECRET_PREFIX", _prefix),
        excluded_labels=read("LABELS_EXCLUSION_PATTERN", re.compile, _EXCLUDED_LABELS),
        ignored_users=read("IGNORED_USERS_PATTERN", lambda text: re.compile(text) if text else None),
        password_length=read("SCRAM_SHA_PASSWORD_LENGTH", lambda text: _count(text, MAX_PASSWORD_LENGTH), "32"),
        ca_certificate=read("CA_CERT_NAME", secret, None if need_ca else ""),
        ca_key=read("CA_KEY_NAME", secret, None if need_ca else ""),
        validity_days=read("CA_VALIDITY", lambda text: _count(text, MAX_DAYS), "365"),
        renewal_days=read("CA_RENEWAL", lambda text: _count(text, MAX_DAYS), "30"),
        windows=read("MAINTENANCE_TIME_WINDOWS", _windows),
        pkcs12=read("PKCS12_KEYSTORE_GENERATION", _boolean, "true"),
        endpoint=read("KAFKA_ADMIN_CLIENT_CONFIGURATION", endpoint.configured),
        acls_supported=read("ACLS_ADMIN_API_SUPPORTED", _boolean, "true"),
        pass_interval=read("FULL_RECONCILIATION_INTERVAL_MS", _seconds, "120000"),
        refresh_interval=read("CACHE_REFRESH_INTERVAL_MS", _seconds, "15000"),
        password_rewrite_interval=read("SCRAM_REWRITE_INTERVAL_MS", _seconds, "3600000", prefix="TRIMTAB_"),
        lease_duration=read("LEASE_DURATION_MS", lambda text: _seconds(text) if text else None, prefix="TRIMTAB_"),
        log_level=read("LOG_LEVEL", _log_level, ""),
    )


def _count(text: str, most: int) -> int:
    if not (text.strip().isdecimal() and 1 <= int(text) <= most):
        raise ValueError(f"{text!r} is not a whole number from 1 to {most}")
    return int(text)


def _seconds(milliseconds: str) -> float:
    return _count(milliseconds, 2**63 - 1) / 1000


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() == "true"


def _namespace(text: str) -> str:
    if fault := dns_label_fault(text):
        raise ValueError(f"a namespace {fault}")
    return text


def _prefix(text: str) -> str:
    if fault := dns_subdomain_fault(f"{text}x"):
        raise ValueError(f"the name of a Secret {fault}")
    return text


def _windows(text: str) -> tuple[Window, ...]:
    return tuple(Window(expression) for expression in text.split(";") if expression.strip())


def _log_level(text: str) -> str | None:
    if text and text.upper() not in _LOG_LEVELS:
        raise ValueError(f"{text!r} is not one of {', '.join(_LOG_LEVELS)}")
    return _LOG_LEVELS.get(text.upper())
