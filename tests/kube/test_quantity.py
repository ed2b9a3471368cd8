import copy
import itertools
import pickle

import pytest
from hypothesis import given, strategies as st

from trimtab.kube.errors import ApiError
from trimtab.kube.quantity import Quantity

NUMBERS = "0 1 +1 -1 007 1. .5 1.5 1.50 0.1 0.0001 999 1000 1024 1536 2048.5 1000000 123456789.123456789"
SUFFIXES = " n u m k M G T P E Ki Mi Gi Ti Pi Ei e0 e3 E3 e-3 e+2 e-12 e10"
# The server has no suffix beyond exa, and misprints what would need one.
PAIRS = [
    (number, suffix)
    for number, suffix in itertools.product(NUMBERS.split(), SUFFIXES.split(" "))
    if Quantity(number + suffix) < Quantity("1000E")
]

quantities = st.builds(
    Quantity.from_nano,
    st.builds(
        lambda digits, scale: digits * scale, st.integers(-9999, 9999), st.sampled_from([1, 10**6, 10**9 * 1024])
    ),
    st.sampled_from(["decimal", "binary", "exponent"]),
)


@pytest.fixture
def respell(plane):
    """The server's spelling of quantities, which it rounds up to thousandths."""

    def respell(texts):
        containers = [{"name": "a", "image": "a"}]
        status = {"containerStatuses": [{"name": "a", "allocatedResources": dict(enumerate(texts))}]}
        pods = "/api/v1/namespaces/default/pods"
        pod = plane.request("POST", pods, {"metadata": {"generateName": "a"}, "spec": {"containers": containers}})
        stored = plane.request("PATCH", f"{pods}/{pod['metadata']['name']}/status", {"status": status})
        spelt = stored["status"]["containerStatuses"][0]["allocatedResources"]
        return [spelt[str(index)] for index in range(len(texts))]

    return respell


def test_values_agree_with_the_api_server(respell):
    texts = [number + suffix for number, suffix in PAIRS]
    assert [Quantity(text).milli for text in texts] == [Quantity(text).milli for text in respell(texts)]


def test_spellings_agree_with_the_api_server(respell):
    # The server echoes many short numbers as they came. Trailing zeros make it work out the canonical form.
    padded = [f"{number}{'' if '.' in number else '.'}{'0' * 20}{suffix}" for number, suffix in PAIRS]
    texts = [text for text in padded if Quantity(text).nano % 10**6 == 0]
    assert [str(Quantity(text)) for text in texts] == respell(texts)


@pytest.mark.parametrize(
    "text", ["", "1K", "1ki", "1KiB", "1 Gi", "1e", "1e1.5", "0x10", "1_000", "1,5", "--1", "\u0661"]
)
def test_what_the_api_server_refuses_is_refused(respell, text):
    with pytest.raises(ApiError, match="quantit"):
        respell([text])
    with pytest.raises(ValueError, match="not a quantity"):
        Quantity(text)


@pytest.mark.parametrize("text", ["1e999999999", "1e-999999999", "9" * 10_000])
def test_absurd_sizes_are_refused_without_computing_them(text):
    with pytest.raises(ValueError, match=r"beyond|at most"):
        Quantity(text)


def test_arithmetic_is_exact():
    assert Quantity("0.1") + Quantity("0.2") == Quantity("300m")
    assert Quantity("1Ei") + Quantity("1n") > Quantity("1Ei")
    assert (Quantity("0.1m").milli, Quantity("1001m").units, Quantity("-1001m").units) == (1, 2, -2)


@given(quantities)
def test_a_spelling_or_a_copy_keeps_the_value(quantity):
    for same in Quantity(str(quantity)), copy.deepcopy(quantity), pickle.loads(pickle.dumps(quantity)):
        assert (same, hash(same)) == (quantity, hash(quantity))
    assert Quantity().nano == 0


@given(quantities, quantities, st.integers(-5, 5))
def test_quantities_behave_as_their_numbers(a, b, factor):
    assert ((a + b).nano, (a - b).nano, (a * factor).nano) == (a.nano + b.nano, a.nano - b.nano, a.nano * factor)
    assert (a < b, a >= b, a == b) == (a.nano < b.nano, a.nano >= b.nano, a.nano == b.nano)
