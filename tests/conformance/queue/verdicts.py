"""Compares trimtab's recording of a scenario with Kueue's."""

from typing import NamedTuple

from tests.conformance.queue.views import differences

AGREES = "agrees"
STALE = "agrees, but for a status that Kueue left out of date"
VARIES = "agrees with a later recording of Kueue"
UNEXPLAINED = "UNEXPLAINED"

# A change of such a kind alters this field of other queues and cohorts, which Kueue does not look at again.
_OVERLOOKED = {"LocalQueue": "pending", "ClusterQueue": "share"}


class Verdict(NamedTuple):
    kind: str
    details: tuple[str, ...] = ()

    @property
    def agrees(self):
        return self.kind in (AGREES, STALE, VARIES)


class Comparison(NamedTuple):
    step: int
    """The first after which the states differ, or 0. Later ones would only show the consequences."""
    lines: tuple[str, ...]
    stale: bool


def compare(kueue, ours):
    before, stale, ever_stale = {}, set(), False
    for number, (step, expected, actual) in enumerate(zip(ours.steps, kueue.states(), ours.states(), strict=True), 1):
        patched = [action["patch"] for action in step["do"] if "patch" in action]
        suspects = stale | {
            (key, _OVERLOOKED[kind])
            for target in patched
            if (kind := target.split("/")[0]) in _OVERLOOKED
            for key in before
            if key.startswith(("ClusterQueue/", "Cohort/")) and key != target
        }
        stale = {
            (key, field)
            for key, field in suspects
            if before[key].get(field) == expected[key].get(field) != actual[key].get(field)
        }
        ever_stale, before = ever_stale or bool(stale), expected
        if lines := tuple(differences(_without(stale, expected), _without(stale, actual))):
            return Comparison(number, lines, ever_stale)
    return Comparison(0, (), ever_stale)


def _without(fields, state):
    return {key: {name: each[name] for name in each if (key, name) not in fields} for key, each in state.items()}


def judge(ours, recordings, known):
    """`known` names causes by step, and under "endless" why Kueue does not come to rest."""
    if not ours:
        return Verdict(UNEXPLAINED, ("trimtab could not be recorded",))
    if not recordings:
        return Verdict(known.get("endless", UNEXPLAINED), ("Kueue could not be recorded",))
    comparisons = [compare(each, ours) for each in recordings]
    if not comparisons[0].step:
        return Verdict(STALE if comparisons[0].stale else AGREES)
    if not all(each.step for each in comparisons):
        return Verdict(VARIES)
    step, lines, _ = max(comparisons)
    alike = sum(each[:2] == (step, lines) for each in comparisons)
    return Verdict(known.get(step, UNEXPLAINED), (f"step {step}, in {alike} of {len(recordings)} recordings", *lines))
