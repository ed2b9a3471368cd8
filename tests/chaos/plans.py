"""Which faults come when."""

import random
import time
from collections.abc import Iterable
from typing import NamedTuple

from tests.chaos import faults

OPERATORS = ("queue", "eventing", "kafka-users")


class Step(NamedTuple):
    """Faults that strike at once and last about `seconds`, and the calm after them."""

    faults: tuple
    operators: tuple = OPERATORS
    seconds: float = 1
    calm: float = 1


class Plan(NamedTuple):
    """Each begins with a clean stop, since the first leaders have Leases that would outlast any other fault."""

    seed: int
    timeout: float
    lease_seconds: int
    allowed_growth_mib: int
    steps: Iterable[Step]


def short_plan():
    """Every fault once. So short a run is mostly warming up, and shows only a gross leak."""
    steps = [
        Step((faults.stop_leader,), calm=0),
        Step((faults.freeze_leader,)),
        Step((faults.kill_leader, faults.restart_kafka), calm=0),
        Step((faults.silence_connections,), seconds=4),
        Step((faults.answer_429,)),
        Step((faults.answer_410,)),
        Step((faults.lose_replies,)),
        Step((faults.restart_api_server,), seconds=0, calm=0),
    ]
    return Plan(seed=1, timeout=600, lease_seconds=8, allowed_growth_mib=48, steps=steps)


def long_plan(seed, minutes):
    """With the default Leases."""
    steps = _draw(random.Random(seed), 60 * minutes)
    return Plan(seed, timeout=60 * minutes + 600, lease_seconds=15, allowed_growth_mib=12, steps=steps)


def _draw(chance, seconds):
    """From shuffled decks, so that no fault is left out for long."""
    end, deck, every = time.monotonic() + seconds, [], (*faults.OF_OPERATORS, *faults.OF_SERVERS)
    yield from _clean_stops(OPERATORS)
    while time.monotonic() < end:
        deck = deck or chance.sample(every, len(every))
        fault, operators = deck.pop(), tuple(chance.sample(OPERATORS, chance.choice((2, 3, 3))))
        if fault is faults.stop_leader:
            yield from _clean_stops(operators)
            continue
        # A freeze has to ask the API server for its revision.
        doubled = fault not in (faults.freeze_leader, *faults.OF_SERVERS) and chance.random() < 0.25
        together = (fault, chance.choice(faults.OF_SERVERS)) if doubled else (fault,)
        yield Step(together, operators, chance.uniform(1, 8), chance.uniform(1, 6))


def _clean_stops(operators):
    """One at a time, because they are timed."""
    return [Step((faults.stop_leader,), (operator,)) for operator in operators]
