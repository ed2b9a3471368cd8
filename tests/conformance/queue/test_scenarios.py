from dataclasses import fields
from pathlib import Path

import pytest
import pytest_asyncio

from tests.conformance.queue.scenario import Scenario
from tests.conformance.queue.suite import Options, Suite

# A test may wait for many other scenarios before its own is played. Every step has a deadline of its own.
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(0)]


def pytest_generate_tests(metafunc):
    cases = metafunc.config.getoption("cases") or Path(__file__).with_name("cases")
    files = [cases] if cases.is_file() else sorted(cases.rglob("*.yaml"))
    if not files:
        pytest.fail(f"there is no scenario in {cases}", pytrace=False)
    names = [f"{file.parent.name}/{file.stem}" for file in files]
    metafunc.parametrize("scenario", [Scenario.read(file) for file in files], ids=names)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def suite(request, start_module_plane):
    selected = [item.callspec.params["scenario"] for item in request.session.items if item.parent is request.node]
    options = Options(**{field.name: request.config.getoption(f"queue_{field.name}") for field in fields(Options)})
    running = Suite(selected, options, start_module_plane)
    yield running
    await running.close()


async def test_scenario(suite, scenario):
    if failure := await suite.failure_of(scenario):
        pytest.fail(f"{scenario.content['title']}\n{failure}", pytrace=False)
