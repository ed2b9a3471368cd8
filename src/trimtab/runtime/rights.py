"""Rights that an operator needs beyond those that its declarations imply, and roles for its users."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from trimtab.kube.resource import Resource

READ = "get list watch"
EDIT = "create update patch delete"
VIEWERS = "rbac.authorization.k8s.io/aggregate-to-view"
EDITORS = "rbac.authorization.k8s.io/aggregate-to-edit"
"""Kubernetes' own role `edit` includes `view`, and `admin` includes both."""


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


@dataclass(frozen=True)
class Role:
    """A ClusterRole for people, which the manifests print and bind to nobody."""

    name: str
    rights: Sequence[Right] = ()
    _: KW_ONLY
    part_of: Sequence[str] = ()
    """Labels by which other roles gather this one, such as `VIEWERS`."""
    gathers: str = ""
    """Instead of rights of its own, it has those of every role with this label."""
