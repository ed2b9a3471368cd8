"""MultiKueue: the other clusters that jobs can be sent to."""

from __future__ import annotations

from typing import Annotated, Literal

from trimtab.kube.model import Model
from trimtab.kube.resource import Resource
from trimtab.kube.schema import Column, Rule
from trimtab.kube.status import BareStatus
from trimtab.queue.api import v1beta1
from trimtab.queue.api.fields import API, Conditions, items, length
from trimtab.queue.api.workload import ClusterName


class KubeConfig(Model):
    location: Annotated[str, length(256, least=1)]
    location_type: Literal["Secret", "Path"] = "Secret"


class ClusterProfileRef(Model):
    name: Annotated[str, length(256, least=1)]


class ClusterSource(Model):
    kube_config: KubeConfig | None = None
    cluster_profile_ref: ClusterProfileRef | None = None


class MultiKueueClusterSpec(Model):
    cluster_source: Annotated[
        ClusterSource,
        Rule("has(self.kubeConfig) != has(self.clusterProfileRef)", "give either kubeConfig or clusterProfileRef"),
    ]


class MultiKueueClusterStatus(BareStatus):
    conditions: Conditions = ()


class MultiKueueCluster(
    Resource, api=API, namespaced=False, short_names=("mkc",), conversions=(v1beta1.MULTIKUEUE_CLUSTER,)
):
    """A worker cluster, and where its kubeconfig is."""

    columns = (Column("Connected", ".status.conditions[?(@.type=='Active')].status", "string"),)

    spec: MultiKueueClusterSpec | None = None
    status: MultiKueueClusterStatus = MultiKueueClusterStatus()


class MultiKueueConfigSpec(Model):
    clusters: Annotated[
        tuple[ClusterName, ...],
        items(20, least=1),
        Rule("self.all(name, self.exists_one(other, other == name))", "a cluster can be named only once"),
    ]
    quota_management: Literal["Manual", "Automated"] | None = None


class MultiKueueConfig(
    Resource, api=API, namespaced=False, short_names=("mkconf",), conversions=(v1beta1.MULTIKUEUE_CONFIG,)
):
    """The workers among which an admission check dispatches."""

    spec: MultiKueueConfigSpec | None = None
