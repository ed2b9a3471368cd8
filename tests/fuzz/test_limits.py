import subprocess
import sys

import pytest

from tests.fuzz.excesses import GROUPS


@pytest.mark.parametrize("group", GROUPS)
def test_excess_is_refused_within_a_cap_on_memory_and_cpu_time(group, pytestconfig):
    command = [sys.executable, "-m", "tests.fuzz.excesses", group]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr or "ended for its CPU time"
