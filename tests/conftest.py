from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")
# Hypothesis also draws literals from whatever modules are loaded, so examples would depend on what ran before.
providers._get_local_constants = lambda: providers._local_constants


def pytest_addoption(parser):
    parser.addoption("--cases", type=Path, help="a folder of conformance cases to run in place of the project's own")
