"""Typed, frozen values, and their JSON form."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, dataclass_transform

import msgspec

from trimtab.kube.quantity import Quantity

Json = dict[str, Any]
T = TypeVar("T")


class ModelMeta(msgspec.StructMeta):
    """Makes Kubernetes' conventions the defaults of a struct."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        defaults: Json = {"kw_only": True, "frozen": True, "rename": "camel", "omit_defaults": True}
        return super().__new__(cls, name, bases, namespace, **(defaults | options))


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(msgspec.field,))
class Model(msgspec.Struct, metaclass=ModelMeta, frozen=True):
    """A frozen value whose snake_case fields are camelCase in JSON.

    Unknown fields are ignored when decoding, and a field left at its default is omitted when encoding,
    so give `None` as the default wherever zero and absent differ. Freezing is shallow: use tuples for
    lists, and never change a dictionary in place.
    """


def _decode_custom(kind: type, value: Any) -> Any:
    if kind is Quantity:
        return Quantity(value)
    raise TypeError(f"a model cannot hold a {kind.__name__}")


def _encode_custom(value: Any) -> Any:
    if isinstance(value, Quantity):
        return str(value)
    raise TypeError(f"a model cannot hold a {type(value).__name__}")


encode: Callable[[Any], bytes] = msgspec.json.Encoder(enc_hook=_encode_custom).encode
"""JSON for any mix of models, quantities, times and plain values."""


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_decode_custom)


def decode(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Raises `msgspec.ValidationError`, which names the field, if the JSON does not fit."""
    value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return value


def convert(value: Any, kind: type[T]) -> T:
    """Reads plain values, or another model, as `kind`."""
    return decode(encode(value), kind)


def plain(value: Any) -> Any:
    """A fresh copy made of dictionaries, lists and scalars."""
    return msgspec.json.decode(encode(value))
