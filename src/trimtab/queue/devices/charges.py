"""What the devices of one pod cost in quota, by the Configuration's `deviceClassMappings`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, islice

from trimtab.kube.errors import UsageError
from trimtab.kube.resource import Key, Resource
from trimtab.queue.config.sections import CounterSource, DeviceClassMapping
from trimtab.queue.devices.inventory import Inventory
from trimtab.queue.devices.kinds import (
    DeviceClass,
    DeviceRequest,
    ExactRequest,
    ResourceClaimTemplate,
    ResourceSlice,
    expressions,
)
from trimtab.queue.devices.selectors import SelectorError, UnreadableSelector, compiled


class Unchargeable(Exception):
    """The pod waits, with this as the reason, rather than get devices that no quota counts."""


def check_selectors(mappings: Iterable[DeviceClassMapping]) -> None:
    """Raises `UsageError`. No API server has seen those of a Configuration."""
    for mapping in mappings:
        for source in mapping.sources:
            try:
                compiled(source.counter.device_selector.cel.expression)
            except UnreadableSelector as error:
                raise UsageError(f"resources.deviceClassMappings: {mapping.name}: {error}") from None


class Devices:
    def __init__(self, mappings: Iterable[DeviceClassMapping]) -> None:
        self._mappings: dict[str, list[DeviceClassMapping]] = {}
        for mapping in mappings:
            for name in mapping.device_class_names:
                self._mappings.setdefault(name, []).append(mapping)
        self._classes: dict[str, DeviceClass] = {}
        self._templates: dict[Key, ResourceClaimTemplate] = {}
        self._inventory = Inventory()
        self._charges: dict[Key, Counter[str] | Unchargeable] = {}
        self.extended: dict[str, str] = {}
        """The extended resources that stand for a mapped DeviceClass, and that class."""

    def observe(self, obj: Resource, present: bool) -> None:
        self._charges.clear()
        if isinstance(obj, ResourceSlice):
            self._inventory.set(obj.name, obj if present else None)
        elif isinstance(obj, ResourceClaimTemplate):
            self._templates.pop(obj.key, None)
            self._templates.update({obj.key: obj} if present else {})
        elif isinstance(obj, DeviceClass):
            self._classes.pop(obj.name, None)
            self._classes.update({obj.name: obj} if present else {})
            # Of several classes for one resource, Kubernetes allocates from the newest, then the first by name.
            by_name = sorted(self._classes.values(), key=lambda each: each.name, reverse=True)
            ranked = sorted(by_name, key=lambda each: str(each.metadata.creation_timestamp))
            chosen = {each.spec.extended_resource_name: each.name for each in ranked}
            self.extended = {resource: name for resource, name in chosen.items() if resource and name in self._mappings}

    def of_extended(self, asked: Mapping[str, int]) -> Counter[str]:
        """For the resources in `extended` that a pod asks for."""
        charges = Counter[str]()
        for resource, amount in asked.items():
            if amount > 0 and resource in self.extended:
                mapping = self._mappings[self.extended[resource]][0]
                if mapping.sources:
                    raise Unchargeable(f"{resource} is charged by a counter, so it needs a ResourceClaimTemplate")
                charges[mapping.name] += amount
        return charges

    def of_template(self, key: Key) -> Counter[str]:
        if key not in self._charges:
            try:
                requests = self._requests(key)
                charged = sum(map(self._of_request, requests), Counter[str]())
                self._check_supply([each.exactly for each in requests if each.exactly and each.exactly.selectors])
                self._charges[key] = charged
            except (Unchargeable, SelectorError) as error:
                self._charges[key] = Unchargeable(f"its ResourceClaimTemplate {key.name}: {error}")
        if isinstance(charges := self._charges[key], Unchargeable):
            raise charges.with_traceback(None)
        return charges

    def _requests(self, key: Key) -> tuple[DeviceRequest, ...]:
        if not self._mappings:
            raise Unchargeable("devices need resources.deviceClassMappings in the Configuration")
        if key not in self._templates:
            raise Unchargeable("it does not exist")
        return self._templates[key].spec.spec.devices.requests or ()

    def _of_request(self, request: DeviceRequest) -> Counter[str]:
        exact = request.exactly
        if exact is None or exact.admin_access or exact.allocation_mode != "ExactCount":
            raise Unchargeable(f"the request {request.name} must be for an exact count, without adminAccess")
        if exact.device_class_name not in self._mappings:
            raise Unchargeable(f"the DeviceClass {exact.device_class_name} is in none of the deviceClassMappings")
        charges = Counter[str]()
        for mapping in self._mappings[exact.device_class_name]:
            for source in mapping.sources:
                charges[mapping.name] += exact.count * self._most_consumed(exact, source.counter)
            if not mapping.sources:
                charges[mapping.name] += exact.count
        return charges

    def _check_supply(self, requests: list[ExactRequest]) -> None:
        """Keeps quota from a pod that could never be placed. The charge does not depend on it."""
        wanted, found = sum(request.count for request in requests), set[int]()
        with suppress(UnreadableSelector):
            for request in requests:
                # Another driver's devices may lack what a selector for partitions reads.
                mappings = self._mappings[request.device_class_name]
                drivers = sorted({source.counter.driver for mapping in mappings for source in mapping.sources})
                matching = (self._inventory.matching(self._selectors(request), driver) for driver in drivers or [""])
                devices = list(islice(chain.from_iterable(matching), wanted))
                _require(len(devices), request)
                found.update(map(id, devices))
            if len(found) < wanted:
                raise Unchargeable(f"its requests need {wanted} different devices, and only {len(found)} match")

    def _most_consumed(self, request: ExactRequest, counter: CounterSource) -> int:
        """Any matching partition may be the one that is allocated, so the largest is charged."""
        selectors = (counter.device_selector.cel.expression, *self._selectors(request))
        devices = list(self._inventory.matching(selectors, counter.driver))
        _require(len(devices), request)
        uses = (use.counters for device in devices for use in device.consumes_counters)
        if not (amounts := [use[counter.name].value.units for use in uses if counter.name in use]):
            raise Unchargeable(f"no matching device consumes the counter {counter.name}")
        return max(0, *amounts)

    def _selectors(self, request: ExactRequest) -> tuple[str, ...]:
        if not (device_class := self._classes.get(request.device_class_name)):
            raise Unchargeable(f"the DeviceClass {request.device_class_name} does not exist")
        return expressions(device_class.spec.selectors) + expressions(request.selectors)


def _require(found: int, request: ExactRequest) -> None:
    if found < request.count:
        raise Unchargeable(f"fewer than {request.count} devices of {request.device_class_name} match its selectors")
