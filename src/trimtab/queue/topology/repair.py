"""Finding another place for the pods of a failed node, while all the others stay where they are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from trimtab.queue.topology.demands import Demand, Goal, goal_of, layers_of, level_of, slicing_of
from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.ledger import When
from trimtab.queue.topology.results import Claim, Misfit
from trimtab.queue.topology.site import Site
from trimtab.queue.topology.tree import Domain


def repair(
    site: Site, demand: Demand, claim: Claim, host: str, companions: Iterable[Claim]
) -> tuple[Claim, Claim] | Misfit:
    """The whole new claim, and the part of it that is new. `companions` are those of the same leader group.

    Raises `Unsatisfiable`.
    """
    leaves, lost = site.tree.leaves, (host,)
    staying: Counter[Domain] = Counter()
    for address, pods in claim.pods.items():
        if address in leaves and address != lost:
            staying[leaves[address]] = pods
        elif address != lost:
            return Misfit(demand.name, demand.flavor, f"its node {address[-1]} cannot be used either")
    missing = claim.pods[lost]
    goal, within = _confinement(site, demand, missing, staying)
    if goal.required and not within:
        near = (leaves[at] for each in (claim, *companions) for at in each.pods if at in leaves and at != lost)
        within = next((leaf.path[: goal.level + 1] for leaf in near), ())
    among = [leaf for leaf in leaves.values() if leaf.path[: len(within)] == within and leaf.address != lost]
    found = site.place(replace(demand, count=missing), None, goal, When.NOW, among)
    if isinstance(found, Misfit):
        return found
    staying.update({leaves[address]: pods for address, pods in found[0].pods.items()})
    return site.claim(demand, staying), found[0]


def _confinement(site: Site, demand: Demand, missing: int, staying: Mapping[Domain, int]) -> tuple[Goal, Values]:
    """If the node held part of a slice, its pods must rejoin the rest: the path is that of the slice's domain."""
    levels, layers = site.tree.levels, layers_of(demand.request)
    goal = goal_of(demand.request, levels)
    broken = [layer for layer in layers if missing % layer.size]
    if not broken:
        return goal, ()
    depth = level_of(broken[-1].topology, levels) + 1
    pods: Counter[Values] = Counter()
    for leaf, count in staying.items():
        pods[leaf.path[:depth]] += count
    within = next((path for path, count in pods.items() if (count + missing) % broken[-1].size == 0), ())
    return replace(goal, slicing=slicing_of(layers[len(broken) :], levels)), within
