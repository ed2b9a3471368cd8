"""A ResourceFlavor stays for as long as a ClusterQueue offers it."""

from __future__ import annotations

from trimtab import Context, Controller, Index, Waiting
from trimtab.queue.api import ClusterQueue, ResourceFlavor, keys

_OFFERING = Index(ClusterQueue, lambda queue: queue.spec.flavor_names)


def resource_flavors() -> Controller[ResourceFlavor]:
    flavors = Controller(
        ResourceFlavor,
        watches=[ClusterQueue],
        # Whoever takes the finalizer off is about to delete the flavor by force, so an edit does not put it back.
        wake_if=lambda old, new, cache: old is None or old.uid != new.uid or new.deleting,
    )

    @flavors.finalizer(keys.IN_USE)
    async def wait_until_not_offered(flavor: ResourceFlavor, ctx: Context[ResourceFlavor]) -> None:
        if queues := ctx.lookup(_OFFERING, flavor.name):
            raise Waiting("InUse", f"ClusterQueue {min(queue.name for queue in queues)} still offers it")

    return flavors
