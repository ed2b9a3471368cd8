"""How an admission check asks an autoscaler for capacity."""

from __future__ import annotations

from typing import Annotated, Literal

from trimtab.kube.model import Model
from trimtab.kube.resource import Resource
from trimtab.kube.schema import ListMap, ListSet, Schema
from trimtab.queue.api import v1beta1
from trimtab.queue.api.fields import API, QUALIFIED_NAME, Int32, ObjectName, items, length, matching

MergePolicy = Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"]


class RetryStrategy(Model):
    backoff_limit_count: Int32 = 3
    backoff_base_seconds: Int32 = 60
    backoff_max_seconds: Int32 = 1800


class SelectorFromDetail(Model):
    key: Annotated[str, length(317, least=1), matching(QUALIFIED_NAME)]
    value_from_provisioning_class_detail: Annotated[str, length(32768, least=1)]


class PodSetUpdates(Model):
    node_selector: Annotated[tuple[SelectorFromDetail, ...], ListMap("key"), items(8)] = ()


class ProvisioningRequestConfigSpec(Model):
    provisioning_class_name: Annotated[ObjectName, length(253, least=1)]
    parameters: Annotated[dict[str, Annotated[str, length(255)]], Schema({"maxProperties": 100})] = {}
    managed_resources: Annotated[tuple[str, ...], ListSet, items(100)] = ()
    retry_strategy: Annotated[RetryStrategy, Schema({"default": {}})] = RetryStrategy()
    pod_set_updates: PodSetUpdates | None = None
    pod_set_merge_policy: MergePolicy | None = None


class ProvisioningRequestConfig(
    Resource, api=API, namespaced=False, short_names=("prc",), older_versions=(v1beta1.VERSION,)
):
    """What the ProvisioningRequests of an admission check look like, and how often they are tried."""

    spec: ProvisioningRequestConfigSpec | None = None
