"""Holds another scheduler's decisions against ours. Pure.

Our scheduler is told all that happens, and nobody ever takes its decisions, so they stand as plans. Each time the
other one decides, the two therefore start from the same state, and one difference does not breed more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trimtab import Key, Resource
from trimtab.queue.api import Admission, LocalQueue, Workload, conditions, states
from trimtab.queue.config import Configuration
from trimtab.queue.scheduler import Intake, Scheduler
from trimtab.queue.scheduler.entries import Entry, Plan, Stage
from trimtab.queue.scheduler.queues import Tree

LAG_SECONDS = 2
"""How long a decision may take to be written. It is right if it was right at any moment of that time."""

Action = Literal["admit", "preempt"]


class Decision(NamedTuple):
    action: Action
    workload: Key
    terms: str = ""
    """Of an admission: its ClusterQueue, and each pod set's count and flavors."""


class Verdict(NamedTuple):
    decision: Decision
    outcome: Literal["same", "only_kueue", "only_trimtab", "other_terms"]
    detail: str = ""


@dataclass(slots=True)
class _Opinion:
    author: Entry
    """The Workload to be admitted, or the preemptor."""
    since: float
    until: float = math.inf
    reported: bool = False


class Judge:
    def __init__(self, config: Configuration, patience: float) -> None:
        """`patience` is how long the other may leave a cohort alone before what it has not done counts."""
        self._scheduler = Scheduler(config, grace=math.inf)
        self.intake = Intake(config, self._scheduler)
        self._patience = patience
        self._plans: dict[Entry, tuple[Plan | None, list[Decision]]] = {}
        self._opinions: dict[Decision, _Opinion] = {}
        self._last_decided: dict[str, float] = {}
        """By the root of a tree."""

    def observe(self, old: Resource | None, new: Resource | None, now: float) -> Verdict | None:
        """Takes in a change, and judges it if it is a decision."""
        verdict = None
        if isinstance(old, Workload) and isinstance(new, Workload) and (decision := _decision_in(old, new)):
            verdict = self._judge(decision, now)
        self.intake.observe(old, new)
        if verdict and (entry := self._scheduler.entry(verdict.decision.workload)):
            if verdict.decision.action == "admit" and entry.consumption and entry.queue.by_usage:
                entry.consumption.admit((account.slot, amount) for account, amount in entry.usage.items())
            if verdict.outcome != "same":
                self._scheduler.reconsider(entry.queue.tree)
        self._look(now)
        return verdict

    def omissions(self, now: float) -> list[Verdict]:
        """What we would have done by now and the other has not, each only once."""
        self._look(now)
        self._opinions = {each: held for each, held in self._opinions.items() if held.until >= now - LAG_SECONDS}
        verdicts = []
        for decision, held in self._opinions.items():
            quiet_since = max(held.since, self._last_decided.get(_root(held.author.queue.tree), 0))
            if held.reported or held.until < math.inf or now - quiet_since < self._patience:
                continue
            if decision.action == "preempt":
                victim = self._scheduler.entry(decision.workload)
                held.reported = victim is not None and not victim.evicted
                detail = f"trimtab would preempt it for {held.author.ticket.key}, and Kueue has not"
            else:
                held.reported = self._scheduler.reason(decision.workload) is None
                detail = f"trimtab would admit it to {decision.terms}, and Kueue has not"
            verdicts += [Verdict(decision, "only_trimtab", detail)] if held.reported else []
        return verdicts

    def sample(self, queue: LocalQueue, now: float) -> None:
        self._scheduler.sample(queue.spec.cluster_queue, queue.key, now)

    def _judge(self, decision: Decision, now: float) -> Verdict | None:
        self._look(now)
        if not (entry := self._scheduler.entry(decision.workload)):
            return None
        self._last_decided[_root(entry.queue.tree)] = now
        if not self._shares(decision, now):
            # Our plans were made change by change, and the other may have seen several changes at once.
            self._scheduler.reconsider(entry.queue.tree)
            self._look(now)
        if self._shares(decision, now):
            del self._opinions[decision]
            return Verdict(decision, "same")
        if decision.action == "preempt":
            victims = [victim for claim in entry.queue.tree.claims.values() for victim in claim.victims]
            ours = ", ".join(str(victim.ticket.key) for victim in victims) or "nothing"
            return Verdict(decision, "only_kueue", f"Kueue preempted it, where trimtab would preempt {ours}")
        theirs = f"Kueue admitted it to {decision.terms}"
        if entry.stage is Stage.PLANNED:
            return Verdict(decision, "other_terms", f"{theirs}, and trimtab would to {next(_decisions(entry)).terms}")
        reason = self._scheduler.reason(decision.workload)
        return Verdict(decision, "only_kueue", f"{theirs}. With trimtab it would wait: {reason and reason.message}")

    def _shares(self, decision: Decision, now: float) -> bool:
        held = self._opinions.get(decision)
        return held is not None and held.until >= now - LAG_SECONDS

    def _look(self, now: float) -> None:
        """Notes which of our plans have lapsed, and which are new."""
        if not self._scheduler.advance(now) and all(entry.plan is plan for entry, (plan, _) in self._plans.items()):
            return
        self._scheduler.settle(now)
        for entry in [entry for entry, (plan, _) in self._plans.items() if entry.plan is not plan]:
            for decision in self._plans.pop(entry)[1]:
                if held := self._opinions.get(decision):
                    held.until = now
        for queue in self._scheduler.forest.queues.values():
            claim = queue.tree.claims.get(queue)
            for entry in [*queue.planned, claim.entry] if claim else queue.planned:
                if entry not in self._plans:
                    self._adopt(entry, now)

    def _adopt(self, entry: Entry, now: float) -> None:
        decisions = list(_decisions(entry))
        self._plans[entry] = entry.plan, decisions
        for decision in decisions:
            held = self._opinions.get(decision)
            if held and held.until >= now:
                held.author, held.until = entry, math.inf
            else:
                self._opinions[decision] = _Opinion(entry, now)


def _root(tree: Tree) -> str:
    return tree.root.name


def _decisions(entry: Entry) -> Iterator[Decision]:
    plan = entry.plan
    assert plan is not None
    if entry.stage is Stage.PLANNED:
        yield Decision("admit", entry.ticket.key, _terms(plan.menu.admission(plan.chosen, plan.placement)))
    else:
        yield from (Decision("preempt", victim.ticket.key) for victim, _ in plan.victims or () if not victim.evicted)


def _decision_in(old: Workload, new: Workload) -> Decision | None:
    if old.uid != new.uid:
        return None
    if new.status.admission and states.is_reserved(new) and not states.is_reserved(old):
        return Decision("admit", new.key, _terms(new.status.admission))
    if states.condition_if(new, conditions.PREEMPTED) and not states.condition_if(old, conditions.PREEMPTED):
        return Decision("preempt", new.key)
    return None


def _terms(admission: Admission) -> str:
    pod_sets = sorted(
        f"{given.count} x {given.name} on {'+'.join(sorted(set(given.flavors.values()))) or 'no flavor'}"
        for given in admission.pod_set_assignments
    )
    return f"ClusterQueue {admission.cluster_queue} ({', '.join(pod_sets)})"
