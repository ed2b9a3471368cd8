"""Keeps a Topology for as long as a flavor names it."""

from __future__ import annotations

from trimtab import Context, Controller, Index, Waiting
from trimtab.queue.api import ResourceFlavor, Topology, keys

_USING = Index(ResourceFlavor, lambda flavor: (flavor.spec.topology_name,))


def topologies() -> Controller[Topology]:
    controller = Controller(Topology, watches=[ResourceFlavor])

    @controller.finalizer(keys.IN_USE)
    async def wait_until_unused(topology: Topology, ctx: Context[Topology]) -> None:
        if users := sorted(flavor.name for flavor in ctx.lookup(_USING, topology.name)):
            raise Waiting("InUse", f"still named by the ResourceFlavor {', '.join(users)}")

    return controller
