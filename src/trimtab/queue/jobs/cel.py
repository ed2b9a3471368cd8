"""Pieces of the CEL by which the API server decides whether to call a webhook."""


def carries(field: str, key: str, obj: str = "object") -> str:
    """Whether an object has a label or an annotation."""
    return f"{obj}.metadata.?{field}[?'{key}'].hasValue()"


def asks_nothing(optional_map: str, but: str = "") -> str:
    """Whether labels or annotations are free of Kueue's keys."""
    return f"!{optional_map}.orValue({{}}).exists(key, key.startsWith('kueue.x-k8s.io/') && key != '{but}')"
