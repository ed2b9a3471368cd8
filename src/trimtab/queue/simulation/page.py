"""A report as one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Sequence
from importlib.resources import files

from trimtab.kube.text import printable
from trimtab.queue.simulation.report import STEPS, Comparison, Report
from trimtab.queue.simulation.table import FIGURES, HEADER, Figure, duration

_SIDES = ("before", "after")
_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 8, 420, 96


def page(report: Report) -> str:
    comparisons, length = (*report.queues, report.total), (report.end - report.start).total_seconds()
    changed = report.total.after is not None
    legend = '<b class="before">before</b><b class="after">after</b>' if changed else ""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Queue simulation</title>
<style>{files(__package__).joinpath("page.css").read_text()}</style>
</head>
<body>
<h1>{"What the change would do" if changed else "How the queues would do"}</h1>
<p>{report.total.before.jobs:,} jobs over {duration(length)}, from {report.start:%Y-%m-%d %H:%M} UTC.
Utilisation is of a queue's own quota, and Borrowed is the part of its usage above that.</p>
<div class="scrolls"><table>
<thead><tr>{"".join(f"<th>{title}</th>" for title in HEADER)}</tr></thead>
<tbody>{"".join(map(_row, comparisons))}</tbody>
</table></div>
<ul>{"".join(f"<li>{_text(note)}</li>" for note in report.notes)}</ul>
<p class="legend">{legend}<b class="quota">quota</b></p>
{"".join(_section(each, length) for each in comparisons if any(side.jobs for side in each.outcomes))}
</body>
</html>
"""


def _text(words: str) -> str:
    return html.escape(printable(words))


def _row(comparison: Comparison) -> str:
    figures = "".join(_cell(figure, comparison) for figure in FIGURES)
    return f"<tr><th>{_text(comparison.name)}</th><td>{_text(comparison.resource)}</td>{figures}</tr>\n"


def _cell(figure: Figure, comparison: Comparison) -> str:
    words = figure.words(comparison)
    if len(words) == 1:
        return f"<td>{words[0]}</td>"
    before, after = figure.values(comparison)
    verdict = ""
    if figure.less_is_better and before is not None and after is not None:
        verdict = "better" if after < before else "worse"
    return f'<td><span>{words[0]} &rarr;</span> <b class="{verdict}">{words[1]}</b></td>'


def _section(comparison: Comparison, length: float) -> str:
    uses = [outcome.resources.get(comparison.resource) for outcome in comparison.outcomes]
    timelines = [use.timeline if use else (0.0,) * STEPS for use in uses]
    usage = _plot(f"{comparison.resource} in use", timelines, [use.quota if use else 0 for use in uses], length)
    waiting = _plot("jobs waiting", [outcome.waiting_timeline for outcome in comparison.outcomes], [], length)
    return f"<section><h2>{_text(comparison.name)}</h2>{usage}{waiting}</section>\n"


def _plot(title: str, timelines: Sequence[Sequence[float]], quotas: Sequence[float], length: float) -> str:
    top, label = _scale(max(1, *quotas, *map(max, timelines)))

    def y(value: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - value / top):.1f}"

    def level(value: float, style: str) -> str:
        return f'<path class="{style}" d="M{_LEFT} {y(value)}h{_WIDTH}"/>'

    marks = [
        level(value, "grid") + f'<text x="{_LEFT - 6}" y="{y(value)}" dy="4" text-anchor="end">{label(value)}</text>'
        for value in (0, top / 2, top)
    ]
    marks += [
        f'<text x="{_LEFT + _WIDTH * part}" y="{_TOP + _HEIGHT + 16}" text-anchor="{anchor}">{duration(length * part)}'
        "</text>"
        for part, anchor in ((0, "start"), (0.5, "middle"), (1, "end"))
    ]
    for side, timeline in zip(_SIDES, timelines, strict=False):
        points = " ".join(f"{_LEFT + _WIDTH * (i + 0.5) / STEPS:.1f},{y(value)}" for i, value in enumerate(timeline))
        marks.append(f'<polyline class="{side}" points="{points}"/>')
    marks += [level(quota, f"quota {side}") for side, quota in zip(_SIDES, quotas, strict=False)]
    box = f"0 0 {_LEFT + _WIDTH + 4} {_TOP + _HEIGHT + 22}"
    drawing = f'<svg viewBox="{box}" role="img" aria-label="{_text(title)}">{"".join(marks)}</svg>'
    return f"<figure><figcaption>{_text(title)}</figcaption>{drawing}</figure>"


def _scale(highest: float) -> tuple[float, Callable[[float], str]]:
    """A round top for an axis, and how to label it. Only bytes come in millions."""
    power = min(5, int(math.log(highest, 1024))) if highest >= 2**20 else 0
    unit, suffix = 1024**power, ("", "Ki", "Mi", "Gi", "Ti", "Pi")[power]
    decade = 10 ** math.floor(math.log10(highest / unit))
    top = next(step * decade for step in (1, 2, 3, 4, 6, 8, 10) if step * decade * unit >= highest)
    return top * unit, lambda value: f"{value / unit:g}{suffix if value else ''}"
