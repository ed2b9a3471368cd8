"""Declaring a controller: one level-triggered function for one kind."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, Generic

from trimtab.kube.resource import Key, R, Resource
from trimtab.runtime.cache import Cache
from trimtab.runtime.context import Context
from trimtab.runtime.election import Election
from trimtab.runtime.priority import Priority
from trimtab.runtime.rights import Right
from trimtab.runtime.workqueue import LONGEST_RETRY_SECONDS

Handler = Callable[[R, Context[R]], Awaitable[None]]
GoneHandler = Callable[[Key, Context[R]], Awaitable[None]]


@dataclass(frozen=True)
class Watch(Generic[R]):
    """A kind whose changes wake the keys that `wakes(old, new, cache)` names, where a read would wake too many."""

    kind: type[R]
    wakes: Callable[[R | None, R | None, Cache], Iterable[Key]]
    replay: bool = True
    """Is also asked about all that is there at the start. Only keys without an object need that."""


@dataclass(eq=False)
class Controller(Generic[R]):
    """A pass is woken by a change to its object, to an object that it owns, or to anything that its last pass read."""

    kind: type[R]
    _: KW_ONLY
    name: str = ""
    """For logs and metrics. By default the kind, in lower case."""
    owns: Sequence[type[Resource]] = ()
    """The kinds of its children, which `ctx.apply` writes."""
    watches: Sequence[type[Resource] | Watch[Any]] = ()
    """The other kinds that a pass reads."""
    ready: Sequence[str] | None = None
    """The conditions that Ready sums up. With None, the runtime sets no Ready."""
    wake_if: Callable[[R | None, R, Cache], bool] | None = None
    """Sifts the changes to its own kind, given the old object, the new one and the cache. At start, old is None."""
    while_deleting: bool = False
    """Reconciles objects that are being deleted too. Usually that would bring back their children."""
    resync: timedelta | None = None
    """Passes over every object this often, for state that has no watch."""
    longest_retry: timedelta = timedelta(seconds=LONGEST_RETRY_SECONDS)
    workers: int = 16
    priority: Priority = Priority.NORMAL
    """Of the writes that the runtime makes for a pass: status, finalizers and children."""
    election: Election | None = None
    """A Lease of its own, in place of the operator's."""
    rights: Sequence[Right] = ()
    """What it needs besides reading its kinds, and writing status, finalizers and children through the runtime."""

    on_present: Handler[R] | None = field(default=None, init=False)
    on_gone: GoneHandler[R] | None = field(default=None, init=False)
    finalizers: dict[str, Handler[R]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.name = self.name or self.kind.api.kind.lower()

    @property
    def kinds(self) -> list[type[Resource]]:
        watched = (watch.kind if isinstance(watch, Watch) else watch for watch in self.watches)
        return list(dict.fromkeys([self.kind, *self.owns, *watched]))

    def reconcile(self, handler: Handler[R]) -> Handler[R]:
        """Decorates the function that brings the world in line with an object."""
        self.on_present = handler
        return handler

    def finalizer(self, name: str) -> Callable[[Handler[R]], Handler[R]]:
        """Decorates the function that must return before an object may go. It is stored before the first pass."""

        def register(handler: Handler[R]) -> Handler[R]:
            self.finalizers[name] = handler
            return handler

        return register

    def gone(self, handler: GoneHandler[R]) -> GoneHandler[R]:
        """Decorates the function for a key that was woken and has no object.

        Unlike a finalizer it misses a deletion while the operator is down, unless a child is left to wake the key.
        """
        self.on_gone = handler
        return handler
