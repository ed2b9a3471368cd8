"""The edits that can be suggested. Each gives the object as it would be, and words for the difference."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from trimtab import Json, Key, ObjectMeta, Quantity, Resource
from trimtab.kube.builtin.core import Namespace
from trimtab.kube.model import convert, plain
from trimtab.kube.resource import R
from trimtab.queue.api import ClusterQueue, Cohort, ResourceFlavor, Workload, keys
from trimtab.queue.scheduler.amounts import Slot, amount_of, quantity_of
from trimtab.queue.why.snapshot import Snapshot


class Change(NamedTuple):
    result: Resource
    action: str
    """Without the figures, so that a later step replaces an earlier one."""
    before: object = None
    after: object = None

    def __str__(self) -> str:
        return self.action if self.after is None else f"{self.action} from {self.before} to {self.after}"


class Draft:
    """A snapshot with some changes laid over it."""

    def __init__(self, snapshot: Snapshot, changes: tuple[Change, ...] = ()) -> None:
        self.snapshot, self.changes = snapshot, changes
        self.objects: dict[tuple[type[Resource], Key], Any] = {
            (type(change.result), change.result.key): change.result for change in changes
        }

    def __add__(self, change: Change) -> Draft:
        earlier = next((each for each in self.changes if each.action == change.action), change)
        others = (each for each in self.changes if each is not earlier)
        return Draft(self.snapshot, (*others, change._replace(before=earlier.before)))

    def __str__(self) -> str:
        return ", then ".join(map(str, self.changes))

    def get(self, kind: type[R], name: str, namespace: str = "") -> R | None:
        return self.objects.get((kind, Key(namespace, name))) or self.snapshot.get(kind, name, namespace)


def set_field(obj: Resource, path: str, before: object, after: object) -> Change:
    """`path` is below `spec`."""
    *parents, last = path.split(".")

    def edit(fields: Json) -> None:
        for name in ("spec", *parents):
            fields = fields.setdefault(name, {})
        fields[last] = after

    return Change(_edited(obj, edit), f"change {path} of {_named(obj)}", before, after)


def raise_quota(
    owner: ClusterQueue | Cohort, slot: Slot, field: Literal["nominalQuota", "borrowingLimit"], by: int
) -> Change:
    fields = plain(owner)
    flavors = (each for group in fields["spec"]["resourceGroups"] for each in group["flavors"])
    quotas = next(each["resources"] for each in flavors if each["name"] == slot.flavor)
    quota = next(each for each in quotas if each["name"] == slot.resource)
    before = convert(quota[field], Quantity)
    quota[field] = after = quantity_of(slot.resource, amount_of(slot.resource, before) + by)
    action = f"raise the {field} for {slot.resource} in flavor {slot.flavor} of {_named(owner)}"
    return Change(convert(fields, type(owner)), action, before, after)


def cover(queue: ClusterQueue, resource: str) -> Change:
    """With no quota as yet, in the first resource group."""

    def edit(fields: Json) -> None:
        group = fields["spec"]["resourceGroups"][0]
        group["coveredResources"].append(resource)
        for flavor in group["flavors"]:
            flavor["resources"].append({"name": resource, "nominalQuota": 0})

    return Change(_edited(queue, edit), f"add {resource} to the first resource group of {_named(queue)}")


def create_flavor(name: str) -> Change:
    return Change(ResourceFlavor(metadata=ObjectMeta(name=name)), f"create ResourceFlavor {name}")


def label(namespace: Namespace, labels: dict[str, str]) -> Change:
    result = _edited(namespace, lambda fields: fields["metadata"].setdefault("labels", {}).update(labels))
    pairs = " ".join(f"{name}={value}" for name, value in labels.items())
    return Change(result, f"label {_named(namespace)} with {pairs}")


def ungate(workload: Workload) -> Change:
    result = _edited(workload, lambda fields: fields["metadata"]["annotations"].pop(keys.ADMISSION_GATED_BY))
    return Change(result, f"have the annotation {keys.ADMISSION_GATED_BY} removed")


def reactivate(workload: Workload) -> Change:
    result = _edited(workload, lambda fields: fields["spec"].update(active=True))
    return Change(result, f"resume {_named(workload)}")


def reprioritize(workload: Workload, priority: int) -> Change:
    return set_field(workload, "priority", workload.priority, priority)._replace(action="raise its priority")


def resize(workload: Workload, pod_set: int, count: int) -> Change:
    before = workload.spec.pod_sets[pod_set]
    result = _edited(workload, lambda fields: fields["spec"]["podSets"][pod_set].update(count=count))
    return Change(result, f"lower the number of pods in pod set {before.name}", before.count, count)


def _edited(obj: R, edit: Callable[[Json], object]) -> R:
    edit(fields := plain(obj))
    return convert(fields, type(obj))


def _named(obj: Resource) -> str:
    return f"{obj.api.kind} {obj.name}"
