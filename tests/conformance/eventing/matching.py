"""Comparing what a case expects with what is there."""

import re
from collections.abc import Mapping


def require(expected, actual, where):
    """Mappings match as subsets, lists item by item, null is absent or empty, and `~text` is a regular expression."""
    if isinstance(expected, dict) and isinstance(actual, Mapping | None):
        for key, value in expected.items():
            require(value, (actual or {}).get(key), f"{where}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for number, pair in enumerate(zip(expected, actual, strict=True)):
            require(*pair, f"{where}[{number}]")
    elif not fits(expected, actual):
        raise AssertionError(f"{where}: expected {expected!r:.200}, got {actual!r:.200}")


def fits(expected, actual):
    if expected is None:
        return actual in (None, "", [], {})
    if isinstance(expected, str) and expected.startswith("~"):
        return actual is not None and re.fullmatch(expected[1:], str(actual), re.DOTALL) is not None
    return bool(expected == actual)


def require_conditions(expected, found, where):
    """Each expectation is a status, optionally followed by a reason."""
    status = found.get("status", {})
    require(found["metadata"]["generation"], status.get("observedGeneration"), f"{where}.status.observedGeneration")
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    for name, wanted in expected.items():
        value, _, reason = str(wanted).partition(" ")
        condition = conditions.get(name, {})
        if condition.get("status") != value or (reason and not fits(reason, condition.get("reason"))):
            raise AssertionError(f"{where}: expected {name}={wanted}, got {condition}")
