"""The conditions of MultiKueueClusters, and of the admission checks that use them."""

from __future__ import annotations

import asyncio
from datetime import timedelta
from pathlib import Path
from typing import Any

from trimtab import (
    READ,
    Context,
    Controller,
    Key,
    Right,
    UnsafeKubeconfig,
    UsageError,
    Waiting,
    find_condition,
    holds,
)
from trimtab.kube.builtin.core import Secret
from trimtab.kube.kubeconfig import read_credential
from trimtab.queue.api import AdmissionCheck, keys
from trimtab.queue.api.conditions import ACTIVE
from trimtab.queue.api.multikueue import KubeConfig, MultiKueueCluster, MultiKueueConfig, MultiKueueConfigSpec
from trimtab.queue.checks.verdicts import is_run_by, parameters_of
from trimtab.queue.config import Configuration
from trimtab.queue.multikueue.workers import Workers

SECRET_KEY = "kubeconfig"
REREAD_FILE = timedelta(seconds=10)


async def config_of(ctx: Context[Any], check: str) -> MultiKueueConfigSpec:
    """Raises `Waiting`."""
    config = await parameters_of(ctx, check, MultiKueueConfig, "BadConfig")
    if config.spec is None:
        raise Waiting("BadConfig", f"the MultiKueueConfig {config.name} names no cluster")
    return config.spec


def _read_file(path: str) -> bytes:
    if not Path(path).is_file():
        raise UsageError(f"there is no file {path}")
    return read_credential("location", path)


async def _read(ctx: Context[Any], source: KubeConfig, namespace: str) -> bytes:
    if source.location_type == "Path":
        ctx.requeue(after=REREAD_FILE)
        return await asyncio.to_thread(_read_file, source.location)
    secret = await ctx.follow(Secret, source.location, namespace)
    if secret is None or SECRET_KEY not in secret.data:
        raise UsageError(f"there is no Secret {source.location} in {namespace} that has the key {SECRET_KEY}")
    return secret.data[SECRET_KEY]


def connecting(workers: Workers, config: Configuration) -> Controller[MultiKueueCluster]:
    controller = Controller(MultiKueueCluster, workers=4, rights=[Right(Secret, READ, namespace=config.namespace)])
    workers.reporter = controller

    @controller.reconcile
    async def connect(declared: MultiKueueCluster, ctx: Context[MultiKueueCluster]) -> None:
        worker, before = workers.named(declared.name), find_condition(declared.status.conditions, ACTIVE)
        if worker.link is None and before and before.status == "False" and before.last_transition_time:
            worker.lost_since = before.last_transition_time

        async def refuse(reason: str, message: str) -> None:
            await workers.disconnect(ctx.cluster, worker, message)
            ctx.set_condition(ACTIVE, False, reason, message)

        source = declared.spec and declared.spec.cluster_source.kube_config
        if not source:
            await refuse("MultiKueueClusterProfileFeatureDisabled", "only clusterSource.kubeConfig is supported")
            return
        try:
            await workers.connect(ctx.cluster, worker, await _read(ctx, source, config.namespace))
        except UsageError as error:
            await refuse("InsecureKubeConfig" if isinstance(error, UnsafeKubeconfig) else "BadKubeConfig", str(error))
            return
        if worker.connected:
            ctx.set_condition(ACTIVE, True, ACTIVE, "Connected")
        elif worker.fault:
            ctx.set_condition(ACTIVE, False, "ClientConnectionFailed", worker.fault)

    @controller.gone
    async def forget(key: Key, ctx: Context[MultiKueueCluster]) -> None:
        await workers.disconnect(ctx.cluster, workers.named(key.name), "its MultiKueueCluster is gone")

    return controller


def announcing() -> Controller[AdmissionCheck]:
    controller = Controller(
        AdmissionCheck,
        name="multikueue_admissioncheck",
        watches=[MultiKueueCluster],
        wake_if=lambda old, new, cache: is_run_by(keys.MULTIKUEUE_CONTROLLER, new),
        workers=1,
        rights=[Right(MultiKueueConfig, READ)],
    )

    @controller.reconcile
    async def announce(check: AdmissionCheck, ctx: Context[AdmissionCheck]) -> None:
        if not is_run_by(keys.MULTIKUEUE_CONTROLLER, check):
            return
        try:
            config = await config_of(ctx, check.name)
        except Waiting as fault:
            ctx.set_condition(ACTIVE, False, fault.reason, str(fault))
            return
        faults = []
        for name in config.clusters:
            declared = ctx.get(MultiKueueCluster, name)
            if not (declared and holds(declared.status.conditions, ACTIVE)):
                faults.append(f"{name} is not connected" if declared else f"there is no MultiKueueCluster {name}")
        usable = len(faults) < len(config.clusters)
        reason = "NoUsableClusters" if not usable else "SomeActiveClusters" if faults else ACTIVE
        if config.quota_management == "Automated":
            faults.append("quotaManagement: Automated is not supported, so quotas stay as they are written")
        ctx.set_condition(ACTIVE, usable, reason, "; ".join(faults) or "All its workers are connected")

    return controller
