"""The flavors that a shape could use in a queue, worked out once so that a decision is only arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from trimtab.queue.api import Admission, PodSetAssignment
from trimtab.queue.api.queues import ResourceFlavorSpec, ResourceGroup
from trimtab.queue.scheduler.amounts import Slot, quantity_of
from trimtab.queue.scheduler.quota import Node, Outlook
from trimtab.queue.scheduler.reasons import InvalidDevices, InvalidPods, Mismatch, Reason, Uncovered
from trimtab.queue.scheduler.requests import DeviceFault
from trimtab.queue.scheduler.rules import Rules
from trimtab.queue.scheduler.terrain import Siting
from trimtab.queue.scheduler.tickets import Demand, PodShape, Shape
from trimtab.queue.topology import Misfit, Placement

Needs = tuple[tuple[Outlook, int], ...]


_ANY_NODES = Siting()


class Option(NamedTuple):
    flavor: str
    needs: Needs


class Part(NamedTuple):
    """One choice to be made: a flavor from one resource group, for a pod set or a bundle of them."""

    pod_sets: tuple[str, ...]
    resources: tuple[str, ...]
    options: tuple[Option, ...]
    mismatches: tuple[Mismatch, ...]


class Menu:
    def __init__(self, queue: Node, rules: Rules, ignore_undeclared: bool, shape: Shape) -> None:
        self._queue, self._rules, self._ignore_undeclared = queue, rules, ignore_undeclared
        self.shape = shape
        self.spare_pods = sum(demand.count - demand.min_count for demand in shape)
        """How many pods partial admission may leave out."""
        self._may_need_nodes = bool(rules.terrain.levels) or any(demand.topology for demand in shape)
        self._sitings: dict[tuple[Option, ...], Siting | Misfit] = {}
        self.fault = next(self._faults(), None)
        bundles: dict[str | int, list[Demand]] = defaultdict(list)
        for index, demand in enumerate(shape):
            bundles[demand.bundle or index].append(demand)
        parts = (self._part(bundle, group) for bundle in bundles.values() for group in rules.spec.resource_groups)
        self.parts = tuple(part for part in parts if part)

    def without(self, pods: int) -> Menu:
        """The menu for that many pods fewer, taken from the pod sets in proportion to what each can spare."""
        reduced = (
            replace(demand, count=demand.count - (demand.count - demand.min_count) * pods // self.spare_pods)
            for demand in self.shape
        )
        return Menu(self._queue, self._rules, self._ignore_undeclared, tuple(reduced))

    @cached_property
    def hurdles(self) -> tuple[tuple[Needs, ...], ...]:
        """For the Workload to be admitted at any size, each hurdle needs room for one of its alternatives."""
        if self.fault:
            return ((),)
        choices, unavoidable = [], defaultdict[Outlook, int](int)
        for part in (self.without(self.spare_pods) if self.spare_pods else self).parts:
            if len(part.options) == 1:
                for account, amount in part.options[0].needs:
                    unavoidable[account] += amount
            else:
                choices.append(tuple(option.needs for option in part.options))
        return ((tuple(unavoidable.items()),), *choices)

    def fits(self, free: Callable[[Outlook], int]) -> bool:
        """Whether each hurdle can be cleared."""
        return all(
            any(all(amount <= free(account) for account, amount in needs) for needs in alternatives)
            for alternatives in self.hurdles
        )

    def siting(self, chosen: tuple[Option, ...]) -> Siting | Misfit:
        """What it needs of the nodes with these flavors. `chosen` has an option for each part."""
        if not self._may_need_nodes:
            return _ANY_NODES
        if chosen not in self._sitings:
            pod_sets = ((demand, self._flavors(demand, chosen).values()) for demand in self.shape)
            self._sitings[chosen] = self._rules.terrain.site(pod_sets)
        return self._sitings[chosen]

    def admission(self, chosen: tuple[Option, ...], placement: Placement | None = None) -> Admission:
        """In the API's form."""
        assignments, siting = [], self.siting(chosen)
        for demand in self.shape:
            totals, flavors = _totals(demand), self._flavors(demand, chosen)
            usage = {resource: quantity_of(resource, totals[resource]) for resource in flavors if resource in totals}
            delayed = isinstance(siting, Siting) and demand.name in siting.delayed
            assignments.append(
                PodSetAssignment(
                    name=demand.name,
                    flavors=flavors,
                    resource_usage=usage,
                    count=demand.count,
                    topology_assignment=placement.assignment(demand.name) if placement else None,
                    delayed_topology_request="Pending" if delayed else None,
                )
            )
        return Admission(cluster_queue=self._queue.name, pod_set_assignments=tuple(assignments))

    def _flavors(self, demand: Demand, chosen: Sequence[Option]) -> dict[str, str]:
        """By resource. A leader that requests nothing has those of its workers that have a topology."""
        bundled = {
            resource: option.flavor
            for part, option in zip(self.parts, chosen, strict=True)
            if demand.name in part.pod_sets
            for resource in part.resources
        }
        totals, placing = _totals(demand), self._rules.terrain.levels
        own = {resource: flavor for resource, flavor in bundled.items() if resource in totals}
        return own or {resource: flavor for resource, flavor in bundled.items() if flavor in placing}

    def _faults(self) -> Iterator[Reason]:
        covered = {resource for group in self._rules.spec.resource_groups for resource in group.covered_resources}
        for demand in self.shape:
            if fault := demand.pod.fault:
                yield (InvalidDevices if isinstance(fault, DeviceFault) else InvalidPods)(demand.name, fault)
            for resource, amount in demand.pod.requests:
                if amount and demand.count and resource not in covered and not self._ignore_undeclared:
                    yield Uncovered(demand.name, resource, self._queue.name)

    def _part(self, bundle: list[Demand], group: ResourceGroup) -> Part | None:
        totals: dict[str, int] = defaultdict(int)
        inherited: dict[Slot, int] = defaultdict(int)
        for demand in bundle:
            for resource, amount in _totals(demand).items():
                if resource in group.covered_resources:
                    totals[resource] += amount
            for slot, amount in demand.inherited:
                if slot.resource in group.covered_resources:
                    inherited[slot] += amount
        if not totals:
            return None
        options, mismatches, terrain, covered = [], [], self._rules.terrain, group.covered_resources
        for flavor in (quotas.name for quotas in group.flavors):
            spec = self._rules.flavors[flavor]
            if any(slot.flavor != flavor for slot in inherited):
                mismatches.append(Mismatch(flavor, "is not the one that its running pods have"))
            elif (why := next((why for demand in bundle for why in _objections(demand.pod, spec)), None)) or (
                why := next(filter(None, (terrain.objection(each, flavor, covered) for each in bundle)), None)
            ):
                mismatches.append(Mismatch(flavor, why))
            else:
                slots = (Slot(flavor, resource) for resource in totals)
                growth = ((slot, totals[slot.resource] - inherited.get(slot, 0)) for slot in slots)
                needs = tuple((self._queue.account(slot), amount) for slot, amount in growth if amount > 0)
                options.append(Option(flavor, needs))
        return Part(tuple(demand.name for demand in bundle), tuple(totals), tuple(options), tuple(mismatches))


def _totals(demand: Demand) -> dict[str, int]:
    return {resource: amount * demand.count for resource, amount in demand.pod.requests} | {"pods": demand.count}


def _objections(pod: PodShape, flavor: ResourceFlavorSpec) -> Iterator[str]:
    """Only the flavor's own label keys are judged. About the others, the nodes will know."""
    labels = flavor.node_labels
    for taint in flavor.node_taints:
        if taint.repels and not any(each.tolerates(taint) for each in pod.tolerations + flavor.tolerations):
            yield f"has the taint {taint}, which the pods do not tolerate"
    for key, value in pod.node_selector:
        if labels.get(key, value) != value:
            yield f"has {key}={labels[key]}, but the pods select {value}"
    terms = pod.required_nodes and pod.required_nodes.node_selector_terms
    if terms and not any(
        all(each.matches(labels) for each in term.match_expressions if each.key in labels) for term in terms
    ):
        yield "does not match the pods' node affinity"
