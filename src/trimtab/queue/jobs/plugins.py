"""Finding what plug-ins bring: frameworks, admission checks, and any other parts of an operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from types import ModuleType

from trimtab import Controller, Part, Route, Task, UsageError, Webhook
from trimtab.queue.checks import CustomCheck
from trimtab.queue.jobs.framework import Framework
from trimtab.queue.jobs.frameworks import BUILT_IN

ENTRY_POINTS = "trimtab.queue.plugins"


@dataclass
class Plugged:
    frameworks: list[type[Framework]] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)


def collect(modules: Sequence[ModuleType]) -> Plugged:
    """From these modules, and from the modules or single objects that installed packages announce."""
    sources = {module.__name__: module for module in modules}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            sources[entry.value] = entry.load()
        except Exception as error:
            raise UsageError(f"the plug-in {entry.name} ({entry.value}) cannot be loaded: {error!r}") from error
    offers: dict[int, object] = {}
    for name, source in sources.items():
        offered = [
            each for each in (vars(source).values() if isinstance(source, ModuleType) else [source]) if _fits(each)
        ]
        if not offered:
            raise UsageError(
                f"the plug-in {name} defines no Framework with an api, no admission check and no controller"
            )
        offers |= {id(each): each for each in offered}
    plugged = Plugged()
    for offer in offers.values():
        if isinstance(offer, CustomCheck):
            plugged.parts += offer.parts()
        elif isinstance(offer, Controller | Webhook | Task | Route):
            plugged.parts.append(offer)
        elif isinstance(offer, type) and issubclass(offer, Framework):
            if lacking := ", ".join(f"{method}()" for method in sorted(offer.__abstractmethods__)):
                raise UsageError(f"the framework {offer.name} does not define {lacking}")
            plugged.frameworks.append(offer)
    return plugged


def _fits(value: object) -> bool:
    if isinstance(value, type):
        return issubclass(value, Framework) and "view" in vars(value) and value not in BUILT_IN
    return isinstance(value, CustomCheck | Controller | Webhook | Task | Route)
