"""The devices that drivers have published."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from trimtab.queue.devices.kinds import Device, ResourceSlice
from trimtab.queue.devices.selectors import selects

REMEMBERED_SELECTIONS = 64


class Inventory:
    """Remembers for each slice what matched, so that a change to one slice costs the evaluation of that one."""

    def __init__(self) -> None:
        self._slices: dict[str, tuple[ResourceSlice, dict[tuple[str, ...], list[Device]]]] = {}

    def set(self, name: str, published: ResourceSlice | None) -> None:
        self._slices.pop(name, None)
        if published:
            self._slices[name] = published, {}

    def matching(self, selectors: tuple[str, ...], driver: str = "") -> Iterator[Device]:
        """Raises SelectorError. A pool counts at its newest generation, once all its slices are there."""
        pools: dict[tuple[str, str], list[ResourceSlice]] = defaultdict(list)
        for published, _ in self._slices.values():
            if driver in ("", published.spec.driver):
                pools[published.spec.driver, published.spec.pool.name].append(published)
        for slices in pools.values():
            newest = max(each.spec.pool.generation for each in slices)
            current = [each for each in slices if each.spec.pool.generation == newest]
            if len(current) == current[0].spec.pool.resource_slice_count:
                for published in current:
                    yield from self._matching_in(published, selectors)

    def _matching_in(self, published: ResourceSlice, selectors: tuple[str, ...]) -> list[Device]:
        spec, (_, known) = published.spec, self._slices[published.name]
        if selectors not in known:
            if len(known) >= REMEMBERED_SELECTIONS:
                known.clear()
            known[selectors] = [
                device for device in spec.devices if all(selects(each, spec.driver, device) for each in selectors)
            ]
        return known[selectors]
