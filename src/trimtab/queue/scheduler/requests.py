"""What one pod will ask for once the API server has defaulted it, and what that costs in quota."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import add

from msgspec.structs import replace

from trimtab.kube.builtin.pods import Container, LimitRangeItem, PodSpec, ResourceList, ResourceRequirements
from trimtab.kube.quantity import Quantity
from trimtab.queue.config.sections import Resources
from trimtab.queue.scheduler.amounts import COUNTABLE

_ONE = Quantity(1)
_ZERO = Quantity(0)


def _merged(choose: Callable[[Quantity, Quantity], Quantity], *lists: ResourceList) -> ResourceList:
    merged: ResourceList = {}
    for resources in lists:
        for name, quantity in resources.items():
            merged[name] = choose(merged[name], quantity) if name in merged else quantity
    return merged


def _first(first: Quantity, _: Quantity) -> Quantity:
    return first


@dataclass(frozen=True, eq=False)
class Limits:
    """All the LimitRanges of a namespace, as one."""

    container: LimitRangeItem
    pod: LimitRangeItem

    @classmethod
    def of(cls, items: Iterable[LimitRangeItem]) -> Limits:
        items = list(items)

        def summary(type: str) -> LimitRangeItem:
            alike = [item for item in items if item.type == type]
            return LimitRangeItem(
                type=type,
                max=_merged(min, *(item.max for item in alike)),
                min=_merged(max, *(item.min for item in alike)),
                default=_merged(_first, *(item.default for item in alike)),
                default_request=_merged(_first, *(item.default_request for item in alike)),
            )

        return cls(summary("Container"), summary("Pod"))


NO_LIMITS = Limits.of(())


def with_defaults(spec: PodSpec, limits: Limits, overhead: ResourceList) -> PodSpec:
    """Defaults in the API server's order: a pod's own limit stands for a missing request before a LimitRange does."""

    def filled(given: ResourceRequirements, defaults: LimitRangeItem) -> ResourceRequirements:
        return ResourceRequirements(
            requests=defaults.default | defaults.default_request | given.limits | given.requests,
            limits=defaults.default | given.limits,
        )

    def all_filled(containers: Iterable[Container]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=filled(each.resources, limits.container)) for each in containers)

    return replace(
        spec,
        containers=all_filled(spec.containers or ()),
        init_containers=all_filled(spec.init_containers),
        resources=spec.resources and filled(spec.resources, limits.pod),
        overhead=spec.overhead or overhead,
    )


def pod_requests(spec: PodSpec) -> ResourceList:
    """The most that the pod needs at any moment of its life."""
    sidecars: ResourceList = {}
    stages: list[ResourceList] = []
    for container in spec.init_containers:
        stages.append(_merged(add, sidecars, container.resources.requests))
        if container.restart_policy == "Always":
            sidecars = stages[-1]
    running = _merged(add, sidecars, *(container.resources.requests for container in spec.containers or ()))
    peak = _merged(max, running, *stages)
    if spec.resources:
        peak |= {
            name: quantity
            for name, quantity in spec.resources.requests.items()
            if name in ("cpu", "memory") or name.startswith("hugepages-")
        }
    return _merged(add, peak, spec.overhead)


class DeviceFault(str):
    """Why no quota can count a pod's devices."""


def faults(spec: PodSpec, limits: Limits) -> Iterator[str]:
    """Why this pod, whose defaults have been filled in, would be refused or cannot be counted."""
    for container in (*spec.init_containers, *(spec.containers or ())):
        who, given = f"container {container.name!r}", container.resources
        yield from _above_own_limits(who, given)
        yield from _out_of_range(who, given.requests, limits.container)
        yield from _out_of_range(who, given.requests | given.limits, limits.container)
    if spec.resources:
        yield from _above_own_limits("the pod", spec.resources)
    for name in filter(None, (claim.get("resourceClaimName") for claim in spec.resource_claims)):
        yield DeviceFault(f"it shares the ResourceClaim {name}, which no quota can count; use a ResourceClaimTemplate")
    asked = pod_requests(spec)
    yield from _out_of_range("the pod", asked, limits.pod)
    yield from (f"it requests more {name} than can be counted" for name in asked if asked[name] >= COUNTABLE)


def _above_own_limits(who: str, given: ResourceRequirements) -> Iterator[str]:
    for name, limit in given.limits.items():
        if given.requests[name] > limit:
            yield f"{who} requests {given.requests[name]} {name}, above its limit of {limit}"


def _out_of_range(who: str, given: ResourceList, allowed: LimitRangeItem) -> Iterator[str]:
    for name, quantity in given.items():
        if quantity > allowed.max.get(name, quantity):
            yield f"{who} has {quantity} {name}, above a LimitRange's maximum of {allowed.max[name]}"
        if quantity < allowed.min.get(name, quantity):
            yield f"{who} has {quantity} {name}, below a LimitRange's minimum of {allowed.min[name]}"


def charged(requests: ResourceList, settings: Resources) -> ResourceList:
    """The requests as quota counts them, after the Configuration's exclusions and transformations."""
    counted = {
        name: quantity for name, quantity in requests.items() if not name.startswith(settings.exclude_resource_prefixes)
    }
    rules = [rule for rule in settings.transformations if rule.input in counted]
    outputs = (
        {
            name: _product(factor, counted[rule.input], counted.get(rule.multiply_by, _ONE))
            for name, factor in rule.outputs.items()
        }
        for rule in rules
    )
    generated = {name: max(quantity, _ZERO) for name, quantity in _merged(add, *outputs).items()}
    replaced = {rule.input for rule in rules if rule.strategy == "Replace"}
    return _merged(add, {name: quantity for name, quantity in counted.items() if name not in replaced}, generated)


def _product(first: Quantity, second: Quantity, third: Quantity) -> Quantity:
    return Quantity.from_nano(-(-first.nano * second.nano * third.nano // _ONE.nano**2))
