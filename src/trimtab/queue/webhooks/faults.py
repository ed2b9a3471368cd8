"""Checks that several kinds share. A fault is a line of text that opens with the path of the field."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from trimtab.kube.builtin.pods import Toleration
from trimtab.kube.names import dns_subdomain_fault, label_value_fault, qualified_name_fault
from trimtab.kube.quantity import Quantity
from trimtab.queue.api import keys

Faults = Iterator[str]
H = TypeVar("H", bound=Hashable)

MAX_ANNOTATION_BYTES = 256 * 1024
MAX_GATE_LENGTH = 63
_URL_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+")


def repeated(values: Iterable[H]) -> list[H]:
    return [value for value, times in Counter(values).items() if times > 1]


def name_faults(path: str, name: str) -> Faults:
    if fault := qualified_name_fault(name):
        yield f"{path}: {name!r} {fault}"


def label_faults(path: str, labels: Mapping[str, str]) -> Faults:
    for key, value in labels.items():
        yield from name_faults(path, key)
        if fault := label_value_fault(value):
            yield f"{path}: the value of {key!r} {fault}"


def annotation_faults(path: str, annotations: Mapping[str, str]) -> Faults:
    for key in annotations:
        yield from name_faults(path, key.lower())
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > MAX_ANNOTATION_BYTES:
        yield f"{path}: may take up {MAX_ANNOTATION_BYTES} bytes at most"


def toleration_faults(path: str, tolerations: Iterable[Toleration]) -> Faults:
    for index, toleration in enumerate(tolerations):
        if toleration.key:
            yield from name_faults(f"{path}[{index}].key", toleration.key)


def sign_faults(path: str, amount: Quantity) -> Faults:
    if amount.nano < 0:
        yield f"{path}: {amount} is negative"


def gate_faults(annotations: Mapping[str, str], before: Mapping[str, str] | None) -> Faults:
    """For the admission gates of a job or a Workload. `before` is None when it is being created."""
    path = f"metadata.annotations[{keys.ADMISSION_GATED_BY}]"
    gates = _gates(annotations)
    for gate in gates:
        domain, _, rest = gate.partition("/")
        if len(gate) > MAX_GATE_LENGTH or dns_subdomain_fault(domain) or not _URL_PATH.fullmatch(rest):
            yield f"{path}: {gate!r} is not a name like example.com/gate, of {MAX_GATE_LENGTH} characters at most"
    for gate in repeated(gates):
        yield f"{path}: {gate!r} is listed more than once"
    if before is not None and not set(gates) <= set(_gates(before)):
        yield f"{path}: after creation, gates can only be removed"


def _gates(annotations: Mapping[str, str]) -> list[str]:
    listed = annotations.get(keys.ADMISSION_GATED_BY)
    return [gate.strip() for gate in listed.split(",")] if listed else []
