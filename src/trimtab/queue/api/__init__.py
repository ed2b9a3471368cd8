"""Kueue's API, `kueue.x-k8s.io/v1beta2`: its kinds, its vocabulary, and the life of a Workload."""

from trimtab.queue.api.checks import AdmissionCheck, required_checks
from trimtab.queue.api.multikueue import MultiKueueCluster, MultiKueueConfig
from trimtab.queue.api.provisioning import ProvisioningRequestConfig
from trimtab.queue.api.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from trimtab.queue.api.topology import Topology
from trimtab.queue.api.workload import (
    Admission,
    PodSet,
    PodSetAssignment,
    Workload,
    WorkloadPriorityClass,
    WorkloadSpec,
    WorkloadStatus,
)

KINDS = (
    *(Workload, ClusterQueue, LocalQueue, ResourceFlavor, WorkloadPriorityClass, Cohort, AdmissionCheck, Topology),
    *(MultiKueueCluster, MultiKueueConfig, ProvisioningRequestConfig),
)

__all__ = [
    "KINDS",
    "Admission",
    "AdmissionCheck",
    "ClusterQueue",
    "Cohort",
    "LocalQueue",
    "MultiKueueCluster",
    "MultiKueueConfig",
    "PodSet",
    "PodSetAssignment",
    "ProvisioningRequestConfig",
    "ResourceFlavor",
    "Topology",
    "Workload",
    "WorkloadPriorityClass",
    "WorkloadSpec",
    "WorkloadStatus",
    "required_checks",
]
