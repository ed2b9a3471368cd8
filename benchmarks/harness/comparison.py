"""Runs cases on trimtab and on a peer in turn, and reports medians and ratios."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any

Figures = dict[str, Any]


def parser(description: str | None, *, command: str, cases: Collection[str]) -> argparse.ArgumentParser:
    """The options that every benchmark has. `command` is the default subject."""
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--command", default=command, help="the subject (default: trimtab from this checkout)")
    options.add_argument("--versus", help="a second subject to compare it with")
    options.add_argument("--case", action="append", choices=cases, help="may be repeated (default: all)")
    options.add_argument("--scale", type=float, default=1, help="multiplies the size of each case")
    options.add_argument("--runs", type=int, default=1, help="report the median of this many runs")
    options.set_defaults(all_cases=list(cases))
    return options


def compare(
    options: argparse.Namespace,
    measure: Callable[[str, str], Figures],
    *,
    higher_is_better: Collection[str] = (),
    lower_is_better: Collection[str] = (),
) -> int:
    """Calls `measure(case, side)`, where `side` names the option with the subject: `command` or `versus`.

    Progress goes to stderr, and one JSON object to stdout, in whose ratios above 1 means that `command` did
    better. A run fails by raising or by a figure called `error`. Returns the exit status.
    """
    sides = ["command", "versus"] if options.versus else ["command"]
    results: dict[str, dict[str, Figures]] = {side: {} for side in sides}
    for case in options.case or options.all_cases:
        runs: dict[str, list[Figures]] = {side: [] for side in sides}
        # The sides take turns, so that a drift in the machine's speed falls on both.
        for _ in range(options.runs):
            for side in sides:
                runs[side].append(_attempt(measure, case, side))
                _show(case, side, runs[side][-1])
        for side in sides:
            results[side][case] = medians(runs[side])
        if options.versus:
            ours, theirs = (results[side][case] for side in sides)
            results.setdefault("ratios", {})[case] = ratios(ours, theirs, higher_is_better, lower_is_better)
            _show(case, "ratios", results["ratios"][case])
    ok = not any("error" in figures for side in sides for figures in results[side].values())
    print(json.dumps({"ok": ok, "scale": options.scale, "runs": options.runs, "cores": os.cpu_count(), **results}))
    return 0 if ok else 1


def medians(runs: list[Figures]) -> Figures:
    """The median of each number, and the first run's value of anything else. One failed run fails them all."""
    if failed := [run for run in runs if "error" in run]:
        return failed[0]
    return {
        name: _rounded(statistics.median(run[name] for run in runs)) if isinstance(value, int | float) else value
        for name, value in runs[0].items()
    }


def ratios(ours: Figures, theirs: Figures, higher: Collection[str], lower: Collection[str]) -> Figures:
    if "error" in ours or "error" in theirs:
        return {}
    shared = [name for name in ours if ours[name] and theirs.get(name)]
    return {name: round(ours[name] / theirs[name], 2) for name in shared if name in higher} | {
        name: round(theirs[name] / ours[name], 2) for name in shared if name in lower
    }


def percentiles(seconds: Iterable[float]) -> Figures:
    ordered = sorted(seconds)
    return {f"p{rank}_ms": 1000 * ordered[(len(ordered) - 1) * rank // 100] for rank in (50, 99)}


def _attempt(measure: Callable[[str, str], Figures], case: str, side: str) -> Figures:
    try:
        return measure(case, side)
    except Exception as error:
        return {"error": repr(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)}


def _rounded(value: Any) -> Any:
    return round(value, 3) if isinstance(value, float) else value


def _show(case: str, side: str, figures: Figures) -> None:
    print(f"{case:8} {side:8}", *(f"{name}={_rounded(value)}" for name, value in figures.items()), file=sys.stderr)
