"""Which pods of a group fill the places that its Workload has. Pure."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from trimtab.kube.model import plain
from trimtab.queue.api import keys
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.frameworks.pod import TERMINATION_TARGET, Pod
from trimtab.queue.jobs.view import JobView


class Member:
    """One version of a pod, with what each pass asks of it. It is kept until the pod changes."""

    def __init__(self, obj: JobView, config: Configuration) -> None:
        self.obj = obj
        self._config = config
        pod = self.pod
        self.role = pod.role
        self.terms = pod.queue, pod.group_size
        """What all members have to agree on."""
        self.retriable = pod.retriable
        self.gated = pod.gated
        self.phase = pod.phase
        self.ready = self.phase == "Succeeded" or pod.ready
        self.held = keys.POD_FINALIZER in obj.metadata.finalizers
        self.ended = self.phase in ("Succeeded", "Failed")
        self.succeeded = self.phase == "Succeeded" and pod.annotations.get(keys.GROUP_SERVING) != "true"
        """Its success counts towards the end of its group. A server that exits cleanly has merely stopped."""
        self.stopped = pod.condition(TERMINATION_TARGET) is not None
        """We deleted it, and not its user."""
        unplaced = not pod.find("spec.nodeName")
        came_to_nothing = (self.stopped and unplaced) if self.succeeded else (self.ended or unplaced)
        self.lost = self.phase == "Failed" or (obj.deleting and came_to_nothing)
        """It will never do its work, so its place is free for a replacement."""
        self.leaving = obj.deleting and not self.lost and not self.ended
        """It still runs, so a replacement may wait but not start."""
        self.runs = not (self.gated or self.ended or obj.deleting)

    @property
    def pod(self) -> Pod:
        """A fresh copy."""
        return Pod(plain(self.obj), self._config, lambda *reference: None)

    @property
    def seniority(self) -> tuple[object, ...]:
        return not self.held, self.gated, self.obj.metadata.creation_timestamp, self.obj.name

    @property
    def overstay(self) -> tuple[bool, float]:
        """Among lost pods, the greatest is replaced first: the evicted, then the longest Terminating."""
        if self.stopped:  # the evicted go together, whichever second each deletion fell in
            return not self.held, 0
        deleted = self.obj.metadata.deletion_timestamp
        return not self.held, -deleted.timestamp() if deleted else -math.inf


@dataclass
class Roster:
    kept: list[Member] = field(default_factory=list)
    """Those that have a place. A lost pod keeps its place until it is replaced."""
    startable: list[Member] = field(default_factory=list)
    surplus: list[Member] = field(default_factory=list)
    replaced: list[Member] = field(default_factory=list)
    strangers: list[Member] = field(default_factory=list)
    """Of a shape that the Workload has no pod set for."""
    vacancies: int = 0

    @classmethod
    def of(cls, members: Iterable[Member], places: Mapping[str, int]) -> Self:
        roster = cls()
        by_role: dict[str, list[Member]] = defaultdict(list)
        for member in sorted(members, key=lambda member: member.seniority):
            (by_role[member.role] if member.role in places else roster.strangers).append(member)
        for role, count in places.items():
            lost = sorted((member for member in by_role[role] if member.lost), key=lambda member: member.overstay)
            leaving = [member for member in by_role[role] if member.leaving]
            staying = [member for member in by_role[role] if not member.lost and not member.leaving]
            vacant = max(count - len(staying) - len(leaving), 0)
            room = count - len(leaving) - sum(not member.gated for member in staying)
            roster.kept += staying[:count] + leaving + lost[:vacant]
            roster.startable += [member for member in staying[:count] if member.gated][: max(room, 0)]
            roster.surplus += staying[count:]
            roster.replaced += lost[vacant:]
            roster.vacancies += vacant
        return roster
