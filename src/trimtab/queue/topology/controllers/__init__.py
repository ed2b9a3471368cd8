"""What acts on placements in a cluster. The scheduler itself makes the first placement of a Workload."""

from trimtab.queue.topology.controllers.placements import Placements
from trimtab.queue.topology.controllers.topologies import topologies
from trimtab.queue.topology.controllers.ungater import ungater

__all__ = ["Placements", "topologies", "ungater"]
