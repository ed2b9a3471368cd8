"""Compares two recordings of the same scenarios, step by step.

    python tests/queue/differential/compare.py KUEUE_DIRECTORY TRIMTAB_DIRECTORY

A replay stops at the first difference. Kueue often leaves a pending count, a share or a waiting reason out of date,
which would hide every decision after it, so here those are counted and the comparison goes on.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import yaml


def states(path):
    state = {}
    for step in yaml.load(path.read_text(), yaml.CSafeLoader)["steps"]:
        state = state | step["expect"]
        yield state


def differences(left, right):
    for name in sorted(left.keys() | right.keys()):
        one, other = left.get(name) or {}, right.get(name) or {}
        for field in sorted(one.keys() | other.keys()):
            if one.get(field) != other.get(field):
                waiting = field == "reason" and one.get("state") == other.get("state") == "pending"
                yield name, field, waiting or field in ("pending", "share")


def compare(reference, subject):
    """The first step that was decided differently, if any, and the reports that differed before it."""
    reports = set()
    for number, (left, right) in enumerate(zip(states(reference), states(subject), strict=True), 1):
        found = list(differences(left, right))
        if decided := sorted({name for name, _, only_a_report in found if not only_a_report}):
            return f"step {number}: {', '.join(decided)}", reports
        reports |= {f"{name.partition('/')[0]} {field}" for name, field, _ in found}
    return None, reports


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("subject", type=Path)
    options = parser.parse_args()
    tally = Counter()
    for subject in sorted(options.subject.glob("*.yaml")):
        decision, reports = compare(options.reference / subject.name, subject)
        if decision:
            print(f"{subject.stem}, {decision}")
        tally["decided differently" if decision else "decided alike" if reports else "identical"] += 1
        tally.update(f"with another {report}" for report in reports)
    for outcome, count in sorted(tally.items()):
        print(f"{count:4} {outcome}")
    return int("decided differently" in tally)


if __name__ == "__main__":
    sys.exit(main())
