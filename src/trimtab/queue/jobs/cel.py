"""Pieces of the CEL by which the API server decides whether to call a webhook."""

from collections.abc import Sequence


def carries(field: str, key: str, obj: str = "object") -> str:
    """Whether an object has a label or an annotation."""
    return f"{obj}.metadata.?{field}[?'{key}'].hasValue()"


def asks_anew(field: str, but: Sequence[str]) -> str:
    """Whether an update adds, changes or removes one of Kueue's labels or annotations."""
    new, old = (f"{obj}.metadata.?{field}" for obj in ("object", "oldObject"))
    differs = f"key.startsWith('kueue.x-k8s.io/') && !(key in {list(but)}) && {new}[?key] != {old}[?key]"
    return " || ".join(f"{entries}.orValue({{}}).exists(key, {differs})" for entries in (new, old))


def asks_nothing(optional_map: str, but: str = "") -> str:
    """Whether labels or annotations are free of Kueue's keys."""
    return f"!{optional_map}.orValue({{}}).exists(key, key.startsWith('kueue.x-k8s.io/') && key != '{but}')"
