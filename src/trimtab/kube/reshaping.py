"""Converting between versions so that a round trip loses nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import msgspec

from trimtab.kube.model import Json, decode, encode

# The API server allows 256 KiB for all annotations together.
MAX_KEPT_BYTES = 128 * 1024


class Reshaping(NamedTuple):
    """Two functions between the forms of a spec or of a status. Each returns a new value and leaves its own alone."""

    up: Callable[[Json], Json]
    down: Callable[[Json], Json]
    equivalent: Collection[str] = ()
    """Fields that may come back spelt differently, and mean the same."""


def reshape(obj: Json, parts: Mapping[str, Reshaping], restore_from: str, keep_in: str) -> None:
    """Applies each `up`. Fields that `down` would not bring back are kept in an annotation, for the way back."""
    metadata = obj.setdefault("metadata", {})
    annotations = metadata.pop("annotations", None) or {}
    remembered, lost = _read(annotations.pop(restore_from, "{}")), {}
    annotations.pop(keep_in, None)
    for name, (there, back, equivalent) in parts.items():
        if (source := obj.get(name)) is not None:
            obj[name] = _restored(there(source), remembered.get(name, {}), back)
            echo = back(obj[name])
            fields = sorted(field for field in {*source, *echo} if field not in equivalent)
            if differing := {
                field: source.get(field) for field in fields if _differ(source.get(field), echo.get(field))
            }:
                lost[name] = differing
    if lost and len(kept := encode(lost)) <= MAX_KEPT_BYTES:
        annotations[keep_in] = kept.decode()
    if annotations:
        metadata["annotations"] = annotations


def _differ(one: object, other: object) -> bool:
    return one != other and not (one in (None, "") and other in (None, ""))


def _read(annotation: str) -> dict[str, Json]:
    try:
        return decode(annotation.encode(), dict[str, Json])
    except (msgspec.DecodeError, RecursionError):  # anybody may have edited it
        return {}


def _restored(target: Json, remembered: Json, back: Callable[[Json], Json]) -> Json:
    """A field comes back only if the other version cannot tell: otherwise it has been edited there since."""
    for field, value in remembered.items():
        candidate = {
            name: item for name, item in (target | {field: value}).items() if name != field or item is not None
        }
        try:
            if back(candidate) == back(target):
                target = candidate
        except Exception:  # no schema has checked the value, and one failure would fail a whole list
            continue
    return target
