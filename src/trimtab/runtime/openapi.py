"""Turns a model into a structural OpenAPI schema, the subset that a CRD may hold: no references and no unions."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date, datetime
from enum import Enum
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import msgspec

from trimtab.kube.errors import UsageError
from trimtab.kube.model import Json, plain
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import ObjectMeta, Resource
from trimtab.kube.schema import Column, ListMap, ListSet, Opaque, Rule, Schema, members

_KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}
_INT_OR_STRING = {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
_QUANTITY = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"
_LEAVES: dict[Any, Json] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int64"},
    float: {"type": "number"},
    bytes: {"type": "string", "format": "byte"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
    UUID: {"type": "string", "format": "uuid"},
    Quantity: _INT_OR_STRING | {"pattern": _QUANTITY},
    Any: _KEEP_UNKNOWN,
    msgspec.Raw: _KEEP_UNKNOWN,
}
_SIZE_KEYWORDS = {"string": "Length", "array": "Items", "object": "Properties"}
_ZEROS = {"string": "", "integer": 0, "number": 0, "boolean": False}
_PARTIAL_VIEWS = "trimtab.kube.builtin."


def describe(kind: type[Resource]) -> tuple[Json, list[Column]]:
    """The schema of a kind, and the columns that its fields are marked with."""
    columns: list[Column] = []
    schema = _object(kind, _Place(kind.__name__, columns))
    # The server has its own schema for these three, and allows no other.
    schema["properties"] |= {"apiVersion": {"type": "string"}, "kind": {"type": "string"}}
    schema["properties"]["metadata"] = {"type": "object"}
    return plain(schema), columns


@dataclass(frozen=True)
class _Place:
    """Where in a kind the walk has got to."""

    kind: str
    columns: list[Column]
    path: str = ""
    enclosing: tuple[Any, ...] = ()
    opaque: bool = False

    def at(self, step: str) -> _Place:
        return replace(self, path=self.path + step)

    def error(self, problem: str) -> UsageError:
        return UsageError(f"no CRD can be made from {self.kind}{self.path}: {problem}")


def _schema(annotation: Any, place: _Place, default: Any = msgspec.NODEFAULT) -> Json:
    alternatives, markers = members(annotation)
    markers = [marker() if marker in (Column, ListSet, Opaque) else marker for marker in markers]
    opaque = any(isinstance(marker, Opaque) for marker in markers)
    choices = [alternative for alternative in alternatives if alternative is not NoneType]
    schema = dict(_choice(choices, replace(place, opaque=True) if opaque else place))
    if opaque and not schema.keys() & {"type", "anyOf"}:
        schema["type"] = "object"
    # Where None is the default, the server drops a null and the field reads as None all the same.
    if NoneType in alternatives and default is not None and default is not msgspec.UNSET:
        schema["nullable"] = True
    shown = any(isinstance(marker, Column) for marker in markers)
    value = None if default in (msgspec.NODEFAULT, msgspec.UNSET, msgspec.Raw()) else plain(default)
    # Stored zeros would only clutter objects, except that a column should show 0 and not a blank.
    if value or (shown and isinstance(value, int | float)):
        schema["default"] = value
    for marker in markers:
        schema |= _keywords(marker, schema, place)
    return {keyword: value for keyword, value in schema.items() if value is not None}


def _choice(choices: list[Any], place: _Place) -> Json:
    schemas = [_single(choice, place) for choice in choices]
    if len(schemas) == 1:
        return schemas[0]
    types = {schema.get("type") for schema in schemas}
    if types == {"integer", "string"}:
        return _INT_OR_STRING
    if types == {"integer", "number"}:
        return _LEAVES[float]
    if all("enum" in schema for schema in schemas):
        return _enum([value for schema in schemas for value in schema["enum"]], place)
    raise place.error("the only possible union is int | str; use an optional field for each form, or Any")


def _single(annotation: Any, place: _Place) -> Json:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in _LEAVES:
        return _LEAVES[origin]
    if origin is Literal:
        return _enum(list(arguments), place)
    if isinstance(origin, type):
        if issubclass(origin, Enum):
            return _enum([member.value for member in origin], place)
        if issubclass(origin, msgspec.Struct):
            return _object(annotation, place)
        if origin in (dict, Mapping):
            return _map(arguments[1] if arguments else Any, place)
        if origin is tuple and arguments and arguments[1:] != (...,):
            raise place.error("a list has one type of item, as in tuple[str, ...]")
        if origin in (tuple, list, Sequence, set, frozenset, Set):
            items = _schema(arguments[0] if arguments else Any, place.at("[*]"))
            return {"type": "array", "items": items}
    raise place.error(f"Kubernetes has no {getattr(origin, '__name__', origin)}; use a Model, text or a number")


def _enum(values: list[Any], place: _Place) -> Json:
    types = {type(value) for value in values if value is not None}
    if len(types) != 1 or not types <= {str, int, bool}:
        raise place.error("the choices must be all text or all integers")
    return _LEAVES[types.pop()] | {"enum": [value for value in values if value is not None]}


def _map(value_type: Any, place: _Place) -> Json:
    values = _schema(value_type, place.at(".*"))
    return {"type": "object"} | (_KEEP_UNKNOWN if values == _KEEP_UNKNOWN else {"additionalProperties": values})


def _object(annotation: Any, place: _Place) -> Json:
    model = get_origin(annotation) or annotation
    if annotation in place.enclosing:
        raise place.error(f"{model.__name__} contains itself; end the recursion with dict[str, Any]")
    if place.path and issubclass(model, Resource):
        return {"type": "object", "x-kubernetes-embedded-resource": True} | _KEEP_UNKNOWN
    # Our views of built-in types leave fields out, and the server must not prune those from what users write.
    opaque = place.opaque or model is ObjectMeta or model.__module__.startswith(_PARTIAL_VIEWS)
    inside = replace(place, enclosing=(*place.enclosing, annotation), opaque=opaque)
    fields = msgspec.structs.fields(annotation)
    keywords = {
        "description": inspect.cleandoc(model.__doc__ or ""),
        "required": [
            field.encode_name for field in fields if field.required and (place.path or field.name != "status")
        ],
    }
    schema: Json = {"type": "object"} | {keyword: value for keyword, value in keywords.items() if value}
    schema["properties"] = {
        field.encode_name: _schema(field.type, inside.at(f".{field.encode_name}"), _default(field)) for field in fields
    }
    if issubclass(model, Resource):
        for rule in model.rules:
            schema |= _keywords(rule, schema, place)
    return schema | _KEEP_UNKNOWN if opaque else schema


def _default(field: msgspec.structs.FieldInfo) -> Any:
    """A factory may give another value each time, which a schema cannot say."""
    return field.default if field.default_factory is msgspec.NODEFAULT else msgspec.UNSET


def _keywords(marker: Any, schema: Json, place: _Place) -> Json:
    match marker:
        case msgspec.Meta():
            return _constraints(marker, schema)
        case Rule():
            rule = {"rule": marker.rule, "message": marker.message}
            return {"x-kubernetes-validations": [*schema.get("x-kubernetes-validations", ()), rule]}
        case Schema():
            return marker.keywords
        case ListSet() | ListMap() if schema.get("type") != "array":
            raise place.error(f"{type(marker).__name__} marks a list")
        case ListSet():
            return {"x-kubernetes-list-type": "set"}
        case ListMap():
            items = _keyed(schema["items"], marker.keys, place)
            return {"items": items, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": marker.keys}
        case Column():
            place.columns.append(_column(marker, schema, place))
    return {}


def _constraints(meta: msgspec.Meta, schema: Json) -> Json:
    keywords = {
        "minimum": meta.ge if meta.gt is None else meta.gt,
        "exclusiveMinimum": meta.gt is not None or None,
        "maximum": meta.le if meta.lt is None else meta.lt,
        "exclusiveMaximum": meta.lt is not None or None,
        "multipleOf": meta.multiple_of,
        "pattern": meta.pattern,
        "title": meta.title,
        "description": meta.description,
        "example": meta.examples[0] if meta.examples else None,
    }
    # The length of bytes is not the length of their base64.
    if schema.get("format") != "byte":
        size = _SIZE_KEYWORDS.get(schema.get("type", ""), "Length")
        keywords |= {f"min{size}": meta.min_length, f"max{size}": meta.max_length}
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    return given | (meta.extra_json_schema or {})


def _keyed(items: Json, keys: tuple[str, ...], place: _Place) -> Json:
    """The server wants every key of a list map to be required or to have a default."""
    properties = dict(items.get("properties", {}))
    for key in keys:
        if properties.get(key, {}).get("type") not in _ZEROS:
            raise place.error(f"ListMap({key!r}) must name a scalar field of the items, as spelt in JSON")
        if key not in items.get("required", ()):
            properties[key] = {"default": _ZEROS[properties[key]["type"]]} | properties[key]
    return items | {"properties": properties}


def _column(marker: Column, schema: Json, place: _Place) -> Column:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", place.path.rpartition(".")[2].removesuffix("[*]"))
    kind = "date" if schema.get("format") == "date-time" else schema.get("type", "")
    return Column(
        name=marker.name or words[0].upper() + words[1:],
        path=marker.path or place.path,
        type=marker.type or (kind if kind in (*_ZEROS, "date") else "string"),
        wide=marker.wide,
    )
