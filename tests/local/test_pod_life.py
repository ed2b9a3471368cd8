from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, strategies as st

from trimtab import ObjectMeta
from trimtab.kube.builtin.pods import Container, Pod, PodSpec, PodStatus
from trimtab.local.pod_life import DEFAULT_DURATION, EXIT_CODE, RUN_FOR, Script, moment_of, script_of

START = datetime(2030, 1, 1, tzinfo=UTC)


def pod(*commands, restart="Never", annotations=None, started=None):
    containers = tuple(Container(command=tuple(command[:1]), args=tuple(command[1:])) for command in commands)
    return Pod(
        metadata=ObjectMeta(annotations=annotations or {}),
        spec=PodSpec(containers=containers, restart_policy=restart),
        status=PodStatus(start_time=started),
    )


@pytest.mark.parametrize(
    ("commands", "seconds"),
    [
        ([["sleep", "30"]], 30),
        ([["/bin/sleep", "1.5m"]], 90),
        ([["sh", "-c", "echo a; sleep 5 && sleep 1h"]], 3605),
        ([["sleep", "3"], ["sleep", "7"], ["true"]], 7),
        ([["sleep", "infinity"]], None),
        ([["sleep", "9" * 400]], None),
        ([["nosleep", "9"], ["app", "--sleep", "9"], ["sleep", "$(N)"]], DEFAULT_DURATION.total_seconds()),
    ],
)
def test_a_pod_lasts_as_long_as_its_commands_sleep(commands, seconds):
    assert script_of(pod(*commands)).duration == (seconds and timedelta(seconds=seconds))


def test_annotations_override_the_command():
    asked = pod(["sleep", "1"], annotations={RUN_FOR: "1m", EXIT_CODE: "3"})
    assert script_of(asked) == Script(timedelta(minutes=1), 3)
    assert script_of(pod(["sleep", "1"], annotations={RUN_FOR: "forever"})).duration is None


def test_a_pod_that_is_always_restarted_never_ends():
    assert script_of(pod(["sleep", "1"], restart="Always", annotations={RUN_FOR: "1s"})).duration is None


@pytest.mark.parametrize(
    ("name", "value"), [(RUN_FOR, "5"), (RUN_FOR, "-1s"), (RUN_FOR, ""), (EXIT_CODE, "256"), (EXIT_CODE, "²")]
)
def test_a_faulty_annotation_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        script_of(pod(annotations={name: value}))


@given(
    duration=st.timedeltas(timedelta(0), timedelta(days=1)),
    elapsed=st.timedeltas(timedelta(0), timedelta(days=2)),
    code=st.integers(0, 2),
    restart=st.sampled_from(["Never", "OnFailure"]),
)
def test_nothing_changes_before_the_announced_time_and_something_does_then(duration, elapsed, code, restart):
    started, script = pod(restart=restart, started=START), Script(duration, code)
    moment = moment_of(started, script, START + elapsed)
    if moment.next_change is None:
        assert moment.exit_code == code and elapsed >= duration
    else:
        assert moment.next_change > START + elapsed
        assert moment_of(started, script, moment.next_change - timedelta(microseconds=1)) == moment
        assert moment_of(started, script, moment.next_change) != moment
