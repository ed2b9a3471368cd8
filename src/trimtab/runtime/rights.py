"""Rights that an operator needs beyond those that its declarations imply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from trimtab.kube.resource import Resource

READ = "get list watch"


@dataclass(frozen=True)
class Right:
    """As in `Right(Secret, "get patch", namespace="web")`, for what goes through `writer`, `client` or `follow`.

    The runtime's updates, finalizers and applies are all the verb `patch`.
    """

    kind: type[Resource]
    verbs: str
    _: KW_ONLY
    subresource: str = ""
    namespace: str = ""
    """By default all."""
    names: Sequence[str] = ()
