"""Small clusters for tests of placement."""

from trimtab.kube.builtin.pods import Node, PodSpec
from trimtab.kube.model import convert
from trimtab.queue.api import ResourceFlavor, Topology
from trimtab.queue.api.topology import HOSTNAME, SliceConstraint, TopologyRequest
from trimtab.queue.topology import Datacenter, Demand, Misfit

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
    topology = {"metadata": {"name": name}, "spec": {"levels": [{"nodeLabel": level} for level in levels]}}
    flavor = convert({"metadata": {"name": name}, "spec": {"topologyName": name, **spec}}, ResourceFlavor)
    datacenter.set_topology(name, convert(topology, Topology))
    datacenter.set_flavor(name, flavor)
    return flavor


def datacenter_of(cpus, levels=LEVELS, **options):
    datacenter = Datacenter(**options)
    add_flavor(datacenter, "f", levels)
    for name, amount in cpus.items():
        datacenter.set_node(name, node(name, amount))
    return datacenter


def demand(count, *, name="main", flavor="f", cpus=1, pod=None, layers=(), group=None, **request):
    constraints = tuple(SliceConstraint(topology=level, size=size) for level, size in layers)
    asked = TopologyRequest(podset_slice_required_topology_constraints=constraints, pod_set_group_name=group, **request)
    return Demand(name, flavor, count, {"cpu": cpus * 1000}, convert(pod or {}, PodSpec), asked)


def where(placement, pod_set="main"):
    """Pods by node name, or None for a Workload that does not fit."""
    if isinstance(placement, Misfit):
        return None
    claim = next(claim for claim in placement.claims if claim.pod_set == pod_set)
    return {"/".join(address): pods for address, pods in claim.pods.items()}
