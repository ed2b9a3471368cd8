"""A ClusterQueue together with the objects that it refers to."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trimtab.kube.resource import Key
from trimtab.kube.status import holds
from trimtab.queue.api import AdmissionCheck, ClusterQueue, ResourceFlavor, conditions, keys, required_checks
from trimtab.queue.api.queues import ClusterQueueSpec, ResourceFlavorSpec
from trimtab.queue.scheduler.terrain import Levels, Terrain


class Inactive(NamedTuple):
    reason: str
    """Of the condition Active."""
    trouble: str

    @property
    def intended(self) -> bool:
        return self.reason in ("Stopped", "Terminating", "NotFound")


class Rules(NamedTuple):
    spec: ClusterQueueSpec
    flavors: Mapping[str, ResourceFlavorSpec]
    inactive: Inactive | None = None
    backfills: bool = False
    terrain: Terrain = Terrain()

    @classmethod
    def of(
        cls,
        queue: ClusterQueue,
        flavors: Mapping[Key, ResourceFlavor],
        checks: Mapping[Key, AdmissionCheck],
        levels: Levels,
    ) -> Rules:
        found, terrain = list(_troubles(queue, flavors, checks)), Terrain.of(queue, levels, checks)
        # Where jobs are dispatched, it is the workers that need the Topology.
        if not terrain.remote and (bare := sorted(name for name, known in terrain.levels.items() if not known)):
            found.append(Inactive("TopologyNotFound", f"lacks the Topology of the ResourceFlavor {', '.join(bare)}"))
        return cls(
            queue.spec,
            {name: flavor.spec for name in queue.spec.flavor_names if (flavor := flavors.get(Key("", name)))},
            Inactive(found[0].reason, ", and ".join(each.trouble for each in found)) if found else None,
            queue.metadata.annotations.get(keys.BACKFILL) == "true",
            terrain,
        )


MISSING = Rules(ClusterQueueSpec(), {}, Inactive("NotFound", "does not exist"))


def _troubles(
    queue: ClusterQueue, flavors: Mapping[Key, ResourceFlavor], checks: Mapping[Key, AdmissionCheck]
) -> Iterator[Inactive]:
    if queue.deleting:
        yield Inactive("Terminating", "is being deleted")
    if queue.spec.stop_policy != "None":
        yield Inactive("Stopped", "is stopped")
    if missing := sorted(name for name in queue.spec.flavor_names if Key("", name) not in flavors):
        yield Inactive("FlavorNotFound", f"lacks the ResourceFlavor {', '.join(missing)}")
    named = sorted(rule.name for rule in queue.spec.check_rules)
    if missing := [name for name in named if Key("", name) not in checks]:
        yield Inactive("AdmissionCheckNotFound", f"lacks the AdmissionCheck {', '.join(missing)}")
    present = [check for name in named if (check := checks.get(Key("", name)))]
    if idle := [check.name for check in present if not holds(check.status.conditions, conditions.ACTIVE)]:
        yield Inactive("AdmissionCheckInactive", f"waits for the AdmissionCheck {', '.join(idle)} to become active")
    yield from _dispatch_troubles(queue, present)


def _dispatch_troubles(queue: ClusterQueue, checks: list[AdmissionCheck]) -> Iterator[Inactive]:
    """A job is handed to MultiKueue when it is created, before it has a flavor, and then runs on no node here."""
    remote, provisioning = (
        [check.name for check in checks if check.controller_name == controller]
        for controller in (keys.MULTIKUEUE_CONTROLLER, keys.PROVISIONING_CONTROLLER)
    )
    if len(remote) > 1:
        yield Inactive("MultipleMultiKueueAdmissionChecks", f"may have only one of the checks {', '.join(remote)}")
    if partial := sorted(set(remote) - required_checks(queue, None)):
        trouble = f"must apply the MultiKueue check {', '.join(partial)} to all its flavors"
        yield Inactive("MultiKueueAdmissionCheckAppliedPerFlavor", trouble)
    if remote and provisioning:
        trouble = f"sends its jobs to other clusters, so the check {', '.join(provisioning)} belongs there"
        yield Inactive("MultiKueueWithProvisioningRequest", trouble)


def priority_bound(policy: str, priority: int) -> float:
    """A preemption policy can take only Workloads whose priority is below this."""
    if policy == "LowerPriority":
        return priority
    if policy == "LowerOrNewerEqualPriority":
        return priority + 1
    return math.inf if policy == "Any" else -math.inf
