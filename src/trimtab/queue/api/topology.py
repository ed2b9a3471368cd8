"""Topologies, what a pod set asks of one, and where it was placed."""

from __future__ import annotations

from typing import Annotated

from trimtab.kube.model import Model
from trimtab.kube.resource import Resource
from trimtab.kube.schema import Immutable, Rule
from trimtab.queue.api import v1beta1
from trimtab.queue.api.fields import API, QUALIFIED_NAME, Int32, Positive, items, length, matching

HOSTNAME = "kubernetes.io/hostname"

LabelValue = Annotated[str, length(63)]
LabelKey = Annotated[str, length(317)]


class TopologyLevel(Model):
    node_label: Annotated[str, length(316, least=1), matching(QUALIFIED_NAME)]


class TopologySpec(Model):
    levels: Annotated[
        tuple[TopologyLevel, ...],
        items(16, least=1),
        Immutable,
        Rule("self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))", "a label names one level only"),
        Rule(
            f"self[size(self) - 1].nodeLabel == '{HOSTNAME}' || self.all(level, level.nodeLabel != '{HOSTNAME}')",
            f"{HOSTNAME} can only be the last level",
        ),
    ]


class Topology(Resource, api=API, older_versions=(v1beta1.VERSION,), namespaced=False, short_names=("topo",)):
    """The node labels that divide a cluster, from the widest to the narrowest."""

    spec: TopologySpec


class SliceConstraint(Model, gc=False):
    topology: Annotated[str, length(63, least=1)]
    size: Positive


class TopologyRequest(Model, gc=False):
    required: LabelValue | None = None
    preferred: LabelValue | None = None
    unconstrained: bool | None = None
    pod_index_label: LabelKey | None = None
    sub_group_index_label: LabelKey | None = None
    sub_group_count: Int32 | None = None
    pod_set_group_name: Annotated[str, length(256)] | None = None
    pod_set_slice_required_topology: LabelValue | None = None
    pod_set_slice_size: Int32 | None = None
    podset_slice_required_topology_constraints: Annotated[tuple[SliceConstraint, ...], items(3)] = ()


_OneForm = Rule("has(self.universal) ? !has(self.individual) : has(self.individual)", "set universal or individual")


class IndividualValues(Model, gc=False):
    """One label value for each domain: the prefix, its root and the suffix."""

    prefix: LabelValue | None = None
    suffix: LabelValue | None = None
    roots: Annotated[tuple[LabelValue, ...], items(100_000, least=1)]


class LevelValues(Model, gc=False):
    universal: LabelValue | None = None
    individual: IndividualValues | None = None


class PodCounts(Model, gc=False):
    universal: Positive | None = None
    individual: Annotated[tuple[Positive, ...], items(100_000, least=1)] = ()


class TopologySlice(Model, gc=False):
    domain_count: Positive
    values_per_level: Annotated[tuple[Annotated[LevelValues, _OneForm], ...], items(16, least=1)]
    pod_counts: Annotated[PodCounts, _OneForm]


_CheckedSlice = Annotated[
    TopologySlice,
    Rule(
        "has(self.podCounts.individual) ? self.domainCount == size(self.podCounts.individual) : true",
        "podCounts.individual needs one count for each domain",
    ),
    Rule(
        "!self.valuesPerLevel.exists(v, has(v.individual) && self.domainCount != size(v.individual.roots))",
        "individual values need one root for each domain",
    ),
]


class TopologyAssignment(Model, gc=False):
    levels: Annotated[tuple[LabelKey, ...], items(16, least=1)]
    slices: Annotated[tuple[_CheckedSlice, ...], items(1000)]


CheckedAssignment = Annotated[
    TopologyAssignment,
    Rule(
        "!self.slices.exists(s, size(self.levels) != size(s.valuesPerLevel))",
        "each slice needs one entry in valuesPerLevel for each level",
    ),
]
