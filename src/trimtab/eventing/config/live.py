"""The config maps as they are now."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from trimtab import Cluster, Context, Scope, UsageError, get_logger, set_log_level
from trimtab.eventing.config import maps
from trimtab.eventing.config.environment import Environment
from trimtab.kube.builtin.core import ConfigMap

T = TypeVar("T")

log = get_logger("eventing")


class Live(Generic[T]):
    """What one config map says. After a bad edit, what it said before stays in force."""

    def __init__(self, namespace: str, name: str, read: Callable[[maps.Data], T], if_bad: T | None = None) -> None:
        self.scope = Scope(namespace, name)
        self.value = read(None)
        self.listeners: list[Callable[[T], None]] = []
        self._read = read
        self._if_bad = if_bad

    async def read_in(self, ctx: Context[Any]) -> T:
        """The value, for a pass that is to run again when it changes."""
        await ctx.follow(ConfigMap, self.scope.name, self.scope.namespace)
        return self.value

    @contextmanager
    def following(self, listener: Callable[[T], None]) -> Iterator[None]:
        """Tells of the value now, and of each change during the block."""
        listener(self.value)
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    def changed(self, cluster: Cluster, old: ConfigMap | None, new: ConfigMap | None) -> None:
        def complain(reason: str, message: str) -> None:
            log.error(message, config_map=self.scope.name)
            if new:
                cluster.events.emit(new, reason, message, warning=True)

        if not new and getattr(self.value, "protects", False):  # it may be on its way to being replaced
            log.warning("it is gone, and its protections stay in force until a restart", config_map=self.scope.name)
            return
        try:
            value = self._read(new.data if new else None)
        except ValueError as error:
            complain("InvalidConfiguration", f"this version is not applied: {error}")
            value = self._if_bad if old is None and self._if_bad else self.value
        if value != self.value:
            self.value = value
            if missing := getattr(value, "unimplemented", ()):
                complain("NotImplemented", f"trimtab does not implement {', '.join(missing)}")
            if lockdown := getattr(value, "lockdown", None):
                complain("InvalidConfiguration", f"no event passes until this is put right: {lockdown}")
            for listener in self.listeners:
                listener(value)


class Configuration:
    def __init__(self, environment: Environment) -> None:
        namespace = environment.system_namespace
        self.environment = environment
        self.features = Live(namespace, maps.FEATURES, maps.Features.read)
        self.defaults = Live(namespace, maps.BROKER_DEFAULTS, lambda data: maps.BrokerDefaults.read(data, namespace))
        self.sugar = Live(namespace, maps.SUGAR, maps.Sugar.read, if_bad=maps.Sugar())
        self.observability = Live(namespace, environment.observability_config, maps.Observability.read)
        self.log_level = Live(namespace, environment.logging_config, maps.read_log_level)
        self.log_level.listeners.append(set_log_level)

    @asynccontextmanager
    async def watching(self, cluster: Cluster) -> AsyncIterator[Configuration]:
        """Raises UsageError if, at the start, a feature that we lack is switched on, or a protection is unclear."""
        self.observability.listeners.append(lambda wanted: cluster.tracer.configure(wanted.tracing))
        async with AsyncExitStack() as stack:
            # A first list may lag, and so miss a protection that has just been switched on.
            stack.enter_context(cluster.cache.holding(ConfigMap, self.features.scope)).relist()
            for live in (self.features, self.defaults, self.sugar, self.observability, self.log_level):
                store = await stack.enter_async_context(cluster.cache.following(ConfigMap, live.scope))
                stack.enter_context(store.subscribe(partial(live.changed, cluster)))
            if missing := self.features.value.unimplemented:
                raise UsageError(f"{maps.FEATURES} switches on {', '.join(missing)}, which trimtab does not implement")
            if lockdown := self.features.value.lockdown:
                raise UsageError(lockdown)
            yield self
