"""The explanation of one Workload. Pure."""

from __future__ import annotations

from collections.abc import Iterator

from trimtab.kube.explanation import Explanation, Section
from trimtab.queue.api import Workload, conditions, states
from trimtab.queue.scheduler.positions import waiting_in
from trimtab.queue.scheduler.reasons import Behind, NoNodes, NoRoom, PodsNotReady, Preempting, Reason
from trimtab.queue.why import standing
from trimtab.queue.why.figures import quota_sections
from trimtab.queue.why.remedies import Remedy, remedies
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.trial import Trial

ABOUT_TO_BE_ADMITTED = "There is room for it, so it is admitted as soon as the operator gets to it"
_VICTIMS_NAMED = 3


def explain_workload(snapshot: Snapshot, workload: Workload, now: float) -> Explanation:
    state, summary, caveats = standing.state_of(workload), standing.summary_of(workload), snapshot.caveats
    sections = standing.status_sections(workload, snapshot.all(Workload))
    if state in ("Pending", "Inactive") and snapshot.suffices:
        trial = Trial(snapshot, workload.key, now)
        summary = summary_in(workload, trial.reason)
        # The search for remedies alters the trial, so it comes last.
        sections = (*_present(trial, workload, summary), *sections, *_advice(trial))
    elif state == "Pending":
        sections = (*Section.of("Queue", [f"LocalQueue {workload.spec.queue_name}"]), *sections)
        caveats += ("So this is the reason that the operator last recorded, without figures or advice",)
    return Explanation(
        subject=f"Workload {workload.key}", state=state, summary=summary, sections=sections, caveats=caveats
    )


def summary_in(workload: Workload, reason: Reason | None) -> str:
    """One line, given what the scheduler says of it."""
    if standing.state_of(workload) != "Pending" or standing.held_back(workload):
        return standing.summary_of(workload)
    return reason.message if reason else ABOUT_TO_BE_ADMITTED


def _present(trial: Trial, workload: Workload, summary: str) -> Iterator[Section]:
    entry, reason = trial.entry, trial.reason
    place = [f"LocalQueue {workload.spec.queue_name}"] if workload.spec.queue_name else []
    if entry and entry.queue.name:
        place[0] += f" > ClusterQueue {' > cohort '.join(node.name for node in entry.queue.path())}"
        line = [ticket.key for ticket in waiting_in(trial.scheduler, entry.queue.name)]
        order = entry.queue.rules.spec.queueing_strategy
        place.append(f"position {line.index(workload.key) + 1} of {len(line)} ({order}), priority {entry.priority}")
    yield from Section.of("Queue", place)
    match reason:
        case NoRoom() if entry:
            yield from quota_sections(entry, reason)
        case NoNodes():
            yield from Section.of("Nodes", [str(reason.misfit)])
        case Behind():
            theirs = trial.scheduler.reason(reason.ahead)
            yield from Section.of("Behind", [f"{reason.ahead}{f': {theirs.message}' if theirs else ''}"])
        case Preempting():
            yield from Section.of("Preempting", list(map(str, reason.victims)))
        case PodsNotReady():
            unready = (each for each in trial.snapshot.all(Workload) if _starting(each))
            yield from Section.of("Not ready", [str(each.key) for each in unready])
    if (recorded := standing.recorded_reason(workload)) not in (None, summary) and not states.is_evicted(workload):
        yield from Section.of("The operator last recorded", [str(recorded)])


def _starting(workload: Workload) -> bool:
    return states.holds_quota(workload) and not states.condition_if(workload, conditions.PODS_READY)


def _advice(trial: Trial) -> tuple[Section, ...]:
    if trial.entry and (trial.reason is None or isinstance(trial.reason, PodsNotReady)):
        return ()
    lines = list(map(_worded, remedies(trial)))
    return Section.of(f"It would get quota with {'any one of these' if len(lines) > 1 else 'this'}", lines)


def _worded(remedy: Remedy) -> str:
    if not remedy.draft.changes:
        return "no change: wait until the evicted Workloads have stopped"
    named, more = ", ".join(map(str, remedy.preempted[:_VICTIMS_NAMED])), len(remedy.preempted) - _VICTIMS_NAMED
    return str(remedy.draft) + (named and f" (preempts {named}{f' and {more} more' if more > 0 else ''})")
