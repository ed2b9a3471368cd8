"""What the process is told by its environment."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trimtab import state_home
from trimtab.eventing.delivery.kafka.settings import KafkaSettings
from trimtab.eventing.delivery.limits import Limits

PORT_IN_CLUSTER = 8888
TLS_PORT_IN_CLUSTER = 8443
SERVICES = ("broker-ingress", "broker-filter")


@dataclass(frozen=True)
class Environment:
    in_cluster: bool
    system_namespace: str
    pod_name: str
    logging_config: str
    observability_config: str
    metrics_domain: str
    inject_by_default: bool
    cluster_domain: str
    address: str | None
    """Where the ingress listens. None is any free port on loopback, and the same one after a restart."""
    url: str | None
    """How others reach the ingress, if that is not the usual way."""
    tls_address: str | None
    tls_url: str | None
    """As the two above, for `transport-encryption`."""
    state: Path
    limits: Limits
    kafka: KafkaSettings | None
    """Where the event log is, if not in `state`."""

    @classmethod
    def read(cls, variables: Mapping[str, str], in_cluster: bool) -> Environment:
        get = variables.get
        return cls(
            in_cluster=in_cluster,
            system_namespace=get("SYSTEM_NAMESPACE") or "knative-eventing",
            pod_name=get("POD_NAME", ""),
            logging_config=get("CONFIG_LOGGING_NAME") or "config-logging",
            observability_config=get("CONFIG_OBSERVABILITY_NAME") or "config-observability",
            metrics_domain=get("METRICS_DOMAIN") or "knative.dev/eventing",
            inject_by_default=get("BROKER_INJECTION_DEFAULT", "").lower() in ("true", "t", "1"),
            cluster_domain=get("CLUSTER_DOMAIN") or (_searched_domain() if in_cluster else None) or "cluster.local",
            address=get("TRIMTAB_EVENTING_ADDRESS") or (f":{PORT_IN_CLUSTER}" if in_cluster else None),
            url=get("TRIMTAB_EVENTING_URL", "").rstrip("/") or None,
            tls_address=get("TRIMTAB_EVENTING_TLS_ADDRESS") or (f":{TLS_PORT_IN_CLUSTER}" if in_cluster else None),
            tls_url=get("TRIMTAB_EVENTING_TLS_URL", "").rstrip("/") or None,
            state=Path(get("TRIMTAB_EVENTING_STATE") or state_home() / "eventing"),
            limits=Limits.from_environment(variables),
            kafka=KafkaSettings.read(variables),
        )

    def service_url(self, name: str, namespace: str, secure: bool = False) -> str:
        return f"{'https' if secure else 'http'}://{name}.{namespace}.svc.{self.cluster_domain}"


def _searched_domain() -> str | None:
    found = re.search(r"^search.*?\ssvc\.(\S+)", Path("/etc/resolv.conf").read_text(), re.MULTILINE)
    return found[1].rstrip(".") if found else None
