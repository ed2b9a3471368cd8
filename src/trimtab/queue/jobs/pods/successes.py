"""What a group's Workload remembers of the members that succeeded and were then deleted. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from trimtab import Json, Model
from trimtab.kube.model import decode, encode
from trimtab.queue.api import Workload
from trimtab.queue.jobs.pods.roster import Member

ANNOTATION = "trimtab.dev/succeeded-pods"
MOST_AT_ONCE = 500
"""Keeps the annotation far below the limit on its size."""


class Successes(Model):
    version: Literal[1]
    counts: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}
    """By pod set."""
    retriable: bool = True
    latest: frozenset[str] = frozenset()
    """The UIDs that were counted last. Those pods may still have our finalizer, and must not count twice."""

    @classmethod
    def of(cls, workload: Workload) -> Successes:
        """Raises `msgspec.DecodeError` if somebody has garbled the annotation."""
        stored = workload.metadata.annotations.get(ANNOTATION)
        return decode(stored.encode(), cls) if stored else NONE

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def covers(self, member: Member) -> bool:
        return member.succeeded and member.obj.deleting and (member.obj.uid in self.latest or not member.held)

    def patch_adding(self, members: Sequence[Member]) -> Json:
        """Those that were counted before must have lost our finalizer by now."""
        added = Successes(
            version=self.version,
            counts=Counter(self.counts) + Counter(member.role for member in members),
            retriable=self.retriable and all(member.retriable for member in members),
            latest=frozenset(member.obj.uid for member in members),
        )
        return {"metadata": {"annotations": {ANNOTATION: encode(added).decode()}}}


NONE = Successes(version=1)
