"""What a Configuration means for the runtime: listeners, certificates, the Lease, the pace of writes, workers."""

from __future__ import annotations

import ssl
from collections.abc import Iterable
from pathlib import Path

from trimtab import Controller, Election, Launch, Part, Rate, Settings, TlsPolicy, WebhookSettings, get_logger
from trimtab.queue.config import DEFAULT_NAMESPACE, Configuration, load
from trimtab.queue.config.tls import CURVES, SUITES

LEASE = "c1f6bfd2.kueue.x-k8s.io"
"""Kueue's own, so that the two never act at once."""
FIELD_MANAGER = "trimtab-queue"
METRICS_CERTIFICATES = Path("/etc/kueue/metrics/certs")
_LOOPBACK = (":", "127.0.0.1:", "localhost:", "[::1]:")

log = get_logger("setup")


def configuration_for(launch: Launch) -> Configuration:
    config = load(launch.config, launch.namespace if launch.in_cluster else DEFAULT_NAMESPACE)
    if idle := config.without_effect():
        log.warning("some settings have no meaning in trimtab", settings=", ".join(idle))
    return config


def settings_for(config: Configuration, launch: Launch) -> Settings:
    file, client = config.file, config.file.client_connection
    metrics = file.metrics.bind_address or (":8443" if launch.in_cluster else ":0")
    return Settings(
        probes=_listener(file.health.health_probe_bind_address),
        metrics=_listener(metrics),
        # Only this machine can reach a loopback listener. Any other is guarded as Kueue's is.
        secure_metrics=metrics != "0" and (launch.in_cluster or not metrics.startswith(_LOOPBACK)),
        metrics_certificates=_supplied(config, launch, METRICS_CERTIFICATES),
        webhooks=_webhooks(config, launch),
        tls=tls_policy(config),
        election=_election(config, launch),
        field_manager=FIELD_MANAGER,
        write_rate=Rate(client.qps, max(1, client.burst)) if client.qps > 0 else None,
    )


def tls_policy(config: Configuration) -> TlsPolicy:
    if not config.enabled("TLSOptions"):
        return TlsPolicy()
    section = config.file.tls
    ciphers = tuple(SUITES[name] for name in section.cipher_suites if name in SUITES)
    only_newest = section.min_version == "VersionTLS13" or (section.cipher_suites and not ciphers)
    return TlsPolicy(
        minimum_version=ssl.TLSVersion.TLSv1_3 if only_newest else ssl.TLSVersion.TLSv1_2,
        ciphers=ciphers,
        # Python's `ssl` takes one curve or all.
        curve=next((name for number, name in CURVES.items() if number in section.curve_preferences), ""),
    )


def add_workers(config: Configuration, parts: Iterable[Part]) -> None:
    """`groupKindConcurrency` only ever adds workers. What spares the API server here is the bound on writes."""
    wanted = config.file.controller.group_kind_concurrency
    for part in parts:
        if isinstance(part, Controller):
            api = part.kind.api
            part.workers = max(part.workers, wanted.get(f"{api.kind}.{api.group}".rstrip("."), 0))


def _listener(address: str) -> str | None:
    return None if address == "0" else address or "auto"


def _webhooks(config: Configuration, launch: Launch) -> WebhookSettings:
    webhook, management = config.file.webhook, config.file.internal_cert_management
    host = f"[{webhook.host}]" if ":" in webhook.host else webhook.host
    port = webhook.port or (9443 if launch.in_cluster else 0)
    return WebhookSettings(
        address=f"{host}:{port}" if host or webhook.port else None,
        certificates=_supplied(config, launch, Path(webhook.cert_dir)),
        service=management.webhook_service_name,
        secret=management.webhook_secret_name,
    )


def _supplied(config: Configuration, launch: Launch, folder: Path) -> Path | None:
    """A file that was written for a Pod counts on a volume, which is not there when it is tried outside a cluster."""
    wanted = not config.file.internal_cert_management.enable
    return folder if wanted and (launch.in_cluster or folder.exists()) else None


def _election(config: Configuration, launch: Launch) -> Election | None:
    section, usual = config.file.leader_election, Election()
    if not section.leader_elect:
        return None
    return Election(
        name=section.resource_name or LEASE,
        namespace=section.resource_namespace or (launch.namespace if launch.in_cluster else config.namespace),
        duration=section.lease_duration.total_seconds() or usual.duration,
        renew_deadline=section.renew_deadline.total_seconds() or usual.renew_deadline,
        retry_period=section.retry_period.total_seconds() or usual.retry_period,
    )
