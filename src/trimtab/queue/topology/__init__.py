"""Topology-aware scheduling: which nodes the pods of a Workload get.

What is exported here is pure. `controllers` connects it to a cluster.
"""

from trimtab.queue.topology.datacenter import Datacenter, flavor_mismatch
from trimtab.queue.topology.demands import Demand, asks_for_topology
from trimtab.queue.topology.results import Misfit, Placement

__all__ = ["Datacenter", "Demand", "Misfit", "Placement", "asks_for_topology", "flavor_mismatch"]
