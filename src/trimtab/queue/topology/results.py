"""The two answers to a request for nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from trimtab.queue.api import Admission
from trimtab.queue.api.topology import HOSTNAME, TopologyAssignment
from trimtab.queue.topology.encoding import Values, compress, expand
from trimtab.queue.topology.nodes import Needs

_SHOWN_OBSTACLES = 4


HOSTS = ""
"""The scope of all flavors that place pods on single nodes, since they may share those. Any other is its own."""


def scope_of(flavor: str, levels: Values) -> str:
    return HOSTS if levels[-1] == HOSTNAME else flavor


class Claim(Struct, frozen=True):
    """Where the pods of one pod set go."""

    pod_set: str
    scope: str
    needs: Needs
    levels: Values
    pods: Mapping[Values, int]
    """In the order of their ranks."""


class Placement(Struct, frozen=True):
    """Where the pods of a Workload go."""

    claims: tuple[Claim, ...] = ()

    @classmethod
    def of(cls, claims: Iterable[Claim]) -> Placement:
        return cls(tuple(sorted(claims, key=lambda claim: (claim.pod_set, claim.scope))))

    @classmethod
    def recorded(cls, admission: Admission, needs: Callable[[str], Needs]) -> Placement | None:
        """What a Workload's status says that it was given. `needs` tells those of a pod set by its name."""
        claims = []
        for given in admission.pod_set_assignments:
            if assignment := given.topology_assignment:
                levels, pods = assignment.levels, expand(assignment)
                if len(levels) > 1 and levels[-1] == HOSTNAME:
                    levels, pods = levels[-1:], {values[-1:]: count for values, count in pods.items()}
                scopes = {scope_of(flavor, levels) for flavor in given.flavors.values()}
                claims += [Claim(given.name, scope, needs(given.name), levels, pods) for scope in scopes]
        return cls.of(claims) if claims else None

    def assignment(self, pod_set: str) -> TopologyAssignment | None:
        return next((compress(claim.levels, claim.pods) for claim in self.claims if claim.pod_set == pod_set), None)


class Shortage(Struct, frozen=True):
    wanted: int
    available: int
    """The most pods that could be placed as asked."""
    within: str | None
    """The level of which one domain must hold them all."""
    slice_size: int
    with_leader: bool
    leaves: int
    leaf_level: str
    obstacles: Mapping[str, int]
    """How many of the leaves take no pod, for each reason."""

    def describe(self, *, figures: bool) -> str:
        if not self.leaves:
            return "no node that is ready and schedulable has the labels of the flavor and its topology"
        text = "".join(
            (
                f"no {self.within} has room for" if self.within else "the nodes have no room for",
                f" more than {self.available} of" if figures else "",
                f" its {self.wanted} pods",
                f" in slices of {self.slice_size}" if self.slice_size > 1 else "",
                " beside their leader" if self.with_leader else "",
            )
        )
        if figures and self.obstacles:
            commonest = sorted(self.obstacles.items(), key=lambda entry: (-entry[1], entry[0]))[:_SHOWN_OBSTACLES]
            excluded = ", ".join(f"{obstacle} rules out {count}" for obstacle, count in commonest)
            leaves = "nodes" if self.leaf_level == HOSTNAME else f"domains of {self.leaf_level}"
            return f"{text} (of {self.leaves} {leaves}, {excluded})"
        return text


class Misfit(Struct, frozen=True):
    """Why a Workload cannot be placed."""

    pod_set: str
    flavor: str
    cause: Shortage | str
    """A text where more room would not help."""

    @property
    def summary(self) -> str:
        """Without the figures, which change whenever another Workload comes or goes."""
        return self._describe(figures=False)

    def __str__(self) -> str:
        return self._describe(figures=True)

    def _describe(self, *, figures: bool) -> str:
        cause = self.cause if isinstance(self.cause, str) else self.cause.describe(figures=figures)
        return f"pod set {self.pod_set} cannot be placed{self.flavor and f' in flavor {self.flavor}'}: {cause}"
