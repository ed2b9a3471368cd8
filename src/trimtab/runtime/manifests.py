"""The objects that install an operator in a cluster."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.kube.model import Json, encode
from trimtab.kube.resource import Key, Resource
from trimtab.runtime.admission import by_path
from trimtab.runtime.install import MANAGED_BY, crd_manifest
from trimtab.runtime.listeners import bind_address
from trimtab.runtime.operator import Operator
from trimtab.runtime.rbac import RBAC, cluster_role, rules_by_namespace
from trimtab.runtime.settings import WEBHOOK_PORT
from trimtab.runtime.webhook_entries import CONFIGURATIONS, Endpoint, webhook_entry

FILES = "/etc/trimtab"
STATE = "/var/lib/trimtab"
USER = 65532


@dataclass(frozen=True)
class Program:
    """What the container runs: `trimtab run` with these arguments, which may name the files under `FILES`."""

    image: str
    arguments: Sequence[str]
    files: Mapping[str, bytes] = field(default_factory=dict)


class Manifests:
    def __init__(self, operator: Operator, namespace: str, program: Program) -> None:
        self._operator = operator
        self._namespace = namespace
        self._program = program
        self._name = operator.object_name
        self._selector = {"app.kubernetes.io/name": self._name}
        self._endpoint = Endpoint(Key(namespace, operator.webhook_service))
        installation, settings = operator.installation, operator.settings
        self._replicas = installation.replicas if settings.election and not installation.storage else 1
        addresses = {
            "probes": settings.probes_address(in_cluster=True),
            "metrics": settings.metrics_address(in_cluster=True),
            "webhooks": (settings.webhooks.address or f":{WEBHOOK_PORT}") if operator.serves_webhooks else None,
        }
        self._ports = {name: bind_address(address, True)[1] for name, address in addresses.items() if address}

    def all(self, without_crds: Collection[type[Resource]] = ()) -> Iterator[Json]:
        """In an order in which they can be applied. Webhooks come last, so that none blocks the rest."""
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self._namespace}}
        for kind in self._operator.crds:
            if kind not in without_crds:
                yield crd_manifest(kind, self._endpoint)
        yield self._object("v1", "ServiceAccount", self._name)
        yield from self._roles()
        yield from self._storage()
        yield from self._services()
        yield self._deployment()
        if self._replicas > 1:
            budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
            spec = budget | {"selector": {"matchLabels": self._selector}}
            yield self._object("policy/v1", "PodDisruptionBudget", self._name, spec=spec)
        yield from self._operator.installation.more
        yield from self._webhook_configurations()

    def _object(self, api_version: str, kind: str, name: str, namespace: str | None = None, **fields: object) -> Json:
        namespace = self._namespace if namespace is None else namespace
        metadata = {
            "name": name,
            **({"namespace": namespace} if namespace else {}),
            "labels": self._selector | MANAGED_BY,
        }
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def _roles(self) -> Iterator[Json]:
        for namespace, rules in rules_by_namespace(self._operator, self._namespace).items():
            yield from self._role(self._name, namespace, rules=rules)
        if aggregates := self._operator.installation.aggregates:
            selectors = [{"matchLabels": dict(labels)} for labels in aggregates]
            yield from self._role(f"{self._name}-aggregated", "", aggregationRule={"clusterRoleSelectors": selectors})
        yield from map(cluster_role, self._operator.installation.roles)
        if self._operator.settings.secure_metrics:
            reading = [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
            yield self._object(f"{RBAC}/v1", "ClusterRole", f"{self._name}-metrics-reader", "", rules=reading)

    def _role(self, name: str, namespace: str, **fields: object) -> Iterator[Json]:
        kind = "Role" if namespace else "ClusterRole"
        yield self._object(f"{RBAC}/v1", kind, name, namespace, **fields)
        yield self._object(
            f"{RBAC}/v1",
            f"{kind}Binding",
            name,
            namespace,
            roleRef={"apiGroup": RBAC, "kind": kind, "name": name},
            subjects=[{"kind": "ServiceAccount", "name": self._name, "namespace": self._namespace}],
        )

    def _storage(self) -> Iterator[Json]:
        operator = self._operator
        if operator.serves_webhooks and not operator.settings.webhooks.certificates:
            yield self._object("v1", "Secret", operator.webhook_secret)
        if files := self._program.files:
            try:
                content = {"data": {name: data.decode() for name, data in files.items()}}
            except UnicodeDecodeError:
                content = {"binaryData": {name: base64.b64encode(data).decode() for name, data in files.items()}}
            yield self._object("v1", "ConfigMap", self._name, None, **content)
        if size := operator.installation.storage:
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
            yield self._object("v1", "PersistentVolumeClaim", self._name, spec=spec)

    def _services(self) -> Iterator[Json]:
        services = dict(self._operator.installation.services)
        if port := self._ports.get("metrics"):
            services[f"{self._name}-metrics"] = {port: port}
        if port := self._ports.get("webhooks"):
            services[self._operator.webhook_service] = {443: port}
        for name, ports in services.items():
            entries = [{"name": f"port-{port}", "port": port, "targetPort": target} for port, target in ports.items()]
            spec: Json = {"selector": self._selector, "ports": entries}
            if name == self._operator.webhook_service and self._operator.converted_kinds:
                # Becoming ready takes a list, and that list may need this very Pod to convert.
                spec["publishNotReadyAddresses"] = True
            yield self._object("v1", "Service", name, spec=spec)

    def _deployment(self) -> Json:
        installation, volumes = self._operator.installation, self._volumes()
        apart = {"labelSelector": {"matchLabels": self._selector}, "topologyKey": "kubernetes.io/hostname"}
        pod = {
            "serviceAccountName": self._name,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": USER,
                "fsGroup": USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "affinity": {
                "podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]
                }
            },
            "containers": [self._container(volumes)],
            "volumes": list(volumes.values()),
        }
        # The files are read at start, so a change to them has to roll the Pods.
        annotations = {"trimtab.dev/files": hashlib.sha256(encode(self._program.files)).hexdigest()[:24]}
        rolling = self._operator.settings.election and not installation.storage
        spec = {
            "replicas": self._replicas,
            "strategy": {"type": "RollingUpdate" if rolling else "Recreate"},
            "selector": {"matchLabels": self._selector},
            "template": {"metadata": {"labels": self._selector, "annotations": annotations}, "spec": pod},
        }
        return self._object("apps/v1", "Deployment", self._name, spec=spec)

    def _volumes(self) -> dict[str, Json]:
        """By the folder that each is mounted at."""
        operator, secrets = self._operator, dict(self._operator.installation.secrets)
        volumes: dict[str, Json] = {"/tmp": {"name": "tmp", "emptyDir": {"medium": "Memory"}}}
        if self._program.files:
            volumes[FILES] = {"name": "files", "configMap": {"name": self._name}}
        if operator.installation.storage:
            volumes[STATE] = {"name": "state", "persistentVolumeClaim": {"claimName": self._name}}
        if folder := operator.settings.webhooks.certificates:
            secrets.setdefault(str(folder), operator.webhook_secret)
        for number, (path, secret) in enumerate(secrets.items()):
            volumes[path] = {"name": f"secret-{number}", "secret": {"secretName": secret}}
        return volumes

    def _container(self, volumes: Mapping[str, Json]) -> Json:
        installation = self._operator.installation
        environment = {**installation.environment, **({"XDG_STATE_HOME": STATE} if installation.storage else {})}
        ports = {port: name for name, port in self._ports.items()}
        for service in installation.services.values():
            ports = {target: f"port-{target}" for target in service.values()} | ports
        container: Json = {
            "name": "operator",
            "image": self._program.image,
            "command": ["trimtab", "run", *map(_literal, self._program.arguments)],
            "env": [
                {"name": name, **({"value": _literal(value)} if isinstance(value, str) else {"valueFrom": value})}
                for name, value in environment.items()
            ],
            "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for port, name in ports.items()],
            "resources": {"requests": {"cpu": installation.cpu, "memory": installation.memory}},
            "volumeMounts": [{"name": volume["name"], "mountPath": folder} for folder, volume in volumes.items()],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        if port := self._ports.get("probes"):
            container["livenessProbe"] = _probe("/healthz", port) | {"periodSeconds": 10, "failureThreshold": 6}
            container["readinessProbe"] = _probe("/readyz", port) | {"periodSeconds": 2}
        if "webhooks" in self._ports or installation.services:
            # Callers keep coming until the Service has dropped this Pod.
            container["lifecycle"] = {"preStop": {"exec": {"command": ["sleep", "3"]}}}
        return container

    def _webhook_configurations(self) -> Iterator[Json]:
        """Those whose selection is fixed, so that nothing slips past them before the first start."""
        for kind, mutates in CONFIGURATIONS.items():
            entries = [
                webhook_entry(path, webhook, webhook.when, self._endpoint, _versions(webhook.kind), "")
                for path, webhook in by_path(self._operator.webhooks).items()
                if webhook.mutates == mutates and not callable(webhook.when)
            ]
            if entries:
                yield self._object(kind.api.api_version, kind.api.kind, self._name, "", webhooks=entries)


def _versions(kind: type[Resource]) -> Sequence[str]:
    return [kind.api.version] if kind.api.conversions else kind.api.versions


def _probe(path: str, port: int) -> Json:
    return {"httpGet": {"path": path, "port": port}, "timeoutSeconds": 5}


def _literal(text: str) -> str:
    """The kubelet would expand `$(NAME)`."""
    return text.replace("$", "$$")
