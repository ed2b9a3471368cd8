"""Conditions in plain JSON."""

from trimtab.kube.resource import now


def timestamp():
    return now().strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(obj, kind):
    return next((each for each in obj.get("status", {}).get("conditions") or [] if each["type"] == kind), {})


def holds(obj, kind):
    """The reason of a condition that is true."""
    found = condition(obj, kind)
    return found["reason"] if found.get("status") == "True" else None


def set_condition(status, kind, value, reason):
    others = [each for each in status.get("conditions", []) if each["type"] != kind]
    new = {"type": kind, "status": str(value), "reason": reason, "message": "", "lastTransitionTime": timestamp()}
    status["conditions"] = [*others, new]
