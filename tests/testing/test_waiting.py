import pytest

from trimtab.testing import consistently, eventually


async def test_eventually_returns_the_first_true_result_and_waits_through_what_is_missing():
    states = iter([{}, {"a": 0}, {"a": 7}])
    assert await eventually(lambda: next(states)["a"]) == 7


async def test_eventually_says_what_it_last_saw():
    async def probe():
        return 2

    with pytest.raises(AssertionError, match="got 2, expected 3"):
        await eventually(probe, equals=3, timeout=0)


async def test_eventually_does_not_hide_a_fault_in_the_probe():
    with pytest.raises(ZeroDivisionError):
        await eventually(lambda: 1 / 0)


async def test_consistently_fails_at_the_first_change():
    states = iter([1, 2])
    with pytest.raises(AssertionError, match="got 2, expected 1"):
        await consistently(lambda: next(states), equals=1, seconds=60)
