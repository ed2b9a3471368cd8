"""What a pass can do."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, Protocol, TypeVar

from trimtab.kube.errors import Conflict
from trimtab.kube.listing import Scope
from trimtab.kube.model import T
from trimtab.kube.resource import Key, OwnerReference, R, Resource
from trimtab.kube.selectors import LabelSelector
from trimtab.runtime.cache import by_owner, narrowing
from trimtab.runtime.children import Children, owner_reference
from trimtab.runtime.cluster import Cluster
from trimtab.runtime.drafts import StatusDraft, explain
from trimtab.runtime.informer import Informer
from trimtab.runtime.logs import Logger, get_logger
from trimtab.runtime.outcomes import Waiting
from trimtab.runtime.store import Index
from trimtab.runtime.subscriptions import Subscriptions, Topic
from trimtab.runtime.writer import Writer

R_co = TypeVar("R_co", covariant=True)
S_co = TypeVar("S_co", covariant=True)

_log = get_logger("controller")


class _HasStatus(Protocol[S_co]):
    @property
    def status(self) -> S_co | None: ...


@dataclass(slots=True)
class Pass:
    """What the runtime notes down while one pass runs."""

    controller: str
    key: Key
    obj: Resource | None
    draft: StatusDraft | None = None
    requeue_seconds: float | None = None
    read: set[Topic] = field(default_factory=set)
    declared: set[tuple[type[Resource], Key]] = field(default_factory=set)
    own_versions: set[tuple[str, str]] = field(default_factory=set)
    """The UID and version of what the runtime wrote for this pass. Those changes are no news to it."""
    woken_by: set[tuple[str, str] | None] = field(default_factory=set)
    id: str = ""

    def subject(self) -> Resource:
        if self.obj is None:
            raise RuntimeError(f"{self.key} is gone, so it has no status, children or Events")
        return self.obj

    def status_draft(self) -> StatusDraft:
        self.draft = self.draft or StatusDraft(self.subject())
        return self.draft

    def wrote(self, obj: Resource) -> None:
        self.own_versions.add((obj.metadata.uid, obj.metadata.resource_version))

    def log_fields(self) -> dict[str, str]:
        self.id = self.id or str(uuid.uuid4())
        return {
            "controller": self.controller,
            "namespace": self.key.namespace,
            "name": self.key.name,
            "reconcileID": self.id,
        }


class Context(Generic[R_co]):
    """A read is a subscription: the next change to what was read, even to its absence, brings another pass.

    Where a namespace is not given, it is that of the object being reconciled.
    """

    __slots__ = ("_children", "_pass", "_subscriptions", "cluster")

    def __init__(self, cluster: Cluster, subscriptions: Subscriptions, children: Children, this_pass: Pass) -> None:
        self.cluster = cluster
        self._subscriptions = subscriptions
        self._children = children
        self._pass = this_pass

    @property
    def writer(self) -> Writer:
        """For writes that `apply` and `status` do not cover. Unlike theirs, these can wake this object again."""
        return self.cluster.writer

    @property
    def log(self) -> Logger:
        """Any logger names the object during a pass. This one is merely at hand."""
        return _log

    def use(self, service: type[T]) -> T:
        return self.cluster.use(service)

    def get(self, kind: type[R], name: str, namespace: str | None = None) -> R | None:
        key = self._key(kind, name, namespace)
        return self._read(kind, None, key).store.objects.get(key)

    def require(self, kind: type[R], name: str, namespace: str | None = None) -> R:
        """As `get`, but the pass waits while the object is missing or unreadable."""
        obj = self.get(kind, name, namespace)
        if malformed := self.cluster.cache.malformed(kind).get(self._key(kind, name, namespace)):
            raise Waiting(f"{kind.api.kind}Malformed", f"{kind.api.kind} {name} cannot be read: {malformed.error}")
        if obj is None:
            raise Waiting(f"{kind.api.kind}NotFound", f"{kind.api.kind} {name} does not exist")
        return obj

    def list(self, kind: type[R], namespace: str | None = None, labels: LabelSelector | None = None) -> Collection[R]:
        """The namespace `""` means all."""
        namespace = self._pass.key.namespace if namespace is None else namespace
        self._read(kind, *(narrowing(kind, namespace, labels) or (None, None)))
        return self.cluster.cache.list(kind, namespace, labels)

    def lookup(self, index: Index[R], value: Hashable) -> Collection[R]:
        return self._read(index.kind, index, value).store.lookup(index, value)

    def owned(self, kind: type[R]) -> Collection[R]:
        """The objects that name this one as an owner."""
        return self.lookup(by_owner(kind), self._pass.subject().uid)

    async def follow(
        self, kind: type[R], name: str, namespace: str | None = None, *, within: Scope | None = None
    ) -> R | None:
        """As `get`, for a kind that is not declared. It is watched for as long as passes keep asking.

        The watch covers this one object, at one connection each. For many, name a wider scope to share.
        """
        key = self._key(kind, name, namespace)
        informer = self._read(kind, None, key, within or Scope(key.namespace, name))
        await informer.listed_or_failed()
        return informer.store.objects.get(key)

    async def apply(self, child: R) -> R:
        """Declares a child, and returns it as it is. A completed pass deletes the children that it did not declare."""
        key = self._key(type(child), child.name, child.namespace or None)
        self.get(type(child), key.name, key.namespace)
        self._pass.declared.add((type(child), key))
        live, sent = await self._children.apply(self._pass.subject(), child)
        if sent:
            self._pass.wrote(live)
        return live

    @property
    def owner_reference(self) -> OwnerReference:
        """For a child that is written by hand."""
        return owner_reference(self.cluster, self._pass.subject())

    @property
    def status(self: Context[_HasStatus[S_co]]) -> S_co:
        """A writable copy of the status. It is written once, if it changed, even when the pass raises."""
        status: S_co = self._pass.status_draft().status
        return status

    def set_condition(self, type: str, status: bool | None, reason: str, message: str = "") -> None:
        self._pass.status_draft().set_condition(type, status, reason, message)

    @contextmanager
    def condition(self, type: str, reason: str = "") -> Iterator[None]:
        """A step of the pass. Its condition is true if the block ends, and otherwise false, with the cause."""
        try:
            yield
        except Conflict:
            raise
        except Exception as error:
            self.set_condition(type, False, *explain(error))
            raise
        self.set_condition(type, True, reason or type)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.cluster.events.emit(self._pass.subject(), reason, message, warning=warning)

    def requeue(self, after: timedelta = timedelta(0)) -> None:
        """Asks for another pass by then at the latest. Each pass has to ask anew."""
        seconds, earlier = after.total_seconds(), self._pass.requeue_seconds
        self._pass.requeue_seconds = seconds if earlier is None else min(seconds, earlier)

    def _key(self, kind: type[Resource], name: str, namespace: str | None) -> Key:
        if not kind.api.namespaced:
            return Key("", name)
        return Key(self._pass.key.namespace if namespace is None else namespace, name)

    def _read(self, kind: type[R], by: Index[Any] | None, value: Hashable, scope: Scope | None = None) -> Informer[R]:
        topic = Topic(kind, scope or self.cluster.cache.informer(kind).scope, by, value)
        self._pass.read.add(topic)
        return self._subscriptions.add(self._pass.key, kind, topic)
