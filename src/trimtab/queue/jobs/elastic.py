"""Jobs that are resized while they run: the chain of their Workloads, and letting their pods go as quota comes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from trimtab import (
    Cache,
    Context,
    Controller,
    Index,
    Json,
    Key,
    Model,
    NotFound,
    Resource,
    Right,
    Watch,
    replace,
    together,
)
from trimtab.kube.builtin.pods import SchedulingGate
from trimtab.queue.api import PodSet, Workload, conditions, keys, reasons, states
from trimtab.queue.jobs.podsets import same_pods
from trimtab.queue.metrics import History

_GATE = SchedulingGate(name=keys.ELASTIC_GATE)


def slice_annotations(name: str, replacing: Workload | None) -> dict[str, str]:
    if replacing is None:
        return {keys.ELASTIC_JOB: "true", keys.SLICE_NAME: name}
    first = replacing.metadata.annotations.get(keys.SLICE_NAME, replacing.name)
    return slice_annotations(first, None) | {keys.SLICE_REPLACEMENT_FOR: str(replacing.key)}


def replaced_name(workload: Workload) -> str:
    return workload.metadata.annotations.get(keys.SLICE_REPLACEMENT_FOR, "").rpartition("/")[2]


def failed_to_start(workload: Workload) -> bool:
    finished = states.condition_if(workload, conditions.FINISHED)
    return finished is not None and finished.reason == reasons.FAILED_TO_START


@dataclass(frozen=True)
class Slices:
    """A job's Workloads, sorted out. At most one holds quota for it, and at most one waits for more."""

    holding: Workload | None
    waiting: Workload | None
    spent: list[tuple[Workload, str]]
    """The others, each with the reason to finish it for."""

    @classmethod
    def of(cls, oldest_first: Sequence[Workload]) -> Self:
        live = [workload for workload in oldest_first if not states.is_finished(workload)]
        reserved = [workload for workload in live if states.is_reserved(workload)]
        superseded = set(map(replaced_name, reserved))
        holding = next((workload for workload in reversed(reserved) if workload.name not in superseded), None)
        replaced = set(map(replaced_name, live))
        candidates = [
            workload
            for workload in live
            if not states.is_reserved(workload)
            and workload.name not in replaced
            and (holding is None or replaced_name(workload) == holding.name)
        ]
        waiting = candidates[-1] if candidates else None
        spent = [
            (workload, reasons.SLICE_REPLACED if workload.name in replaced else reasons.OUT_OF_SYNC)
            for workload in oldest_first
            if workload is not holding and workload is not waiting
        ]
        return cls(holding, waiting, spent)


def differs_only_in_size(workload: Workload, wanted: Sequence[PodSet]) -> bool:
    queued = workload.spec.pod_sets
    same_names = [each.name for each in queued] == [each.name for each in wanted]
    return same_names and all(map(same_pods, queued, wanted))


def grows(workload: Workload, wanted: Sequence[PodSet]) -> bool:
    return any(new.count > old.count for old, new in zip(workload.spec.pod_sets, wanted, strict=True))


def resized(workload: Workload, wanted: Sequence[PodSet]) -> Workload:
    pod_sets = tuple(replace(old, count=new.count) for old, new in zip(workload.spec.pod_sets, wanted, strict=True))
    return replace(workload, spec=replace(workload.spec, pod_sets=pod_sets))


class _Gates(Model, gc=False):
    scheduling_gates: tuple[SchedulingGate, ...] = ()


class _Phase(Model, gc=False):
    phase: str = ""


class AdmittedPod(Resource, api="v1", kind="Pod", external=True, gc=False):
    """The little that is needed of each pod of an admitted job."""

    spec: _Gates = _Gates()
    status: _Phase = _Phase()


def _chain(obj: Resource | None) -> list[Key]:
    """A chain of Workloads is known by the name of its first, which they and their pods all carry."""
    first = obj.metadata.annotations.get(keys.SLICE_NAME) if obj else None
    return [Key(obj.namespace, first)] if obj and first else []


def _chain_changed(old: Resource | None, new: Resource | None, cache: Cache) -> Iterable[Key]:
    return _chain(new or old)


def _in_chain(obj: Resource) -> Iterable[Hashable]:
    return _chain(obj)


_SLICES, _PODS = Index(Workload, _in_chain), Index(AdmittedPod, _in_chain)


def pods_to_let_go(workload: Workload, pods: Iterable[AdmittedPod]) -> list[AdmittedPod]:
    """As many gated pods as the Workload has room for."""
    room, gated = Counter({pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}), []
    for pod in sorted(pods, key=lambda pod: (_GATE in pod.spec.scheduling_gates, pod.name)):
        is_gated, pod_set = _GATE in pod.spec.scheduling_gates, pod.metadata.labels[keys.POD_SET]
        if pod.status.phase not in ("Succeeded", "Failed") and not (is_gated and pod.deleting):
            room[pod_set] -= 1
            if is_gated and room[pod_set] >= 0:
                gated.append(pod)
    return gated


def _without_gate(pod: AdmittedPod) -> Json | None:
    others = [gate for gate in pod.spec.scheduling_gates if gate != _GATE]
    return {"spec": {"schedulingGates": others or None}} if _GATE in pod.spec.scheduling_gates else None


def ungater() -> Controller[Workload]:
    """Its keys are chains, whose first Workload may be long gone."""
    watches: list[Watch[Any]] = [Watch(Workload, _chain_changed), Watch(AdmittedPod, _chain_changed)]
    controller = Controller(
        Workload,
        name="elastic-pods",
        watches=watches,
        wake_if=lambda *change: False,
        rights=[Right(AdmittedPod, "get patch")],
    )

    @controller.gone
    async def let_pods_go(chain: Key, ctx: Context[Workload]) -> None:
        async def ungate(pod: AdmittedPod, workload: Workload) -> None:
            with suppress(NotFound):
                await ctx.writer.update_with(pod, _without_gate)
                ctx.use(History).gate_removed(keys.ELASTIC_GATE, workload, False)

        cache = ctx.cluster.cache
        holding = Slices.of(list(cache.lookup(_SLICES, chain))).holding
        if holding and states.is_admitted(holding) and not states.is_evicted(holding):
            await together(ungate(pod, holding) for pod in pods_to_let_go(holding, cache.lookup(_PODS, chain)))

    @controller.reconcile
    async def reconcile(first: Workload, ctx: Context[Workload]) -> None:
        await let_pods_go(first.key, ctx)

    return controller
