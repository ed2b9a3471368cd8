"""Jobs of every kind, as the cache holds them."""

from __future__ import annotations

from typing import Any

import msgspec

from trimtab.kube.resource import Resource, ResourceMeta

_EMPTY = msgspec.Raw(b"{}")


class JobView(Resource, gc=False):
    """Any object that runs pods, with its spec and status left as JSON: compact, and nothing of them is lost."""

    spec: msgspec.Raw = _EMPTY
    status: msgspec.Raw = _EMPTY

    def __post_init__(self) -> None:
        # A decoded Raw would keep the whole response alive.
        msgspec.structs.force_setattr(self, "spec", self.spec.copy())
        msgspec.structs.force_setattr(self, "status", self.status.copy())


def view_of(api: str, kind: str, **names: Any) -> type[JobView]:
    """A type for watching a kind of somebody else's without knowing its fields."""
    view: type[JobView] = ResourceMeta(kind, (JobView,), {"__module__": __name__}, api=api, external=True, **names)
    return view
