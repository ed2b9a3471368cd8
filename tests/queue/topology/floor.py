"""Small clusters for tests of placement."""

from trimtab.kube.builtin.pods import Node, PodSpec
from trimtab.kube.model import convert
from trimtab.kube.quantity import Quantity
from trimtab.queue.api.queues import ResourceFlavorSpec
from trimtab.queue.api.topology import HOSTNAME, SliceConstraint, TopologyRequest
from trimtab.queue.topology import Datacenter, Demand, Misfit, NodeFilter, needs_of

BLOCK, RACK, HOST = LEVELS = ("block", "rack", HOSTNAME)


def node(name, cpus, *, labels=None, ready=True, pods=110, **spec):
    """The name, such as b1-r2-n3, gives the block and the rack."""
    block, rack, _ = name.split("-")
    return convert(
        {
            "metadata": {"name": name, "labels": {BLOCK: block, RACK: rack, HOST: name} | (labels or {})},
            "spec": spec,
            "status": {
                "allocatable": {"cpu": cpus, "pods": pods},
                "conditions": [{"type": "Ready", "status": str(ready)}],
            },
        },
        Node,
    )


def add_flavor(datacenter, name, levels=LEVELS, **spec):
    datacenter.set_flavor(name, convert(spec, ResourceFlavorSpec), levels)


def occupy(datacenter, placement, sign=1):
    datacenter.charge(placement, sign)
    datacenter.charge_actual(placement, sign)


def needs(cpus):
    return needs_of({"cpu": Quantity(cpus)})


def datacenter_of(cpus, levels=LEVELS, **options):
    datacenter = Datacenter(**options)
    add_flavor(datacenter, "f", levels)
    for name, amount in cpus.items():
        datacenter.set_node(name, node(name, amount))
    return datacenter


def demand(count, *, name="main", flavor="f", cpus=1, pod=None, layers=(), group=None, **request):
    constraints = tuple(SliceConstraint(topology=level, size=size) for level, size in layers)
    asked = TopologyRequest(podset_slice_required_topology_constraints=constraints, pod_set_group_name=group, **request)
    spec = convert(pod or {}, PodSpec)
    nodes = NodeFilter(tuple(spec.node_selector.items()), spec.required_nodes, spec.tolerations)
    return Demand(name, flavor, count, needs(cpus), nodes, asked)


def where(placement, pod_set="main"):
    """Pods by node name, or None for a Workload that does not fit."""
    if isinstance(placement, Misfit):
        return None
    claim = next(claim for claim in placement.claims if claim.pod_set == pod_set)
    return {"/".join(address): pods for address, pods in claim.pods.items()}
