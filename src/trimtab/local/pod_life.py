"""The life that a simulated node gives a pod. Nothing is run: the pod's own description says how it ends."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from trimtab.kube.builtin.pods import Pod, PodSpec
from trimtab.kube.durations import parse_duration
from trimtab.kube.model import Json

RUN_FOR = "trimtab.dev/run-for"
EXIT_CODE = "trimtab.dev/exit-code"
DEFAULT_DURATION = timedelta(seconds=2)
RESTART_DELAY = timedelta(seconds=10)

_LONGEST = timedelta(days=36500)
_TERMINATED = 143  # what a process that SIGTERM ended is reported with
_SLEEP = re.compile(r"(?<![\w.-])sleep\s+(infinity|inf|[0-9]+(?:\.[0-9]+)?)([smhd]?)(?![\w.])")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Script(NamedTuple):
    duration: timedelta | None
    """None is for ever."""
    exit_code: int = 0


class Moment(NamedTuple):
    """A pod at one time. `exit_code` is None while it runs."""

    exit_code: int | None
    restarts: int = 0
    next_change: datetime | None = None


def script_of(pod: Pod) -> Script:
    """Raises `ValueError`, naming the annotation, if one cannot be read."""
    annotations = pod.metadata.annotations
    code = annotations.get(EXIT_CODE, "0")
    if not re.fullmatch("[0-9]{1,3}", code) or int(code) > 255:
        raise ValueError(f"the annotation {EXIT_CODE} must be a number from 0 to 255")
    duration = _asked_duration(annotations[RUN_FOR]) if RUN_FOR in annotations else _slept_duration(pod.spec)
    return Script(None if pod.spec.restart_policy == "Always" else duration, int(code))


def _asked_duration(text: str) -> timedelta | None:
    if text == "forever":
        return None
    fault = f"the annotation {RUN_FOR} must be a duration such as 90s or 1h30m, or forever"
    try:
        duration = parse_duration(text)
    except ValueError:
        raise ValueError(fault) from None
    if duration < timedelta(0):
        raise ValueError(fault)
    return duration


def _slept_duration(spec: PodSpec) -> timedelta | None:
    """Containers run side by side, and the sleeps of each one after another."""
    sleeps = [_SLEEP.findall(" ".join((*each.command, *each.args))) for each in spec.containers or ()]
    if not any(sleeps):
        return DEFAULT_DURATION
    seconds = max(sum(float(number) * _SECONDS[unit] for number, unit in each) for each in sleeps)
    return None if seconds > _LONGEST.total_seconds() else timedelta(seconds=seconds)


def moment_of(pod: Pod, script: Script, now: datetime) -> Moment:
    started = pod.status.start_time or now
    if script.duration is None:
        return Moment(None)
    if script.exit_code and pod.spec.restart_policy == "OnFailure":
        cycle = script.duration + RESTART_DELAY
        restarts = max(0, (now - started) // cycle)
        return Moment(None, restarts, started + (restarts + 1) * cycle)
    # However short its life, a pod is seen running first.
    if pod.status.start_time is None or now < started + script.duration:
        return Moment(None, 0, started + script.duration)
    return Moment(script.exit_code)


INTERRUPTED = Moment(_TERMINATED)


def status_at(pod: Pod, moment: Moment, now: datetime) -> Json:
    """What a kubelet would report, as a merge patch of the status."""
    started, running = pod.status.start_time or now, moment.exit_code is None

    def container(name: str, image: str, exit_code: int | None) -> Json:
        ending = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed", "finishedAt": now}
        alive = exit_code is None
        state = {"running": {"startedAt": started}} if alive else {"terminated": {"startedAt": started, **ending}}
        return {"name": name, "image": image, "imageID": "", "ready": alive, "started": alive, "state": state}

    def condition(kind: str, holds: bool) -> Json:
        since = started if holds else now
        return {"type": kind, "status": str(holds), "lastTransitionTime": since} | (
            {} if holds else {"reason": "PodFailed" if moment.exit_code else "PodCompleted"}
        )

    ours = {"Initialized": True, "ContainersReady": running, "Ready": running}
    return {
        "phase": "Running" if running else "Failed" if moment.exit_code else "Succeeded",
        "startTime": started,
        "conditions": [
            *(each for each in pod.status.conditions if each.type not in ours),
            *(condition(kind, holds) for kind, holds in ours.items()),
        ],
        "containerStatuses": [
            container(each.name, each.image, moment.exit_code) | {"restartCount": moment.restarts}
            for each in pod.spec.containers or ()
        ],
        "initContainerStatuses": [
            container(each.name, each.image, None if running and each.restart_policy == "Always" else 0)
            | {"restartCount": 0}
            for each in pod.spec.init_containers
        ],
    }
