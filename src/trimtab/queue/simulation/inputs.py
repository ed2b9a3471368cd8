"""The files that a simulation is given."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from trimtab import Json, Resource, UsageError, replace
from trimtab.kube.conversion import Unconvertible, converted
from trimtab.kube.model import convert
from trimtab.kube.yaml import decode_text, read_manifests
from trimtab.queue.api import ClusterQueue, Cohort, ResourceFlavor, WorkloadPriorityClass
from trimtab.queue.devices import DEVICE_KINDS
from trimtab.queue.scheduler import KINDS
from trimtab.queue.simulation.history import History, read_recording
from trimtab.queue.simulation.sheet import read_sheet
from trimtab.queue.webhooks.faults import Faults
from trimtab.queue.webhooks.quotas import cluster_queue_faults, cohort_faults, flavor_faults

MAX_HISTORY_BYTES = 2**30

_READ: tuple[type[Resource], ...] = (*DEVICE_KINDS, *KINDS, WorkloadPriorityClass)
_KINDS = {(kind.api.group, kind.api.kind): kind for kind in _READ}
_FAULTS: dict[type[Resource], Callable[[Any], Faults]] = {
    ClusterQueue: cluster_queue_faults,
    Cohort: cohort_faults,
    ResourceFlavor: flavor_faults,
}


def read_history(path: Path) -> History:
    """A recording or a CSV file, or with `-` standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(MAX_HISTORY_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_HISTORY_BYTES:
        raise UsageError(f"{path} is larger than {MAX_HISTORY_BYTES // 2**30} GiB")
    text = decode_text(data, str(path)).replace("\ufeff", "")
    return (read_recording if text.lstrip().startswith("{") else read_sheet)(text, str(path))


def read_objects(paths: Iterable[Path], namespace: str) -> list[Resource]:
    """Those that scheduling depends on. What the webhooks would refuse is refused here."""
    objects = []
    for path in paths:
        found = [obj for manifest in read_manifests(path) if (obj := _object(manifest, namespace, path))]
        if not found:
            raise UsageError(f"{path} holds no queue, nor anything else that scheduling depends on")
        objects += found
    return objects


def _unknown(given: Any, read: Any, path: str) -> Iterator[str]:
    """The fields that decoding has ignored. A misspelt limit would otherwise be simulated as none."""
    if isinstance(read, msgspec.Struct) and isinstance(given, dict):
        attributes = dict(zip(read.__struct_encode_fields__, read.__struct_fields__, strict=True))
        for name, value in given.items():
            if name in attributes:
                yield from _unknown(value, getattr(read, attributes[name]), f"{path}.{name}")
            else:
                yield f"{path}.{name}"
    elif isinstance(read, tuple) and isinstance(given, list):
        for index, (value, item) in enumerate(zip(given, read, strict=True)):
            yield from _unknown(value, item, f"{path}[{index}]")


def _object(manifest: Json, namespace: str, path: Path) -> Resource | None:
    group, _, version = manifest["apiVersion"].rpartition("/")
    if not (kind := _KINDS.get((group, manifest["kind"]))):
        return None
    if version not in kind.api.versions:
        raise UsageError(f"{path}: a {kind.api.kind} has no version {version}")
    try:
        fields = converted(kind.api, _without_nulls(manifest), kind.api.version)
        obj = convert(fields, kind)
    except (msgspec.ValidationError, Unconvertible) as error:
        raise UsageError(f"{path}: a {kind.api.kind} cannot be read: {error}") from None
    if not obj.name:
        raise UsageError(f"{path}: a {kind.api.kind} has no name")
    if kind in _FAULTS and (stray := next(_unknown(fields.get("spec"), getattr(obj, "spec", None), "spec"), None)):
        raise UsageError(f"{path}: {kind.api.kind} {obj.name}: there is no field {stray}")
    if kind in _FAULTS and (fault := next(iter(_FAULTS[kind](obj)), None)):
        raise UsageError(f"{path}: {kind.api.kind} {obj.name}: {fault}")
    home = (obj.namespace or namespace) if kind.api.namespaced else ""
    return replace(obj, metadata=replace(obj.metadata, namespace=home))


def _without_nulls(value: Any) -> Any:
    """The API server drops them too."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
