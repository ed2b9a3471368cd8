import pytest
from hypothesis import given, settings, strategies as st

from trimtab.eventing.routing.filters import FilterError, compile_filter
from trimtab.eventing.routing.index import FilterIndex

names, texts = st.sampled_from("xy"), st.text("ab", max_size=2)
events = st.dictionaries(names, texts)
sql_terms = st.builds(
    str.format,
    st.sampled_from(
        ["{} = '{}'", "'{1}' = {0}", "{} != '{}'", "{} IN ('{}', 'b')", "{} LIKE '{}%'", "{} LIKE '_%{}'", "EXISTS {}"]
    ),
    names,
    texts,
)
sql = st.recursive(
    sql_terms,
    lambda inner: st.builds(
        str.format, st.sampled_from(["{} AND {}", "{} OR {}", "({}) XOR {}", "NOT ({})"]), inner, inner
    ),
    max_leaves=4,
)
comparisons = st.dictionaries(
    st.sampled_from(["exact", "prefix", "suffix"]), st.dictionaries(names, texts, min_size=1), min_size=1, max_size=1
)


def nested(leaves):
    def wrap(inner):
        several = st.lists(inner, min_size=1, max_size=3)
        return st.one_of(
            st.fixed_dictionaries({key: each}) for key, each in (("all", several), ("any", several), ("not", inner))
        )

    return st.recursive(leaves, wrap, max_leaves=5)


def by_definition(source, event):
    [(dialect, body)] = source.items()
    if dialect == "not":
        return not by_definition(body, event)
    if dialect in ("all", "any"):
        return (all if dialect == "all" else any)(by_definition(each, event) for each in body)
    test = {"exact": str.__eq__, "prefix": str.startswith, "suffix": str.endswith}[dialect]
    return all(name in event and test(event[name], text) for name, text in body.items())


@given(nested(comparisons), events)
def test_a_filter_matches_by_its_definition_and_objects_exactly_when_it_does_not(source, event):
    compiled = compile_filter({}, [source])
    assert compiled.matches(event) == by_definition(source, event) == (compiled.rejection(event) is None)


@settings(max_examples=200)
@given(st.lists(nested(comparisons | st.fixed_dictionaries({"cesql": sql})), max_size=5), st.lists(events, max_size=6))
def test_the_index_finds_what_trying_every_filter_finds(sources, some_events):
    filters = [compile_filter({}, [source]) for source in sources]
    index = FilterIndex((each, number) for number, each in enumerate(filters))
    for event in some_events:
        assert sorted(index.match(event)) == [number for number, each in enumerate(filters) if each.matches(event)]


@pytest.mark.parametrize(
    "shape",
    [
        lambda n: {"exact": {"type": "order", "tenant": f"t{n}x"}},
        lambda n: {"prefix": {"tenant": f"t{n}x"}},
        lambda n: {"any": [{"suffix": {"tenant": f"t{n}x"}}, {"exact": {"other": f"{n}"}}]},
        lambda n: {"cesql": f"type = 'order' AND tenant LIKE 't{n}x%'"},
    ],
)
def test_filters_that_cannot_match_are_not_tried(shape):
    tried, filters = [], [compile_filter({}, [shape(number)]) for number in range(200)]
    for number, each in enumerate(filters):
        each.matches = lambda _, number=number: not tried.append(number)
    FilterIndex((each, None) for each in filters).match({"type": "order", "tenant": "t17x"})
    assert tried == [17]


@pytest.mark.parametrize(
    ("filters", "rejection"),
    [
        ([], "spec.filter.attributes.type: 'a' should be 'b'"),
        (
            [{}, {"all": [{"prefix": {"type": "a"}}, {"suffix": {"zone": "x"}}]}],
            "[1].all[1].suffix.zone: the event has no",
        ),
        ([{"not": {"exact": {"type": "a"}}}], "spec.filters[0].not: the event matches what is excluded"),
        (
            [{"any": [{"cesql": "type"}, {"cesql": "n > 1"}]}],
            "not a boolean; spec.filters[0].any[1].cesql: the event has no",
        ),
    ],
)
def test_a_rejection_names_its_clause(filters, rejection):
    assert rejection in compile_filter({"type": "b"}, filters).rejection({"type": "a"})


@pytest.mark.parametrize(
    "source", [{}, {"not": {}}, {"not": {"all": [{}]}}, {"any": [{}]}, {"cesql": "", "exact": None}]
)
def test_an_empty_filter_has_no_opinion(source):
    assert compile_filter({"type": "ignored"}, [source]).matches({})


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"all": ["x"]}, r"all\[0\]: must be a mapping"),
        ({"any": {"exact": {}}}, "any: must be a list"),
        ({"exact": {"a": "b"}, "cesql": "TRUE"}, "has exact and cesql"),
        ({"exact": {"a\n": "b"}}, "not a lower-case letter"),
        ({"any": [{"exact": {"a": "b"}}] * 1001}, "at most 1000 clauses"),
        ({"any": [{"cesql": "TRUE" + " " * 8000}] * 5}, "at most 1000 clauses"),
    ],
)
def test_what_is_refused(source, complaint):
    with pytest.raises(FilterError, match=complaint):
        compile_filter({}, [source])
