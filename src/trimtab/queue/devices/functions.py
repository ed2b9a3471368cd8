"""The functions that Kubernetes adds to CEL for quantities, versions and lists.

The library has no opaque values, so a quantity and a version are maps that are equal when their values are.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from trimtab.kube.model import Json
from trimtab.kube.quantity import Quantity

_NUMBER, _WORDS = r"(0|[1-9][0-9]*)", r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_LOOSE_SEMVER = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")


def quantity(text: str) -> Json:
    return _boxed(Quantity(text))


def _boxed(amount: Quantity) -> Json:
    return {"nano": str(amount.nano)}


def _unboxed(value: Json | int) -> Quantity:
    return Quantity.from_units(value) if isinstance(value, int) else Quantity.from_nano(int(value["nano"]))


def _is_integer(value: Json) -> bool:
    amount = _unboxed(value)
    return amount == Quantity.from_units(amount.units) and abs(amount.units) < 2**63


def _as_integer(value: Json) -> int:
    if not _is_integer(value):
        raise ValueError(f"{_unboxed(value)} is not an integer")
    return _unboxed(value).units


def semver(text: str, loosely: bool = False) -> Json:
    if loosely and (parts := _LOOSE_SEMVER.fullmatch(text)):
        text = ".".join([str(int(number or 0)) for number in parts.groups()[:3]]) + (parts[4] or "")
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


def _accepted_by(parse: Callable[..., Json]) -> Callable[..., bool]:
    def accepts(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return accepts


Table = dict[str, tuple[list[str], Callable[..., Any]]]
"""By name: the types of the arguments in each of its forms, and what it does."""

FUNCTIONS: Table = {
    "quantity": (["string"], quantity),
    "isQuantity": (["string"], _accepted_by(quantity)),
    "sign": (["map"], lambda value: _compare(value, quantity("0"))),
    "semver": (["string", "string bool"], semver),
    "isSemver": (["string", "string bool"], _accepted_by(semver)),
}
METHODS: Table = {
    "compareTo": (["map map"], _compare),
    "isGreaterThan": (["map map"], lambda left, right: _compare(left, right) > 0),
    "isLessThan": (["map map"], lambda left, right: _compare(left, right) < 0),
    "add": (["map map", "map int"], lambda left, right: _boxed(_unboxed(left) + _unboxed(right))),
    "sub": (["map map", "map int"], lambda left, right: _boxed(_unboxed(left) - _unboxed(right))),
    "isInteger": (["map"], _is_integer),
    "asInteger": (["map"], _as_integer),
    "asApproximateFloat": (["map"], lambda value: float(_unboxed(value))),
    "major": (["map"], lambda version: version["release"][0]),
    "minor": (["map"], lambda version: version["release"][1]),
    "patch": (["map"], lambda version: version["release"][2]),
    "isSorted": (["list"], lambda items: items == sorted(items)),
    "sum": (["list"], sum),
    "min": (["list"], min),
    "max": (["list"], max),
}
