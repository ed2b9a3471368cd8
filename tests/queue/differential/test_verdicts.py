"""The differential run must not explain a real difference away."""

import pytest

from tests.conformance.queue.scenario import Scenario
from tests.conformance.queue.verdicts import AGREES, STALE, UNEXPLAINED, VARIES, judge

QUEUE = "ClusterQueue/$a"


def recording(action, *pending):
    """The queue starts with one Workload pending. `action` comes next, and then steps that do nothing."""
    actions = [[], [action], *[[]] * len(pending)]
    steps = zip(actions, (1, *pending), strict=False)
    return Scenario(None, {"steps": [{"do": do, "expect": {QUEUE: {"pending": count}}} for do, count in steps]})


@pytest.mark.parametrize(
    ("action", "kueue", "kind"),
    [
        ({"patch": "LocalQueue/a"}, (0, 0, 0), AGREES),
        ({"patch": "LocalQueue/a"}, (1, 1, 0), STALE),
        ({"patch": "LocalQueue/a"}, (1, 2, 0), UNEXPLAINED),
        ({"patch": "LocalQueue/a"}, (1, 0, 1), UNEXPLAINED),
        ({"patch": "ClusterQueue/$b"}, (1, 1, 0), UNEXPLAINED),
        ({"finish": "Workload/w"}, (1, 1, 0), UNEXPLAINED),
    ],
)
def test_a_status_is_excused_only_while_it_stands_as_before_a_change_that_kueue_overlooks(action, kueue, kind):
    assert judge(recording(action, 0, 0, 0), [recording(action, *kueue)], {}).kind == kind


def test_a_difference_needs_a_recording_that_agrees_or_a_cause_for_that_very_step():
    ours, theirs = recording({}, 0), recording({}, 2)
    assert judge(ours, [theirs, ours], {}).kind == VARIES
    assert judge(ours, [theirs], {2: "a defect"}).kind == "a defect"
    assert judge(ours, [theirs], {3: "a defect"}).kind == UNEXPLAINED
    assert judge(None, [theirs], {2: "a defect"}).kind == UNEXPLAINED
