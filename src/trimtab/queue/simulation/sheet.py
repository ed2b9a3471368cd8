"""A history from a CSV file, with one job in each row."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import TypeVar

import msgspec

from trimtab import UsageError
from trimtab.kube.model import encode
from trimtab.queue.api import PodSet
from trimtab.queue.simulation import cells
from trimtab.queue.simulation.history import History, Job

T = TypeVar("T")

REQUIRED = ("queue", "submitted", "duration")
_OPTIONAL = ("name", "namespace", "priority", "pods", "timelimit")
_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-\w+|[\w-]+(\.[\w-]+)+/[\w.-]+", re.IGNORECASE)
_ALIASES = {"gpu": "nvidia.com/gpu", "gpus": "nvidia.com/gpu", "cpus": "cpu"}
_MOST_ROWS_ABOVE_HEADER = 50


def read_sheet(text: str, source: str) -> History:
    text = unicodedata.normalize("NFC", text)
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter, source)
        for _, cells_of_row in islice(rows, _MOST_ROWS_ABOVE_HEADER):
            if set(REQUIRED) <= set(header := [_column(cell) for cell in cells_of_row]):
                return _Sheet(header, delimiter, source).read(list(rows))
    raise UsageError(f"{source} has no header row with the columns {', '.join(REQUIRED)}")


def _rows(text: str, delimiter: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, with their line numbers."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(trimmed := [" ".join(cell.split()) for cell in row]):
                yield reader.line_num, trimmed
    except csv.Error as error:
        raise UsageError(f"{source}, line {reader.line_num}: {error}") from None


def _column(title: str) -> str:
    word = title.lower() if _RESOURCE.fullmatch(title) else re.sub(r"[ _-]", "", title.lower())
    if word.startswith("hugepages-"):
        return f"hugepages-{word.removeprefix('hugepages-').title()}"
    return _ALIASES.get(word, word)


class _Sheet:
    def __init__(self, header: list[str], delimiter: str, source: str) -> None:
        self._header, self._source = header, source
        self._resources = [name for name in header if _RESOURCE.fullmatch(name)]
        self._as_number = partial(cells.plain_number, delimiter=delimiter)
        if twice := [name for name in (*REQUIRED, *_OPTIONAL, *self._resources) if header.count(name) > 1]:
            raise UsageError(f"{source} has two columns for {twice[0]}")
        if not self._resources:
            raise UsageError(f"{source} has no column for a resource, such as cpu, memory or nvidia.com/gpu")
        self._seconds, self._quantity = self._numeric(cells.seconds), self._numeric(cells.quantity)
        self._whole, self._count = self._numeric(cells.whole), self._numeric(partial(cells.whole, least=1))
        self._pod_sets: dict[tuple[str, ...], tuple[PodSet, ...]] = {}

    def read(self, rows: list[tuple[int, list[str]]]) -> History:
        header, width = self._header, len(self._header)
        records = []
        for line, row in rows:
            if any(row[width:]):
                raise UsageError(f"{self._source}, line {line}: it has more cells than the header has columns")
            record = dict(zip(header, row, strict=False))
            repeats_header = record.get("duration", "").lower() == "duration"
            if not repeats_header:
                records.append((line, record))
        moment = cells.moments([record.get("submitted", "") for _, record in records], self._as_number)
        jobs = [self._job(line, record, moment) for line, record in records]
        ignored = ", ".join(name for name in header if name and name not in (*REQUIRED, *_OPTIONAL, *self._resources))
        return History(jobs, (f"These columns mean nothing here, and are left out: {ignored}.",) if ignored else ())

    def _numeric(self, read: Callable[[str], T]) -> Callable[[str], T]:
        return cache(lambda text: read(self._as_number(text)))

    def _job(self, line: int, record: dict[str, str], moment: Callable[[str], float]) -> Job:
        def cell(column: str, read: Callable[[str], T], default: T | None = None) -> T:
            text = record.get(column, "")
            if not text and default is None:
                raise UsageError(f"{self._source}, line {line}: {column} is empty")
            try:
                return default if default is not None and not text else read(text)
            except ValueError as error:
                raise UsageError(f"{self._source}, line {line}: {column} {text[:80]!r}: {error}") from None

        shape = tuple(record.get(column, "") for column in ("pods", *self._resources))
        if shape not in self._pod_sets:
            asked = {name: cell(name, self._quantity) for name in self._resources if record.get(name)}
            container = {
                "name": "main",
                "resources": {"requests": {name: each for name, each in asked.items() if each}},
            }
            template = msgspec.Raw(encode({"spec": {"containers": [container]}}))
            self._pod_sets[shape] = (PodSet(template=template, count=cell("pods", self._count, 1)),)
        priority = record.get("priority", "")
        is_class = priority[:1].isalpha()
        return Job(
            namespace=record.get("namespace", ""),
            name=record.get("name") or f"line-{line}",
            queue=cell("queue", str),
            submitted=cell("submitted", moment),
            seconds=cell("duration", self._seconds),
            priority=None if is_class else cell("priority", self._whole, 0),
            priority_class=priority if is_class else "",
            time_limit=math.ceil(cell("timelimit", self._seconds, 0.0)) or None,
            pod_sets=self._pod_sets[shape],
        )
