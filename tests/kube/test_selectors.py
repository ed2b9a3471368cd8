import itertools
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings, strategies as st

from trimtab.kube.errors import ApiError
from trimtab.kube.names import dns_label_fault, dns_subdomain_fault, label_value_fault, qualified_name_fault
from trimtab.kube.selectors import LabelSelector, Requirement, selects

KEYS = ["a", "x.example/b"]
VALUES = ["", "1", "in"]
LABELS = [
    {key: value for key, value in zip(KEYS, values, strict=True) if value is not None}
    for values in itertools.product([None, *VALUES], repeat=2)
]
WRITTEN = [
    *("", " ", "a", "!a", "! a", "a=1", "a==1", "a = 1", "a!=1", "a=", "a!=", "a=,x.example/b", "a=in", "a=1,a=in"),
    *(
        "a in (1)",
        "a in(1,in)",
        "a notin ( 1 , )",
        "a in ()",
        "a in (,)",
        "a notin (1),!x.example/b",
        "in",
        "in in (in)",
    ),
    *(
        "a,",
        ",a",
        "a,,a",
        "a b",
        "=1",
        "!a=1",
        "!",
        "a in 1",
        "a in (1",
        "a in (1 1)",
        "a IN (1)",
        "a=1=1",
        "a=-",
        "a/b/c",
    ),
    *("a===1", "a=(1)", "/a", "a=" + "b" * 64),
]

keys, values = st.sampled_from(KEYS), st.sampled_from(VALUES)
value_lists = st.lists(values, min_size=1, max_size=3).map(tuple)
requirements = st.builds(Requirement, key=keys, operator=st.sampled_from(["In", "NotIn"]), values=value_lists)
requirements |= st.builds(
    Requirement, key=keys, operator=st.sampled_from(["Exists", "DoesNotExist"]), values=st.just(())
)
selectors = st.builds(
    LabelSelector,
    match_labels=st.dictionaries(keys, values, max_size=1),
    match_expressions=st.lists(requirements, max_size=2).map(tuple),
)


@pytest.fixture(scope="module")
def server_selects(plane):
    namespace = plane.request("POST", "/api/v1/namespaces", {"metadata": {"generateName": "labels-"}})
    path = f"/api/v1/namespaces/{namespace['metadata']['name']}/configmaps"
    for index, labels in enumerate(LABELS):
        plane.request("POST", path, {"metadata": {"name": f"{index:02}", "labels": labels}})

    def server_selects(text):
        found = plane.request("GET", f"{path}?{urlencode({'labelSelector': text})}")
        return [item["metadata"].get("labels", {}) for item in found["items"]]

    return server_selects


@settings(max_examples=50)
@given(selector=selectors)
def test_a_selector_picks_what_the_api_server_picks(server_selects, selector):
    picked = list(filter(selector.matches, LABELS))
    assert picked == server_selects(str(selector))
    assert picked == list(filter(LabelSelector.parse(str(selector)).matches, LABELS))


@pytest.mark.parametrize("text", WRITTEN)
def test_written_selectors_are_read_as_the_api_server_reads_them(server_selects, text):
    try:
        expected = server_selects(text)
    except ApiError:
        with pytest.raises(ValueError, match="label selector"):
            LabelSelector.parse(text)
    else:
        assert list(filter(LabelSelector.parse(text).matches, LABELS)) == expected


def test_an_absent_selector_matches_nothing_and_an_empty_one_everything():
    assert not any(selects(None, labels) for labels in LABELS)
    assert all(selects(LabelSelector(), labels) for labels in LABELS)


@pytest.mark.parametrize(
    ("fault", "resource", "metadata"),
    [
        (dns_label_fault, "namespaces", lambda text: {"name": text}),
        (dns_subdomain_fault, "namespaces/default/configmaps", lambda text: {"name": text}),
        (qualified_name_fault, "namespaces/default/configmaps", lambda text: {"name": "a", "labels": {text: "a"}}),
        (label_value_fault, "namespaces/default/configmaps", lambda text: {"name": "a", "labels": {"a": text}}),
    ],
)
def test_names_are_judged_as_the_api_server_judges_them(plane, fault, resource, metadata):
    def accepted(text):
        try:
            return bool(plane.request("POST", f"/api/v1/{resource}?dryRun=All", {"metadata": metadata(text)}))
        except ApiError:
            return False

    texts = [
        "",
        "a",
        "A",
        "1",
        "a-b",
        "-a",
        "a-",
        "a.b",
        "a..b",
        "a_b",
        "a/b",
        "A/b",
        "a/B",
        "/a",
        "a/",
        "a/b/c",
        "é",
        "a\n",
    ]
    texts += ["a" * length + end for length in (63, 64, 253, 254) for end in ("", "/a")]
    assert [text for text in texts if fault(text) is None] == list(filter(accepted, texts))
