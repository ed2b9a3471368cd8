"""Topology-aware scheduling: which nodes the pods of a Workload get.

What is exported here is pure. `controllers` acts on it in a cluster.
"""

from trimtab.queue.topology.datacenter import Datacenter
from trimtab.queue.topology.demands import UNCONSTRAINED, Demand, asks_for_topology, request_fault
from trimtab.queue.topology.ledger import When
from trimtab.queue.topology.nodes import Needs, NodeFilter, needs_of
from trimtab.queue.topology.ranks import is_placed
from trimtab.queue.topology.results import Misfit, Placement

__all__ = [
    "UNCONSTRAINED",
    "Datacenter",
    "Demand",
    "Misfit",
    "Needs",
    "NodeFilter",
    "Placement",
    "When",
    "asks_for_topology",
    "is_placed",
    "needs_of",
    "request_fault",
]
