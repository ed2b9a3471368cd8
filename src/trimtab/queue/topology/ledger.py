"""What Workloads take of the nodes."""

from __future__ import annotations

from enum import Enum, auto

from trimtab.queue.topology.encoding import Values
from trimtab.queue.topology.nodes import Amounts
from trimtab.queue.topology.results import Claim

_NOTHING: Amounts = {}


class When(Enum):
    """Which room a placement may count on."""

    NOW = auto()
    """What is free and is not promised to a preemptor."""
    SOON = auto()
    """What will be free once the victims of all preemptions have gone."""
    EVER = auto()
    """All that pods outside of any placement leave."""


class Column(dict[Values, dict[str, int]]):
    """Amounts by address. An entry outlasts its node, which may come back."""

    def add(self, claim: Claim, sign: int) -> None:
        for address, pods in claim.pods.items():
            amounts = self.setdefault(address, {})
            for resource, amount in claim.needs:
                amounts[resource] = amounts.get(resource, 0) + sign * pods * amount
            if not any(amounts.values()):
                del self[address]


class Ledger:
    def __init__(self) -> None:
        self.actual = Column()
        self.outlook = Column()
        """With preemptors in place of their victims."""
        self.trial = Column()
        """The earlier pod sets of the Workload that is being placed."""

    def taken(self, when: When, address: Values) -> Amounts:
        taken = _NOTHING if when is When.EVER else self.outlook.get(address, _NOTHING)
        if when is When.NOW and (actual := self.actual.get(address, _NOTHING)) != taken:
            taken = {name: max(taken.get(name, 0), actual.get(name, 0)) for name in {*taken, *actual}}
        if self.trial and (trial := self.trial.get(address)):
            taken = {name: taken.get(name, 0) + trial.get(name, 0) for name in {*taken, *trial}}
        return taken
