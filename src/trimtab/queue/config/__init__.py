"""Kueue's Configuration, resolved: versions, defaults and feature gates have all been applied."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from trimtab.kube.errors import UsageError
from trimtab.kube.selectors import LabelSelector, Requirement, selects
from trimtab.queue.config import gates
from trimtab.queue.config.reading import read_file
from trimtab.queue.config.sections import AdmissionFairSharing, File, Resources, Retention, Strategy, WaitForPodsReady

DEFAULT_NAMESPACE = "kueue-system"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class PodsReady:
    """How long admitted pods may take to become ready, and what happens when they do not."""

    timeout: timedelta
    recovery_timeout: timedelta | None
    block_admission: bool
    order_by_eviction: bool
    retry_limit: int | None
    first_backoff: timedelta
    longest_backoff: timedelta

    @classmethod
    def of(cls, section: WaitForPodsReady) -> PodsReady:
        timeout, requeuing = section.timeout or timedelta(minutes=30), section.requeuing_strategy
        return cls(
            timeout=timeout,
            recovery_timeout=timeout if section.recovery_timeout is None else section.recovery_timeout or None,
            block_admission=section.block_admission,
            order_by_eviction=requeuing.timestamp == "Eviction",
            retry_limit=requeuing.backoff_limit_count,
            first_backoff=timedelta(seconds=requeuing.backoff_base_seconds),
            longest_backoff=timedelta(seconds=requeuing.backoff_max_seconds),
        )

    def backoff(self, earlier_retries: int) -> timedelta:
        doubled = self.first_backoff.total_seconds() * 2 ** min(earlier_retries, 31)
        return timedelta(seconds=min(doubled, self.longest_backoff.total_seconds()))


class Configuration:
    """`Configuration()` is Kueue's defaults. `own_namespace` is where the operator runs, unless the file says."""

    def __init__(self, file: File | None = None, own_namespace: str = DEFAULT_NAMESPACE) -> None:
        self.file: Final = (file := file or File())
        self.namespace: Final = file.namespace or own_namespace

        self.frameworks: Final = file.integrations.frameworks or ("batch/job",)
        self.external_frameworks: Final = file.integrations.external_frameworks
        self.label_keys_to_copy: Final = file.integrations.label_keys_to_copy
        self.manage_jobs_without_queue_name: Final = file.manage_jobs_without_queue_name
        all_but_system = Requirement(key=_NAMESPACE_NAME, operator="NotIn", values=("kube-system", self.namespace))
        self.managed_namespaces: Final[LabelSelector] = file.managed_jobs_namespace_selector or LabelSelector(
            match_expressions=(all_but_system,)
        )

        self.pods_ready: Final = (
            None if self.enabled("DisableWaitForPodsReady") else PodsReady.of(file.wait_for_pods_ready)
        )
        self.retention: Final[Retention] = file.object_retention_policies.workloads
        self.fair_sharing: Final[tuple[Strategy, ...]] = (
            file.fair_sharing.preemption_strategies if file.fair_sharing else ()
        )
        self.admission_fair_sharing: Final[AdmissionFairSharing | None] = (
            file.admission_fair_sharing if self.enabled("AdmissionFairSharing") else None
        )
        self.resources: Final[Resources] = (
            file.resources
            if self.enabled("QuotaCheckStrategy")
            else replace(file.resources, quota_check_strategy="BlockUndeclared")
        )

    def enabled(self, gate: str) -> bool:
        """For the gates in `gates.HONOURED`."""
        return self.file.feature_gates.get(gate, gates.HONOURED[gate])

    def without_effect(self) -> list[str]:
        """The settings in the file that were accepted although they mean nothing here."""
        file = self.file
        given = {
            "pprofBindAddress": file.pprof_bind_address,
            "controller.cacheSyncTimeout": file.controller.cache_sync_timeout,
            "multiKueue.clusterProfile": file.multi_kueue.cluster_profile,
        }
        idle_gates = (f"featureGates.{gate}" for gate in file.feature_gates if gate in gates.WITHOUT_MEANING)
        return [*(name for name, value in given.items() if value), *idle_gates]


def load(path: Path | None, own_namespace: str = DEFAULT_NAMESPACE) -> Configuration:
    """Raises `UsageError`."""
    config = Configuration(read_file(path) if path else None, own_namespace)
    # Gating the pods there would keep the control plane, or this operator, from coming back.
    for namespace in ("kube-system", config.namespace):
        if "pod" in config.frameworks and selects(config.managed_namespaces, {_NAMESPACE_NAME: namespace}):
            raise UsageError(
                f"{path}: with the pod integration, managedJobsNamespaceSelector must leave out {namespace}"
            )
    return config
