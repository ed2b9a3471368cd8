import io
import json
import traceback

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from trimtab.kube import yaml as yaml_module
from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.errors import UsageError
from trimtab.kube.yaml import MAX_DEPTH, dump_documents, load_documents, read_manifests

HEAD = "apiVersion: a.example/v1\nkind: A\nmetadata: {name: a}\n"
WORDS = """
    y Y n yes No oN ON off true True tRUE ~ null Null nULL 0 -0 +1 0755 0o755 0O7 08 0_8 0x1F 0xg 0b11 -0b11 1_000
    1.0 1. .5 ._5 .5_5 -.5 1e3 1E+3 1e-3 1.5e3 1e 1e999 9223372036854775807 -9223372036854775808 12:30 1:2:3 = << + .
    .Nan inf NaN 2001-01-01 2001-01-01T10:00:00Z 1.2.3 100m 1Gi 1__0 _1
""".split()  # noqa: SIM905
STRUCTURES = """
spec:
  keys: &keys {k: 1, y: 2, 1.50: 3, 0x10: 4, "n": 5}
  mergeAfter: {k: 0, <<: *keys}
  mergeBefore: {<<: *keys, k: 0}
  mergeMany: {<<: [{k: first}, *keys]}
  quotedMerge: {"<<": text}
  tags: [!!str 1, !own 1, ! 1, !!int "3", !!float 2, !!binary aGk=, !!null ""]
  empty:
  literal: |+
    a

  folded: >-
    a
    b
"""

texts = st.sampled_from(WORDS) | st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e30, 1e30) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=12)
documents = st.lists(st.dictionaries(texts, values, max_size=4), max_size=3)


@pytest.fixture
def kubectl_reads(plane):
    return lambda text: json.loads(plane.kubectl("label", "--local", "-f", "-", "a=b", "-o", "json", stdin=text))[
        "spec"
    ]


@pytest.mark.parametrize("body", ["spec:\n" + "".join(f"- {word}\n" for word in WORDS), STRUCTURES], ids=len)
def test_a_file_means_what_it_means_to_kubectl(kubectl_reads, body):
    [ours] = load_documents(HEAD + body, "file")
    assert json.dumps(ours["spec"], sort_keys=True) == json.dumps(kubectl_reads(HEAD + body), sort_keys=True)


def test_text_that_we_write_stays_text_for_other_readers(kubectl_reads):
    spec = {word: word for word in [*WORDS, "", " a\n", "a\r\nb", "é\N{ROCKET}", "a: b", "# c"]}
    written = HEAD + dump_documents([{"spec": spec}])
    assert kubectl_reads(written) == yaml.safe_load(written)["spec"] == spec


@settings(max_examples=40)
@given(documents)
def test_what_is_written_is_read_back(documents):
    assert load_documents(dump_documents(documents), "file") == documents


@settings(max_examples=40)
@given(documents, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_json_is_read_as_json(documents, indent, escaped):
    text = "\n".join(json.dumps(document, indent=indent, ensure_ascii=escaped) for document in documents)
    assert load_documents(text, "file") == documents


@given(st.binary(max_size=40) | st.text("-:[]{}&*!|>'\"#<a1 \n\t,?%", max_size=30))
def test_any_input_gives_plain_values_or_a_usage_error(data):
    try:
        loaded = load_documents(data, "file")
    except UsageError as error:
        assert str(error).startswith("file, line ")
    else:
        assert json.loads(json.dumps(loaded, allow_nan=False)) == loaded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(encoding, newline):
    text = "---\n# nothing\n---\na: |\n  é\n  b\n--- # next\n\ufeffc: 1\n...\n---\n".replace("\n", newline)
    assert load_documents(text.encode(encoding), "file") == [{"a": "é\nb\n"}, {"c": 1}]


def test_models_can_be_written():
    assert dump_documents([ConfigMap(data={"a": "no", "b": "c\nd\n"})]).endswith('a: "no"\n  b: |\n    c\n    d\n')


def test_an_alias_is_a_copy():
    [document] = load_documents("a: &x {b: [1]}\nc: *x", "file")
    document["a"]["b"].append(2)
    assert document["c"] == {"b": [1]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: s3cret\nb: 1\na: 2", "line 3: the key 'a' is given twice, first on line 1"),
        ('{"a": "s3cret",\n"a": 2}', "line 2: the key 'a' is given twice"),
        ("a: 1\nb: [s3cret\nc: 2", "line 3: not valid YAML.* from line 2"),
        ("é:\n\tb: s3cret", "line 2: not valid YAML: indent with spaces"),
        ("a: 1\nb: *s3cret", "line 2: an alias has no finished anchor"),
        ("a: &s3cret [*s3cret]", "line 1: an alias has no finished anchor"),
        ("a: &s3cret 1\n---\nb: *s3cret", "line 3: an alias has no finished anchor"),
        ("é: 1\nb: s3cret\0", "line 2: not valid YAML"),
        (b"a: 1\nb: s3cret\xe9\n", "line 2: the text is not utf-8"),
        ("a: !!int s3cret", "does not fit its tag"),
        ("a: .inf", "no infinity"),
        ("a: {{ s3cret }}", "a key must be text"),
        ("<<: s3cret", "takes a mapping"),
    ],
)
def test_a_fault_is_placed_without_quoting_a_value(data, message):
    with pytest.raises(UsageError, match=message) as caught:
        load_documents(data, "file")
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_limited(opening, closing):
    assert load_documents(opening * MAX_DEPTH + "1" + closing * MAX_DEPTH, "file")
    for depth in MAX_DEPTH + 1, 100_000:
        with pytest.raises(UsageError, match="nest"):
            load_documents(opening * depth + "1" + closing * depth, "file")


def test_aliases_cannot_get_around_the_limits(monkeypatch):
    monkeypatch.setattr(yaml_module, "MAX_ALIASED_BYTES", 2**20)
    wide = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    with pytest.raises(UsageError, match="aliases expand"):
        load_documents(wide, "file")
    deep = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MAX_DEPTH))
    with pytest.raises(UsageError, match="levels deep"):
        load_documents(deep, "file")


def test_size_is_limited(tmp_path):
    with (tmp_path / "large.yaml").open("wb") as file:
        file.truncate(yaml_module.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="larger than 64 MiB"):
        read_manifests(tmp_path / "large.yaml")


def test_manifests_come_from_folders_lists_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "b.yml").write_text("apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret}")
    (tmp_path / "a.json").write_text('{"apiVersion": "v1", "kind": "PodList", "items": [{}]}')
    (tmp_path / "c.yaml").write_text("apiVersion: a.example/v1\nkind: AllowList")
    (tmp_path / "README.md").write_text("# not a manifest: [")
    assert [manifest["kind"] for manifest in read_manifests(tmp_path)] == ["Pod", "Secret", "AllowList"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{HEAD}---\napiVersion: v1".encode())))
    with pytest.raises(UsageError, match="standard input, document 2: kind is missing"):
        read_manifests("-")


def test_a_missing_file_or_an_empty_folder_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"cannot read .*absent"):
        read_manifests(tmp_path / "absent")
    with pytest.raises(UsageError, match="has no file"):
        read_manifests(tmp_path)
