"""What can still be read of an object that does not fit its type, so that the quota it holds stays counted."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import Any

import msgspec

from trimtab.kube.listing import Malformed
from trimtab.kube.model import Json, Model, decode
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import Key
from trimtab.queue.api import conditions
from trimtab.queue.scheduler.amounts import Slot, amount_of
from trimtab.queue.scheduler.tickets import Grant, Ticket


class _Assignment(Model):
    flavors: dict[str, str] = {}
    resource_usage: Json = {}


class _Admission(Model):
    cluster_queue: str = ""
    pod_set_assignments: tuple[_Assignment, ...] = ()


class _Status(Model):
    admission: _Admission | None = None
    conditions: tuple[Json, ...] = ()


class _Spec(Model):
    queue_name: str = ""
    cohort_name: str = ""
    active: Any = True


class _Remains(Model):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def ticket_of(workload: Malformed, last_read: Ticket | None) -> Ticket | None:
    """None if it holds no quota. It cannot be written to, so it is neither admitted nor preempted."""
    known = last_read.grant if last_read and last_read.uid == workload.uid else None
    try:
        remains = decode(workload.json, _Remains)
    except (msgspec.DecodeError, RecursionError):
        return last_read if known else None
    admission = remains.status.admission
    true = {each.get("type") for each in remains.status.conditions if each.get("status") == "True"}
    if admission is None or conditions.FINISHED in true or remains.spec.active is False:
        return None
    usage, unreadable = Counter[Slot](), set[Slot]()
    for given in admission.pod_set_assignments:
        for resource, flavor in given.flavors.items():
            try:
                usage[Slot(flavor, resource)] += amount_of(resource, Quantity(given.resource_usage.get(resource, 0)))
            except ValueError:
                unreadable.add(Slot(flavor, resource))
    for slot in unreadable:
        usage[slot] = max(usage[slot], known.usage.get(slot, 0) if known else 0)
    placement = known.placement if known else None
    grant = Grant(dict(+usage), admitted=conditions.ADMITTED in true, evictable=False, placement=placement)
    local_queue = Key(workload.namespace, remains.spec.queue_name)
    return Ticket(workload.key, workload.uid, local_queue, admission.cluster_queue, grant=grant)


def cohort_of(queue: Malformed) -> str:
    with suppress(msgspec.DecodeError, RecursionError):
        return decode(queue.json, _Remains).spec.cohort_name
    return ""
