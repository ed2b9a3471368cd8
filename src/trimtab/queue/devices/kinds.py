"""What we read of `resource.k8s.io`."""

from __future__ import annotations

from trimtab.kube.model import Json, Model
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import Resource

API = "resource.k8s.io/v1"
ALIKE = ("v1beta2",)


class Cel(Model):
    expression: str


class DeviceSelector(Model):
    cel: Cel | None = None


def expressions(selectors: tuple[DeviceSelector, ...]) -> tuple[str, ...]:
    return tuple(selector.cel.expression for selector in selectors if selector.cel)


class DeviceClassSpec(Model):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Resource, api=API, older_versions=ALIKE, namespaced=False, external=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class ExactRequest(Model):
    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False


class DeviceRequest(Model):
    name: str
    exactly: ExactRequest | None = None


class DeviceClaim(Model):
    requests: tuple[DeviceRequest, ...] | None = None


class ClaimSpec(Model):
    devices: DeviceClaim = DeviceClaim()


class ClaimTemplateSpec(Model):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(Resource, api=API, older_versions=ALIKE, external=True):
    spec: ClaimTemplateSpec = ClaimTemplateSpec()


class Amount(Model, gc=False):
    value: Quantity


class CounterUse(Model, gc=False):
    counters: dict[str, Amount] = {}


class Device(Model, gc=False):
    attributes: dict[str, Json] = {}
    capacity: dict[str, Amount] = {}
    consumes_counters: tuple[CounterUse, ...] = ()
    allow_multiple_allocations: bool = False


class Pool(Model, gc=False):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Model, gc=False):
    driver: str
    pool: Pool
    devices: tuple[Device, ...] = ()


class ResourceSlice(Resource, api=API, older_versions=ALIKE, namespaced=False, external=True):
    spec: ResourceSliceSpec


DEVICE_KINDS: tuple[type[Resource], ...] = (DeviceClass, ResourceSlice, ResourceClaimTemplate)
