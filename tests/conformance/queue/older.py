"""A scenario's objects as a user of v1beta1 would write them. It shares nothing with the product's conversion."""

from tests.conformance.queue.kinds import KUEUE

OLDER_KUEUE = "kueue.x-k8s.io/v1beta1"

_OLDER_NAMES = {"cohortName": "cohort"}
_OLDER_VALUES = {
    ("apiVersion", KUEUE): OLDER_KUEUE,
    ("whenCanBorrow", "MayStopSearch"): "Borrow",
    ("whenCanPreempt", "MayStopSearch"): "Preempt",
}


def as_v1beta1(value, field=None):
    if isinstance(value, dict):
        return {_OLDER_NAMES.get(name, name): as_v1beta1(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [as_v1beta1(item) for item in value]
    return _OLDER_VALUES.get((field, value), value)
