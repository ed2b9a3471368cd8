"""The scheduler at work: fed from the cache, with its decisions and the queues' statuses written back."""

from __future__ import annotations

from trimtab import Part
from trimtab.queue.config import Configuration
from trimtab.queue.controllers.flavors import resource_flavors
from trimtab.queue.controllers.scheduling import scheduling
from trimtab.queue.controllers.statuses import Statuses
from trimtab.queue.topology.controllers import Placements, topologies, ungater


def parts(config: Configuration) -> list[Part]:
    statuses, placements = Statuses(config), Placements(config)
    found: list[Part] = [scheduling(config, statuses, placements), *statuses.controllers, resource_flavors()]
    if config.enabled("TopologyAwareScheduling"):
        found += [placements.controller, ungater(), topologies()]
    return found
