"""What the proxy saw, and what it can be told to do."""

from __future__ import annotations

import re
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import msgspec


@dataclass
class Request:
    """A request that reached the proxy. `status` and `answered_at` are those of its answer, once there is one."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str] = field(repr=False)
    """With names in lower case."""
    body: bytes
    at: float = field(default_factory=time.monotonic)
    status: int | None = None
    answered_at: float | None = None

    def answered(self, status: int) -> None:
        self.answered_at = time.monotonic()
        self.status = status

    @property
    def watch(self) -> bool:
        return self.query.get("watch", "").lower() in ("true", "1")

    @property
    def token(self) -> str:
        return self.headers.get("authorization", "").removeprefix("Bearer ")

    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    def matches(self, match: Match) -> bool:
        return (
            match.get("method", self.method) == self.method
            and match.get("watch", self.watch) == self.watch
            and re.search(match.get("path", ""), self.path) is not None
        )


class Match(TypedDict, total=False):
    """Picks requests. What is left out matches all."""

    method: str
    path: str
    """A regular expression, searched for in the path."""
    watch: bool


@dataclass(eq=False)
class Fault:
    """A rule of the proxy. It applies `times` times, or until it is lifted or its `with` block ends."""

    effect: Literal["answer", "expire", "delay", "drop-reply", "hold", "hang"]
    match: Match
    times: int | None = None
    status: int = 0
    seconds: float | None = None
    hits: list[Request] = field(default_factory=list)
    lifted: threading.Event = field(default_factory=threading.Event)

    def applies_to(self, request: Request) -> bool:
        spent = self.times is not None and len(self.hits) >= self.times
        return not spent and not self.lifted.is_set() and request.matches(self.match)

    def lift(self) -> None:
        """Ends the fault, and lets go of what it holds."""
        self.lifted.set()

    def __enter__(self) -> Fault:
        return self

    def __exit__(self, *_: object) -> None:
        self.lift()
