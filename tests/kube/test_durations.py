from datetime import timedelta

import pytest

from trimtab.kube.durations import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("+10s", 10),
        ("90s", 90),
        ("1.5h", 5400),
        ("1s1h", 3601),
        ("1m1ms", 60.001),
        (".5s", 0.5),
        ("1500us", 0.0015),
        ("999µs", 0.000999),
        ("1ns", 0.000001),
        ("-2m3.4s", -123.4),
        ("2562047h", 2562047 * 3600),
    ],
)
def test_reading(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "1", "-", "s", ".s", "1d", "1H", "1 s", "1s\n", "1h-1m", "2562048h", "1s" * 100])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)
