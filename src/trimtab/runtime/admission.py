"""Declaring admission webhooks, and what their functions are given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypedDict, Unpack

import msgspec

from trimtab.kube.builtin.cluster import UserInfo
from trimtab.kube.conversion import converted, upgraded
from trimtab.kube.model import Json, Model, decode, encode
from trimtab.kube.resource import R, Resource
from trimtab.kube.selectors import LabelSelector
from trimtab.runtime.cache import Cache
from trimtab.runtime.cluster import Cluster

Operation = Literal["CREATE", "UPDATE", "DELETE"]


class Denied(Exception):
    """Refuses the request. Each argument names one fault, as in `spec.size: must be positive`."""

    def __str__(self) -> str:
        return "; ".join(map(str, self.args))


@dataclass(frozen=True)
class Selection:
    """Which requests the API server sends to a webhook. All others cost nothing, and pass while we are down."""

    namespaces: LabelSelector | None = None
    objects: LabelSelector | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    """Named CEL expressions on `object`, `oldObject` and `request`, which must all be true."""


class AdmissionRequest(Model):
    uid: str
    operation: Operation
    namespace: str = ""
    name: str = ""
    sub_resource: str = ""
    dry_run: bool = False
    user_info: UserInfo = msgspec.field(default_factory=UserInfo)
    object: msgspec.Raw = msgspec.Raw(b"null")
    old_object: msgspec.Raw = msgspec.Raw(b"null")


class Review(Generic[R]):
    """One admission request. Its objects are decoded when first asked for."""

    def __init__(
        self, kind: type[R], request: AdmissionRequest, cluster: Cluster, reselect: Callable[[], None]
    ) -> None:
        self.cluster = cluster
        self.reselect = reselect
        """Has the webhooks registered afresh, for a `when` that depends on more than the cache. Returns at once."""
        self.operation = request.operation
        self.namespace = request.namespace
        self.subresource = request.sub_resource
        self.dry_run = request.dry_run
        self.user = request.user_info
        self.warnings: list[str] = []
        self._kind = kind
        self._request = request
        self._sent = request.old_object if request.operation == "DELETE" else request.object

    @cached_property
    def obj(self) -> R:
        """The object as it was sent, or the one being deleted. One that does not fit its type is refused."""
        try:
            return decode(upgraded(self._kind.api, self._sent), self._kind)
        except msgspec.ValidationError as error:
            raise Unreadable(str(error)) from error

    @cached_property
    def old(self) -> R | None:
        """The stored object. None for a creation, and where it does not fit its type, so that it can be repaired."""
        try:
            return decode(self._stored, self._kind) if self._stored else None
        except msgspec.ValidationError:
            return None

    @cached_property
    def draft(self) -> Json:
        """The whole object as plain values. What a mutating webhook changes here becomes its patch."""
        return decode(upgraded(self._kind.api, self._sent), Json)

    @cached_property
    def old_json(self) -> Json | None:
        return decode(self._stored, Json) if self._stored else None

    @cached_property
    def _stored(self) -> bytes:
        return b"" if self.operation == "CREATE" else upgraded(self._kind.api, self._request.old_object)

    def warn(self, message: str) -> None:
        """kubectl prints it, and the request goes ahead."""
        self.warnings.append(message)

    def patch(self) -> list[Json]:
        """The JSON patch from the object as sent to the draft. No typed round trip touches it."""
        api = self._kind.api
        if "draft" not in vars(self) or decode(upgraded(api, self._sent), Json) == self.draft:
            return []
        sent = decode(self._sent, Json)
        if api.conversions:
            converted(api, self.draft, sent["apiVersion"].rpartition("/")[2])
        return list(_operations(sent, self.draft))


def _operations(old: Json, new: Json, path: str = "") -> Iterator[Json]:
    """A list that differs is replaced whole. A library's search for the shortest patch costs more than a review."""
    for name in old | new:
        before, after = old.get(name), new.get(name)
        at = f"{path}/{name.replace('~', '~0').replace('/', '~1')}"
        if name not in new:
            yield {"op": "remove", "path": at}
        elif isinstance(before, dict) and isinstance(after, dict):
            yield from _operations(before, after, at)
        elif name not in old or encode(before) != encode(after):
            yield {"op": "add", "path": at, "value": after}


class Unreadable(Denied):
    """The object under review does not fit its type."""


Reviewer = Callable[[Review[R]], Awaitable[None]]


@dataclass(frozen=True, eq=False)
class Webhook(Generic[R]):
    kind: type[R]
    review: Reviewer[R]
    mutates: bool
    name: str = ""
    """Shown when it refuses a request. It must be a domain of three parts, and by default one is made up."""
    operations: Sequence[Operation] = ("CREATE", "UPDATE")
    subresources: Sequence[str] = ("",)
    """`""` is the object itself."""
    when: Selection | Callable[[Cache], Selection | None] = field(default_factory=Selection)
    """A function is asked again when one of `watches` changes, but for its status. None means no requests."""
    watches: Sequence[type[Resource]] = ()
    """The kinds that it reads from the cache."""
    skip_own_writes: bool = False
    """Only has effect when the operator runs as a service account, since a person may share any other identity."""
    fail_open: bool = False
    """Lets requests pass unreviewed while the operator is down."""
    reinvoke: bool = False
    """Runs again if a later mutating webhook changes the object."""


class WebhookOptions(TypedDict, total=False):
    name: str
    operations: Sequence[Operation]
    subresources: Sequence[str]
    when: Selection | Callable[[Cache], Selection | None]
    watches: Sequence[type[Resource]]
    skip_own_writes: bool
    fail_open: bool
    reinvoke: bool


def mutating(kind: type[R], **options: Unpack[WebhookOptions]) -> Callable[[Reviewer[R]], Webhook[R]]:
    """Decorates a function that edits `review.draft`. The options are the fields of `Webhook`."""
    return lambda review: Webhook(kind, review, mutates=True, **options)


def validating(kind: type[R], **options: Unpack[WebhookOptions]) -> Callable[[Reviewer[R]], Webhook[R]]:
    """Decorates a function that raises `Denied`. The options are the fields of `Webhook`."""
    return lambda review: Webhook(kind, review, mutates=False, **options)


def by_path(webhooks: Sequence[Webhook[Any]]) -> dict[str, Webhook[Any]]:
    """Gives each webhook controller-runtime's path for its kind, numbered if that is taken."""
    paths: dict[str, Webhook[Any]] = {}
    for webhook in webhooks:
        api = webhook.kind.api
        verb = "mutate" if webhook.mutates else "validate"
        path = base = f"/{verb}-{api.group.replace('.', '-')}-{api.version}-{api.kind.lower()}"
        number = 1
        while path in paths:
            number += 1
            path = f"{base}-{number}"
        paths[path] = webhook
    return paths
