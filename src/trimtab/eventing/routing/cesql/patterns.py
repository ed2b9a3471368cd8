"""The patterns of LIKE. A match takes time in proportion to the text, where one regular expression would not."""

from __future__ import annotations

import re
from collections.abc import Callable

from trimtab.eventing.routing.cesql.values import ParseError

MAX_SEARCHED_WILDCARDS = 128
"""The length of a piece with `_` between two `%`, since each position of a text may be compared with all of it."""


class Piece:
    """What lies between two `%`. `text` is None if it has a `_`."""

    def __init__(self, tokens: list[str]) -> None:
        self.length = len(tokens)
        self.text = None if "_" in tokens else "".join(token[-1] for token in tokens)
        self.find: Callable[[str, int, int], int]
        """Where it first lies within a range of a text, or -1."""
        if (text := self.text) is not None:
            self.find = lambda subject, start, end: subject.find(text, start, end)
        else:
            search = re.compile("".join("." if each == "_" else re.escape(each[-1]) for each in tokens), re.S).search
            self.find = lambda subject, start, end: found.start() if (found := search(subject, start, end)) else -1


def pieces_of(pattern: str) -> list[Piece]:
    """Raises ParseError."""
    runs: list[list[str]] = [[]]
    for token in re.findall(r"\\[%_]|.", pattern, re.DOTALL):
        if token == "%":
            runs.append([])
        else:
            runs[-1].append(token)
    if any("_" in run and len(run) > MAX_SEARCHED_WILDCARDS for run in runs[1:-1]):
        raise ParseError(f"between two %, a stretch with _ has at most {MAX_SEARCHED_WILDCARDS} characters")
    return [Piece(run) for run in runs]


def matcher(pieces: list[Piece]) -> Callable[[str], bool]:
    match [piece.text for piece in pieces]:
        case [str(prefix), ""]:
            return lambda subject: subject.startswith(prefix)
        case ["", str(suffix)]:
            return lambda subject: subject.endswith(suffix)
        case ["", str(part), ""]:
            return lambda subject: part in subject
    first, middle, last = pieces[0], pieces[1:-1], pieces[-1]
    if first is last:
        return lambda subject: len(subject) == first.length and first.find(subject, 0, first.length) == 0

    def fits(subject: str) -> bool:
        start, end = first.length, len(subject) - last.length
        if start > end or first.find(subject, 0, start) < 0 or last.find(subject, end, len(subject)) < 0:
            return False
        for piece in middle:  # its first fit is as good as any
            if (found := piece.find(subject, start, end)) < 0:
                return False
            start = found + piece.length
        return True

    return fits
