"""Kinds whose shape differs between versions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from trimtab.kube.diff import merge_patch
from trimtab.kube.errors import Invalid
from trimtab.kube.model import Json, decode, encode, plain
from trimtab.kube.reshaping import Reshaping, reshape

if TYPE_CHECKING:
    from trimtab.kube.resource import Api, Resource

KEPT_OF_NEWEST = "trimtab.dev/newer-fields"


@dataclass(frozen=True)
class Conversion:
    """An older version of a kind: `class Site(Resource, api="web.example/v2", conversions=(Conversion(...),))`.

    The operator's code sees only the newest version. It serves the conversion webhook where the CRD has both,
    and converts as it reads and writes where the CRD has only this one.
    """

    version: str
    shape: type[Resource] | Callable[[Json], None]
    """For the CRD: the older version's type, or a function that edits a copy of the newest version's entry."""
    up: Callable[[Json], None]
    """Edits a whole object in place, from the older version to the newest. It need not touch `apiVersion`."""
    down: Callable[[Json], None]

    @classmethod
    def lossless(cls, version: str, shape: type[Resource] | Callable[[Json], None], **parts: Reshaping) -> Conversion:
        """From a Reshaping for `spec`, `status` or both. What one version cannot hold travels in an annotation."""
        kept_of_older = f"trimtab.dev/{version}-fields"
        backwards = {name: Reshaping(part.down, part.up, part.equivalent) for name, part in parts.items()}
        return cls(
            version,
            shape,
            up=partial(reshape, parts=parts, restore_from=KEPT_OF_NEWEST, keep_in=kept_of_older),
            down=partial(reshape, parts=backwards, restore_from=kept_of_older, keep_in=KEPT_OF_NEWEST),
        )


class Unconvertible(ValueError):
    """A conversion function has failed on an object."""


def converted(api: Api, obj: Json, version: str, *, source: str = "") -> Json:
    """Converts in place, from `source` or else the object's own version, by way of the newest."""
    source = source or obj["apiVersion"].rpartition("/")[2]
    conversions = {conversion.version: conversion for conversion in api.conversions}
    try:
        if source != version and source in conversions:
            conversions[source].up(obj)
        if source != version and version in conversions:
            conversions[version].down(obj)
    except Exception as error:
        raise Unconvertible(
            f"cannot be converted from {source} to {version}: {type(error).__name__}: {error}"
        ) from error
    obj["apiVersion"] = f"{api.group}/{version}"
    return obj


def upgraded(api: Api, data: bytes | msgspec.Raw) -> bytes:
    """The JSON of an object at the newest version, from any."""
    if not api.conversions or decode(data, _Typed).api_version in ("", "v1", api.api_version):
        return bytes(data)
    return encode(converted(api, decode(data, Json), api.version))


def downgraded_patch(api: Api, newest: bytes, patch: object, version: str) -> Json:
    """The merge patch that does to an older version what a merge or JSON patch does to the object `newest`."""
    before, patch = decode(newest, Json), plain(patch)
    after = _merged(plain(before), patch) if isinstance(patch, dict) else _json_patched(before, patch)
    # The patch's own guard if it has one, and otherwise the version that it was worked out for.
    guard = after["metadata"]["resourceVersion"]
    difference = merge_patch(converted(api, before, version), converted(api, after, version))
    return difference | {"metadata": difference.get("metadata", {}) | {"resourceVersion": guard}}


class _Typed(msgspec.Struct, rename="camel"):
    api_version: str = ""


def _json_patched(target: Json, patch: list[Json]) -> Json:
    import jsonpatch

    try:
        patched: Json = jsonpatch.apply_patch(target, patch)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
        # The library's message shows the object's values.
        raise Invalid(422, "Invalid", "the JSON patch does not fit the object") from None
    return patched


def _merged(target: object, patch: Json) -> Json:
    result: Json = target if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = _merged(result.get(name), value) if isinstance(value, dict) else value
    return result
