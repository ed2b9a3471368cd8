import asyncio
import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest
import pytest_asyncio
import yaml

from tests.conformance.eventing.stage import TRIMTAB, Stage, addressable_role, free_form_crd
from tests.installed import AGGREGATING, install, require_no_refusal

AT_ONCE = 16
LOGS = ("sqlite", "kafka")
CUSTOM_KINDS = ("Depot", "Mailbox")

pytestmark = pytest.mark.asyncio(loop_scope="module")


def pytest_generate_tests(metafunc):
    source = metafunc.config.getoption("cases") or Path(__file__).with_name("cases")
    files = [source] if source.is_file() else sorted(source.rglob("*.yaml"))
    cases = [case for file in files for case in yaml.safe_load(file.read_bytes())]
    if not cases:
        pytest.fail(f"there is no case in {source}", pytrace=False)
    option = partial(metafunc.config.getoption, default=None)
    logs = [option("eventing_log") or "own"] if option("eventing_log") or option("eventing_command") else LOGS
    metafunc.parametrize("failures", logs, indirect=True, scope="module")
    metafunc.parametrize("case", cases, ids=[case["name"] for case in cases])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def failures(request, start_module_plane):
    """Plays all the selected cases, side by side where they need the same configuration."""
    batches = defaultdict(list)
    for item in request.session.items:
        if item.parent is request.node and item.callspec.params["failures"] == request.param:
            case = item.callspec.params["case"]
            batches[json.dumps(case.get("config", {}), sort_keys=True)].append(case)
    plane, slots, found = start_module_plane(**AGGREGATING), asyncio.Semaphore(AT_ONCE), {}

    async def judge(case):
        async with slots:
            try:
                player = await stage.player(case.get("namespace"), case.get("labels"))
                await player.play(case["steps"])
                require_no_refusal(stage.process)
            except AssertionError as error:
                found[id(case)] = f"{error}\n\nThe program's log is {stage.process.log}"

    variables = {}
    if request.param == "kafka":
        variables["TRIMTAB_EVENTING_KAFKA_BOOTSTRAP_SERVERS"] = request.getfixturevalue("kafka").address("PLAINTEXT")
    command = request.config.getoption("eventing_command", None) or TRIMTAB
    async with Stage(plane, command, patience=45) as stage:
        manifests = request.config.getoption("eventing_manifests", None) or ()
        plane.apply(*manifests, *map(free_form_crd, CUSTOM_KINDS), addressable_role(*CUSTOM_KINDS))
        if command == TRIMTAB:
            stage.kubeconfig = await install(plane, "eventing")
        await stage.configure("config-sugar", {})
        await stage.start(**variables)
        for config, cases in sorted(batches.items(), key=lambda batch: batch[0] != "{}"):
            async with stage.configured(json.loads(config)):
                await asyncio.gather(*map(judge, cases))
    return found


@pytest.mark.timeout(0)  # the first test waits for all cases, and each step has a deadline of its own
async def test_case(failures, case):
    if failure := failures.get(id(case)):
        pytest.fail(failure, pytrace=False)
