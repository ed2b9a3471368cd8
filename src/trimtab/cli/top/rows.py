"""What the screen shows. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from rich.text import Text

from trimtab import Quantity
from trimtab.kube.explanation import Explanation
from trimtab.kube.text import printable
from trimtab.queue.api import ClusterQueue, Cohort
from trimtab.queue.why.listing import ClusterQueueRow, Use, cluster_queue_rows

BAR_WIDTH = 20

Why = Callable[[], Awaitable[Explanation]]


class Row(NamedTuple):
    key: str
    """Keeps the cursor on its object while the rows move."""
    cells: tuple[Text, ...]
    why: Why | None = None


def text(value: object, style: str = "") -> Text:
    """On one line, and never read as markup or as an escape code."""
    return Text.assemble((printable(str(value)).replace("\n", " "), style))


def bar(used: float, quota: float) -> Text:
    """Green within the quota, and yellow for what is borrowed above it."""
    scale = BAR_WIDTH / (max(used, quota) or 1)
    filled = max(round(used * scale), used > 0)
    own = filled if used <= quota else min(round(quota * scale), BAR_WIDTH - 1)
    return Text.assemble(("━" * own, "green"), ("━" * (filled - own), "yellow"), ("─" * (BAR_WIDTH - filled), "dim"))


def quota_rows(queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort]) -> list[Row]:
    return list(_Forest(cluster_queue_rows(queues), {cohort.name: cohort for cohort in cohorts}).rows())


class _Forest:
    def __init__(self, queues: list[ClusterQueueRow], cohorts: dict[str, Cohort]) -> None:
        self._cohorts = cohorts
        self._parents = {name: cohort.spec.parent_name for name, cohort in cohorts.items()}
        named = {*cohorts, *self._parents.values(), *(queue.cohort for queue in queues)} - {""}
        self._children: dict[str, list[str | ClusterQueueRow]] = defaultdict(list)
        for name in sorted(named):
            self._children["" if self._in_cycle(name) else self._parents.get(name, "")].append(name)
        for queue in sorted(queues, key=lambda queue: queue.name):
            self._children[queue.cohort].append(queue)

    def rows(self) -> Iterator[Row]:
        for root in self._children[""]:
            yield from self._rows(root, "", "")

    def _in_cycle(self, name: str) -> bool:
        ancestor = name
        return any((ancestor := self._parents.get(ancestor, "")) == name for _ in self._parents)

    def _rows(self, node: str | ClusterQueueRow, branch: str, stem: str) -> Iterator[Row]:
        summary, children = self._summary(node), self._children[node] if isinstance(node, str) else []
        style = "bold" if isinstance(node, str) else ""
        first = [text(branch, "dim") + text(summary.name, style), text(summary.pending), text(summary.admitted)]
        further = [text(stem + ("│" if children else ""), "dim"), Text(), Text()]
        for place, use in enumerate(summary.usage or [None]):
            state = text("" if place or summary.state == "Active" else summary.state, "red")
            cells = (*(further if place else first), *(_usage(use) if use else [Text()] * 3), state)
            yield Row(f"{style}/{summary.name}/{place}", cells)
        for child in children:
            last = child is children[-1]
            yield from self._rows(child, stem + ("└ " if last else "├ "), stem + ("  " if last else "│ "))

    def _summary(self, node: str | ClusterQueueRow) -> ClusterQueueRow:
        """A cohort's is the sum of all below it, with its own quota."""
        if not isinstance(node, str):
            return node
        below = [self._summary(child) for child in self._children[node]]
        totals: dict[tuple[str, str], tuple[Quantity, Quantity]] = {}
        for group in self._cohorts[node].spec.resource_groups if node in self._cohorts else ():
            for flavor in group.flavors:
                totals |= {(flavor.name, each.name): (Quantity(0), each.nominal_quota) for each in flavor.resources}
        for use in (use for summary in below for use in summary.usage):
            before = totals.get((use.flavor, use.resource))
            totals[use.flavor, use.resource] = (
                (before[0] + use.reserved, before[1] + use.quota) if before else (use.reserved, use.quota)
            )
        return ClusterQueueRow(
            name=node,
            cohort="",
            state="CohortCycle" if self._in_cycle(node) else "Active",
            pending=sum(summary.pending for summary in below),
            admitted=sum(summary.admitted for summary in below),
            usage=tuple(
                Use(flavor=flavor, resource=resource, reserved=reserved, quota=quota)
                for (flavor, resource), (reserved, quota) in totals.items()
            ),
        )


def _usage(use: Use) -> list[Text]:
    figures = text(f"{use.reserved}/{use.quota}", "yellow" if use.reserved > use.quota else "")
    return [text(f"{use.flavor} ", "dim") + text(use.resource), bar(float(use.reserved), float(use.quota)), figures]
