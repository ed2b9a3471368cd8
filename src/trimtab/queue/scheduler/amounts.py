"""Quota is counted in integers: thousandths of a CPU, and whole units of anything else."""

from __future__ import annotations

from typing import NamedTuple

from trimtab.kube.quantity import Quantity

_IN_BYTES = ("memory", "ephemeral-storage")
COUNTABLE = Quantity("1e30")
"""The API takes numbers that no float can hold. From here on, a quota has no limit and a request cannot be met."""


class Slot(NamedTuple):
    """What a quota is set for."""

    flavor: str
    resource: str


def amount_of(resource: str, quantity: Quantity) -> int:
    if quantity.nano > COUNTABLE.nano:
        quantity = COUNTABLE
    return max(0, quantity.milli if resource == "cpu" else quantity.units)


def quantity_of(resource: str, amount: int) -> Quantity:
    if resource == "cpu":
        return Quantity.from_milli(amount)
    in_bytes = resource in _IN_BYTES or resource.startswith("hugepages-")
    # Any resource may stand for bytes, as the memory of a device does, and a count is hardly a multiple of 1Mi.
    return Quantity.from_units(amount, "decimal" if amount % (2**10 if in_bytes else 2**20) else "binary")
