"""Kubernetes quantities, in exact integer arithmetic."""

from __future__ import annotations

import re
import sys
from fractions import Fraction
from functools import lru_cache, total_ordering
from typing import Literal

Notation = Literal["decimal", "binary", "exponent"]

MAX_LENGTH = 128
_NANO = 10**9
_LARGEST_BINARY = (2**63 - 1) * _NANO
_LARGEST_FLOAT = int(sys.float_info.max) * _NANO
_LARGEST_EXPONENT = 1000
_LARGEST = 10**_LARGEST_EXPONENT * _NANO
_DECIMAL_SUFFIXES = {-9: "n", -6: "u", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T", 15: "P", 18: "E"}
_DECIMAL_EXPONENTS = {suffix: exponent for exponent, suffix in _DECIMAL_SUFFIXES.items()}
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SYNTAX = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))", re.ASCII)


@total_ordering
class Quantity:
    """An amount such as `500m` or `1.5Gi`. Equal values are equal, however they were spelt.

    `str()` gives the canonical spelling in the notation that the value came in.
    """

    __slots__ = ("_nano", "_notation")
    _nano: int
    _notation: Notation

    def __new__(cls, value: str | int | float = 0) -> Quantity:
        return _parse(str(value))

    @classmethod
    def from_nano(cls, nano: int, notation: Notation = "decimal") -> Quantity:
        quantity = object.__new__(cls)
        quantity._nano = nano
        quantity._notation = notation
        return quantity

    @classmethod
    def from_milli(cls, milli: int, notation: Notation = "decimal") -> Quantity:
        return cls.from_nano(milli * 10**6, notation)

    @classmethod
    def from_units(cls, units: int, notation: Notation = "decimal") -> Quantity:
        return cls.from_nano(units * _NANO, notation)

    @property
    def nano(self) -> int:
        return self._nano

    @property
    def milli(self) -> int:
        """Thousandths, rounded away from zero."""
        return _divide_away_from_zero(self._nano, 10**6)

    @property
    def units(self) -> int:
        """Whole units, rounded away from zero."""
        return _divide_away_from_zero(self._nano, _NANO)

    @property
    def notation(self) -> Notation:
        return self._notation

    def __add__(self, other: Quantity) -> Quantity:
        return Quantity.from_nano(self._nano + other._nano, self._notation if self._nano else other._notation)

    def __sub__(self, other: Quantity) -> Quantity:
        return self + -other

    def __neg__(self) -> Quantity:
        return self * -1

    def __mul__(self, factor: int) -> Quantity:
        return Quantity.from_nano(self._nano * factor, self._notation)

    def __bool__(self) -> bool:
        return self._nano != 0

    def __float__(self) -> float:
        """The nearest finite float."""
        return max(-_LARGEST_FLOAT, min(self._nano, _LARGEST_FLOAT)) / _NANO

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self._nano == other._nano

    def __lt__(self, other: Quantity) -> bool:
        return self._nano < other._nano

    def __hash__(self) -> int:
        return hash(self._nano)

    def __reduce__(self) -> tuple[object, ...]:
        # The default would fill in the slots of the shared zero that `Quantity()` returns.
        return Quantity.from_nano, (self._nano, self._notation)

    def __repr__(self) -> str:
        return f"Quantity({str(self)!r})"

    def __str__(self) -> str:
        if not self._nano:
            return "0"
        units, fraction = divmod(self._nano, _NANO)
        if self._notation == "binary" and not fraction and abs(units) >= 1024:
            power = 0
            while units % 1024 == 0 and power < len(_BINARY_SUFFIXES) - 1:
                units, power = units // 1024, power + 1
            return f"{units}{_BINARY_SUFFIXES[power]}"
        digits, exponent = self._nano, -9
        while digits % 1000 == 0:
            digits, exponent = digits // 1000, exponent + 3
        if exponent and (self._notation == "exponent" or exponent not in _DECIMAL_SUFFIXES):
            return f"{digits}e{exponent}"
        return f"{digits}{_DECIMAL_SUFFIXES[exponent]}"


def _divide_away_from_zero(dividend: int, divisor: int) -> int:
    return dividend // divisor if dividend < 0 else -(-dividend // divisor)


@lru_cache(maxsize=8192)
def _parse(text: str) -> Quantity:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a quantity has at most {MAX_LENGTH} characters, not {len(text)}")
    match = _SYNTAX.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a quantity: expected a number with an optional suffix, as in 500m or 2Gi")
    number, binary, exponent, decimal = match.groups()
    notation: Notation = "binary" if binary else "exponent" if exponent else "decimal"
    if binary:
        scale = Fraction(1024 ** _BINARY_SUFFIXES.index(binary))
    else:
        power = int(exponent) if exponent else _DECIMAL_EXPONENTS[decimal]
        if abs(power) > _LARGEST_EXPONENT:
            raise ValueError(f"the exponent of the quantity {text!r} is beyond {_LARGEST_EXPONENT}")
        scale = Fraction(10) ** power
    exact = Fraction(number) * scale * _NANO
    nano = _divide_away_from_zero(exact.numerator, exact.denominator)
    if binary:
        nano = max(-_LARGEST_BINARY, min(nano, _LARGEST_BINARY))
    quantity = Quantity.from_nano(nano, notation)
    # What we write for it must be within the limits too, or we could not read our own objects.
    if abs(nano) > _LARGEST or len(str(quantity)) > MAX_LENGTH:
        raise ValueError(f"the quantity {text!r} is beyond 1e{_LARGEST_EXPONENT}, or has too many digits")
    return quantity
