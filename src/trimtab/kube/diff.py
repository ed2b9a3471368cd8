"""Differences between values, as merge patches. A field that a type does not declare is never in one."""

from __future__ import annotations

from functools import cache
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct

from trimtab.kube.model import Json, plain


@cache
def _fields(kind: type[Struct]) -> dict[str, tuple[str, Any]]:
    """The attribute and the default of each JSON field."""
    return {field.encode_name: (field.name, field.default) for field in msgspec.structs.fields(kind)}


def merge_patch(old: Struct | Json, new: Struct | Json) -> Json:
    """The patch that turns `old` into `new`; empty if they are the same. A list that differs is sent whole."""
    patch: Json = {}
    if isinstance(new, Struct):
        for name, (attribute, default) in _fields(type(new)).items():
            before, after = getattr(old, attribute), getattr(new, attribute)
            if before is not after and before != after:
                _record(patch, name, before, None if after == () == default else after)
    else:
        assert isinstance(old, dict)
        for name in old | new:
            before, after = old.get(name), new.get(name)
            if before is not after and before != after:
                _record(patch, name, before, after)
    return patch


def _record(patch: Json, name: str, before: Any, after: Any) -> None:
    before, after = _opened(before), _opened(after)
    if isinstance(before, Struct | dict) and isinstance(after, Struct | dict):
        if not (isinstance(before, type(after)) or isinstance(after, type(before))):
            before, after = plain(before), plain(after)
        if inner := merge_patch(before, after):
            patch[name] = inner
    elif before != after and not _same_list(before, after):
        patch[name] = after


def _same_list(before: Any, after: Any) -> bool:
    """Lists can be unequal in Python and equal in JSON: a list and a tuple, or raw items spelt differently."""
    return (
        isinstance(before, tuple | list)
        and isinstance(after, tuple | list)
        and len(before) == len(after)
        and plain(before) == plain(after)
    )


def _opened(value: Any) -> Any:
    if isinstance(value, Raw):
        return plain(value) if value else None
    return None if value is UNSET else value


def changes_nothing(current: Any, patch: Any) -> bool:
    """Whether a merge patch would leave `current` as it is. A field that the type lacks counts as a change."""
    current = _opened(current)
    if patch is None:
        return current is None or current in ((), {})
    if not isinstance(patch, dict):
        return bool(plain(current) == plain(patch))
    if isinstance(current, dict):
        return all(changes_nothing(current.get(name), value) for name, value in patch.items())
    if not isinstance(current, Struct):
        return False
    fields = _fields(type(current))
    return all(
        name in fields and changes_nothing(getattr(current, fields[name][0]), value) for name, value in patch.items()
    )


def covers(live: Any, wanted: Any) -> bool:
    """Whether the plain value `live` has all that `wanted` has. The server may have added defaults."""
    if isinstance(wanted, dict):
        live = {} if live is None else live
        return isinstance(live, dict) and all(covers(live.get(name), value) for name, value in wanted.items())
    if isinstance(wanted, list):
        live = [] if live is None else live
        return isinstance(live, list) and len(live) == len(wanted) and all(map(covers, live, wanted))
    return bool(live == wanted)
