"""Reads a Configuration file of either version as v1beta2."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from trimtab.kube.durations import parse_duration
from trimtab.kube.errors import UsageError
from trimtab.kube.model import Json
from trimtab.kube.quantity import Quantity
from trimtab.kube.yaml import read_documents
from trimtab.queue.config import gates
from trimtab.queue.config.sections import Duration, File

V1BETA1 = "config.kueue.x-k8s.io/v1beta1"
V1BETA2 = "config.kueue.x-k8s.io/v1beta2"


def read_file(path: Path) -> File:
    """Raises `UsageError`, which names the field, for what is malformed, unknown or not implemented."""
    return read_configuration(read_documents(path), str(path))


def read_configuration(documents: list[Any], source: str) -> File:
    if len(documents) != 1:
        raise UsageError(f"{source}: expected one Configuration, found {len(documents)} documents")
    document = _without_nulls(documents[0])
    if not isinstance(document, dict) or document.get("kind") != "Configuration":
        raise UsageError(f"{source}: expected a document of the kind Configuration")
    if document.get("apiVersion") not in (V1BETA1, V1BETA2):
        raise UsageError(f"{source}: apiVersion must be {V1BETA2} or {V1BETA1}")
    try:
        current = _upgraded(document) if document["apiVersion"] == V1BETA1 else document
        file = msgspec.convert(current, File, dec_hook=_decode_custom)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {error}") from None
    if faults := [*gates.faults(file.feature_gates), *_unimplemented(file)]:
        raise UsageError(f"{source}: {'; '.join(faults)}")
    return file


def _without_nulls(value: Any) -> Any:
    """A key with nothing under it, as when its lines are commented out, is as good as absent."""
    if not isinstance(value, dict):
        return list(map(_without_nulls, value)) if isinstance(value, list) else value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}


def _decode_custom(kind: type, value: Any) -> Any:
    if kind is Quantity:
        return Quantity(value)
    span = parse_duration(str(value))
    if span < Duration():
        raise ValueError("a duration cannot be negative")
    return Duration(seconds=span.total_seconds())


class _Switch(msgspec.Struct):
    enable: bool = False


class _Switches(msgspec.Struct, rename="camel"):
    """The sections that v1beta1 turns on with a field, where v1beta2 goes by their presence."""

    fair_sharing: _Switch = msgspec.field(default_factory=_Switch)
    wait_for_pods_ready: _Switch = msgspec.field(default_factory=_Switch)
    feature_gates: dict[str, bool] = {}


def _upgraded(document: Json) -> Json:
    switches = msgspec.convert(document, _Switches)
    upgraded = dict(document)
    for name, switch, defaults in (
        ("waitForPodsReady", switches.wait_for_pods_ready, {"timeout": "5m", "blockAdmission": True}),
        (
            "fairSharing",
            switches.fair_sharing,
            {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
        ),
    ):
        section = {key: value for key, value in upgraded.pop(name, {}).items() if key != "enable" and value != []}
        # A section that is off is still read, so that a misspelt `enable` is not taken for false.
        msgspec.convert({name: defaults | section}, File, dec_hook=_decode_custom)
        if switch.enable:
            upgraded[name] = defaults | section
    if not switches.wait_for_pods_ready.enable:
        upgraded["featureGates"] = switches.feature_gates | {"DisableWaitForPodsReady": True}
    return upgraded


def _unimplemented(file: File) -> Iterator[str]:
    asked_for = {
        "metrics.customLabels": file.metrics.custom_labels,
        "health.readinessEndpointName": file.health.readiness_endpoint_name.strip("/") not in ("", "readyz"),
        "health.livenessEndpointName": file.health.liveness_endpoint_name.strip("/") not in ("", "healthz"),
    }
    return (f"{name}: only the default is implemented" for name, asked in asked_for.items() if asked)
