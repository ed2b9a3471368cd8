"""An ordered collection that finds the first item whose need is within a limit, without looking at the others."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")
Order = tuple[int, float, str]
"""Negated priority, time in the queue, and UID."""


class _Block(Generic[T]):
    __slots__ = ("items", "least", "needs", "orders")

    def __init__(self, orders: list[Order], needs: list[int], items: list[T]) -> None:
        self.orders, self.needs, self.items = orders, needs, items
        self.least = min(needs)


class Ranking(Generic[T]):
    """Sorted blocks, each of which knows its least need. No two items may have the same order."""

    __slots__ = ("_block", "_blocks")

    def __init__(self, block: int = 128) -> None:
        self._block = block
        self._blocks: list[_Block[T]] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def __iter__(self) -> Iterator[T]:
        return (item for block in self._blocks for item in block.items)

    def add(self, order: Order, need: int, item: T) -> None:
        if not self._blocks:
            self._blocks.append(_Block([order], [need], [item]))
            return
        index, block, place = self._locate(order)
        block.orders.insert(place, order)
        block.needs.insert(place, need)
        block.items.insert(place, item)
        if need < block.least:
            block.least = need
        if len(block.items) > 2 * self._block:
            halves = slice(self._block), slice(self._block, None)
            self._blocks[index : index + 1] = [_Block(block.orders[h], block.needs[h], block.items[h]) for h in halves]

    def remove(self, order: Order) -> None:
        index, block, place = self._locate(order)
        need = block.needs.pop(place)
        del block.orders[place], block.items[place]
        if not block.items:
            del self._blocks[index]
        elif need == block.least and need not in block.needs:
            block.least = min(block.needs)

    def first(self, limit: float) -> tuple[int, T] | None:
        for block in self._blocks:
            if block.least <= limit:
                for place, need in enumerate(block.needs):
                    if need <= limit:
                        return need, block.items[place]
        return None

    def _locate(self, order: Order) -> tuple[int, _Block[T], int]:
        last = len(self._blocks) - 1
        index = bisect_left(self._blocks, order, hi=last, key=_last_order) if last else 0
        block = self._blocks[index]
        return index, block, bisect_left(block.orders, order)


def _last_order(block: _Block[T]) -> Order:
    return block.orders[-1]
