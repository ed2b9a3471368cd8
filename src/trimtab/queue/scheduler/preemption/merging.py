"""Merging many streams, of which only the first few are usually needed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import Any, TypeVar

T = TypeVar("T")
Ranked = tuple[Any, T]
"""An item after its rank. No two ranks are equal."""


def merged(streams: Iterable[tuple[Any, Iterator[Ranked[T]]]]) -> Iterator[Ranked[T]]:
    """Each stream comes with a rank that none of its own is below, and they come in the order of those.

    A stream is not started until its turn may have come, and is asked for an item only after its last one was dealt
    with. So it may look at state that the reader changes.
    """
    heads: list[tuple[Ranked[T], Iterator[Ranked[T]]]] = []

    def advance(stream: Iterator[Ranked[T]]) -> None:
        if head := next(stream, None):
            heappush(heads, (head, stream))

    def below(bound: Any) -> Iterator[Ranked[T]]:
        while heads and (bound is None or heads[0][0][0] < bound):
            head, stream = heappop(heads)
            yield head
            advance(stream)

    for bound, stream in streams:
        yield from below(bound)
        advance(stream)
    yield from below(None)
