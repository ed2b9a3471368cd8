import subprocess
import sys

import psutil
import pytest

from trimtab.local.process import Process, ProcessFailed
from trimtab.testing import eventually


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_another_run_finds_a_detached_process_and_ends_it_with_its_children(tmp_path):
    first = Process("stubborn", tmp_path)
    first.start(["sh", "-c", "trap '' TERM; sleep 600 & echo $!; wait"], detached=True)
    first.wait_until(first.output)
    second = Process("stubborn", tmp_path)
    assert second.pid == first.pid
    second.stop(grace=0.1)
    assert not first.running and gone(int(first.output()))


def test_a_process_that_inherited_the_id_is_neither_taken_for_ours_nor_signalled(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "old.pid").write_text(str(stranger.pid))
        process = Process("old", tmp_path)
        assert not process.running
        process.stop()
    assert stranger.returncode == 0


async def test_a_process_ends_when_its_starter_is_killed(tmp_path):
    script = (
        "import os, pathlib; from trimtab.local.process import Process;"
        "child = Process('child', pathlib.Path()); child.start(['sleep', '600']);"
        "print(child.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    starter = Process("starter", tmp_path)
    starter.start([sys.executable, "-c", script], detached=True)
    await eventually(lambda: starter.exit_code, equals=-9)
    await eventually(lambda: gone(int(starter.output())))


async def test_a_frozen_process_can_still_be_stopped_cleanly(tmp_path):
    process = Process("frozen", tmp_path)
    process.start(["sh", "-c", "trap 'exit 3' TERM; echo ready; sleep 600 & wait"])
    process.wait_until(process.output)
    process.freeze()
    await eventually(psutil.Process(process.pid).status, equals=psutil.STATUS_STOPPED)
    process.stop()
    assert process.exit_code == 3


def test_a_failure_names_the_log_and_quotes_its_end(tmp_path):
    process = Process("broken", tmp_path)
    process.start(["sh", "-c", "echo no disk; exit 1"])
    with pytest.raises(ProcessFailed, match=f"{process.log}.*no disk"):
        process.wait_until(lambda: False)
