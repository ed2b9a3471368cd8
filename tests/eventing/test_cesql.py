import fnmatch

import pytest
from hypothesis import given, strategies as st

from trimtab.eventing.routing.cesql import ParseError, parse

EVENT = {"type": "shop.order", "amount": "42", "paid": "TRUE", "2fa": "on", "index": "7"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("amount + 1", 43),
        ("amount-1", 41),
        ("2 + 3 * 4 - +1", 13),
        ("10 - 4 - 3", 3),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("-2147483648 < 0", True),
        ("amount = 42", True),
        ("paid = TRUE", True),
        ("TRUE = paid", False),
        ("2FA = 'on' and index IN (7)", True),
        ("paid IN (TRUE, 'x')", False),
        ("7 IN ('07') AND amount IN (1, 42)", True),
        ("amount NOT IN (1, 42)", False),
        ("FALSE AND FALSE OR TRUE", False),
        ("(FALSE AND FALSE) OR TRUE", True),
        ("TRUE XOR FALSE OR TRUE", False),
        ("TRUE OR missing", True),
        ("NOT EXISTS missing", True),
        ("NOT 0", True),
        (r"'it\'s'", "it's"),
        ("concat_ws('-', UPPER(LEFT(type, 4)), amount)", "SHOP-42"),
        ("SUBSTRING(type, -5, 3)", "ord"),
        ("RIGHT(type, 0)", ""),
        (r"'50%' LIKE '__\%'", True),
    ],
)
def test_values(text, value):
    result, error = parse(text).evaluate(EVENT)
    assert (result, type(result), error) == (value, type(value), None)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("missing = 1 OR TRUE", "missingAttribute"),
        ("NOT (missing = 1)", "missingAttribute"),
        ("type > 1", "cast"),
        ("INT('1_000') > 1", "cast"),
        ("2147483647 + 1 > 0", "math"),
        ("1 / 0 = 0", "math"),
        ("NOPE(1)", "missingFunction"),
        ("LEFT(type, -1) = type", "functionEvaluation"),
        ("CONCAT_WS(" * 12 + "type" + ",'','','','','','','','','')" * 12 + " != ''", "functionEvaluation"),
    ],
)
def test_an_error_is_no_match(text, kind):
    expression = parse(text)
    assert expression.evaluate(EVENT)[1].kind == kind
    assert not expression.matches(EVENT)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("type = = 'x'", "from \"= 'x'\" on"),
        ("type LIKE 3", "from '3' on"),
        ("(1", "ends too soon"),
        ("'open", "cannot be read"),
        ("my_name = 1", "not an attribute name"),
        ("2147483648", "32-bit"),
        ("NOT " * 100 + "TRUE", "nests at most 64"),
        ("type LIKE '%" + "_" * 129 + "%'", "at most 128"),
        ("1" + " " * 9000, "at most 8192"),
    ],
)
def test_what_does_not_parse(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(text)


def test_a_long_chain_and_many_parentheses_are_not_nesting():
    assert parse(" OR ".join(f"amount = {number}" for number in range(300))).matches(EVENT)
    assert parse("(" * 3000 + "TRUE" + ")" * 3000).matches(EVENT)


@given(st.text("ab%_", max_size=8), st.text("ab\n", max_size=8))
def test_like_agrees_with_shell_patterns(pattern, text):
    expected = fnmatch.fnmatchcase(text, pattern.replace("%", "*").replace("_", "?"))
    assert parse(f"x LIKE '{pattern}'").matches({"x": text}) == expected


def test_like_does_not_backtrack():
    assert not parse(f"x LIKE '{'%a' * 200}%b'").matches({"x": "a" * 60000})


TOKENS = "a 1 -1 0 'x' '' TRUE NOT AND OR XOR LIKE IN EXISTS ( ) , + - * / % = != < ABS LEFT SUBSTRING INT \\ ' é"


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=7).map(" ".join) | st.text(max_size=20))
def test_any_text_is_refused_or_evaluates(text):
    try:
        expression = parse(text)
    except ParseError:
        return
    assert isinstance(expression.evaluate({"a": "1"})[0], str | int)
