"""Device selectors: CEL on the variable `device`, with the functions that Kubernetes adds for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from trimtab.kube.model import Json
from trimtab.kube.quantity import Quantity
from trimtab.queue.devices.kinds import Device

_DOMAIN = re.compile(r"""\[\s*(["'])([a-z0-9.-]+)\1\s*\]""")
_SEMVER = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")


class SelectorError(Exception):
    """A selector cannot be evaluated here, or not on some device."""


def selects(expression: str, driver: str, device: Device) -> bool:
    import cel

    # Kubernetes gives an empty map for a domain that the device lacks.
    domains = [domain for _, domain in _DOMAIN.findall(expression)]
    try:
        variables = {"device": _as_variable(driver, device, domains)}
        result = _compiled(expression).execute(cel.Context(variables, _FUNCTIONS))
    except Exception as error:  # the library raises KeyError, TypeError, ValueError, RuntimeError and more
        raise SelectorError(f"the selector {expression[:100]!r} cannot be evaluated: {str(error)[:200]}") from error
    if not isinstance(result, bool):
        raise SelectorError(f"the selector {expression[:100]!r} gives neither true nor false")
    return result


@lru_cache(maxsize=256)
def _compiled(expression: str) -> Any:
    import cel

    return cel.compile(expression)


def _as_variable(driver: str, device: Device, domains: list[str]) -> Json:
    def by_domain(values: Json) -> dict[str, Json]:
        grouped: dict[str, Json] = {domain: {} for domain in domains}
        for name, value in values.items():
            domain, _, short_name = name.rpartition("/")
            grouped.setdefault(domain or driver, {})[short_name] = value
        return grouped

    attributes = {
        name: _semver(value) if form == "version" else value
        for name, attribute in device.attributes.items()
        for form, value in attribute.items()
    }
    capacity = {name: _quantity(str(amount.value)) for name, amount in device.capacity.items()}
    return {"driver": driver, "attributes": by_domain(attributes), "capacity": by_domain(capacity)}


# The library has no opaque types, so a quantity and a version are maps that are equal when their values are.


def _quantity(text: str) -> Json:
    return {"nano": str(Quantity(text).nano)}


def _semver(text: str) -> Json:
    if not (parts := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version")
    return {"release": [int(number) for number in parts.groups()[:3]], "pre": parts[4] or ""}


def _rank(value: Json) -> Any:
    if "nano" in value:
        return int(value["nano"])
    words = [(0, int(word), "") if word.isdecimal() else (1, 0, word) for word in value["pre"].split(".")]
    return value["release"], not value["pre"], words


def _compare(left: Json, right: Json) -> int:
    return int(_rank(left) > _rank(right)) - int(_rank(left) < _rank(right))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": _quantity,
    "semver": _semver,
    "compareTo": _compare,
    "isGreaterThan": lambda left, right: _compare(left, right) > 0,
    "isLessThan": lambda left, right: _compare(left, right) < 0,
    "asInteger": lambda amount: Quantity.from_nano(_rank(amount)).units,
    "major": lambda version: version["release"][0],
    "minor": lambda version: version["release"][1],
    "patch": lambda version: version["release"][2],
    "lowerAscii": str.lower,
    "upperAscii": str.upper,
}
