"""The core group, but for pods and nodes."""

from __future__ import annotations

from datetime import datetime

import msgspec

from trimtab.kube.model import Model
from trimtab.kube.resource import Resource


class Namespace(Resource, api="v1", namespaced=False, external=True):
    pass


class ConfigMap(Resource, api="v1", external=True):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}


class Secret(Resource, api="v1", external=True):
    """`data` is decoded from base64, and never shown by `repr`."""

    type: str | None = None
    immutable: bool | None = None
    data: dict[str, bytes] = {}

    def __repr__(self) -> str:
        return f"Secret({self.key}, keys={sorted(self.data)})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("metadata", self.metadata), ("keys", sorted(self.data))]


class ServiceAccount(Resource, api="v1", external=True):
    pass


class ServicePort(Model):
    port: int
    name: str | None = None
    protocol: str | None = None
    target_port: int | str | None = None


class ServiceSpec(Model):
    type: str | None = None
    selector: dict[str, str] = {}
    ports: tuple[ServicePort, ...] = ()


class Service(Resource, api="v1", external=True):
    spec: ServiceSpec = msgspec.field(default_factory=ServiceSpec)


class ObjectReference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""


class EventSource(Model):
    component: str = ""


class Event(Resource, api="v1", external=True):
    involved_object: ObjectReference
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 0
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    source: EventSource | None = None
    reporting_component: str = ""
