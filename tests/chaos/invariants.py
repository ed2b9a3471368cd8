"""What must hold whatever fails. Each check takes what was seen from outside, and yields what is wrong with it."""

import re
from collections import Counter
from statistics import median
from typing import NamedTuple

from tests.conformance.queue.conditions import holds

MIB = 2**20
WAKING_SECONDS = 1
ROTATE = "trimtab.dev/rotate"


class Version(NamedTuple):
    """An object as one revision of the cluster left it."""

    revision: int
    obj: dict
    deleted: bool = False


class Freeze(NamedTuple):
    """The cluster's revision when a process had stopped, and the time at which it went on."""

    revision: int
    thawed_at: float


def exceeded_quotas(history, queues):
    """Replays Workloads and Jobs. A Job is charged while it runs, even if its Workload has let go of the quota."""
    limits = Counter({queue.name: queue.nominal + queue.borrowing for queue in queues})
    for queue in queues:
        limits[queue.cohort] += queue.nominal
    cohorts, charges = {queue.name: queue.cohort for queue in queues}, {}
    for revision, obj, deleted in history:
        uid = obj["metadata"]["uid"]
        charges.pop(uid, None)
        if deleted or not (charge := _charge(obj)):
            continue
        charges[uid], usage = charge, Counter()
        # A set, because a running Job and its Workload have the same charge.
        for _, queue, cpus in set(charges.values()):
            usage.update({queue: cpus, cohorts[queue]: cpus})
        for account in (charge[1], cohorts[charge[1]]):
            if usage[account] > limits[account]:
                yield f"revision {revision}: {account} uses {usage[account]} CPUs of {limits[account]}"


def _charge(obj):
    """Whose it is, its ClusterQueue and its CPUs."""
    metadata, spec = obj["metadata"], obj["spec"]
    if obj["kind"] == "Job":
        runs = not (spec["suspend"] or holds(obj, "Complete"))
        return runs and (metadata["uid"], metadata["labels"]["kueue.x-k8s.io/queue-name"], _cpus(spec["template"]))
    admission, [pod_set] = obj.get("status", {}).get("admission"), spec["podSets"]
    [owner] = metadata.get("ownerReferences", [metadata])
    reserved = admission and not holds(obj, "Finished")
    return reserved and (owner["uid"], admission["clusterQueue"], pod_set["count"] * _cpus(pod_set["template"]))


def _cpus(template):
    return int(template["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def lost_events(owed, arrived):
    """Both hold the ids of events by Trigger."""
    for trigger, ids in owed.items():
        if lost := sorted(ids - arrived[trigger]):
            yield f"the Trigger {trigger} never got {len(lost)} acknowledged events, such as {lost[:5]}"


def _is_write(request):
    return request.method != "GET"


def _is_accepted(request):
    return request.status in range(200, 300)


def _is_claim(request, lease):
    """The server takes a write to a Lease only from its holder, or from the next."""
    if not (_is_write(request) and _is_accepted(request) and "/leases" in request.path):
        return False
    return lease in (request.path if request.method == "PATCH" else request.json()["metadata"]["name"])


def leader_of(requests, lease):
    """Who claimed a Lease last. `requests` holds what each replica has sent."""
    latest = {name: next((r for r in reversed(sent) if _is_claim(r, lease)), None) for name, sent in requests.items()}
    return max(filter(latest.get, latest), key=lambda name: latest[name].at, default=None)


def guarded_writes(requests, paths):
    return [each for each in requests if _is_write(each) and _is_accepted(each) and re.search(paths, each.path)]


def writes_without_the_lease(requests, lease, paths, freezes):
    """Finds accepted writes that a replica sent while the Lease was not its own."""
    moments = []
    for name, sent in requests.items():
        moments += [(each.answered_at, name, each) for each in sent if _is_claim(each, lease)]
        moments += [(each.at, name, each) for each in guarded_writes(sent, paths)]
    holder, taken_at = None, 0
    for at, name, request in sorted(moments, key=lambda moment: moment[0]):
        if _is_claim(request, lease):
            claimant = name if request.json()["spec"]["holderIdentity"] else None
            holder, taken_at = claimant, taken_at if claimant == holder else at
        elif name != holder and not any(_was_leaving(request, freeze, taken_at) for freeze in freezes[name]):
            yield f"{name} sent {request.method} {request.path} while {holder or 'nobody'} held the Lease"


def _was_leaving(request, freeze, taken_at):
    """No process can take back a write in which it was frozen.

    A patch then has a guard from before the freeze. Any other write can be told only by its coming at once.
    """
    if not taken_at < freeze.thawed_at < request.at:
        return False
    body = request.json() if request.method == "PATCH" else None
    if isinstance(body, dict) and (guard := body["metadata"].get("resourceVersion")):
        return int(guard) <= freeze.revision
    return request.at < freeze.thawed_at + WAKING_SECONDS


def unasked_credential_changes(history):
    """Replays KafkaUsers and Secrets. Only a rotation may replace a credential, and only the user's end remove it."""
    users, secrets = set(), {}
    for revision, obj, deleted in history:
        name = obj["metadata"]["name"]
        if obj["kind"] == "KafkaUser":
            (users.discard if deleted else users.add)(name)
            continue
        before, secrets[name] = secrets.get(name), obj
        if name not in users or not before:
            continue
        if deleted:
            yield f"revision {revision}: the Secret of {name} was deleted"
        elif obj.get("data") != before.get("data") and ROTATE not in before["metadata"].get("annotations", {}):
            yield f"revision {revision}: the credential of {name} was replaced, and nobody had asked for that"


def memory_quarters(samples):
    """The median of each quarter of a run, in MiB."""
    size = len(samples) / 4
    return [median(samples[int(n * size) : int((n + 1) * size)]) / MIB for n in range(4)]


def growing_memory(samples, allowed_mib):
    """The first half of a run warms a process up."""
    for name, sizes in samples.items():
        *first_half, _, last = memory_quarters(sizes)
        if last > max(first_half) + allowed_mib:
            yield f"{name} grew from {max(first_half):.0f} to {last:.0f} MiB"


class Handover(NamedTuple):
    """From SIGTERM to the standby's first write, and how long the Lease of the one that stopped was to last."""

    operator: str
    seconds: float
    lease_seconds: float


def slow_handovers(handovers):
    for operator, seconds, lease_seconds in handovers:
        if seconds > lease_seconds / 2:
            yield f"the standby of {operator} acted {seconds:.1f} s after a clean stop, with a {lease_seconds} s Lease"


def crashes(logs):
    """A fault of the surroundings is a warning or a plain error. A traceback is a fault of ours."""
    for name, text in logs.items():
        if count := text.count("Traceback (most recent call last)"):
            yield f"{name} logged {count} tracebacks"
