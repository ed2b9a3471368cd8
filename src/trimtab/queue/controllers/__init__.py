"""The scheduler at work: fed from the cache, with its decisions and the queues' statuses written back."""

from __future__ import annotations

from trimtab import Part
from trimtab.queue.config import Configuration
from trimtab.queue.controllers.flavors import resource_flavors
from trimtab.queue.controllers.scheduling import scheduling
from trimtab.queue.controllers.statuses import Statuses


def parts(config: Configuration) -> list[Part]:
    statuses = Statuses(config)
    return [scheduling(config, statuses), *statuses.controllers, resource_flavors()]
