import pytest

from tests.fuzz.corpus import ACCEPTED, REFUSED, as_bytes
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize(
    ("target", "entry", "accepted"),
    [
        pytest.param(target, entry, entries is ACCEPTED, id=f"{name}-{verdict}-{number}")
        for name, target in TARGETS.items()
        for verdict, entries in (("accepted", ACCEPTED), ("refused", REFUSED))
        for number, entry in enumerate(entries[name])
    ],
)
def test_seeds_and_findings(target, entry, accepted):
    assert target(as_bytes(entry)) == accepted
