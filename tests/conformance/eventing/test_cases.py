import asyncio
import json
from collections import defaultdict
from pathlib import Path

import pytest
import pytest_asyncio
import yaml

from tests.conformance.eventing.stage import TRIMTAB, Stage, free_form_crd

AT_ONCE = 16

pytestmark = pytest.mark.asyncio(loop_scope="module")


def pytest_generate_tests(metafunc):
    source = metafunc.config.getoption("cases") or Path(__file__).with_name("cases")
    files = [source] if source.is_file() else sorted(source.rglob("*.yaml"))
    cases = [case for file in files for case in yaml.safe_load(file.read_bytes())]
    if not cases:
        pytest.fail(f"there is no case in {source}", pytrace=False)
    metafunc.parametrize("case", cases, ids=[case["name"] for case in cases])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def failures(request, start_module_plane):
    """Plays all the selected cases, side by side where they need the same configuration."""
    batches = defaultdict(list)
    for item in request.session.items:
        if item.parent is request.node:
            case = item.callspec.params["case"]
            batches[json.dumps(case.get("config", {}), sort_keys=True)].append(case)
    plane, slots, found = start_module_plane(), asyncio.Semaphore(AT_ONCE), {}

    async def judge(case):
        async with slots:
            try:
                player = await stage.player(case.get("namespace"), case.get("labels"))
                await player.play(case["steps"])
            except AssertionError as error:
                found[id(case)] = f"{error}\n\nThe program's log is {stage.process.log}"

    async with Stage(plane, request.config.getoption("eventing_command", None) or TRIMTAB, patience=45) as stage:
        manifests = request.config.getoption("eventing_manifests", None) or ()
        plane.apply(*manifests, free_form_crd("Depot"), free_form_crd("Mailbox"))
        await stage.configure("config-sugar", {})
        await stage.start()
        for config, cases in sorted(batches.items(), key=lambda batch: batch[0] != "{}"):
            async with stage.configured(json.loads(config)):
                await asyncio.gather(*map(judge, cases))
    return found


@pytest.mark.timeout(0)  # the first test waits for all cases, and each step has a deadline of its own
async def test_case(failures, case):
    if failure := failures.get(id(case)):
        pytest.fail(failure, pytrace=False)
