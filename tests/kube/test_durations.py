from datetime import timedelta

import pytest
from hypothesis import given, strategies as st

from trimtab.kube.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds", "spelling"),
    [
        ("0", 0, "0s"),
        ("+10s", 10, "10s"),
        ("90s", 90, "1m30s"),
        ("1.5h", 5400, "1h30m0s"),
        ("1s1h", 3601, "1h0m1s"),
        ("1m1ms", 60.001, "1m0.001s"),
        (".5s", 0.5, "500ms"),
        ("1500us", 0.0015, "1.5ms"),
        ("999µs", 0.000999, "999µs"),
        ("1ns", 0.000001, "1µs"),
        ("-2m3.4s", -123.4, "-2m3.4s"),
        ("2562047h", 2562047 * 3600, "2562047h0m0s"),
    ],
)
def test_reading_and_spelling(text, seconds, spelling):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(parse_duration(text)) == spelling


@pytest.mark.parametrize("text", ["", "1", "-", "s", ".s", "1d", "1H", "1 s", "1s\n", "1h-1m", "2562048h", "1s" * 100])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.timedeltas(timedelta(days=-100_000), timedelta(days=100_000)) | st.timedeltas(timedelta(), timedelta(0, 2)))
def test_a_spelling_is_read_back(duration):
    assert parse_duration(format_duration(duration)) == duration
