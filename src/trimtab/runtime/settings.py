"""How an operator sits in a cluster."""

from __future__ import annotations

import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from trimtab.kube.model import Json
from trimtab.runtime.election import Election
from trimtab.runtime.rights import Role
from trimtab.runtime.slots import Rate

WEBHOOK_PORT = 9443
PROBES_PORT = 8081
METRICS_PORT = 8080


@dataclass(frozen=True)
class WebhookSettings:
    """In a cluster, webhooks are reached through a Service; on loopback, directly; from anywhere else, at `url`."""

    address: str | None = None
    """By default `:9443` in a cluster, the port of `url` if there is one, and otherwise a free port."""
    url: str | None = None
    certificates: Path | None = None
    """A folder with `tls.crt`, `tls.key` and perhaps `ca.crt`, reloaded when they change. By default we issue one."""
    service: str = ""
    secret: str = ""
    """Holds the certificate that we issue in a cluster. This and `service` default to `trimtab-NAME-webhook`."""
    rotate_after: timedelta = timedelta(days=90)


@dataclass(frozen=True, kw_only=True)
class TlsPolicy:
    """What a listener offers, in OpenSSL's names. What is left empty is as Python has it."""

    minimum_version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_2
    ciphers: Sequence[str] = ()
    """For TLS 1.2. Those of 1.3 cannot be chosen."""
    curve: str = ""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An address is `host:port`. Without a host, it is every interface in a cluster and loopback outside one."""

    probes: str | None = "auto"
    """`auto` is `:8081` in a cluster, and a free port outside one. None is off."""
    metrics: str | None = "auto"
    """`auto` is `:8080` in a cluster, and a free port outside one."""
    secure_metrics: bool = False
    """Serves metrics over HTTPS, to callers whose bearer token may `get` the path `/metrics`."""
    metrics_certificates: Path | None = None
    """A folder with `tls.crt` and `tls.key` for that. By default we issue one."""
    webhooks: WebhookSettings = field(default_factory=WebhookSettings)
    tls: TlsPolicy = field(default_factory=TlsPolicy)
    """For webhooks and metrics."""
    election: Election | None = field(default_factory=Election)
    """With None, every part runs at once, so there must be only one replica."""
    field_manager: str = ""
    """Also the source of Events. By default the operator's name."""
    events: bool = True
    concurrent_writes: int = 24
    write_rate: Rate | None = None
    watch_seconds: float = 60
    """About how long a watch lasts before it is renewed, and so how long a dead connection can go unnoticed."""

    def probes_address(self, in_cluster: bool) -> str | None:
        return f":{PROBES_PORT if in_cluster else 0}" if self.probes == "auto" else self.probes

    def metrics_address(self, in_cluster: bool) -> str | None:
        return f":{METRICS_PORT if in_cluster else 0}" if self.metrics == "auto" else self.metrics


@dataclass(frozen=True, kw_only=True)
class Installation:
    """What `trimtab manifests` cannot work out from an operator's parts."""

    replicas: int = 2
    """One, whatever this says, without an election or with `storage`."""
    environment: Mapping[str, str | Json] = field(default_factory=dict)
    """A dictionary is a `valueFrom`."""
    services: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """More Services by name, each with its ports and the container's ports that they lead to."""
    storage: str = ""
    """The size of a volume that outlives the Pod. `XDG_STATE_HOME` points to it."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Secrets to mount, by folder."""
    memory: str = "128Mi"
    cpu: str = "100m"
    """This and `memory` are requests."""
    aggregates: Sequence[Mapping[str, str]] = ()
    """The operator also gets the rights of every ClusterRole that has one of these sets of labels."""
    roles: Sequence[Role] = ()
    more: Sequence[Json] = ()
    """Printed as they are."""
